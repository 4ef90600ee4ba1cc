import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.support.control_plane import PROGRAMS, ControlPlane
from tests.support.nats import NatsCluster, NatsServer
from tests.support.programs import require

# `--hypothesis-profile=thorough` searches afresh, and for longer.
settings.register_profile("thorough", max_examples=2000, deadline=None, derandomize=False)
settings.register_profile(
    "quick",
    max_examples=50,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")

# A shell's background job ignores Ctrl-C, and the processes that the tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

SLOW_FOLDERS = ("adapters/kubernetes", "daemon/service", "ops", "daemon/web", "daemon/chaos")


def pytest_collection_modifyitems(items):
    """The slow folders go first, so that no worker is left alone with a long file at the end."""

    def place(item):
        places = (n for n, folder in enumerate(SLOW_FOLDERS) if item.nodeid.startswith(f"tests/{folder}/"))
        return next(places, len(SLOW_FOLDERS))

    items.sort(key=place)


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TEPHRA_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("COLUMNS", raising=False)  # Parallel workers inherit it, and answers would be wrapped to it.
        yield


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory):
    """Shared by every test, so each cleans up what it makes outside a namespace of its own."""
    require(*PROGRAMS)
    with ControlPlane(tmp_path_factory.mktemp("control-plane"), controllers=True) as plane:
        yield plane


@pytest.fixture
def nats_server(tmp_path):
    require("nats-server")
    with NatsServer(tmp_path / "nats") as server:
        yield server


@pytest.fixture
def nats_cluster(tmp_path):
    require("nats-server")
    with NatsCluster(tmp_path) as cluster:
        yield cluster
