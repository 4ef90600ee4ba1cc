"""Taints, and cordons, which a pod can tolerate like a taint."""

from collections.abc import Iterator

import numpy as np

from ....events.pods import Shape
from ....events.selectors import Taint
from ....projections.nodes import Ints, Mask, NodeTable
from ..framework.verdicts import Refusal

CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
SOFT = "PreferNoSchedule"


def cordons(table: NodeTable, shape: Shape) -> Iterator[Refusal]:
    if not _tolerates(shape, CORDON):
        yield Refusal(table.memo("cordoned", lambda: np.array([n.cordoned for n in table.nodes], np.bool_)), "cordoned")


def refusals(table: NodeTable, shape: Shape) -> list[Refusal]:
    tainted: dict[str, Mask] = {}
    for taint, rows in _untolerated(table, shape):
        if taint.effect != SOFT:
            # An autoscaler writes the time in its taints' values, and a reason must not change with each.
            shown = Taint(taint.key, taint.effect) if taint.value.isdecimal() and len(taint.value) > 8 else taint
            tainted.setdefault(f"tainted {shown}", np.zeros(len(table), np.bool_))[rows] = True
    return [Refusal(nodes, why) for why, nodes in sorted(tainted.items())]


def discouragement(table: NodeTable, shape: Shape) -> Ints | None:
    """How many soft taints of each node the pod does not tolerate, or None if there is none anywhere."""
    counts = np.zeros(len(table), np.int64)
    for taint, rows in _untolerated(table, shape):
        if taint.effect == SOFT:
            counts[rows] += 1
    return counts if counts.any() else None


def _tolerates(shape: Shape, taint: Taint) -> bool:
    return any(toleration.tolerates(taint) for toleration in shape.tolerations)


def _untolerated(table: NodeTable, shape: Shape) -> Iterator[tuple[Taint, Ints]]:
    tainted = table.memo("taints", lambda: _rows_by_taint(table))
    return ((taint, rows) for taint, rows in tainted.items() if not _tolerates(shape, taint))


def _rows_by_taint(table: NodeTable) -> dict[Taint, Ints]:
    found: dict[Taint, list[int]] = {}
    for row, node in enumerate(table.nodes):
        for taint in node.taints:
            found.setdefault(taint, []).append(row)
    return {taint: np.array(rows, np.int64) for taint, rows in found.items()}
