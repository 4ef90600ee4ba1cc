"""The loop, its journal and replay, on the fake cluster and a log in memory."""

import pytest
from msgspec.structs import replace

from tephra.adapters.fake import FakeCluster, parse_scenario
from tephra.adapters.logs import MemoryLog
from tephra.daemon.config import DEFAULT_POLICY
from tephra.daemon.journal import Journal
from tephra.daemon.loop import ABANDONED_AFTER, LAST_LANDING, STALE_AFTER, Loop
from tephra.daemon.replay import replay
from tephra.daemon.service.retention import Retention
from tephra.events.encoding import Encoder, Head, latest_snapshot, read_entries
from tephra.events.events import Answered, Decided
from tephra.events.log import DamagedLog, Fenced, LogUnavailable
from tephra.events.policy import Flags
from tephra.events.time import MINUTE, SECOND
from tephra.projections.snapshot import take_snapshot
from tests.support.world import as_yaml, gang, node, pod

TRAIN = (node("a"), gang("train", pods=2))
STREAM = (node("a"), pod("short", replicas=60, every="1m", runtime="30s", delete_at="2h"))


class Cluster(FakeCluster):
    """Remembers what it is sent, and with `deaf` carries none of it out."""

    def __init__(self, *manifests):
        super().__init__(parse_scenario(as_yaml(*manifests), "test.yaml", None).workload)
        self.sent, self.published, self.deaf = [], [], False

    def submit(self, commands):
        self.sent += commands
        if not self.deaf:
            super().submit(commands)

    def publish(self, statuses):
        self.published += statuses
        super().publish(statuses)

    def skip(self, duration):
        self.world.advance(self.now() + duration)

    def bound(self):
        return sorted(each.name for each in self.world.store.tables["pod"].values() if each.node)


class FlakyLog(MemoryLog):
    """Is away for so many attempts to store the first session."""

    def __init__(self, attempts):
        super().__init__()
        self.attempts = attempts

    async def append(self, messages):
        if self.attempts and any(message.kind == "session" for message in messages):
            self.attempts -= 1
            raise LogUnavailable("away")
        await super().append(messages)


async def lead(cluster, log, policy=DEFAULT_POLICY, **journal_options):
    cluster.relist()
    loop = Loop(cluster, Journal(log, **journal_options), policy)
    await loop.run()
    return loop


async def events(log, sort):
    return [event async for entry in read_entries(log) for event in entry.events if isinstance(event, sort)]


async def rewritten(log, change):
    """A log with a sound chain, whose last decision is changed."""
    entries = [entry async for entry in read_entries(log)]
    last = max(index for index, entry in enumerate(entries) if entry.kind == "session")
    entries[last] = replace(entries[last], events=[change(entries[last].events[0])])
    return MemoryLog(Encoder(Head()).encode(entries))


async def test_nothing_is_sent_or_shown_until_it_is_durable():
    cluster, seen = Cluster(*TRAIN), []

    async def pause(_):
        seen.append(cluster.sent + cluster.published)

    await lead(cluster, FlakyLog(attempts=3), pause=pause)
    assert seen == [[], [], []]
    assert cluster.bound() == ["train-0", "train-1"]


async def test_a_decision_that_sat_out_a_long_outage_is_made_again():
    cluster, log = Cluster(node("a", delete_at="5s"), node("b", at="5s"), gang("train", pods=2)), FlakyLog(1)

    async def pause(_):
        cluster.skip(STALE_AFTER + SECOND)

    await lead(cluster, log, pause=pause)
    assert [command.node for command in cluster.sent if command.type == "bind"] == ["b", "b"]
    assert not (await replay(log)).diverged


@pytest.mark.parametrize(("absence", "refused"), [(MINUTE, False), (ABANDONED_AFTER + MINUTE, True)])
async def test_a_new_leader_finishes_open_commands_unless_they_are_long_abandoned(absence, refused):
    cluster, log = Cluster(*TRAIN), MemoryLog()
    cluster.deaf = True
    await lead(cluster, log)
    assert cluster.sent
    assert cluster.bound() == []

    cluster.deaf = False
    cluster.skip(absence)
    took_over = cluster.now()
    await lead(cluster, log)
    assert cluster.bound() == ["train-0", "train-1"]
    assert any(answer.result == "refused" for answer in await events(log, Answered)) == refused
    # A clock that is ahead makes fresh commands look abandoned, and those may yet land.
    refusals = [entry.at async for entry in read_entries(log) if "long ago" in str(entry.events)]
    assert refusals == [took_over + LAST_LANDING] * refused


async def test_a_deposed_leader_sends_nothing():
    cluster, log = Cluster(*TRAIN), MemoryLog()
    old = Loop(cluster, Journal(log), DEFAULT_POLICY)
    await old.start()
    await Journal(log).take_over("rival", cluster.now(), simulated=True)
    with pytest.raises(Fenced):
        await old.run()
    assert cluster.sent + cluster.published == []


