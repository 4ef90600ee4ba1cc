"""What else decides whether a node's kubelet would take a pod: its features, and other schedulers' nominees."""

from collections.abc import Iterable, Iterator

import numpy as np

from ....events.pods import Pod, Shape
from ....projections.nodes import LARGEST, NodeTable
from ..framework.capacity import NodeCapacity
from ..framework.verdicts import Refusal


def missing_features(table: NodeTable, shape: Shape) -> Iterator[Refusal]:
    for feature in shape.node_features:
        lacking = np.array([feature not in node.features for node in table.nodes], np.bool_)
        yield Refusal(lacking, f"without the kubelet feature {feature}")


def nominated(capacity: NodeCapacity, nominees: Iterable[Pod], shape: Shape) -> Iterator[Refusal]:
    """The nodes whose free resources another scheduler has made for a pod of the same priority or a higher one."""
    table, free = capacity.table, capacity.future.copy()
    for pod in nominees:
        row = table.rows.get(pod.nominated_node)
        if row is not None and (pod.shape.priority or 0) >= (shape.priority or 0):
            for line, amount in capacity.needs(pod.shape):
                free[line, row] = max(free[line, row] - amount, -LARGEST)
    taken = capacity.fits(shape, capacity.future) & ~capacity.fits(shape, free)
    if taken.any():
        yield Refusal(taken, "nominated for a pod of another scheduler", eviction_helps=True)
