"""Plays a workload through the daemon's own loop, on the fake cluster and in virtual time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from ..adapters.fake import Expectation, FakeCluster, check_expectation
from ..events.events import OUTCOME, Entry
from ..events.log import EventLog
from ..events.policy import Policy
from ..events.quantity import to_number
from ..events.resources import Amounts
from ..events.time import Millis
from ..events.workload import Workload
from ..projections.cache import Cache
from .journal import Journal
from .loop import Loop, Progress
from .scheduler.reports import queue_reports

Report: TypeAlias = dict[str, Any]
"""As `docs/scenarios.md` describes it, ready to be written as JSON."""


class Simulation:
    """A run that can be stopped, looked at, and continued. Stopping changes nothing in it."""

    def __init__(
        self, workload: Workload, policy: Policy, log: EventLog | None = None, progress: Progress | None = None
    ) -> None:
        self.cluster = FakeCluster(workload, policy.flags)
        self._loop = Loop(self.cluster, Journal(log), policy, progress=progress)

    @property
    def cache(self) -> Cache:
        return self._loop.cache

    @property
    def journal(self) -> Journal:
        return self._loop.journal

    async def play(self, until: Millis | None) -> None:
        """Go on to this time from the start, or with None until nothing more can happen."""
        self.cluster.extend(until)
        await self._loop.run()

    async def record_end(self) -> None:
        """Quiet time writes nothing, so an entry with no events tells readers how far the run went."""
        if self.cluster.now() > self.cache.now:
            self.journal.record(Entry(OUTCOME, self.cluster.now(), []))
            await self.journal.commit()

    def report(self) -> Report:
        return report_of(self.cluster, self.cache)


@dataclass(frozen=True)
class Outcome:
    report: Report
    checked: tuple[Expectation, ...]
    """The expectations that the run reached."""
    failures: tuple[str, ...]


async def simulate(
    workload: Workload,
    policy: Policy,
    *,
    until: Millis | None = None,
    expectations: Sequence[Expectation] = (),
    log: EventLog | None = None,
    progress: Progress | None = None,
) -> Outcome:
    """Play to `until`, else to the last expectation, else until nothing more can happen.

    `expectations` are earliest first. `progress` is told the cluster's clock.
    """
    simulation = Simulation(workload, policy, log, progress)
    checked = tuple(each for each in expectations if until is None or each.at <= until)
    failures = []
    for expectation in checked:
        await simulation.play(expectation.at)
        failures += check_expectation(expectation, simulation.report())
    if until is not None or not checked:
        await simulation.play(until)
    await simulation.record_end()
    return Outcome(simulation.report(), checked, tuple(failures))


def report_of(cluster: FakeCluster, cache: Cache) -> Report:
    """What the cluster shows, with the scheduler's view of the queues."""
    return cluster.report(queue_entries(cache, cluster.now()))


def queue_entries(cache: Cache, now: Millis) -> dict[str, dict[str, Any]]:
    return {
        name: {"share": queue.share, "allocated": _numbers(queue.allocated), "deserved": _numbers(queue.deserved)}
        for name, queue in sorted(queue_reports(cache, now).items())
    }


def _numbers(amounts: Amounts) -> dict[str, float]:
    return {resource: to_number(resource, amount) for resource, amount in sorted(amounts.items())}
