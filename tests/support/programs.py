"""Tests that need a program which Python's packages do not bring."""

import os

import pytest

from .nats import server_version
from .servers import MissingProgram, program


def require(*names):
    """Skip the test, saying why, unless these programs are installed. In CI nothing may be skipped."""
    try:
        for name in names:
            program(name)
    except MissingProgram as missing:
        _cannot_test(str(missing))


def require_nats(*version):
    require("nats-server")
    if server_version() < version:
        _cannot_test(f"nats-server is older than {'.'.join(map(str, version))}; ops/test builds one if it can")


def _cannot_test(cause):
    if os.environ.get("CI") == "true":
        pytest.fail(cause, pytrace=False)
    pytest.skip(f"NOT TESTED: {cause}")
