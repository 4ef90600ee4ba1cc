"""Place pods that ask for resources: the best job of the best queue, its minimum first and then a pod a turn."""

from collections import deque
from contextlib import nullcontext

from ....events.reasons import Cause, Reason
from ....projections.tasks import Task
from .. import cut_short, kept_room, patience, volume_binds
from ..action import ACCEPTED, Action
from ..gang import Gang
from ..job import Job
from ..ledger import QueueState
from ..line import Line, admitted_lines, pending_lines, take_turns
from ..placing import Turn, is_full, waits_for_pods
from ..reservations import Reservations
from ..session import Session, Step

_NO_BACKFILL = Reason(Cause.NO_ACTION, detail="only the backfill action places pods that request nothing")


class Allocate(Action):
    name = "allocate"
    defaults = {**ACCEPTED, **patience.DEFAULTS}

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.reservations = Reservations(session)
        self._gangs: dict[str, Gang] = {}
        self._held_until_turn: dict[str, list[Task]] = {}
        self._over_share: dict[QueueState, None] = {}
        self._backfills = "backfill" in session.policy.actions

    def prepare(self) -> None:
        self.reservations.renew()

    def run(self) -> None:
        session = self.session
        if "enqueue" not in session.policy.actions:
            self._admit_everyone()
        served = self._serve_cut_short()
        self._serve(admitted_lines(session, lambda record: record.key not in served), beyond_share=False)
        # Shares that no job fits into must not leave the cluster idle.
        idle = [queue for queue in self._over_share if not queue.allocated]
        if session.switches.entitlement_share and idle and not self._others_expect_pods(idle):
            self._gangs.clear()
            self._serve([line for line in admitted_lines(session) if line.queue in idle], beyond_share=True)

    def _serve_cut_short(self) -> set[str]:
        """These go first, whichever queue is next."""
        session, served = self.session, set()
        for job in cut_short.jobs(session):
            self._gangs[job.key] = self._gang(job)  # Before its pods are seated, so that it knows why they wait.
            self._held_until_turn[job.key] = cut_short.hold(session, job)
            served.add(job.key)
        if served:
            self._serve(admitted_lines(session, lambda record: record.key in served), beyond_share=False)
        return served

    def _others_expect_pods(self, idle: list[QueueState]) -> bool:
        """A job that was only just admitted may yet use the room within its queue's share."""
        admitted = (job for job in self.session.jobs.values() if job.phase == "Inqueue" and job.queue not in idle)
        return any(job.short_of_pods and not job.marks.stuck for job in admitted)

    def _admit_everyone(self) -> None:
        for line in pending_lines(self.session):
            while job := line.pop():
                if job.phase == "Pending":
                    self.session.admit(job, "unchecked")

    def _serve(self, lines: list[Line], *, beyond_share: bool) -> None:
        session = self.session
        for job, line in take_turns(session, lines):
            if is_full(session):
                return
            if job.record.peculiar and not beyond_share:
                volume_binds.unpin(session, job)
            if job.resting:
                continue
            if beyond_share and job.queue.allocated:
                line.dismiss(job, noting=False)
            elif waits_for_pods(session, job):
                if job.marks.stuck and job.record.marks.stuck:
                    line.dismiss(job)
            elif job.record.best_effort == len(job.record.pending) and not job.marks.kept:
                if not self._backfills:
                    job.wait(_NO_BACKFILL, stuck=True)
                line.dismiss(job, noting=not self._backfills)
            else:
                self._give_turn(job, line, beyond_share)

    def _give_turn(self, job: Job, line: Line, beyond_share: bool) -> None:
        session = self.session
        for seat in self._held_until_turn.pop(job.key, ()):
            session.take(Step.PIPELINE, seat, -1)
        kept = job.marks.kept is not None
        with kept_room.handed_over(session, job) if kept else nullcontext():
            gang = self._gangs.get(job.key) or self._gangs.setdefault(job.key, self._gang(job))
            turn = Turn(session, gang, beyond_share=beyond_share)
            placed = turn.take()
        if placed:
            if successor := self.reservations.release(job):
                line.again(successor)
            if job.record.best_effort:
                gang.tasks = deque(task for task in gang.tasks if not task.best_effort)
            if not beyond_share and (gang.tasks or gang.hindrance):
                line.again(job)
        elif turn.pipelined_surplus:
            if gang.tasks and not beyond_share:
                line.again(job)
        elif not kept:
            if turn.over_share:
                self._over_share[job.queue] = None
            if not turn.personal:
                line.dismiss(job)

    def _gang(self, job: Job) -> Gang:
        """Pods that request nothing are left to backfill, unless the gang cannot start without them."""
        needed = self._backfills and (not job.started or job.marks.kept)
        return Gang(self.session, job, (task for task in job.unseated() if needed or not task.best_effort))
