"""The expected start on waiting PodGroups."""

import asyncio
from types import SimpleNamespace

import pytest

from tephra.adapters.logs import open_log
from tephra.daemon.journal import Journal
from tephra.daemon.service import forecasts
from tephra.daemon.service.tasks import alongside
from tephra.daemon.web.wire import Source
from tephra.events.status import GroupForecast
from tephra.events.time import HOUR, MINUTE
from tephra.events.workload import EPOCH
from tests.support.world import World, gang, node


async def test_a_process_of_its_own_forecasts_the_groups_that_have_waited(tmp_path, monkeypatch):
    first = gang("first", pods=1, cpu=8, annotations={"tephra.sh/expected-runtime": "1h"})
    world = World(node("a"), first, gang("old", pods=1, cpu=8, at="1s"), gang("new", pods=1, cpu=8, at="5m"))
    world.run("5m")
    await world.save(tmp_path / "log.db")
    monkeypatch.setattr(forecasts, "_LOOK_SECONDS", 0)
    published = asyncio.Queue()
    async with open_log(str(tmp_path / "log.db"), "read") as log:
        journal, backend = Journal(log), SimpleNamespace(publish=published.put_nowait)
        await journal.catch_up()
        keeper = forecasts.GroupForecasts(journal, backend, Source(str(tmp_path / "log.db")), lambda: journal.cache.now)
        async with alongside(keeper.run):
            (shown,) = await asyncio.wait_for(published.get(), 60)
    assert (shown.key, shown.start) == ("default/old", EPOCH + HOUR)


@pytest.mark.parametrize(
    ("old", "new", "rewritten"),
    [(600, 700, False), (600, 900, True), (10, 6, False), (10, 20, True), (10, None, True), (None, None, False)],
)
def test_it_is_rewritten_only_when_it_has_moved_far(old, new, rewritten):
    old, new = (GroupForecast(key="k", uid="u", start=minutes and minutes * MINUTE) for minutes in (old, new))
    assert forecasts.has_moved(old, new, now=0) is rewritten
