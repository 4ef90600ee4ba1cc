"""Place pods that ask for resources: the best job of the best queue, its minimum first and then a pod a turn."""

from collections import deque

from ....events.reasons import Cause, Reason
from ..allocation import binding
from ..allocation.allocator import Allocator, is_full, pipeline_on, waits_for_pods
from ..allocation.gang import Gang
from ..framework.action import ACCEPTED, DEFAULTS, Action
from ..framework.holds import Hold, HoldCause
from ..framework.job import Job
from ..framework.order import Backlog, Line, admitted_lines, pending_lines, take_turns
from ..framework.queues import QueueState
from ..framework.session import Session
from ..reservations.renewal import Reservations
from ..victims.nominations import nominee_reason

_NO_BACKFILL = Reason(Cause.NO_ACTION, detail="only the backfill action places pods that request nothing")
_REFUSALS_THAT_HOLD_A_NODE = 5
"""Half a minute of back-offs. A pod that is denied for good must not keep a node idle."""


class Allocate(Action):
    name = "allocate"
    defaults = {**ACCEPTED, **DEFAULTS}

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.reservations = Reservations(session)
        self._gangs: dict[str, Gang] = {}
        self._over_share: dict[QueueState, None] = {}
        self._backfills = "backfill" in session.policy.actions

    def prepare(self) -> None:
        self.reservations.renew()

    def run(self) -> None:
        session = self.session
        if "enqueue" not in session.policy.actions:
            self._admit_everyone()
        self.reservations.hold_for_admitted()
        served = self._serve_partially_bound()
        self._serve(admitted_lines(session, lambda record: record.key not in served), beyond_share=False)
        # Shares that no job fits into must not leave the cluster idle.
        idle = [queue for queue in self._over_share if not queue.allocated]
        if session.switches.entitlement_share and idle and not self._others_expect_pods(idle):
            self._gangs.clear()
            self._serve([line for line in admitted_lines(session) if line.queue in idle], beyond_share=True)

    def _serve_partially_bound(self) -> set[str]:
        """These go first, whichever queue is next."""
        session, served = self.session, set()
        for job in partially_bound_jobs(session):
            self._gangs[job.key] = self._gang(job)  # Before its pods are placed, so that it knows why they wait.
            hold_refused_nodes(session, job)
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
                    self.session.statement.admit(job, "unchecked")

    def _serve(self, lines: list[Line], *, beyond_share: bool) -> None:
        session = self.session
        for job, line in take_turns(session, lines):
            if is_full(session):
                return
            if job.record.pod_specific and not beyond_share:
                binding.unpin(session, job)
            if job.resting:
                continue
            if beyond_share and job.queue.allocated:
                line.dismiss(job, noting=False)
            elif waits_for_pods(session, job):
                if job.marks.stuck and job.record.marks.stuck:
                    line.dismiss(job)
            elif job.record.best_effort == len(job.record.pending) and not job.marks.nomination:
                if not self._backfills:
                    job.wait(_NO_BACKFILL, stuck=True)
                line.dismiss(job, noting=not self._backfills)
            else:
                self._give_turn(job, line, beyond_share)

    def _give_turn(self, job: Job, line: Line, beyond_share: bool) -> None:
        session = self.session
        session.holds.release(job.key, HoldCause.PARTIAL_BIND)
        with session.begin() as statement:
            nominated = session.holds.release(job.key, HoldCause.NOMINATION)
            gang = self._gangs.get(job.key) or self._gangs.setdefault(job.key, self._gang(job))
            turn = Allocator(session, gang, beyond_share=beyond_share)
            placed = turn.take()
            if placed or not nominated:
                statement.commit()
            else:
                job.wait(nominee_reason(job))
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
        elif not nominated:
            if turn.over_share:
                self._over_share[job.queue] = None
            if not turn.pod_specific:
                line.dismiss(job)

    def _gang(self, job: Job) -> Gang:
        """Pods that request nothing are left to backfill, unless the gang cannot start without them."""
        needed = self._backfills and (not job.started or job.marks.nomination)
        return Gang(self.session, job, (task for task in job.unplaced() if needed or not task.best_effort))


def partially_bound_jobs(session: Session) -> list[Job]:
    if not session.cache.inflight.setbacks:
        return []
    keys = (record.key for heads in Backlog.of(session).heads.values() for record, _ in heads if record.pod_specific)
    return [job for job in map(session.job, sorted(keys)) if job.partially_bound]


def hold_refused_nodes(session: Session, job: Job) -> None:
    """Hold the previous nodes of the pods whose bind failed, so that no other gang takes them first.

    A pod that may try again has its node until the job's turn, and one that is backing off for the whole session.
    """
    due = []
    for task in sorted(job.unplaced(), key=lambda task: task.pod.name):
        setback = task.setback
        if setback is None or setback.claims or not setback.nodes or setback.attempts > _REFUSALS_THAT_HOLD_A_NODE:
            continue
        may_retry = session.has_come(setback.retry_at)
        if pipeline_on(session, task, setback.nodes[-1]) and may_retry:
            due.append(job.placements[task.pod.name])
    if due:
        session.holds.put(Hold(cause=HoldCause.PARTIAL_BIND, owner=job.key, queue=job.queue, pipelined=due))
