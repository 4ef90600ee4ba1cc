"""Where an unbound PVC can get a volume: existing volumes, and the capacity that CSI drivers report for new ones."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import TypeAlias

import numpy as np

from .....events.selectors import NodeTerm, selects
from .....events.storage import PVC, CSIDriver, StorageCapacity, StorageClass, Volume
from .....projections.cache import Cache
from .....projections.nodes import LARGEST, Ints, Mask, NodeTable
from ...fit.labels import everywhere, matching, versioned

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


def reserved_for(cache: Cache, claim: PVC) -> Volume | None:
    """A volume that names the claim, which then may take no other."""
    for _, volume in sorted(cache.indexes.storage.reserved[claim.key].items()):
        if volume.claim and volume.claim.uid in ("", claim.uid) and _could_hold(volume, claim):
            return volume
    return None


def _could_hold(volume: Volume, claim: PVC) -> bool:
    return (
        volume.size >= claim.size
        and volume.storage_class == claim.storage_class
        and volume.volume_mode == claim.volume_mode
        and volume.attributes_class == claim.attributes_class
        and not volume.terminating
    )


class Shelf:
    """The unclaimed volumes of one class, smallest first. A volume's place is its number; `none` is past the last."""

    def __init__(self, table: NodeTable, volumes: Iterable[Volume]) -> None:
        self.volumes = sorted(volumes, key=lambda volume: (volume.size, volume.name))
        self.none = len(self.volumes)
        self._places = {volume.name: place for place, volume in enumerate(self.volumes)}
        self._size = len(table)
        # Volumes with one affinity form a pool, so that a thousand in one zone cost no more than one.
        pools: dict[Affinity, int] = {}
        self._pool_of = np.array([pools.setdefault(volume.nodes, len(pools)) for volume in self.volumes], np.int64)
        self._pools = len(pools)
        self._reach = Reach(table, list(pools))
        self._suitable: dict[Hashable, Mask] = {}

    @classmethod
    def of(cls, cache: Cache, storage_class: str) -> "Shelf":
        table, index = cache.nodes.table, cache.indexes.storage
        version = index.unclaimed_versions[storage_class]
        return versioned(
            table, ("shelf", storage_class), version, lambda: cls(table, index.unclaimed[storage_class].values())
        )

    def pick(self, claim: PVC, taken: Collection[str], earlier: Sequence[Ints]) -> Ints:
        """For each node, the first that suits, is not taken, and was not picked there for an earlier claim."""
        picks = np.full(self._size, self.none, np.int64)
        if not self.volumes:
            return picks
        left = np.append(self._suiting(claim), False)
        left[[self._places[name] for name in taken if name in self._places]] = False
        for _ in range(len(earlier) + 1):
            places = np.flatnonzero(left)
            firsts = np.full(self._pools, self.none, np.int64)
            np.minimum.at(firsts, self._pool_of[places], places)
            left[firsts] = False
            offers = firsts[self._reach.things]
            for picked in earlier:
                offers[offers == picked[self._reach.rows]] = self.none
            np.minimum.at(picks, self._reach.rows, offers)
        return picks

    def has_one_for(self, claim: PVC, taken: Collection[str]) -> bool:
        """Whether any suits and is not taken, even if no node of today can reach it."""
        return any(self.volumes[place].name not in taken for place in np.flatnonzero(self._suiting(claim)))

    def _suiting(self, claim: PVC) -> Mask:
        key = (claim.size, claim.access_modes, claim.volume_mode, claim.attributes_class, claim.selector)
        if key not in self._suitable:
            if len(self._suitable) >= 64:
                self._suitable.clear()
            modes = set(claim.access_modes)
            self._suitable[key] = np.array(
                [
                    _could_hold(volume, claim)
                    and modes.issubset(volume.access_modes)
                    and selects(claim.selector, volume.labels)
                    for volume in self.volumes
                ],
                np.bool_,
            )
        return self._suitable[key]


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
