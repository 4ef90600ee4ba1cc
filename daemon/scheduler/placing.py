"""One job's turn at the room that is free: a transaction that ends in binds, in held room, or in a reason."""

from msgspec.structs import replace

from ...events.marks import Marks
from ...events.reasons import Cause, Reason
from ...projections.nodes import Mask
from ...projections.tasks import Task
from . import dead_ends, promised_room, volume_binds
from .gang import Gang, missing_pods
from .job import Job
from .network.scout import Scout
from .node_choice import SET_ASIDE, Choice
from .patience import PODS_DUE_AFTER
from .queue_room import Breach, breach, breach_by_minimum, shortfall
from .session import Session, Step

MOST_COMMANDS = 1000
"""A session stops placing after the gang that takes it past this many, so that the first binds go out early."""


class Turn(Scout):
    """Seats tasks without evicting, and remembers the first thing that was in the way."""

    def __init__(self, session: Session, gang: Gang, *, beyond_share: bool = False) -> None:
        self._session = session
        self._gang = gang
        self._job = job = gang.job
        self._kept = {seat.pod_uid: seat.node for seat in job.marks.kept.seats} if job.marks.kept else {}
        self._beyond_share = beyond_share or job.is_owed_room
        self._overused = None if self._beyond_share else session.tiers.overused(job.queue)
        self.reason: Reason | None = None
        self.personal = False
        self.over_share = False
        self.pipelined_surplus = False
        """Whether a job that runs got room for one more pod, once that room is released."""

    def take(self) -> bool:
        """Try the gang's next unit, and commit it if it can start now."""
        session, job = self._session, self._job
        mark = session.mark()
        if self._gang.seat_next(self, pipelined=False) and (placed := session.since(mark, Step.PLACE)):
            if objection := promised_room.objection(session, job, placed):
                session.undo(mark)
                job.wait(objection, stuck=True)
                if job.marks.stuck and not job.record.marks.stuck:
                    session.wake_at(session.now)  # Others may pass it, once it is on record as stuck.
                return False
            volume_binds.start(session, job, placed)
            job.marks, job.judged = (
                Marks(job=job.key, reason=job.marks.reason, noted_at=job.marks.noted_at, place=job.marks.place),
                True,
            )
            return True
        seats = [*session.since(mark, Step.PLACE), *session.since(mark, Step.PIPELINE)]
        holds = bool(seats) and not self._kept and session.tiers.may_hold_room(job)
        soon = holds and session.tiers.is_ready(job, pipelined=True)
        session.undo(mark)
        for task in seats if holds else ():
            session.take(Step.PIPELINE, task)
        if soon:
            self.pipelined_surplus = session.tiers.is_ready(job)
            job.wait(Reason(Cause.RELEASING, detail="the room that it needs"))
        else:
            job.wait(self._why_not(), stuck=True)
        return False

    def _why_not(self) -> Reason | None:
        gang, job = self._gang, self._job
        reason = gang.explained(self.reason)
        if reason is None or (gang.hindrance and not job.started and len(job.record.pending) <= job.min_member):
            return gang.hindrance or (None if job.started else missing_pods(job))
        return reason

    def seat(self, task: Task, within: Mask | None) -> bool:
        session = self._session
        limited = None if task.best_effort else self._breach(task)
        refused = limited or dead_ends.is_known(session, task, within)
        choice = None if refused else self._kept_node(task, within) or session.nodes.choose(task, within)
        if choice is None:
            self._note(task, within, limited)
            return False
        session.seat(Step.PLACE if choice.now else Step.PIPELINE, task, choice.row)
        return True

    def is_barred(self, task: Task) -> bool:
        return not task.best_effort and self._breach(task) is not None

    def _breach(self, task: Task) -> Breach | None:
        found = breach(self._session, task, beyond_share=self._beyond_share)
        if found is None and (limit := self._overused):
            short = shortfall(task.pod.shape.requests, limit.amounts, limit.queue.allocated)
            return Breach(limit, short) if short else None
        return found

    def _kept_node(self, task: Task, within: Mask | None) -> Choice | None:
        if not self._kept:
            return None
        room, shape = self._session.room, task.pod.shape
        row = room.table.rows.get(self._kept.get(task.pod.uid, ""))
        if row is None or (within is not None and not within[row]):
            return None
        if not (room.fits_on(shape, room.idle, row) and room.fits_on(shape, room.future, row)):
            return None
        return Choice(row, now=True) if self._session.nodes.passes(task, row) else None

    def _note(self, task: Task, within: Mask | None, limited: Breach | None) -> None:
        session, job = self._session, self._job
        if self._gang.rehearsing:
            self.personal |= not limited and session.nodes.tally(task, within)[1]
            return
        self.over_share |= limited is not None and limited.limit.soft and limited.hold is None
        # A share that is only the size of the cluster says less than the nodes do, if they refuse too.
        if limited and (not limited.limit.grows_with_cluster or session.nodes.feasible(task, within) is not None):
            self.reason = self.reason or limited.reason
            return
        counts, personal = dead_ends.tally(session, task, within)
        self.personal |= personal
        if self.reason:
            return
        if capped := breach_by_minimum(session, job):
            self.reason = capped.reason
            return
        if session.witness:
            session.witness.found_no_node(session, task, within)
        hopeless = bool(task.pod.claims) and any(r.whatever_the_node for r in session.nodes.filters(task))
        self.reason = Reason(Cause.NO_NODES, nodes=counts, more_nodes_help=not hopeless)
        if not job.has_minimum(pipelined=True):
            self.reason = replace(self.reason, have=job.ready + job.pipelined, need=job.fewest_members)
        if any(count.why == SET_ASIDE for count in counts):
            hold = session.set_aside.in_the_way(task, session.room.fits(task.pod.shape, session.room.future))
            self.reason = replace(self.reason, cause=Cause.RESERVED, holder=hold.job.key, until=hold.start)
        elif limited and not limited.hold:
            self.reason = replace(self.reason, queue=limited.limit.queue.name, shortfall=limited.shortfall)


def waits_for_pods(session: Session, job: Job) -> bool:
    """Whether the job cannot be tried for lack of pods. If so it says that, unless it was only just admitted."""
    if not job.short_of_pods or (job.record.pending and not session.tiers.named("gang")):
        return False
    if job.phase == job.record.phase:
        due = job.record.admitted_at
        job.wait(missing_pods(job), stuck=due is None or session.has_come(due + PODS_DUE_AFTER))
    else:
        session.wake_at(session.now + PODS_DUE_AFTER)
    return True


def is_full(session: Session) -> bool:
    """Whether the session has decided enough. If so, the next one follows at once."""
    full = len(session.commands) - sum(map(len, session.admitted.values())) >= MOST_COMMANDS
    if full:
        session.wake_at(session.now)
    return full
