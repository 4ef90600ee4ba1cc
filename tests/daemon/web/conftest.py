import asyncio

import pytest

from tests.support.browser import PROGRAMS, Browser
from tests.support.programs import require
from tests.support.ui import busy_morning, serving
from tests.support.world import job


@pytest.fixture(scope="package")
def log(tmp_path_factory):
    folder = tmp_path_factory.mktemp("web")
    crowd = job("tiny", namespace="crowd", cpu="10m", memory="1Mi", replicas=60, at="45m")
    asyncio.run(busy_morning(crowd).save(folder / "morning.db"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        patch.delenv("TEPHRA_TOKEN", raising=False)
        yield folder / "morning.db"


@pytest.fixture(scope="package")
def url(log):
    with serving(log) as served:
        yield served


@pytest.fixture(scope="package")
def guarded_url(log):
    """Its token is `sesame`."""
    token = log.with_name("token")
    token.write_text("sesame\n")
    with serving(log, "--token-file", token) as served:
        yield served


@pytest.fixture(scope="package")
def chromium(tmp_path_factory):
    require(*PROGRAMS)
    with Browser(tmp_path_factory.mktemp("chromium")) as started:
        yield started


@pytest.fixture
def browser(chromium):
    yield chromium
    assert chromium.complaints() == []
