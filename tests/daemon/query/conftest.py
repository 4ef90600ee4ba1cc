import asyncio
from contextlib import ExitStack

import pytest

from tephra.daemon.query.local import open_query
from tests.support.world import manifest


class Asker:
    """A query's methods, without `await`."""

    def __init__(self, query):
        self._query = query

    def __getattr__(self, name):
        return lambda *given, **options: asyncio.run(getattr(self._query, name)(*given, **options))


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TEPHRA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("TEPHRA_TOKEN", raising=False)
    return tmp_path / "cache" / "history"


@pytest.fixture
def ask():
    """Opens a query on a world's log. With `until` the world runs that long first, and its log shows it."""
    with ExitStack() as stack:

        def open_on(world, until=None, address=None):
            if until:
                world.add(manifest("v1", "Namespace", f"clock-{world.elapsed}", at=until))
                world.run(until)
            return Asker(stack.enter_context(open_query(world.log, address)))

        yield open_on
