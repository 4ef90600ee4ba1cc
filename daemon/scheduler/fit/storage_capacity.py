"""The room that CSI drivers report for new volumes, less what has been asked of them since."""

from collections.abc import Iterable

import numpy as np

from ....events.selectors import NodeTerm
from ....events.storage import CSIDriver, StorageCapacity, StorageClass
from ....projections.cache import Cache
from ....projections.nodes import LARGEST, Ints, NodeTable
from .labels import versioned
from .reach import Reach


def is_reported(cache: Cache, storage_class: StorageClass) -> bool:
    driver = cache.of(CSIDriver).get(storage_class.provisioner)
    return cache.policy.flags.storage_capacity and driver is not None and driver.reports_capacity


class Pools:
    """The CSIStorageCapacities of one class."""

    def __init__(self, table: NodeTable, reports: Iterable[StorageCapacity]) -> None:
        pools = [(report.nodes, report) for report in reports if report.nodes is not None]
        self._reach = Reach(table, [(NodeTerm(nodes),) if nodes else None for nodes, _ in pools])
        self._capacity = _sizes((pool.capacity for _, pool in pools), absent=2 * LARGEST)
        largest = (pool.capacity if pool.largest_volume is None else pool.largest_volume for _, pool in pools)
        self._largest = _sizes(largest, absent=0)

    @classmethod
    def of(cls, cache: Cache, storage_class: str) -> "Pools":
        table, version = cache.nodes.table, cache.versions[StorageCapacity.kind]
        reports = (report for report in cache.of(StorageCapacity).values() if report.storage_class == storage_class)
        return versioned(table, ("pools", storage_class), version, lambda: cls(table, reports))

    def largest_volume(self, asked: Ints) -> Ints:
        """For each node, given the bytes asked for on each, which count in every pool that reaches it."""
        pools, rows = self._reach.things, self._reach.rows
        charged = np.zeros(len(self._largest), np.int64)
        np.add.at(charged, pools, asked[rows])
        left = np.where(charged > 0, np.minimum(self._largest, self._capacity - charged), self._largest)
        largest = np.zeros(len(asked), np.int64)
        np.maximum.at(largest, rows, left[pools])
        return largest


def _sizes(sizes: Iterable[int | None], absent: int) -> Ints:
    return np.array([absent if size is None else min(size, LARGEST) for size in sizes], np.int64)
