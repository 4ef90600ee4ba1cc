"""Nodes, grouped by why they refuse a pod."""

from typing import NamedTuple

import numpy as np

from ...projections.nodes import Mask
from ...projections.tasks import Task
from ..scheduler.hooks import Refusal
from ..scheduler.session import Session
from .answers import NodeGroup
from .figures import scarce_first

_EXAMPLES = 5


class Refused(NamedTuple):
    task: Task
    groups: list[NodeGroup]
    crowded: Mask
    """The nodes that refuse only because of other pods."""
    scarce: str
    """The resource that most of those lack, if any."""


def refused(session: Session, task: Task) -> Refused:
    room, table = session.room, session.room.table
    left, crowded = room.everywhere(), ~room.everywhere()
    groups: dict[str, NodeGroup] = {}
    for refusal in session.nodes.refusals(task):
        nodes = left & refusal.nodes
        if not nodes.any():
            continue
        left &= ~nodes
        if refusal.eviction_helps:
            crowded |= nodes
        if refusal.why in groups:
            groups[refusal.why].count += int(nodes.sum())
        else:
            groups[refusal.why] = _group(session, task, refusal, nodes)
    ordered = sorted(groups.values(), key=lambda group: (-group.count, group.why))
    if left.any():
        names = [table.names[row] for row in left.nonzero()[0][:_EXAMPLES]]
        ordered.append(NodeGroup(why="would take it", count=int(left.sum()), refuses=False, examples=names))
    crowded &= room.fits(task.pod.shape, table.allocatable)
    lacking = {
        resource: np.count_nonzero(crowded & (room.future[table.line(resource)] < amount))
        for resource, amount in sorted(task.pod.shape.footprint.items(), key=lambda i: scarce_first(i[0]))
    }
    scarce = max(lacking, key=lambda resource: lacking[resource])
    return Refused(task, ordered, crowded, scarce if lacking[scarce] else "")


def _group(session: Session, task: Task, refusal: Refusal, nodes: Mask) -> NodeGroup:
    room, rows = session.room, nodes.nonzero()[0]
    if (resource := refusal.why.removeprefix("too few ")) in task.pod.shape.footprint:
        rows = rows[np.argsort(-room.future[room.table.line(resource), rows], kind="stable")]
    return NodeGroup(
        why=refusal.why,
        count=len(rows),
        examples=[room.table.names[row] for row in rows[:_EXAMPLES]],
        numbers=refusal.numbers(int(rows[0])) if refusal.numbers else "",
    )
