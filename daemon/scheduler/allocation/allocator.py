"""One job's turn at what is free: a statement that ends in binds, in pipelined tasks, or in a reason."""

from msgspec.structs import replace

from ....events.job_state import JobState
from ....events.reasons import Cause, Reason
from ....projections.nodes import Mask
from ....projections.tasks import Task
from ..fit.pod_affinity import closed_to
from ..framework.action import PODS_DUE_AFTER
from ..framework.hold import Hold
from ..framework.job import Job
from ..framework.limits import Breach, breach, breach_by_minimum, over_node_limit, shortfall
from ..framework.nodes import RESERVED, NodeChoice
from ..framework.placer import Placer
from ..framework.session import Session
from ..framework.statement import Step
from . import binding, promises
from .gang import Gang, missing_pods
from .gate import QueueGate


class Allocator(Placer):
    """Places tasks without evicting, and remembers the first thing that was in the way."""

    def __init__(self, session: Session, gang: Gang, *, beyond_share: bool = False) -> None:
        self._session = session
        self._gang = gang
        self._job = job = gang.job
        self._beyond_share = beyond_share or job.is_owed_nodes or job.record.recovering
        self._overused = None if self._beyond_share else session.tiers.overused(job.queue)
        self.reason: Reason | None = None
        self.pod_specific = False
        self.over_share = False
        self.pipelined_surplus = False
        """Whether a job that runs has been pipelined with one more pod."""

    def take(self) -> bool:
        """Try the gang's next unit, and commit it if it can start now."""
        session, job = self._session, self._job
        statement = session.begin()
        if self._gang.place_next(self, pipelined=False) and (placed := statement.tasks(Step.ALLOCATE)):
            if objection := promises.objection(session, job, placed):
                statement.discard()
                job.wait(objection, stuck=True)
                if job.state.stuck and not job.record.state.stuck:
                    session.wake_at(session.now)  # Others may pass it, once it is on record as stuck.
                return False
            start(session, job, placed)
            return True
        placements = [*statement.tasks(Step.ALLOCATE), *statement.tasks(Step.PIPELINE)]
        holds = bool(placements) and session.tiers.may_hold_room(job)
        soon = holds and session.tiers.is_ready(job, pipelined=True)
        statement.discard()
        for task in placements if holds else ():
            session.statement.take(Step.PIPELINE, task)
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

    def place(self, task: Task, within: Mask | None) -> bool:
        session = self._session
        limited = None if task.best_effort else self._breach(task)
        choice = None if limited else NodeChoice.of(session).choose(task, within)
        if choice is None:
            self._note(task, within, limited)
            return False
        session.statement.place(Step.ALLOCATE if choice.now else Step.PIPELINE, task, choice.row)
        return True

    def is_barred(self, task: Task) -> bool:
        return not task.best_effort and self._breach(task) is not None

    def _breach(self, task: Task) -> Breach | None:
        found = breach(self._session, task, beyond_share=self._beyond_share)
        if found is None and self._session.cache.gates.tasks and not self._job.is_owed_nodes:
            found = QueueGate.of(self._session).breach(task)
        if found is None and (limit := self._overused) and not self._job.is_promised(task):
            short = shortfall(task.charge, limit.amounts, limit.queue.allocated)
            return Breach(limit, short) if short else None
        return found

    def _note(self, task: Task, within: Mask | None, limited: Breach | None) -> None:
        session, job = self._session, self._job
        if self._gang.in_dry_run:
            self.pod_specific |= not limited and NodeChoice.of(session).tally(task, within)[1]
            return
        self.over_share |= limited is not None and limited.limit.soft and limited.hold is None
        # A share that is only the size of the cluster says less than the nodes do, if they refuse too.
        if limited and (
            not limited.limit.grows_with_cluster or NodeChoice.of(session).feasible(task, within) is not None
        ):
            self.reason = self.reason or limited.reason
            return
        counts, pod_specific = NodeChoice.of(session).tally(task, within)
        self.pod_specific |= pod_specific
        if self.reason:
            return
        if capped := breach_by_minimum(session, job):
            self.reason = capped.reason
            return
        if session.tracer:
            session.tracer.found_no_node(session, task, within)
        hopeless = bool(session.resources_of(task)) and any(
            r.whatever_the_node for r in NodeChoice.of(session).filters(task)
        )
        self.reason = Reason(Cause.NO_NODES, nodes=counts, more_nodes_help=not hopeless)
        if over := over_node_limit(session, job):
            self.reason = replace(self.reason, detail=over.detail, more_nodes_help=False)
        if not job.has_minimum(pipelined=True):
            self.reason = replace(self.reason, have=job.ready + job.pipelined, need=job.fewest_members)
        if any(count.why == RESERVED for count in counts):
            hold = _in_the_way(session, task, session.capacity.fits(task.pod.shape, session.capacity.future))
            self.reason = hold.blamed(self.reason)
        elif limited and not limited.hold:
            self.reason = replace(self.reason, queue=limited.limit.queue.name, shortfall=limited.shortfall)


def start(session: Session, job: Job, placed: list[Task]) -> None:
    """Bind tasks that stand allocated. Of what the job was waiting with, only its reason is kept."""
    binding.start(session, job, placed)
    job_state, job.tried = job.state, True
    job.state = JobState(job=job.key, reason=job_state.reason, noted_at=job_state.noted_at, place=job_state.place)


def _in_the_way(session: Session, task: Task, fits: Mask) -> Hold:
    """The oldest hold that keeps the task off nodes where it fits."""
    holds = session.holds.against(task)
    for hold in holds:
        if any(fits[row] for row in hold.needs):
            return hold
        if hold.contested and (fits & closed_to(session, task.pod, hold.contested)).any():
            return hold
    return next((hold for hold in holds if hold.queue is session.job(task.job).queue), holds[0])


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


def pipeline_on(session: Session, task: Task, node: str) -> bool:
    """Pipeline a task on the node that was planned for it, if it still fits there."""
    capacity = session.capacity
    row = capacity.table.rows.get(node)
    if (
        row is None
        or not capacity.fits_on(task.pod.shape, capacity.future, row)
        or not NodeChoice.of(session).passes(task, row)
    ):
        return False
    session.statement.pipeline(task, row)
    return True
