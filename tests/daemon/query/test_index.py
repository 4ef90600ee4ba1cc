"""The index only makes answers quick: whatever has happened to it, they are those of a fresh one."""

import asyncio

import pytest
from msgspec.structs import replace

from tephra.daemon.journal import Journal
from tephra.daemon.query import index, local
from tephra.events.encoding import latest_snapshot
from tephra.events.errors import BadInput
from tephra.events.events import Changed, Entry, FoundUnreadable, Listed
from tephra.events.log import DamagedLog
from tests.support.world import World, config, job, node, plugin, priority_class, queue


@pytest.fixture(autouse=True)
def on_disk(monkeypatch):
    monkeypatch.setattr(index, "SMALL_LOG_BYTES", 0)
    monkeypatch.setattr(index, "_ROWS_PER_SAVE", 20)


def busy(name="work"):
    return World(
        config(
            "enqueue, allocate, preempt",
            ["priority", plugin("gang", enablePreemptable=False)],
            ["predicates", "proportion", "nodeorder"],
        ),
        *(node("n", cpu=4, replicas=2), queue("other"), priority_class("high", 9)),
        job(name, cpu=2, pods=2, replicas=8, every="40s", runtime="2m"),
        job("side", queue="other", cpu=1, at="100s", runtime="1m"),
        job("rush", cpu=4, priority_class="high", at="70s", runtime="30s"),
    )


def played(snapshots=True):
    world = busy()
    for _ in range(4):
        world.run("2m")
        if snapshots:
            world.take_snapshot()
    return world


def answers(query, at=None):
    subjects = ("job/work-1", "pod/work-0-main-1", "queue/default", "node/n-0")
    return [query.jobs(at), query.queues(at), query.usage(None, at), *(query.explain(s, at) for s in subjects)]


def test_following_a_growing_log_from_several_processes_equals_reading_it_afresh(ask):
    world = busy()
    steady = ask(world, "50s", address="log")
    for turn in range(6):
        asker = steady if turn % 3 else ask(world, address="log")
        assert answers(asker) == answers(ask(world))
        world.run("61s")
        if turn == 2:
            world.take_snapshot()


def test_snapshots_and_the_order_of_questions_change_no_answer(ask):
    plain, query = played(snapshots=False), ask(played())
    for at in ("5m", "71s", "7m", "130s", "125s"):
        assert answers(query, at) == answers(ask(plain), at)


def test_an_index_is_reused_and_one_of_another_log_or_a_damaged_one_is_made_again(ask, cache_folder, monkeypatch):
    world, other = played(), busy("other")
    expected = answers(ask(world))
    assert ask(other, "3m", address="log").explain("job/other-0").state
    assert answers(ask(world, address="log")) == expected
    with monkeypatch.context() as patch:
        patch.setattr(index, "History", None)
        assert answers(ask(world, address="log")) == expected

    index.index_path("second").write_bytes(b"no database" * 1000)
    assert answers(ask(world, address="second")) == expected
    assert {file.stat().st_mode & 0o077 for file in cache_folder.iterdir()} == {0}


def test_without_a_folder_to_write_in_it_is_kept_in_memory(ask, cache_folder):
    cache_folder.parent.write_text("a file")
    world = played()
    assert answers(ask(world, address="log")) == answers(ask(world))


def test_it_forgets_what_retention_drops(ask):
    world = played()
    query = ask(world, address="log")
    assert query.explain("job/rush").state == "finished"

    cut = asyncio.run(latest_snapshot(world.log, asyncio.run(latest_snapshot(world.log))))
    asyncio.run(world.log.drop_before(cut))

    fresh = ask(world)
    assert query.info().start == fresh.info().start
    assert query.usage() == fresh.usage()
    assert [row.name for row in query.jobs().jobs] == [row.name for row in fresh.jobs().jobs]
    assert query.jobs(search="rush").total == 0
    assert query.explain("pod/rush-main-0").placement is None
    with pytest.raises(BadInput, match="outside the log"):
        query.queues("2026-01-01T00:00:10Z")


@pytest.mark.parametrize("snapshots", [True, False])
def test_damage_is_reported_and_never_read_over(ask, snapshots):
    world = played(snapshots)
    expected = ask(world).queues("7m")
    position = next(entry.position for entry in world.entries if entry.at - world.entries[0].at >= 150_000)
    message = world.log.messages[position - 1]
    world.log.messages[position - 1] = replace(message, body=message.body.replace(b'"at"', b'"At"'))

    query = ask(world)

    assert f"damaged at position {position}" in query.info().warnings[0]
    assert query.explain("job/rush", "80s").state == "running"
    with pytest.raises(DamagedLog if snapshots else BadInput):
        query.queues("3m")
    if snapshots:
        assert [row.used for row in query.queues("7m").queues] == [row.used for row in expected.queues]


async def test_a_new_epoch_ends_what_its_lists_lack_and_unreadable_objects_say_so():
    world = busy()
    world.run("10s")
    journal, now = Journal(world.log), world.cache.now
    await journal.take_over("next", now + 60_000, simulated=True, lost="the disk was replaced")
    journal.record(Entry("node", now + 120_000, [Changed(world.cache.objects["node"]["n-0"]), Listed("node")]))
    journal.record(Entry("pod", now + 120_000, [FoundUnreadable("pod", "default/odd", "u", "cpu: 'x' is no quantity")]))
    await journal.commit()

    with local.open_query(world.log) as query:
        assert "epoch 2" in (await query.info()).warnings[0]
        assert (await query.explain("node/n-1")).state == "deleted"
        assert "the disk was replaced" in (await query.explain("node/n-0")).timeline[-1].text
        with pytest.raises(BadInput, match="had lost its history"):
            await query.explain("node/n-0", "-30s")
        with pytest.raises(BadInput, match="cannot be read: cpu: 'x' is no quantity"):
            await query.explain("pod/odd")
