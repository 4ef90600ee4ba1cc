"""A gang of which the API server refused one bind and took the rest keeps the room that the refusal freed."""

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


def hold_through_backoff(session: Session, job: Job) -> None:
    for task in sorted(job.unseated(), key=lambda task: task.pod.name):
        setback = task.setback
        if setback is None or setback.claims or not setback.nodes:
            continue
        if setback.attempts <= _REFUSALS_THAT_HOLD_ROOM and not session.has_come(setback.retry_at):
            reseat(session, task, setback.nodes[-1])
