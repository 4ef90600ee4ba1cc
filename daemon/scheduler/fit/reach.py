"""Which nodes can reach a volume, or a pool of storage."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from ....events.selectors import NodeTerm
from ....projections.nodes import Ints, Mask, NodeTable
from .labels import everywhere, matching

Affinity: TypeAlias = tuple[NodeTerm, ...] | None
"""None is every node."""

_MOST_REMEMBERED = 32_768


def reach(table: NodeTable, affinity: Affinity) -> Mask:
    """Kubernetes reads only the labels in a volume's affinity."""
    return everywhere(table) if affinity is None else matching(table, affinity, by_name=False)


class Reach:
    """The same for many things, as parallel vectors with an entry for each thing and node that reaches it."""

    def __init__(self, table: NodeTable, affinities: Sequence[Affinity]) -> None:
        known: dict[Affinity, Ints] = table.memo("reach", dict)
        if len(known) > _MOST_REMEMBERED:
            known.clear()
        for affinity in affinities:
            if affinity not in known:
                known[affinity] = np.flatnonzero(reach(table, affinity))
        rows = [known[affinity] for affinity in affinities]
        self.things: Ints = np.repeat(np.arange(len(rows)), [len(reached) for reached in rows])
        self.rows: Ints = np.concatenate(rows) if rows else np.zeros(0, np.int64)
