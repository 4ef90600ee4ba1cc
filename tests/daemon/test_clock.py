"""The steady clock, and retention, when the cluster's clock steps."""

import asyncio

import pytest

from tephra.adapters.fake import FakeCluster, parse_scenario
from tephra.adapters.kubernetes import clock as cluster_clock
from tephra.adapters.logs import MemoryLog, open_log
from tephra.daemon.clock import TRUSTED_AFTER, SteadyClock
from tephra.daemon.config import DEFAULT_POLICY
from tephra.daemon.journal import Journal
from tephra.daemon.loop import Loop
from tephra.daemon.service.retention import Retention
from tephra.events.encoding import Encoder, Head, read_entries
from tephra.events.events import CLOCK, SNAPSHOT, WRITER, Announced, Entry, Snapshot
from tephra.events.time import DAY, HOUR, MINUTE, SECOND, parse_instant
from tests.support.cli import tephra
from tests.support.world import as_yaml, node, pod

START = 20_000 * DAY


class Machine:
    def __init__(self):
        self.uptime, self.error, self.steps = 0, 0, []
        self.clock = SteadyClock(self.wall, lambda: self.uptime, self.steps.append)

    def wall(self):
        return START + self.uptime + self.error

    def wait(self, duration):
        """Returns how far the steady clock has moved meanwhile."""
        before = self.clock.now()
        self.uptime += duration
        return self.clock.now() - before


@pytest.mark.parametrize("step", [HOUR, -HOUR, 40 * DAY])
def test_a_step_that_is_undone_is_reported_and_leaves_no_trace(step):
    machine = Machine()
    machine.error = step
    assert machine.clock.now() == START
    assert machine.wait(3 * SECOND) == pytest.approx(3 * SECOND, rel=0.01)
    assert machine.clock.on_cluster_clock(machine.clock.now() + SECOND) == machine.wall() + SECOND
    assert not machine.clock.follow_lasting_step()

    machine.error = 0
    assert machine.wait(SECOND) == SECOND
    assert (machine.clock.now(), machine.steps) == (machine.wall(), [step, -step])


def test_a_step_forward_that_lasts_is_followed():
    machine = Machine()
    machine.error = HOUR
    assert machine.wait(TRUSTED_AFTER) == TRUSTED_AFTER
    assert machine.clock.follow_lasting_step() == HOUR
    assert machine.clock.now() == machine.wall()


def test_timers_run_on_a_log_that_ends_in_the_future_and_the_clocks_meet_again():
    machine = Machine()
    machine.clock.resume_from(START + HOUR)
    assert machine.clock.now() == START + HOUR
    assert machine.wait(100 * SECOND) == 99 * SECOND

    machine.wait(100 * HOUR)
    assert machine.clock.now() == machine.wall()


class SteppingCluster(FakeCluster):
    """Its clock steps 40 days forward after five minutes, and stays there."""

    def __init__(self, *manifests):
        super().__init__(parse_scenario(as_yaml(*manifests), "test.yaml", None).workload)
        self.uptime = super().now
        self.steps_at = self.uptime() + 5 * MINUTE

    def now(self):
        return self.uptime() + (40 * DAY if self.uptime() >= self.steps_at else 0)

    async def poll(self, until):
        return await super().poll(until and until - self.now() + self.uptime())


async def test_the_log_marks_a_jump_and_every_reader_passes_it(tmp_path):
    cluster, path = (
        SteppingCluster(node("a"), pod("short", replicas=20, every="1m", runtime="30s")),
        tmp_path / "log.db",
    )
    async with open_log(path, "create") as log:
        await Loop(cluster, Journal(log), DEFAULT_POLICY, clock=SteadyClock(cluster.now, cluster.uptime)).run()
        jumps = [entry.at async for entry in read_entries(log) if entry.kind == CLOCK]

    assert jumps == [cluster.steps_at + TRUSTED_AFTER + 40 * DAY]
    for command in ("verify", "replay", "events", "jobs"):
        assert (await asyncio.to_thread(tephra, command, path)).status == 0


def test_the_api_servers_clock_outranks_the_machines(monkeypatch):
    date, instant = "Thu, 01 Jan 2026 00:00:00 GMT", parse_instant("2026-01-01T00:00:00Z")
    monkeypatch.setattr(cluster_clock, "_correction", 0)
    monkeypatch.setattr(cluster_clock, "_machine_time", lambda: instant + HOUR)
    for header, seconds in ((None, 0), ("soon", 0), ("Thu, 01 Jan 99999 00:00:00 GMT", 0), (date, 30)):
        cluster_clock.compare(header, seconds)
    assert cluster_clock.now() == instant + HOUR

    cluster_clock.compare(date, 0.01)
    assert cluster_clock.timestamp() == "2026-01-01T00:00:00Z"


@pytest.mark.parametrize(("kind", "events"), [(WRITER, [Announced(writer="next")]), (CLOCK, [])])
async def test_a_jump_of_the_logs_time_ages_no_history(kind, events):
    log, encoder = MemoryLog(), Encoder(Head())
    retention = Retention(log, age=30 * DAY, size=0)

    async def first_kept_after(*entries):
        await log.append(encoder.encode(entries))
        await retention.enforce()
        return (await log.bounds())[0]

    def snapshots(*days):
        return [Entry(SNAPSHOT, day * DAY, [Snapshot()]) for day in days]

    assert await first_kept_after(*snapshots(1, 2, 15, 29)) == 1
    assert await first_kept_after(Entry(kind, 69 * DAY, events), *snapshots(70)) == 1
    assert await first_kept_after(*snapshots(75)) == 2