async def test_a_shadow_decides_once_and_what_it_left_open_is_never_carried_out():
    cluster, log = Cluster(*TRAIN), MemoryLog()
    await lead(cluster, log, replace(DEFAULT_POLICY, flags=Flags(shadow=True)))
    assert cluster.sent + cluster.published == []
    assert len(await events(log, Decided)) == 1
    assert log.messages.pop().kind == "outcome"

    await lead(cluster, log, replace(DEFAULT_POLICY, switches=replace(DEFAULT_POLICY.switches, paused=True)))
    assert cluster.sent == []


async def test_time_in_the_log_never_runs_backwards():
    log = MemoryLog()
    await lead(Cluster(*STREAM), log)
    late_clock = Cluster(*TRAIN)
    await lead(late_clock, log)
    times = [entry.at async for entry in read_entries(log)]
    assert times == sorted(times)
    assert late_clock.bound() == ["train-0", "train-1"]


async def test_a_standby_follows_even_when_retention_overtakes_it():
    cluster, log = Cluster(*STREAM), MemoryLog()
    leader, standby = Loop(cluster, Journal(log, snapshot_every=100), DEFAULT_POLICY), Journal(log)
    for minutes in (1, 2, 50):
        cluster.extend(minutes * MINUTE)
        await leader.run()
        await log.drop_before(await latest_snapshot(log) or 1)
        await standby.catch_up()
        assert take_snapshot(standby.cache) == take_snapshot(leader.cache)
    assert (await log.bounds())[0] > 1


@pytest.mark.parametrize("place", [3, -1])
async def test_damage_costs_history_and_is_not_met_again(place):
    cluster, log = Cluster(*TRAIN), MemoryLog()
    await lead(cluster, log)
    log.messages[place] = damaged = replace(log.messages[place], body=b"noise")
    with pytest.raises(DamagedLog) as refusal:
        await replay(log)
    assert refusal.value.position == damaged.position

    for _ in range(2):
        loop = await lead(cluster, log)
        assert (loop.cache.epoch, len(loop.cache.tasks)) == (2, 2)
    assert damaged in log.messages


async def test_replay_tells_a_divergence_from_another_engine():
    log = MemoryLog()
    await lead(Cluster(*TRAIN), log)

    changed = await replay(await rewritten(log, lambda decided: replace(decided, commands=())))
    assert (changed.diverged, changed.other_engine) == (1, 0)
    assert changed.divergences[0].recomputed.commands
    older = await replay(await rewritten(log, lambda decided: replace(decided, commands=(), engine="0")))
    assert (older.diverged, older.other_engine) == (0, 1)
    agreeing = await replay(await rewritten(log, lambda decided: replace(decided, engine="0")))
    assert agreeing.divergences == []


async def test_replay_refuses_a_log_whose_beginning_no_snapshot_covers():
    log = MemoryLog()
    await lead(Cluster(*TRAIN), log)
    await log.drop_before(3)
    with pytest.raises(DamagedLog, match="beginning is gone"):
        await replay(log)


async def test_retention_keeps_at_least_the_age_asked_for():
    cluster, log = Cluster(*STREAM), MemoryLog()
    cluster.extend(60 * MINUTE)
    await lead(cluster, log, snapshot_every=50)
    await Retention(log, age=20 * MINUTE, size=0).enforce()

    oldest = await anext(read_entries(log))
    assert oldest.kind == "snapshot"
    assert 20 * MINUTE < cluster.now() - oldest.at < 50 * MINUTE
    result = await replay(log)
    assert (result.sessions >= 20, result.diverged) == (True, 0)


async def test_a_full_store_gives_up_what_no_snapshot_covers_and_its_next_leader_mends_the_beginning():
    log = MemoryLog()
    journal = (await lead(Cluster(*STREAM), log)).journal
    retention = Retention(log, age=0, size=1000)
    await retention.enforce()
    await retention.make_room(journal.position)
    assert await log.bounds() == (journal.position, journal.position)

    successor = Retention(log, age=0, size=0)
    assert await successor.enforce()
    await journal.snapshot()
    assert not await successor.enforce()
    assert {message.kind for message in log.messages} == {"snapshot"}


async def test_retention_drops_nothing_that_no_snapshot_covers_and_asks_for_one():
    cluster, log = Cluster(*STREAM), MemoryLog()
    loop = await lead(cluster, log)
    retention = Retention(log, age=0, size=1000)
    assert await retention.enforce()
    assert (await log.bounds())[0] == 1

    await loop.journal.snapshot()
    assert not await retention.enforce()
    assert {message.kind for message in log.messages} == {"snapshot"}
