"""Nodes, grouped by why they refuse a pod."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from ...projections.nodes import Mask
from ...projections.tasks import Task
from ..scheduler.framework.nodes import NodeChoice
from ..scheduler.framework.session import Session
from ..scheduler.framework.verdicts import Refusal
from .answers.explanation import NodeGroup
from .figures import scarce_first

_MOST_VARIANTS = 3


class Refused(NamedTuple):
    task: Task
    groups: list[NodeGroup]
    crowded: Mask
    """The nodes that refuse only because of other pods."""
    scarce: str
    """The resource that most of those lack, if any."""
    nearest: NodeGroup | None
    """The group with the nearest miss among the nodes that the pod may use, if there is such a node."""


def refused(session: Session, task: Task) -> Refused:
    """Count each node under its first refusal of the task. Each group lists all its nodes."""
    capacity, table = session.capacity, session.capacity.table
    large_enough = capacity.fits(task.pod.shape, table.allocatable)
    left, crowded = capacity.everywhere(), ~capacity.everywhere()
    members: dict[str, list[tuple[Refusal, Mask]]] = {}
    for refusal in NodeChoice.of(session).refusals(task):
        nodes = left & refusal.nodes
        if nodes.any():
            left &= ~nodes
            crowded |= nodes & refusal.eviction_helps
            members.setdefault(refusal.why, []).append((refusal, nodes))
    ordered = sorted((_group(session, task, some, large_enough) for some in members.values()), key=_largest_first)
    # Lasting refusals come first, so a node that is only crowded is one that the pod may use.
    misses = [group for group in ordered if crowded[table.rows[group.examples[0]]]]
    nearest = max(misses, key=lambda group: bool(large_enough[table.rows[group.examples[0]]]), default=None)
    if left.any():
        names = [table.names[row] for row in left.nonzero()[0]]
        ordered.append(NodeGroup(why="would take it", count=len(names), refuses=False, examples=names))
    crowded &= large_enough
    lacking = {
        resource: np.count_nonzero(crowded & (capacity.future[table.line(resource)] < amount))
        for resource, amount in sorted(task.pod.shape.footprint.items(), key=lambda i: scarce_first(i[0]))
    }
    scarce = max(lacking, key=lambda resource: lacking[resource])
    return Refused(task, ordered, crowded, scarce if lacking[scarce] else "", nearest)


def _largest_first(group: NodeGroup) -> tuple[int, str]:
    return -group.count, group.why


def _group(session: Session, task: Task, members: list[tuple[Refusal, Mask]], large_enough: Mask) -> NodeGroup:
    capacity, why = session.capacity, members[0][0].why
    refusals = {int(row): refusal for refusal, nodes in members for row in nodes.nonzero()[0]}
    resource = why.removeprefix("too few ")
    free = capacity.future[capacity.table.line(resource)] if resource in task.pod.shape.footprint else None
    rows = sorted(refusals, key=lambda row: (not large_enough[row], 0 if free is None else -free[row], row))
    group = NodeGroup(why=why, count=len(rows), examples=[capacity.table.names[row] for row in rows])
    described = rows[:1] if members[0][0].eviction_helps else rows
    variants = Counter(numbers(row) for row in described if (numbers := refusals[row].numbers))
    if len(variants) > _MOST_VARIANTS or (variants and variants.total() < len(rows)):
        group.numbers, group.nearest = next(iter(variants)), group.examples[0]
    elif len(variants) > 1:
        group.numbers = "; ".join(_of_count(count, words) for words, count in variants.most_common())
    else:
        group.numbers = next(iter(variants), "")
    return group


def _of_count(count: int, words: str) -> str:
    """Turn what is said of one node, such as `has pool=gpu`, into what is said of so many."""
    if words.startswith("has "):
        return f"{count:,} {words if count == 1 else words.replace('has', 'have', 1)}"
    return f"{count:,} with {words}"
