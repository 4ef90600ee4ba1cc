"""Whether a task has room in its queue and the queue's ancestors."""

from collections.abc import Iterable
from typing import NamedTuple

from ....events.reasons import Cause, HoldCause, Reason, Shortfall
from ....events.resources import Amounts, add_up, excess
from ....projections.tasks import Task
from .hold import Hold
from .hooks import ENQUEUE_VOTE, NODE_LIMITS
from .job import Job
from .session import Session
from .verdicts import Application, Limit


class Breach(NamedTuple):
    limit: Limit
    shortfall: Shortfall
    hold: Hold | None = None
    """Set if the room is there, and reserved."""

    @property
    def reason(self) -> Reason:
        limit, hold = self.limit, self.hold
        if hold:
            return hold.blamed(Reason(Cause.RESERVED, limit.queue.name, shortfall=self.shortfall))
        return Reason(limit.cause, limit.queue.name, detail=limit.detail, shortfall=self.shortfall)


def shortfall(wanted: Amounts, limit: Amounts, *taken: Amounts) -> Shortfall | None:
    """The first resource that is wanted, limited and short. A lack of GPUs is named before a lack of cpu."""
    found = None
    for resource, amount in wanted.items():
        most = limit.get(resource)
        if most is None:
            continue
        free = most
        for part in taken:
            free -= part.get(resource, 0)
        if amount > free:
            short = Shortfall(resource, amount, free, most)
            found = min(found or short, short, key=lambda s: ("/" not in s.resource, s.resource))
    return found


def breach(session: Session, task: Task, *, beyond_share: bool = False) -> Breach | None:
    """The first limit in the task's way. One that is really reached is named before one that is reserved."""
    if task.best_effort:
        return None
    wanted, job = task.charge, session.job(task.job)
    promised = job.is_promised(task)
    limits = [limit for limit in session.tiers.limits(job.queue) if not (limit.soft and (beyond_share or promised))]
    owed = beyond_share and job.is_owed_nodes
    shared = [] if owed else session.tiers.shared_limits(job.queue)
    if promised and any(shortfall(wanted, limit.amounts, limit.queue.allocated) for limit in shared):
        shared = session.tiers.shared_limits(job.queue, job)
    for limit in (*limits, *shared) if shared else limits:
        if short := shortfall(wanted, limit.amounts, limit.queue.allocated):
            return Breach(limit, short)
    for limit in limits if session.holds else ():
        held, hold = session.holds.in_queue(task, limit.queue, share=limit.soft)
        if hold and (short := shortfall(wanted, limit.amounts, limit.queue.allocated, held)):
            return Breach(limit, short, hold)
    for limit in shared if session.holds else ():
        if found := _reserved_under(session, task, limit):
            return found
    return None


def _reserved_under(session: Session, task: Task, limit: Limit) -> Breach | None:
    """A job that reserves, and lacks only room under a shared limit, gets that room before other queues do."""
    under, beyond_guarantee = limit.counted_under, excess(task.charge, limit.shared.guaranteed if limit.shared else {})
    wanted = {name: task.charge[name] for name in beyond_guarantee}
    for hold in session.holds.against(task):
        reservation = session.job(hold.owner).state.reservation if hold.cause is HoldCause.RESERVATION else None
        if not (reservation and reservation.limits_only and hold.queue) or (under and under not in hold.queue.lineage):
            continue
        need = add_up(each.requests for each in reservation.placements)
        if any(shortfall(need, own.amounts, own.queue.allocated) for own in session.tiers.limits(hold.queue)):
            continue
        if short := shortfall(wanted, limit.amounts, limit.queue.allocated, need):
            return Breach(limit, short, hold)
    return None


def breach_by_minimum(session: Session, job: Job) -> Breach | None:
    """A limit that no new node would raise, and that has no room for the rest of the gang's minimum."""
    if _missing(session, job) < 2:
        return None
    limits = (limit for limit in session.tiers.limits(job.queue) if not limit.grows_with_cluster)
    return _first_breach(session, job, limits)


def lasting_objection(session: Session, job: Job) -> Reason | None:
    """What would still keep a Pending job from running if nodes were added. No autoscaler should act for such a job."""
    for plugin in session.tiers.having(ENQUEUE_VOTE):
        if isinstance(vote := plugin.vote(Application(job)), Reason) and not vote.more_nodes_help:
            return vote
    capabilities = (limit for limit in session.tiers.limits(job.queue) if limit.cause is Cause.CAPABILITY)
    found = _first_breach(session, job, capabilities)
    return found.reason if found else over_node_limit(session, job)


def over_node_limit(session: Session, job: Job) -> Reason | None:
    """A plugin's limit on the nodes that the job may use, which the rest of its minimum would pass."""
    for plugin in session.tiers.having(NODE_LIMITS):
        footprints = [task.pod.shape.footprint for task in job.unplaced()]
        if footprints and (reason := plugin.over_limit(job, footprints, min(_missing(session, job), len(footprints)))):
            return reason
    return None


def _missing(session: Session, job: Job) -> int:
    """How many of the job's pods must start together next."""
    return max(job.min_member - job.ready - job.pipelined, 1) if session.tiers.readiness else 1


def _first_breach(session: Session, job: Job, limits: Iterable[Limit]) -> Breach | None:
    """The first limit that has no room for the pods that must start next, even if those are the job's smallest."""
    missing = _missing(session, job)
    for limit in limits:
        taken = limit.queue.allocated
        if shortfall(job.record.requested, limit.amounts, taken):
            footprints = [task.pod.shape.footprint for task in job.unplaced()]
            least = {name: sum(sorted(each.get(name, 0) for each in footprints)[:missing]) for name in limit.amounts}
            if short := shortfall({name: n for name, n in least.items() if n}, limit.amounts, taken):
                return Breach(limit, short)
    return None
