"""Which devices each node can reach, and how many of each class that makes."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from ...events.cluster import Node
from ...events.devices import CLASS_RESOURCE, DeviceClass, ResourceSlice, capacity_key, count_key
from ...events.quantity import UNIT, from_thousandths
from ...events.resources import Resources, accumulate
from .pools import Offer, Pool, PoolId, reaches

MOST_SHARES = 1000
"""A shareable device counts as so many of its class. Its capacity is what limits it."""


class Stock(NamedTuple):
    """What one node can reach, in the order in which it is tried."""

    offers: tuple[Offer, ...] = ()
    faulty: tuple[Pool, ...] = ()


class Inventory:
    def __init__(self, classes: Mapping[str, DeviceClass]) -> None:
        self.classes = classes
        self.served: dict[str, str] = {}
        """The class that serves each extended resource."""
        self.pools: dict[PoolId, Pool] = {}
        self.version = 0
        self._slices: dict[PoolId, dict[str, ResourceSlice]] = {}
        self._pools_of: dict[str, set[PoolId]] = {}
        """By node. Those that are not tied to one node stand under the empty name."""
        self._stale: set[PoolId] = set()

    def see_slice(self, old: ResourceSlice | None, new: ResourceSlice | None) -> None:
        if old:
            del self._slices[old.driver, old.pool][old.name]
        if new:
            self._slices.setdefault((new.driver, new.pool), {})[new.name] = new
        self._stale.update((each.driver, each.pool) for each in (old, new) if each)

    def see_classes(self) -> None:
        """Of classes that name one extended resource, the newest serves it."""
        self.version += 1
        by_rank = sorted(self.classes.values(), key=lambda each: (-each.created, each.name), reverse=True)
        self.served = {each.extended_resource: each.name for each in by_rank if each.extended_resource}
        self.served |= {CLASS_RESOURCE + name: name for name in self.classes}

    def settle(self) -> set[str]:
        """Gather the pools whose slices changed. Returns their nodes, where the empty name stands for all."""
        nodes: set[str] = set()
        for pool_id in self._stale:
            self.version += 1
            for node in _nodes_of(self.pools.pop(pool_id, None)):
                nodes.add(node)
                self._pools_of[node].remove(pool_id)
                if not self._pools_of[node]:
                    del self._pools_of[node]
            if self._slices[pool_id]:
                self.pools[pool_id] = Pool(self._slices[pool_id].values())
            else:
                del self._slices[pool_id]
            for node in _nodes_of(self.pools.get(pool_id)):
                nodes.add(node)
                self._pools_of.setdefault(node, set()).add(pool_id)
        self._stale.clear()
        return nodes

    @property
    def is_local(self) -> bool:
        """Whether each pool belongs to one node, so that what a node's pods take is lost to no other node."""
        return "" not in self._pools_of and sum(map(len, self._pools_of.values())) <= len(self.pools)

    def stock(self, node: Node) -> Stock:
        near = {*self._pools_of.get(node.name, ()), *self._pools_of.get("", ())}
        offers: list[Offer] = []
        faulty = []
        for pool in sorted((self.pools[each] for each in near), key=lambda pool: pool.order):
            reached = [reach for reach in pool.reaches if reaches(reach, node.name, node.labels)]
            if reached and pool.fault:
                faulty.append(pool)
            elif reached:
                offers += (offer for offer in pool.offers if offer.reach in reached)
        return Stock(tuple(offers), tuple(faulty))

    def belongs(self, offer: Offer, device_class: str) -> bool:
        """A device on which the class's selector fails belongs, so that a pod gets as far as the error."""
        for expression in self.classes[device_class].selectors:
            verdict = offer.verdict(expression)
            if not verdict.matches:
                return bool(verdict.error)
        return True

    def faults(self) -> Iterator[str]:
        """What an administrator should mend, in words."""
        pools = [self.pools[each] for each in sorted(self.pools)]
        for fault in ("incomplete", "invalid"):
            if faulty := [pool for pool in pools if pool.fault == fault]:
                others = f", as are {len(faulty) - 1:,} more" if len(faulty) > 1 else ""
                yield f"the pool {faulty[0]} is {fault} and offers no devices{others}"
        for name, device_class in sorted(self.classes.items()):
            for offer in (offer for pool in pools for offer in pool.offers):
                verdicts = map(offer.verdict, device_class.selectors)
                if error := next((each.error for each in verdicts if not each.matches), ""):
                    yield f"a selector of class {name} fails on {offer.pool}/{offer.device.name}: {error}"
                    break

    def supply(self, offers: Iterable[Offer]) -> Resources:
        """The most that pods could be given of these devices, under each class's keys for counts and capacities."""
        supply: Resources = {}
        for offer in offers:
            device = offer.device
            for name in (name for name in self.classes if self.belongs(offer, name)):
                amounts = {count_key(name): UNIT * (MOST_SHARES if device.shareable else 1)}
                for capacity in device.capacity:
                    key = capacity_key(name, capacity.name)
                    amounts[key] = from_thousandths(key, capacity.value)
                accumulate(supply, amounts)
        return supply


def _nodes_of(pool: Pool | None) -> set[str]:
    return {reach.node for reach in pool.reaches} if pool else set()
