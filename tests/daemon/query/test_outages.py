"""Of a stretch that the log did not record, nothing is told as fact."""

import asyncio

import pytest
from msgspec.structs import replace

from tephra.daemon.journal import Journal
from tephra.daemon.query import index
from tephra.events.errors import BadInput
from tephra.events.events import Changed, Deleted, Entry, Listed
from tephra.events.objects import KINDS
from tephra.events.time import MINUTE, SECOND
from tests.support.world import World, gang, node

BETWEEN = "between 2026-01-01T00:00:10Z and 2026-01-01T00:01:10Z"


@pytest.fixture
def world():
    """Nothing is recorded for a minute from 10s. Then `kept` and `idle` remain, and `done` has ended."""
    running = [gang(name, pods=1) for name in ("gone", "done")]
    waiting = [gang(name, pods=1, cpu=64, at="10s") for name in ("late", "kept", "idle")]
    world = World(node("a"), node("b"), *running, *waiting)
    world.run("10s")
    asyncio.run(_go_on_after_an_outage(world))
    return world


async def _go_on_after_an_outage(world):
    journal, back = Journal(world.log), world.cache.now + MINUTE
    pods, groups = world.cache.objects["pod"], world.cache.objects["group"]
    survivors = {
        "node": [world.cache.objects["node"]["a"]],
        "group": [groups[f"default/{name}"] for name in ("done", "kept", "idle")],
        "pod": [
            replace(pods["default/done-0"], phase="Succeeded"),
            replace(pods["default/kept-0"], phase="Running", node="a", scheduled=back - 40 * SECOND),
        ],
    }
    await journal.take_over("next", back, simulated=True, lost="scheduling went on in fallback.db")
    for kind in KINDS:
        journal.record(Entry(kind, back, [*map(Changed, survivors.get(kind, [])), Listed(kind)]))
    for kind, gone in (("group", groups["default/idle"]), ("pod", pods["default/kept-0"])):
        journal.record(Entry(kind, back + MINUTE, [Deleted(kind, gone.key, gone.uid)]))
    await journal.commit()


@pytest.mark.parametrize("subject", ["job/late", "job/gone", "pod/late-0", "pod/gone-0", "node/b"])
def test_what_the_new_lists_lack_has_vanished(ask, world, subject):
    answer = ask(world).explain(subject)
    assert answer.reason.startswith(f"Vanished while nothing was recorded, {BETWEEN}.")
    assert answer.timeline[-1].text == f"vanished while nothing was recorded, {BETWEEN}"
    assert (answer.state, answer.eviction) == ("deleted", None)


def test_what_outlived_the_outage_is_not_dated_by_the_new_lists(ask, world):
    query = ask(world)
    assert query.explain("pod/done-0").reason.startswith(f"Succeeded while nothing was recorded, {BETWEEN}.")
    assert query.explain("job/done").reason == f"Finished while nothing was recorded, {BETWEEN}: 1 pod succeeded."
    assert query.explain("job/idle").reason.endswith(f"not seen to start, but nothing was recorded {BETWEEN}.")
    assert query.explain("job/kept", "90s").job.waited == 20
    assert query.explain("pod/kept-0").reason.startswith("Deleted at 2026-01-01T00:02:10Z")
    assert [(row.phase, row.waited) for row in query.jobs(search="late").jobs] == [("Vanished", 0)]


def test_a_time_inside_is_refused_with_the_cause_also_from_a_stored_index(ask, world, monkeypatch):
    monkeypatch.setattr(index, "SMALL_LOG_BYTES", 0)
    for query in (ask(world, address="log"), ask(world, address="log")):
        assert BETWEEN in query.info().warnings[0]
        assert [query.explain("job/late", at).state for at in ("10s", "70s")] == ["waiting", "deleted"]
        with pytest.raises(BadInput, match=f"nothing was recorded {BETWEEN}, as scheduling went on in fallback.db"):
            query.jobs("30s")


def test_charts_are_blank_there(ask, world):
    waiting = ask(world).trends().waiting
    assert [second for second, count in enumerate(waiting) if count is None] == list(range(10, 70))
