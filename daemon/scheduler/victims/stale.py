"""Evicting what is left of a gang that has run below its minimum for `stale-gang-after`."""

from collections.abc import Sequence

from ....events.commands import STALE_GANG, Evict
from ....events.time import format_duration
from ....projections.tasks import State, Task
from ..framework.job import Job
from ..framework.session import Session
from .nominations import Batch, issue_within_limit
from .rules import is_available, is_vetoed, running


def evict_stale_gangs(session: Session) -> None:
    """The minimum run time does not hold here, since such a gang has no minimum left to protect."""
    after = session.switches.stale_gang_after
    if after is None:
        return
    broken = sorted((since, key) for key, since in session.cache.broken_gangs.since.items())
    stale = [session.job(key) for since, key in broken if session.has_come(since + after)]
    if not stale:
        return
    rule = f"below its minimum for {format_duration(after)}"
    with session.looking_ahead():
        for job in stale:
            tasks = sorted(running(job), key=lambda task: task.pod.name)
            if tasks and not why_spared(session, job, tasks):
                _evict(session, tasks, rule)


def why_spared(session: Session, job: Job, tasks: Sequence[Task]) -> str:
    """Why these pods, which are all that a stale gang has, are left running. Empty if they may go."""
    counts = job.record.counts
    if job.has_minimum(pipelined=True) or counts[State.HELD] or counts[State.BINDING]:
        return "it is about to be whole again"
    if job.record.skipped:
        return "a shadow evicts nobody"
    if not all(is_available(session, task) for task in tasks) or is_vetoed(session, "preempt", job, tasks):
        return "one of its pods is protected"
    return ""


def _evict(session: Session, tasks: Sequence[Task], rule: str) -> None:
    """A gang that is larger than the eviction rate limit goes bit by bit: it is broken already."""
    commands = [Evict(pod=t.pod.key, uid=t.pod.uid, node=t.node, action=STALE_GANG, rule=rule) for t in tasks]
    most = session.switches.max_evictions_per_minute
    together = most is None or len(commands) <= most
    batches: list[Batch] = [tuple(commands)] if together else [(command,) for command in commands]
    deferred = sum(map(len, issue_within_limit(session, batches)))
    for task in tasks[: len(tasks) - deferred]:
        session.statement.evict(task)
