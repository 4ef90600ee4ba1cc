"""A job that was admitted to reserve skipped the vote. It still may not take what running groups were promised."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ....events.reasons import Cause, Reason
from ....projections.tasks import Task
from ..framework.action import reserve_after
from ..framework.job import Job
from ..framework.queues import QueueState
from ..framework.session import Session
from ..framework.statement import Step
from ..framework.verdicts import Application


def objection(session: Session, job: Job, placed: Sequence[Task]) -> Reason | None:
    """Why the job may not start with the tasks that it has just placed, as on the room of a driver's executors."""
    if not _may_have_skipped_the_vote(session, job):
        return None
    with _as_an_applicant(session, job, placed):
        found = session.tiers.objection(Application(job, past_stuck=True, after_evictions=True))
    if found is None or found.shortfall is None or found.cause is Cause.QUOTA:
        return None
    queue = session.ledger.queues.get(found.queue)
    return found if _is_promised_to_a_running_group(session, found.shortfall.resource, queue) else None


def _may_have_skipped_the_vote(session: Session, job: Job) -> bool:
    """How it was admitted is not kept. One that has lost its reservation since is old, and stuck."""
    record = job.record
    if not record.min_resources or record.ready_count or job.is_owed_nodes or "enqueue" not in session.policy.actions:
        return False
    if job.state.reservation:
        return True
    after = reserve_after(session) if record.state.stuck else None
    return after is not None and record.created + after <= session.now


@contextmanager
def _as_an_applicant(session: Session, job: Job, placed: Sequence[Task]) -> Iterator[None]:
    """Neither its tasks nor its own promise count against it."""
    phase, job.phase = job.phase, "Pending"
    try:
        with session.begin():
            for task in reversed(placed):
                session.statement.retract(Step.ALLOCATE, task)
            yield
    finally:
        job.phase = phase


def _is_promised_to_a_running_group(session: Session, resource: str, under: QueueState | None) -> bool:
    cache, queues = session.cache, session.ledger.queues
    promised = (cache.jobs[key] for key, account in cache.queues.accounts.items() if resource in account.promise.unused)
    running = (record for record in promised if record.ready_count >= record.quorum)
    return any(under is None or under in queues[record.queue].lineage for record in running)
