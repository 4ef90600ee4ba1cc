"""What each node has free, as one session has changed it."""

from typing import Any

import numpy as np

from ....events.pods import Shape
from ....events.resources import PODS, Amounts
from ....projections.nodes import LARGEST, Ints, Mask, NodeTable

Needs = list[tuple[int, int]]
"""A pod's footprint, as lines of the node table and amounts."""


class NodeCapacity:
    def __init__(self, table: NodeTable) -> None:
        self.table = table
        self.used: Ints = table.used.copy()
        """By every task that has the node, pipelined and terminating ones too."""
        self.implied: Ints = table.implied.copy()
        self.idle: Ints = table.allocatable - table.used
        """Free now."""
        self.future: Ints = self.idle + table.releasing
        """Free once terminating pods are gone and pipelined tasks have started."""
        self.touched: list[int] = []
        """The row of each change, for those who keep something worked out from the capacity."""
        self.releasing = bool(np.count_nonzero(table.releasing[table.lines[PODS]]))
        """False as long as no node has more to come than it has now."""
        self._cells: tuple[Any, ...] = (self.used.data, self.future.data, self.idle.data)
        """The same memory, which this way is three times as quick to change a cell at a time."""
        self._needs: dict[str, Needs] = {}

    def needs(self, shape: Shape) -> Needs:
        needs = self._needs.get(shape.key)
        if needs is None:
            line = self.table.line
            needs = self._needs[shape.key] = [(line(r), min(n, LARGEST + 1)) for r, n in shape.footprint.items()]
        return needs

    def fits(self, shape: Shape, free: Ints) -> Mask:
        """The nodes where a pod fits these free amounts. What it does not ask for may be overdrawn."""
        (line, amount), *rest = self.needs(shape)
        mask: Mask = free[line] >= amount
        for line, amount in rest:
            mask &= free[line] >= amount
        return mask

    def fits_on(self, shape: Shape, free: Ints, row: int) -> bool:
        return all(free[line, row] >= amount for line, amount in self.needs(shape))

    def occupy(self, shape: Shape, row: int, sign: int, *, now: bool) -> None:
        self.touched.append(row)
        used, future, idle = self._cells
        for line, amount in self.needs(shape):
            used[line, row] += sign * amount
            future[line, row] -= sign * amount
            if now:
                idle[line, row] -= sign * amount
        for resource, amount in shape.implied.items():
            self.implied[self.table.lines[resource], row] += sign * amount

    def release(self, shape: Shape, row: int, sign: int) -> None:
        self.touched.append(row)
        self.releasing = True
        for line, amount in self.needs(shape):
            if line:
                self.future[line, row] += sign * amount

    def withhold(self, amounts: Amounts, row: int, sign: int) -> None:
        """Keep idle resources from being used now, although more will be released."""
        self.touched.append(row)
        self.releasing = True
        for resource, amount in amounts.items():
            self.idle[self.table.line(resource), row] -= sign * amount

    def everywhere(self) -> Mask:
        return np.ones(len(self.table), np.bool_)


def pods_that_fit(needs: Needs, free: Ints) -> Ints:
    """How many pods with these needs fit each node."""
    fewest: Ints = np.minimum.reduce([free[line] // amount for line, amount in needs if amount])
    return np.maximum(fewest, 0)
