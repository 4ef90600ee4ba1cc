"""When the reservations of a queue are reviewed, and when they stand as recorded."""

from collections.abc import Collection

import numpy as np
from msgspec.structs import replace

from ....events.reasons import HoldCause
from ....events.time import SECOND, Millis
from ..framework.backlog import Backlog
from ..framework.job import Job
from ..framework.queues import QueueState
from ..framework.session import Session
from .admitted import hold_for_admitted
from .outlook import Reserved
from .recovery import hold_for_recovery
from .review import Reviewer

MOST_RESERVING = 24
"""At most this many queues have reservations at a time. More would idle the cluster, and slow every session."""
_FEW_QUEUES = 4
"""With more waiting queues than this, each is reviewed at most once in as many seconds as there are queues."""


class Reservations:
    """A review of a queue chooses its reserved jobs and their nodes. Between reviews they stand as recorded."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._reviewer = Reviewer(session)

    def renew(self) -> None:
        """Put the holds in the session: those for recovery, and then the reservations, the older ones first."""
        session, cache = self._session, self._session.cache
        hold_for_recovery(session)
        recorded = sorted((r.since, key) for key in cache.marked if (r := cache.jobs[key].state.reservation))
        holders: dict[QueueState, list[Job]] = {}
        for _, key in recorded:
            holders.setdefault(session.job(key).queue, []).append(session.job(key))
        if self._reviewer.after is not None or self._reviewer.deadlines:
            backlog = Backlog.of(session)
            waiting = int(np.count_nonzero(np.bincount(backlog.jobs.queue)[1:]))
            pause = waiting * SECOND if waiting > _FEW_QUEUES else 0
            for queue in (queue for queue in holders if queue.load.waiting and not queue.fault):
                self._renew(queue, holders[queue], pause)
            for queue in self._newly_due(holders, pause):
                self._renew(queue, [], pause)
        for _, key in recorded:
            if not session.holds.of(key, HoldCause.RESERVATION):
                job = session.job(key)
                job.state = replace(job.state, reservation=None)

    def _newly_due(self, holders: Collection[QueueState], pause: Millis) -> list[QueueState]:
        """The queues to review among those that have no reservation: the ones whose jobs have waited longest."""
        session, backlog = self._session, Backlog.of(self._session)
        jobs, due = backlog.jobs, backlog.live & (backlog.jobs.started == 0)
        if self._reviewer.after is not None and not self._reviewer.deadlines:
            early = due & (jobs.created + self._reviewer.after > session.now)
            if early.any():
                session.wake_at(int(jobs.created[early].min()) + self._reviewer.after)
            due &= ~early
        if len(holders) >= MOST_RESERVING or not due.any():
            return []
        resting = (jobs.reviewed_at > 0) & (jobs.reviewed_at >= _period_start(session.now, pause))
        if (resting & (jobs.reviewed_at < session.now)).any():
            session.wake_at(_period_start(session.now, pause) + pause)
        due &= ~np.isin(jobs.queue, jobs.queue[resting])
        oldest = np.full(len(backlog.queue_names), session.now)
        np.minimum.at(oldest, jobs.queue[due], jobs.created[due])
        queues = [queue for queue in backlog.queues_of(due) if queue not in holders and not queue.fault]
        if len(queues) > (places := MOST_RESERVING - len(holders)):
            session.wake_at(session.now + SECOND)
            queues.sort(key=lambda queue: oldest[backlog.table.queues[queue.name]])
        return queues[:places]

    def hold_for_admitted(self) -> None:
        hold_for_admitted(self._session)

    def release(self, job: Job) -> Job | None:
        """A job has its room, so the next may reserve. Returns that one if it had to be admitted for it."""
        session = self._session
        session.holds.release(job.key, HoldCause.RECOVERY)
        if not session.holds.release(job.key, HoldCause.RESERVATION):
            return None
        if len({hold.queue for hold in session.holds if hold.cause is HoldCause.RESERVATION}) >= MOST_RESERVING - 1:
            return None
        admitted = len(session.admitted.get(job.queue.name, ()))
        self._reviewer.hand_on(job)
        return next(iter(session.admitted.get(job.queue.name, [])[admitted:]), None)

    def _renew(self, queue: QueueState, holders: list[Job], pause: Millis) -> None:
        session = self._session
        # The time of the last review is kept on a reserved job or, failing that, on the oldest that waits.
        keeper = holders[0] if holders else session.job(min(members[0] for members in queue.load.waiting.values())[1])
        if all(map(self._stands, holders)) and self._can_wait(queue, keeper.state.reviewed_at, bool(holders), pause):
            for job in holders:
                assert job.state.reservation is not None
                self._reviewer.put(job, job.state.reservation, Reserved(session, job, job.state.reservation))
        elif (chosen := self._reviewer.review(queue)) is not None and pause:
            for job in chosen or [keeper]:
                job.state = replace(job.state, reviewed_at=session.now)

    def _can_wait(self, queue: QueueState, reviewed: Millis | None, holds: bool, pause: Millis) -> bool:
        """Whether a queue's review would find nothing new, or has had its turn in this period."""
        session, upsets = self._session, self._session.cache.upsets
        if not pause:
            return holds and upsets.answered and not self._fell_due(queue, since=upsets.last)
        if reviewed is None:
            return False
        if holds and reviewed > upsets.last and not self._fell_due(queue, since=reviewed):
            return True
        period = _period_start(session.now, pause)
        if period <= reviewed < session.now:
            session.wake_at(period + pause)
        return reviewed >= period

    def _fell_due(self, queue: QueueState, since: Millis) -> bool:
        """Whether a job without a reservation has come to be allowed one since then."""
        jobs = self._session.cache.jobs
        times: list[Millis | None] = []
        for members in queue.load.waiting.values():
            lapsed = jobs[members[0][1]].state.lapsed_at is not None
            records = (jobs[key] for _, key in (members if lapsed else [members[0]]))
            times += (self._reviewer.due_at(record) for record in records if not record.state.reservation)
        first = min((due for due in times if due is not None and due >= since), default=None)
        return first is not None and self._session.has_come(first)

    def _stands(self, job: Job) -> bool:
        """Whether a recorded reservation can still be used as it is."""
        session, reservation, pending = self._session, job.state.reservation, job.record.pending
        table = session.cache.nodes.table
        if (
            reservation is None
            or job.placements
            or job.resting
            or job.record.recovering
            or self._reviewer.has_lapsed(reservation)
        ):
            return False
        if reservation.start is not None and session.has_come(reservation.start):
            return False
        return all(
            (each.pod_uid in pending if each.pod_uid else job.short_of_pods) and each.node in table.rows
            for each in reservation.placements
        )


def _period_start(now: Millis, pause: Millis) -> Millis:
    """A queue is reviewed once in a period. All share the periods, or they would wake each other for ever."""
    return now - now % pause if pause else now + 1
