"""Whether a task has room in its queue and the queue's ancestors."""

from typing import NamedTuple

from ....events.reasons import Cause, Reason, Shortfall
from ....events.resources import Amounts
from ....projections.tasks import Task
from .holds import Hold
from .job import Job
from .session import Session
from .verdicts import Limit


class Breach(NamedTuple):
    limit: Limit
    shortfall: Shortfall
    hold: Hold | None = None
    """Set if the room is there, and reserved."""

    @property
    def reason(self) -> Reason:
        limit, hold = self.limit, self.hold
        if hold:
            return Reason(
                Cause.RESERVED, limit.queue.name, shortfall=self.shortfall, holder=hold.owner, until=hold.start
            )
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
    wanted = task.charge
    limits = [limit for limit in session.tiers.limits(session.job(task.job).queue) if not (limit.soft and beyond_share)]
    for limit in limits:
        if short := shortfall(wanted, limit.amounts, limit.queue.allocated):
            return Breach(limit, short)
    for limit in limits if session.holds else ():
        held, hold = session.holds.in_queue(task, limit.queue)
        if hold and (short := shortfall(wanted, limit.amounts, limit.queue.allocated, held)):
            return Breach(limit, short, hold)
    return None


def breach_by_minimum(session: Session, job: Job) -> Breach | None:
    """A limit that no new node would raise, and that has no room for the rest of the gang's minimum."""
    missing = job.min_member - job.ready - job.pipelined
    if missing < 2 or not session.tiers.readiness:
        return None
    for limit in session.tiers.limits(job.queue):
        taken = limit.queue.allocated
        if not limit.grows_with_cluster and shortfall(job.record.requested, limit.amounts, taken):
            footprints = [task.pod.shape.footprint for task in job.unplaced()]
            least = {name: sum(sorted(each.get(name, 0) for each in footprints)[:missing]) for name in limit.amounts}
            if short := shortfall({name: n for name, n in least.items() if n}, limit.amounts, taken):
                return Breach(limit, short)
    return None
