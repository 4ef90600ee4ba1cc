from contextlib import ExitStack

import pytest

from tests.support.daemon import Daemon
from tests.support.kube import Kube
from tests.support.world import as_yaml


@pytest.fixture
def kube(control_plane):
    with Kube(control_plane) as client:
        yield client


@pytest.fixture
def start(control_plane, kube, tmp_path):
    """Starts daemons on the shared control plane, and kills them before it is cleaned."""
    with ExitStack() as stack:
        yield lambda *flags: stack.enter_context(Daemon(tmp_path, "--kubeconfig", control_plane.kubeconfig, *flags))


@pytest.fixture
def play(tmp_path):
    """Starts daemons on the fake backend."""
    with ExitStack() as stack:

        def start(manifests, *flags, **options):
            (tmp_path / "scenario.yaml").write_text(as_yaml(*manifests))
            return stack.enter_context(Daemon(tmp_path, "--backend", "fake", "scenario.yaml", *flags, **options))

        yield start
