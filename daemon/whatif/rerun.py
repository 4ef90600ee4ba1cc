"""Plays a workload through the one loop, from the state in which the record began."""

from collections.abc import Sequence

from msgspec.structs import replace

from ...adapters.fake import FakeCluster
from ...events.events import Entry, Snapshot
from ...events.policy import Policy
from ...events.time import DAY, Millis
from ...events.workload import Workload
from ...projections.cache import Cache
from ...projections.jobs import JobRecord
from ...projections.snapshot import restore
from ...projections.tasks import State
from ..journal import Journal
from ..loop import Decide, Loop, Progress
from ..scheduler.decide import decide
from .timeline import Timeline


class _TimelineJournal(Journal):
    def __init__(self, opening: Entry, start: Millis) -> None:
        super().__init__(None)
        self.cache = restore(_unanswered(opening))
        self.timeline: Timeline | None = None
        self._begins = start

    def record(self, entry: Entry) -> Sequence[JobRecord]:
        touched = super().record(entry)
        if self.timeline:
            self.timeline.see(entry, self.cache)
        elif self.cache.complete:
            self.timeline = Timeline(self.cache, self._begins)
        return touched


def _unanswered(opening: Entry) -> Entry:
    """The fake has yet to carry out what the real cluster had accepted and not shown."""
    head, *events = opening.events
    assert isinstance(head, Snapshot)
    issued = tuple(replace(each, answered=bool(each.failure)) for each in head.memory.issued)
    return replace(opening, events=[replace(head, memory=replace(head.memory, issued=issued)), *events])


class Rerun:
    """One simulation. Its scheduler starts with the recorded one's reservations, held nodes and back-offs."""

    def __init__(
        self, workload: Workload, policy: Policy, opening: Entry, progress: Progress | None, decide: Decide = decide
    ) -> None:
        self._cluster = FakeCluster(workload, policy.flags)
        self._cluster.world.advance(workload.start)
        self._journal = _TimelineJournal(opening, workload.start)
        self._loop = Loop(self._cluster, self._journal, policy, decide=decide, progress=progress)

    @property
    def cache(self) -> Cache:
        return self._journal.cache

    @property
    def timeline(self) -> Timeline:
        assert self._journal.timeline, "nothing has been played"
        return self._journal.timeline

    async def play(self, until: Millis) -> None:
        self._cluster.extend(until - self._cluster.world.start)
        await self._loop.run()
        self.timeline.end = until

    async def play_out(self, awaited: set[str]) -> None:
        """Go on until these pods have been bound and no eviction or volume is under way, if that can happen."""
        world, timeline = self._cluster.world, self.timeline
        limit = timeline.end + max(timeline.end - timeline.start, DAY)
        awaited = awaited - {life.first.key for life in timeline.pods if life.bound is not None}
        while world.has_work and (awaited or self._under_way()) and (due := world.next_due()) and due <= limit:
            done = len(timeline.commands)
            await self.play(due)
            awaited -= {each.command.pod for each in timeline.commands[done:] if each.command.type == "bind"}

    def _under_way(self) -> bool:
        jobs = self.cache.jobs.values()
        return any(job.counts[State.HELD] or job.counts[State.RELEASING] for job in jobs)
