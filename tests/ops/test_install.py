"""Tephra as a user gets it: built from the project's files alone, and run far from the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from tests.support.programs import require

ROOT = Path(__file__).resolve().parents[2]
LAYERS = ("events", "projections", "adapters", "daemon")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pip(*arguments):
    run(sys.executable, "-m", "pip", *arguments, "--no-deps", "--disable-pip-version-check")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    for layer in LAYERS:
        shutil.copytree(ROOT / layer, folder / layer, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip("wheel", "--wheel-dir", folder, shutil.copytree(source, folder / "source"))
    return next(folder.glob("*.whl"))


@pytest.fixture
def git_url(source):
    require("git")
    git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message", "Everything")
    return f"git+{source.as_uri()}"


def test_the_wheel_holds_every_file_of_the_four_layers_and_no_other(source, wheel):
    files = [path for layer in LAYERS for path in (source / layer).rglob("*") if path.is_file()]
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == {f"tephra/{path.relative_to(source)}" for path in files}


@pytest.mark.parametrize("origin", ["wheel", "git_url"])
def test_an_installed_copy_runs_the_demo(origin, request, tmp_path):
    environment = tmp_path / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    python = environment / "bin" / "python"
    pip("--python", python, "install", request.getfixturevalue(origin))
    # Our libraries are lent by path. That leaves out the hook by which they would lead to the checkout.
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": ""}}

    assert run(python, "-c", "import tephra.daemon as d; print(d.__file__)", **elsewhere).startswith(str(packages))
    assert run(environment / "bin" / "tephra", "demo", **elsewhere).strip()
