"""Tests that need a program which Python's packages do not bring."""

import os

import pytest

from .servers import MissingProgram, program


def require(*names):
    """Skip the test, saying why, unless these programs are installed. In CI nothing may be skipped."""
    try:
        for name in names:
            program(name)
    except MissingProgram as missing:
        if os.environ.get("CI") == "true":
            pytest.fail(str(missing), pytrace=False)
        pytest.skip(f"NOT TESTED: {missing}")
