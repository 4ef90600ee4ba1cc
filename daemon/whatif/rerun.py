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
from .chronicle import Chronicle


class _ChronicledJournal(Journal):
    def __init__(self, opening: Entry, start: Millis) -> None:
        super().__init__(None)
        self.cache = restore(_unanswered(opening))
        self.chronicle: Chronicle | None = None
        self._begins = start

    def record(self, entry: Entry) -> Sequence[JobRecord]:
        touched = super().record(entry)
        if self.chronicle:
            self.chronicle.see(entry, self.cache)
        elif self.cache.complete:
            self.chronicle = Chronicle(self.cache, self._begins)
        return touched


def _unanswered(opening: Entry) -> Entry:
    """The fake has yet to carry out what the real cluster had accepted and not shown."""
    head, *events = opening.events
    assert isinstance(head, Snapshot)
    issued = tuple(replace(each, answered=bool(each.failure)) for each in head.memory.issued)
    return replace(opening, events=[replace(head, memory=replace(head.memory, issued=issued)), *events])


class Rerun:
    """The scheduler starts with what it remembered: reservations, held nodes, back-offs."""

    def __init__(
        self, workload: Workload, policy: Policy, opening: Entry, progress: Progress | None, decide: Decide = decide
    ) -> None:
        self._cluster = FakeCluster(workload, policy.flags)
        self._cluster.world.advance(workload.start)
        self._journal = _ChronicledJournal(opening, workload.start)
        self._loop = Loop(self._cluster, self._journal, policy, decide=decide, progress=progress)

    @property
    def cache(self) -> Cache:
        return self._journal.cache

    @property
    def chronicle(self) -> Chronicle:
        assert self._journal.chronicle, "nothing has been played"
        return self._journal.chronicle

    async def play(self, until: Millis) -> None:
        self._cluster.extend(until - self._cluster.world.start)
        await self._loop.run()
        self.chronicle.end = until

    async def play_out(self, awaited: set[str]) -> None:
        """Go on until these pods have been bound and no eviction or volume is under way, if that can happen."""
        world, chronicle = self._cluster.world, self.chronicle
        limit = chronicle.end + max(chronicle.end - chronicle.start, DAY)
        awaited = awaited - {life.first.key for life in chronicle.pods if life.bound is not None}
        while world.has_work and (awaited or self._under_way()) and (due := world.next_due()) and due <= limit:
            done = len(chronicle.commands)
            await self.play(due)
            awaited -= {each.command.pod for each in chronicle.commands[done:] if each.command.type == "bind"}

    def _under_way(self) -> bool:
        jobs = self.cache.jobs.values()
        return any(job.counts[State.HELD] or job.counts[State.RELEASING] for job in jobs)
