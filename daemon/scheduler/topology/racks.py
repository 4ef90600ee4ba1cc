"""The fewest racks that could hold some tasks. A rack is a node's lowest HyperNode, or the node if it has none."""

from collections.abc import Iterator, Sequence
from itertools import combinations, islice

import numpy as np

from ....projections.nodes import Ints, Mask
from .tree import Tree

_MOST_SETS = 256
"""Of each size, so many sets of racks are looked at, beginning with the roomiest racks."""


class Racks:
    """`by_node` has a line for each shape, with the tasks that fit each node, and `in_all` says how many of any do."""

    def __init__(self, tree: Tree, by_node: Sequence[Ints], in_all: Ints, counts: Sequence[int], own: Ints) -> None:
        self._tree = tree
        self._of_row = of_row = tree.racks
        self._size = size = len(tree.names) + len(of_row)
        self._by_shape = np.array([np.bincount(of_row, most, size) for most in by_node]).astype(np.int64)
        self._counts = np.array(counts)
        self._room = np.minimum(np.bincount(of_row, in_all, size).astype(np.int64), self._by_shape.sum(axis=0))
        self._own = np.zeros(size, np.bool_)
        self._own[: len(own)] = own > 0
        """The racks that have pods of the job already, and so cost nothing."""

    def keep_whole(self, size: int) -> None:
        """Count only the room that holds whole sub-groups of this size."""
        self._room -= self._room % size

    def _split(self, domain: int) -> tuple[Ints, Ints]:
        """The domain's racks that the job has, and the others that have room, the roomiest first."""
        racks = np.unique(self._of_row[self._tree.rows[domain]])
        others = racks[~self._own[racks] & (self._room[racks] > 0)]
        return racks[self._own[racks]], others[np.argsort(-self._room[others], kind="stable")]

    def fewest(self, domain: int, need: int) -> int:
        """No fewer new racks of the domain hold so many tasks."""
        own, others = self._split(domain)
        lacking = need - int(self._room[own].sum())
        return int(np.searchsorted(self._room[others].cumsum(), lacking)) + 1 if lacking > 0 else 0

    def sets(self, domain: int, need: int) -> Iterator[Mask]:
        """The nodes of each set of racks that has room by count, short of the whole domain.

        Smaller sets come first, then those under fewer parents, then those with the least room to spare.
        """
        own, others = self._split(domain)
        least = self.fewest(domain, need)
        for size in range(least, min(len(others), 2 * least + len(self._counts))):
            chosen = np.array(list(islice(combinations(others.tolist(), size), _MOST_SETS)), np.int64)
            racks = np.hstack([np.tile(own, (len(chosen), 1)), chosen])
            room = self._room[racks].sum(axis=1)
            by_shape = np.minimum(self._by_shape[:, racks].sum(axis=2), self._counts[:, None]).sum(axis=0)
            parents = np.count_nonzero(np.diff(np.sort(self._parents(racks))), axis=1)
            for at in np.lexsort([room, parents]):
                if min(room[at], by_shape[at]) >= need:
                    yield np.isin(self._of_row, racks[at]) & self._tree.mask(domain)

    def _parents(self, racks: Ints) -> Ints:
        tree = self._tree
        parents: Ints = tree.lineage[min(1, len(tree.lineage) - 1)][np.minimum(racks, tree.root)]
        return parents
