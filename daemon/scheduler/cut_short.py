"""A gang of which the API server refused one bind and took the rest keeps the room that the refusal freed."""

from ...projections.tasks import Task
from .job import Job
from .kept_room import reseat
from .session import Session

_REFUSALS_THAT_HOLD_ROOM = 5
"""Half a minute of back-offs. A pod that is denied for good must not keep a node idle."""


def jobs(session: Session) -> list[Job]:
    if not session.cache.inflight.setbacks:
        return []
    keys = (record.key for heads in session.waiting.values() for record, _ in heads if record.peculiar)
    return [job for job in map(session.job, sorted(keys)) if job.was_cut_short]


def hold(session: Session, job: Job) -> list[Task]:
    """Seat its refused pods where they were. Returns those that may try again, which hold on only until its turn.

    Else a pod of another such gang, which tries its own node last, could take their room first.
    """
    due = []
    for task in sorted(job.unseated(), key=lambda task: task.pod.name):
        setback = task.setback
        if setback is None or setback.claims or not setback.nodes or setback.attempts > _REFUSALS_THAT_HOLD_ROOM:
            continue
        may_retry = session.has_come(setback.retry_at)
        if reseat(session, task, setback.nodes[-1]) and may_retry:
            due.append(job.seated[task.pod.name])
    return due
