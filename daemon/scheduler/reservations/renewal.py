"""Which job of each queue holds the reservation, and when it lapses."""

from contextlib import nullcontext

from msgspec.structs import replace

from ....events.marks import Placement, Reservation
from ....events.resources import add_up
from ....events.time import SECOND, Millis
from ....projections.jobs import JobRecord
from ....projections.waits import backing_off
from ..admission.past_stuck import has_pass, take_pass
from ..framework.action import PODS_DUE_AFTER, reserve_after, reserve_for
from ..framework.holds import Hold, HoldCause, Scope
from ..framework.job import Job
from ..framework.order import Backlog, Line
from ..framework.queues import QueueState
from ..framework.session import Session
from ..framework.verdicts import Application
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
            self._lines = {queue: line for queue in Backlog.of(self._session).heads if (line := self._due_in(queue))}
            for queue in dict.fromkeys([*(job.queue for job in holders), *self._lines]):
                if queue in self._lines:
                    self._pass_on(queue)
        for job in holders:
            if not session.holds.of(job.key, HoldCause.RESERVATION):
                job.marks = replace(job.marks, reservation=None)

    def release(self, job: Job) -> Job | None:
        """A job has its room, so the next may reserve. Returns that one if it had to be admitted for it."""
        if not self._session.holds.release(job.key, HoldCause.RESERVATION):
            return None
        admitted = len(self._session.admitted.get(job.queue.name, ()))
        self._pass_on(job.queue)
        return next(iter(self._session.admitted.get(job.queue.name, [])[admitted:]), None)

    def _due_in(self, queue: QueueState) -> Line | None:
        """A cohort's oldest job falls due first, unless its jobs have lapsed: each then has a pause of its own."""
        if queue.fault:
            return None
        session, heads = self._session, Backlog.of(self._session).heads[queue]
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
            if job.placements or job.resting:
                continue
            if self._is_due(job.record) and self._could_use_room(job) and (placements := plan(self._session, job)):
                if self._reserve(job, placements):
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
            if self._needs_pass(job) and not has_pass(session, job.queue):
                return False
        if not job.short_of_pods:
            return record.best_effort < len(record.pending) or "backfill" in session.policy.actions
        overdue = record.phase != "Pending" and (record.admitted_at or 0) + PODS_DUE_AFTER <= session.now
        return bool(record.min_resources) and not overdue

    def _needs_pass(self, job: Job) -> bool:
        """Of a job without pods only the size is known, and it may prove as stuck as those before it."""
        if not job.short_of_pods or "enqueue" not in self._session.policy.actions:
            return False
        return self._session.tiers.objection(Application(job)) is not None

    def _reserve(self, job: Job, placements: tuple[Placement, ...]) -> bool:
        session, earlier = self._session, job.marks.reservation
        view = outlook(session, job, placements)
        gained: Millis = earlier.gained if earlier and view.free <= earlier.free else session.now
        limit = reserve_for(session)
        if limit is not None and session.has_come(gained + max(limit, SECOND)):
            job.marks = replace(job.marks, reservation=None, lapses=job.marks.lapses + 1, lapsed_at=session.now)
            session.wake_at(session.now)
            return False
        since = earlier.since if earlier else session.now
        reservation = Reservation(since=since, placements=placements, free=view.free, gained=gained, start=view.start)
        job.marks = replace(job.marks, reservation=reservation)
        session.holds.put(self._hold(job, reservation, view))
        if job.phase == "Pending":
            if self._needs_pass(job):
                take_pass(session, job)
            session.statement.admit(job, "reservation")
        return True

    def _hold(self, job: Job, reservation: Reservation, view: Outlook) -> Hold:
        session = self._session
        more = (
            dict.fromkeys(add_up(placement.requests for placement in reservation.placements), 0)
            | view.queues[job.queue]
        )
        with session.ledger.supposing(job) if job.short_of_pods else nullcontext():
            deserved = session.tiers.deserves(job.queue, more)
        return Hold(
            cause=HoldCause.RESERVATION,
            owner=job.key,
            queue=job.queue,
            rank=session.rank(job),
            since=reservation.since,
            start=view.start,
            scope=Scope.PEER_QUEUES if deserved else Scope.QUEUE,
            placements=reservation.placements,
            needs=view.needs,
            nodes=view.nodes,
            queues=view.queues,
            contested=view.contested,
        )
