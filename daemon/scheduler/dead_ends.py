"""Spares a full cluster from asking every node about every waiting pod again while no node has changed.

It is only a memo: each answer is the one that the nodes would give.
"""

from ...events.reasons import NodeCount
from ...projections.nodes import Mask
from ...projections.tasks import Task
from .session import Session


def is_known(session: Session, task: Task, within: Mask | None) -> bool:
    """Whether an earlier session found that every node refuses the task."""
    return _key(session, task) in session.cache.dead_ends and _is_as_cached(session, task, within)


def tally(session: Session, task: Task, within: Mask | None) -> tuple[tuple[NodeCount, ...], bool]:
    """`NodeChoice.tally`, kept for later sessions if it accounts for every node."""
    memo, key = session.cache.dead_ends, _key(session, task)
    if not _is_as_cached(session, task, within):
        return session.nodes.tally(task, within)
    if key in memo:
        return memo[key]
    counts, personal = session.nodes.tally(task, within)
    if sum(each.count for each in counts) == len(session.room.table):
        memo[key] = (counts, personal)
    return counts, personal


def _key(session: Session, task: Task) -> tuple[str, str]:
    return (task.pod.uid, session.cache.jobs[task.job].queue)


def _is_as_cached(session: Session, task: Task, within: Mask | None) -> bool:
    """Whether the filters see just what the cache holds, and nothing of this session or of the time."""
    special = task.stand_in or within is not None or session.moves or session.set_aside.holds or session.witness
    return not special and session.tiers.filters_are_timeless
