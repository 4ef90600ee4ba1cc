import pytest

from tests.support.cli import tephra
from tests.support.world import as_yaml


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes manifests to a file in the working folder, which is an empty one."""
    monkeypatch.chdir(tmp_path)

    def write_file(name, *manifests):
        (tmp_path / name).write_text(as_yaml(*manifests))
        return name

    return write_file


@pytest.fixture
def demo_log(tmp_path):
    """A gang arrives at 10s, and is bound at 2m, when its third node joins."""
    path = tmp_path / "demo.db"
    assert tephra("demo", "--log", path).status == 0
    return path
