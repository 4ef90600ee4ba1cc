"""What a session has learnt about jobs that the record does not hold yet."""

from bisect import bisect_left
from functools import cached_property
from itertools import repeat
from typing import Any

from msgspec.structs import replace

from ....events.job_state import JobState
from ....events.reasons import Cause, Reason
from ....events.time import MINUTE
from ....projections.queues import Members
from .backlog import Backlog
from .job import Job
from .queues import QueueState
from .session import Session, View

_LACK_OF_RESOURCES = {Cause.NO_NODES, Cause.TOPOLOGY, Cause.RESERVED, Cause.SHARE, Cause.CAPABILITY, Cause.OVERCOMMIT}
_STEADY_FOR = 10 * MINUTE
"""After this long a reason is brought up to date even in a cluster that never settles."""
_MOST_RANKED = 256
"""In a queue with more signatures than this, a job's place is not recorded with its reason."""
_MOST_BISECTED = 4
"""For more jobs than this it is cheaper to rank the whole line once."""


class Reasons(View):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._alike: list[tuple[Members, int, JobState, JobState]] = []

    def wait_alike(self, members: Members, start: int, like: Job) -> None:
        """The rest of a signature waits as this member does. If that is on record already, it costs nothing."""
        self._alike.append((members, start, like.record.state, like.state))

    @cached_property
    def _any_pending(self) -> bool:
        backlog, session = Backlog.of(self.session), self.session
        entries = backlog.entries(backlog.live & (backlog.jobs.admitted == 0))
        return any(entry.record.group and session.job(entry.members[-1][1]).phase == "Pending" for entry in entries)

    @cached_property
    def _unsettled(self) -> bool:
        """Whether room is changing hands: what is free now will not be in a moment."""
        session = self.session
        return bool(session.commands) or any(
            job.state.reason and job.state.reason.cause is Cause.MISSING_PODS and not job.state.stuck
            for job in session.jobs.values()
        )

    def _steadied(self, recorded: JobState, reason: Reason | None) -> Reason | None:
        """Keep a recorded lack of room over a passing variant of it.

        Else each job that ends would rewrite the reasons of a whole backlog twice, in the log and in the cluster.
        """
        old = recorded.reason
        if old is None or reason is None or reason is old or not {old.cause, reason.cause} <= _LACK_OF_RESOURCES:
            return reason
        # Autoscalers must hear at once that nodes would help, and that a queue's limit makes them useless.
        limited = reason.cause in (Cause.CAPABILITY, Cause.NO_NODES)
        urgent = reason.more_nodes_help != old.more_nodes_help and (reason.more_nodes_help or limited)
        recent = self.session.now < recorded.noted_at + _STEADY_FOR
        return old if self._unsettled and recent and not urgent else reason

    def _settle(self) -> None:
        session = self.session
        for job in session.jobs.values():
            if (job.state.retry_at or session.now + 1) <= session.now and _is_due(session, job):
                job.state = replace(job.state, retry_at=None)
            if (reason := self._steadied(job.record.state, job.state.reason)) is not job.state.reason:
                job.state = replace(job.state, reason=reason)
        for members, start, recorded, like in self._alike:
            reason = self._steadied(recorded, like.reason)
            if reason is not recorded.reason or like.stuck != recorded.stuck:
                for job in (session.job(key) for _, key in members.islice(start)):
                    if not job.tried:
                        job.wait(reason, stuck=like.stuck)

    def changed_job_states(self) -> tuple[JobState, ...]:
        session = self.session
        self._settle()
        changed = [job for job in session.jobs.values() if job.state != job.record.state and _still_waits(job)]
        newly_waiting: dict[QueueState, list[Job]] = {}
        for job in changed:
            before = job.record.state
            if job.state.reason and job.state.reason is not before.reason:
                newly_waiting.setdefault(job.queue, []).append(job)
            if job.state.stuck and not before.stuck and self._any_pending:
                session.wake_at(session.now)  # Admission may now pass it.
        for queue, jobs in newly_waiting.items():
            ranked = len(queue.load.waiting) <= _MOST_RANKED
            for job, place in zip(jobs, places_in_line(session, queue, jobs) if ranked else repeat(0), strict=False):
                job.state = replace(job.state, noted_at=session.now, place=place)
        return tuple(job.state for job in sorted(changed, key=lambda job: job.key))


def _is_due(session: Session, job: Job) -> bool:
    backlog = Backlog.of(session)
    return bool((backlog.mask([job.key]) & backlog.due).any())


def _still_waits(job: Job) -> bool:
    """The cache forgets the state of a job that no longer waits, so they need no record."""
    return not job.started or job.placed < len(job.record.pending)


def places_in_line(session: Session, queue: QueueState, jobs: list[Job]) -> list[int]:
    """Each job's place among those that wait in its queue, from 1."""
    signatures = queue.load.waiting.values()

    def rank(member: tuple[int, str]) -> tuple[Any, ...]:
        return session.rank(session.job(member[1]))

    def ahead_of(job: Job) -> int:
        """By bisection, so that one arrival behind a deep backlog does not rank all of it."""
        own = session.rank(job)
        return sum(
            bisect_left(members, own, key=lambda m: () if m[1] in started else rank(m)) for members in signatures
        )

    started = {job.key for job in session.jobs.values() if job.queue is queue and job.placements and job.started}
    if len(jobs) <= _MOST_BISECTED:
        return [max(ahead_of(job) - len(started), 0) + 1 for job in jobs]
    everyone = sorted(rank(member) for members in signatures for member in members if member[1] not in started)
    return [bisect_left(everyone, session.rank(job)) + 1 for job in jobs]
