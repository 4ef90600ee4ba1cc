"""Existing volumes for unbound claims: on each node, the smallest that suits."""

from collections.abc import Collection, Hashable, Iterable, Sequence

import numpy as np

from ....events.selectors import selects
from ....events.storage import Claim, Volume
from ....projections.cache import Cache
from ....projections.nodes import Ints, Mask, NodeTable
from .labels import versioned
from .reach import Affinity, Reach


def reserved_for(cache: Cache, claim: Claim) -> Volume | None:
    """A volume that names the claim, which then may take no other."""
    for _, volume in sorted(cache.indexes.storage.reserved[claim.key].items()):
        if volume.claim and volume.claim.uid in ("", claim.uid) and _could_hold(volume, claim):
            return volume
    return None


def _could_hold(volume: Volume, claim: Claim) -> bool:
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

    def pick(self, claim: Claim, taken: Collection[str], earlier: Sequence[Ints]) -> Ints:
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

    def has_one_for(self, claim: Claim, taken: Collection[str]) -> bool:
        """Whether any suits and is not taken, even if no node of today can reach it."""
        return any(self.volumes[place].name not in taken for place in np.flatnonzero(self._suiting(claim)))

    def _suiting(self, claim: Claim) -> Mask:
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
