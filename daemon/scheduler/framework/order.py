"""The order in which waiting jobs get their turn."""

import heapq
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property
from typing import Any, TypeAlias

from ....projections.jobs import JobRecord
from ....projections.queues import Cohort
from .job import Job
from .queues import QueueState
from .reasons import Reasons
from .session import Session, View

Rank: TypeAlias = tuple[Any, ...]
Ranker: TypeAlias = Callable[[Session, Job], Rank]
Head: TypeAlias = tuple[JobRecord, Cohort]
"""A waiting cohort, with its oldest job."""


class Backlog(View):
    @cached_property
    def heads(self) -> dict[QueueState, list[Head]]:
        """The waiting signatures of each queue that has any. Queues are in order of name, signatures in none."""
        jobs, queues = self.session.cache.jobs, self.session.ledger.queues.values()
        return {q: [(jobs[c[0][1]], c) for c in q.load.waiting.values()] for q in queues if q.load.waiting}


class Line:
    """One queue's waiting jobs, best first. It looks at a cohort's next job only when the last had a chance."""

    def __init__(self, session: Session, queue: QueueState, heads: Iterable[Head], rank: Ranker = Session.rank) -> None:
        self.queue = queue
        self._session = session
        self._rank = rank
        self._heap: list[tuple[Rank, Job, Cohort | None, int]] = []
        self._next: tuple[Cohort, int] | None = None
        self._dismissed: dict[Hashable, Job | None] = {}
        for record, cohort in heads:
            self._push(session.job(record.key), cohort, 0)

    def pop(self) -> Job | None:
        if self._next:
            cohort, index = self._next
            self._push(self._session.job(cohort[index][1]), cohort, index)
            self._next = None
        while self._heap:
            _, job, of, index = heapq.heappop(self._heap)
            key = self._session.signature_of(job) if of is None and self._dismissed and not job.placements else None
            if key in self._dismissed:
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
        if job.placements:
            return
        if self._next and noting:
            Reasons.of(self._session).wait_alike(*self._next, job)
        self._next = None
        if job.phase != job.record.phase:
            self._dismissed[self._session.signature_of(job)] = job if noting else None

    def _push(self, job: Job, cohort: "Cohort | None", index: int) -> None:
        heapq.heappush(self._heap, (self._rank(self._session, job), job, cohort, index))


def pending_lines(session: Session) -> list[Line]:
    """A line for each usable queue that has jobs to admit, by name."""
    chosen = (
        (queue, [h for h in heads if h[0].phase == "Pending"]) for queue, heads in Backlog.of(session).heads.items()
    )
    return [Line(session, queue, heads) for queue, heads in chosen if heads and not queue.fault]


def admitted_lines(
    session: Session, wanted: Callable[[JobRecord], bool] = bool, rank: Ranker = Session.rank
) -> list[Line]:
    """The jobs that are past admission, in this session too."""
    lines = []
    for queue, heads in Backlog.of(session).heads.items():
        earlier = [head for head in heads if head[0].phase != "Pending" and wanted(head[0])]
        fresh = [job for job in session.admitted.get(queue.name, ()) if wanted(job.record)]
        if (earlier or fresh) and not queue.fault:
            lines.append(line := Line(session, queue, earlier, rank))
            for job in fresh:
                line.again(job)
    return lines


def take_turns(session: Session, lines: Iterable[Line]) -> Iterator[tuple[Job, Line]]:
    """The best job of the best queue, again and again. Queues are ranked anew after each decision."""
    left = list(lines)
    decided = -1
    while left:
        if len(left) > 1 and decided != len(session.commands):
            decided = len(session.commands)
            left.sort(key=lambda line: session.tiers.queue_rank(line.queue), reverse=True)
        if job := left[-1].pop():
            yield job, left[-1]
        else:
            left.pop()
