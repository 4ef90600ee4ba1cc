"""Amounts of resources on some of the nodes, laid out for arithmetic with the node table."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import cast

import numpy as np

from ....events.job_state import Placement
from ....events.resources import Amounts, Resources
from ....projections.nodes import LARGEST, Ints, NodeTable


class NodeAmounts(Mapping[int, Resources]):
    """Amounts by row. `matrix` has the lines of the node table, and a column for each of `rows`, which ascend."""

    def __init__(self, resources: Sequence[str], rows: Ints, matrix: Ints) -> None:
        self.resources = resources
        self.rows = rows
        self.matrix = matrix

    @classmethod
    def of(cls, table: NodeTable, placements: Sequence[Placement]) -> "NodeAmounts":
        """The sum of the placements on each node."""
        rows = sorted({table.rows[placement.node] for placement in placements})
        columns = {row: column for column, row in enumerate(rows)}
        matrix = np.zeros((len(table.resources), len(rows)), np.int64)
        by_size: dict[int, tuple[Resources, list[int]]] = {}
        for each in placements:
            by_size.setdefault(id(each.requests), (each.requests, []))[1].append(columns[table.rows[each.node]])
        for requests, chosen in by_size.values():
            matrix += np.outer(as_lines(table, requests), np.bincount(chosen, minlength=len(rows)))
        return cls(table.resources, np.array(rows, np.int64), matrix)

    def holding(self, matrix: Ints) -> "NodeAmounts":
        """Other amounts on the same nodes."""
        return NodeAmounts(self.resources, self.rows, matrix)

    def __getitem__(self, row: int) -> Resources:
        return self._by_row[row]

    def __iter__(self) -> Iterator[int]:
        return iter(cast(list[int], self.rows.tolist()))

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def _by_row(self) -> dict[int, Resources]:
        columns = zip(self.rows.tolist(), self.matrix.T.tolist(), strict=True)
        return {row: {name: n for name, n in zip(self.resources, column, strict=True) if n} for row, column in columns}


def as_lines(table: NodeTable, amounts: Amounts) -> Ints:
    """The amounts in the lines of the node table, without the resources that no node has."""
    return np.array([min(amounts.get(resource, 0), LARGEST) for resource in table.resources], np.int64)


NOWHERE = NodeAmounts((), np.zeros(0, np.int64), np.zeros((1, 0), np.int64))
