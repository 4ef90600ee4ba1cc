"""A queue's few slots for jobs that are admitted against the vote, so that a deep backlog makes no pods."""

from msgspec.structs import replace

from .job import Job
from .ledger import QueueState
from .patience import PODS_DUE_AFTER, reserve_after
from .session import Session

SLOTS = 8


def has_slot(session: Session, queue: QueueState) -> bool:
    """A job has its slot until it is placed: for a minute at most, or for `reserve-after` if it proves stuck."""
    cache, after = session.cache, reserve_after(session)
    earlier = (session.job(key) for key in cache.marked if cache.jobs[key].queue == queue.name)
    taken, ends = 0, []
    for job in {*earlier, *session.admitted.get(queue.name, ())}:
        since, length = job.marks.passed_at, after if job.marks.stuck else PODS_DUE_AFTER
        if since is not None and (length is None or since + length > session.now):
            taken += 1
            ends += [] if length is None else [since + length]
    if taken >= SLOTS and ends:
        session.wake_at(min(ends))
    return taken < SLOTS


def take_slot(session: Session, job: Job) -> None:
    job.marks = replace(job.marks, passed_at=session.now)
