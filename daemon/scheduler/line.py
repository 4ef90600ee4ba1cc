"""The order in which waiting jobs get their turn."""

import heapq
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

from ...projections.jobs import JobRecord
from ...projections.queues import Cohort
from ...projections.waits import has_its_volumes
from .job import Job
from .ledger import QueueState

if TYPE_CHECKING:
    from .session import Session

Rank: TypeAlias = tuple[Any, ...]


def allocation_rank(session: "Session", job: Job) -> Rank:
    """A job whose reverted volumes have arrived goes first: it has waited for its room once already."""
    record = job.record
    setbacks = (
        [t.setback for t in record.pending.values() if t.setback and t.setback.claims]
        if record.peculiar
        else ()
    )
    owed = bool(setbacks) and all(has_its_volumes(session.cache, setback) for setback in setbacks)
    return (not owed, *session.tiers.job_rank(job))


def is_pending(record: JobRecord) -> bool:
    return record.phase == "Pending"


class Line:
    """One queue's waiting jobs, best first. It looks at a cohort's next job only when the last had a chance."""

    def __init__(
        self,
        session: "Session",
        queue: QueueState,
        wanted: Callable[[JobRecord], bool],
        extra: Iterable[Job] = (),
        rank: Callable[["Session", Job], Rank] = allocation_rank,
    ) -> None:
        self.queue = queue
        self._session = session
        self._rank = rank
        self._heap: list[tuple[Rank, Job, Cohort | None, int]] = []
        self._next: tuple[Cohort, int] | None = None
        self._dismissed: dict[Hashable, Job | None] = {}
        for cohort in queue.load.waiting.values():
            if wanted(session.cache.jobs[cohort[0][1]]):
                self._push(session.job(cohort[0][1]), cohort, 0)
        for job in extra:
            self.again(job)

    @classmethod
    def admitted(cls, session: "Session", queue: QueueState, **how: Any) -> "Line":
        """The jobs that are past admission, in this session too."""
        return cls(
            session, queue, lambda record: not is_pending(record), session.admitted.get(queue.name, ()), **how
        )

    def __bool__(self) -> bool:
        return bool(self._heap or self._next)

    def pop(self) -> Job | None:
        if self._next:
            cohort, index = self._next
            self._push(self._session.job(cohort[index][1]), cohort, index)
            self._next = None
        while self._heap:
            _, job, of, index = heapq.heappop(self._heap)
            if (
                of is None
                and self._dismissed
                and (key := self._session.cohort_of(job)) in self._dismissed
                and not job.seated
            ):
                if like := self._dismissed[key]:
                    job.wait(like.marks.reason, stuck=like.marks.stuck)
                continue
            self._next = (of, index + 1) if of is not None and index + 1 < len(of) else None
            return job
        return None

    def again(self, job: Job) -> None:
        """Give a job a turn, or another, at the rank that it has now."""
        self._push(job, None, 0)

    def dismiss(self, job: Job, *, noting: bool = True) -> None:
        """The jobs like the one just taken would fare no better. With `noting`, they wait for the same reason."""
        if job.seated:
            return
        if self._next and noting:
            self._session.notes.wait_alike(*self._next, job)
        self._next = None
        if job.phase != job.record.phase:
            self._dismissed[self._session.cohort_of(job)] = job if noting else None

    def _push(self, job: Job, cohort: "Cohort | None", index: int) -> None:
        heapq.heappush(self._heap, (self._rank(self._session, job), job, cohort, index))


def busy_queues(session: "Session") -> list[QueueState]:
    """The usable queues that have waiting jobs, by name."""
    return [queue for queue in session.ledger.queues.values() if queue.load.waiting and not queue.fault]


def take_turns(session: "Session", lines: Iterable[Line]) -> Iterator[tuple[Job, Line]]:
    """The best job of the best queue, again and again. Queues are ranked anew after each decision."""
    left = [line for line in lines if line]
    decided = -1
    while left:
        if len(left) > 1 and decided != len(session.commands):
            decided = len(session.commands)
            left.sort(key=lambda line: session.tiers.queue_rank(line.queue), reverse=True)
        if job := left[-1].pop():
            yield job, left[-1]
        else:
            left.pop()
