"""Which job of each queue holds the reservation, and when it lapses."""

from contextlib import nullcontext

from msgspec.structs import replace

from ....events.marks import Reservation, Seat
from ....events.resources import add_up
from ....events.time import SECOND, Millis
from ....projections.jobs import JobRecord
from ....projections.waits import backing_off
from ..hooks import Application
from ..job import Job
from ..ledger import QueueState
from ..line import Line, allocation_rank
from ..patience import PODS_DUE_AFTER, reserve_after, reserve_for
from ..session import Session
from ..set_aside import Hold
from ..slots import has_slot, take_slot
from .outlook import Outlook, outlook
from .plan import plan

_MOST_DOUBLINGS = 20
"""Of the pause before a job whose reservation has lapsed may reserve again."""


class Reservations:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._after = reserve_after(session)
        self._lines: dict[QueueState, Line] = {}

    def renew(self) -> None:
        """Set room aside for the best job of each queue that has waited long enough, older reservations first."""
        session, cache = self._session, self._session.cache
        recorded = [(r.since, key) for key in cache.marked if (r := cache.jobs[key].marks.reservation)]
        holders = [session.job(key) for _, key in sorted(recorded)]
        if self._after is not None:
            self._lines = {queue: line for queue in session.waiting if (line := self._due_in(queue))}
            for queue in dict.fromkeys([*(job.queue for job in holders), *self._lines]):
                if queue in self._lines:
                    self._pass_on(queue)
        for job in holders:
            if not session.set_aside.is_held_for(job):
                job.marks = replace(job.marks, reservation=None)

    def release(self, job: Job) -> Job | None:
        """A job has its room, so the next may reserve. Returns that one if it had to be admitted for it."""
        if not self._session.set_aside.release(job):
            return None
        admitted = len(self._session.admitted.get(job.queue.name, ()))
        self._pass_on(job.queue)
        return next(iter(self._session.admitted.get(job.queue.name, [])[admitted:]), None)

    def _due_in(self, queue: QueueState) -> Line | None:
        """A cohort's oldest job falls due first, unless its jobs have lapsed: each then has a pause of its own."""
        if queue.fault:
            return None
        session, heads = self._session, self._session.waiting[queue]
        by_age = [head for head in heads if head[0].marks.lapsed_at is None and self._is_due(head[0])]
        lapsed = (key for first, cohort in heads if first.marks.lapsed_at is not None for _, key in cohort)
        rested = [key for key in lapsed if self._is_due(session.cache.jobs[key])]
        if not (by_age or rested):
            return None
        line = Line(session, queue, by_age)
        for key in rested:
            line.again(session.job(key))
        return line

    def _is_due(self, record: JobRecord) -> bool:
        if self._after is None or record.ready_count >= record.quorum:
            return False
        marks = record.marks
        if marks.lapsed_at is None:
            return self._session.has_come(record.created + self._after)
        pause = max(self._after, SECOND) << min(marks.lapses - 1, _MOST_DOUBLINGS)
        return self._session.has_come(marks.lapsed_at + pause)

    def _pass_on(self, queue: QueueState) -> None:
        line = self._lines[queue]
        while job := line.pop():
            if job.seated or job.resting:
                continue
            if self._is_due(job.record) and self._could_use_room(job) and (seats := plan(self._session, job)):
                if self._reserve(job, seats):
                    return
            elif job.record.admitted_at is None or not job.short_of_pods or job.marks.stuck:
                line.dismiss(job, noting=False)

    def _could_use_room(self, job: Job) -> bool:
        session, record = self._session, job.record
        if job.phase == "Pending":
            if backing_off(session.cache, record.setback, session.now):
                return False
            votes = "enqueue" in session.policy.actions and record.min_resources is not None
            if votes and session.tiers.objection(Application(job, reserving=True)):
                return False
            if self._needs_slot(job) and not has_slot(session, job.queue):
                return False
        if not job.short_of_pods:
            return record.best_effort < len(record.pending) or "backfill" in session.policy.actions
        overdue = record.phase != "Pending" and (record.admitted_at or 0) + PODS_DUE_AFTER <= session.now
        return bool(record.min_resources) and not overdue

    def _needs_slot(self, job: Job) -> bool:
        """Of a job without pods only the size is known, and it may prove as stuck as those before it."""
        if not job.short_of_pods or "enqueue" not in self._session.policy.actions:
            return False
        return self._session.tiers.objection(Application(job)) is not None

    def _reserve(self, job: Job, seats: tuple[Seat, ...]) -> bool:
        session, earlier = self._session, job.marks.reservation
        view = outlook(session, job, seats)
        gained: Millis = earlier.gained if earlier and view.free <= earlier.free else session.now
        limit = reserve_for(session)
        if limit is not None and session.has_come(gained + max(limit, SECOND)):
            job.marks = replace(job.marks, reservation=None, lapses=job.marks.lapses + 1, lapsed_at=session.now)
            session.wake_at(session.now)
            return False
        since = earlier.since if earlier else session.now
        reservation = Reservation(since=since, seats=seats, free=view.free, gained=gained, start=view.start)
        job.marks = replace(job.marks, reservation=reservation)
        session.set_aside.put(self._hold(job, reservation, view))
        if job.phase == "Pending":
            if self._needs_slot(job):
                take_slot(session, job)
            session.admit(job, "reservation")
        return True

    def _hold(self, job: Job, reservation: Reservation, view: Outlook) -> Hold:
        session = self._session
        more = dict.fromkeys(add_up(seat.requests for seat in reservation.seats), 0) | view.queues[job.queue]
        with session.ledger.supposing(job) if job.short_of_pods else nullcontext():
            deserved = session.tiers.deserves(job.queue, more)
        return Hold(
            job=job,
            rank=allocation_rank(session, job),
            since=reservation.since,
            start=view.start,
            binds_other_queues=deserved,
            seats=reservation.seats,
            needs=view.needs,
            nodes=view.nodes,
            queues=view.queues,
            contested=view.contested,
        )
