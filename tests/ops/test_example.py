"""The package of docs/example, installed apart from the checkout and used as docs/extending.md shows.

tests/fixtures/example-0.1 is that package as it was first released, and must never be edited.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.daemon import run_tephra

DOCS = Path(__file__).resolve().parents[2] / "docs"
RELEASED = DOCS.parent / "tests" / "fixtures" / "example-0.1"


@pytest.mark.parametrize("package", [DOCS / "example", RELEASED], ids=["present", "released"])
def test_another_package_adds_a_plugin_and_a_backend(tmp_path, package):
    example = shutil.copytree(package, tmp_path / "docs" / "example")
    install = ["install", "--quiet", "--disable-pip-version-check", "--target", tmp_path / "site", example]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    with_it = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}

    commands = re.findall(r"^tephra (.*)", (DOCS / "extending.md").read_text(), re.MULTILINE)
    for command in commands:
        done = run_tephra(*shlex.split(command), **with_it)
        assert done.returncode == 0, done.stdout + done.stderr

    # Both nodes fit both pods, and a tie would go to `new`.
    events = run_tephra("events", "rack.db", **with_it).stdout
    assert re.search(r"hardware/stress.* new\b", events), events
    assert re.search(r"research/train.* old\b", events), events
    without_it = run_tephra("replay", "rack.db", cwd=tmp_path)
    assert without_it.returncode != 0
    assert "burn-in" in without_it.stdout + without_it.stderr
