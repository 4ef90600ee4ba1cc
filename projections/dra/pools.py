"""The devices that drivers publish, gathered into pools, and which of them claims hold."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...events.devices import AllocatedDevice, Attribute, Device, DeviceId, Reach, ResourceSlice

PoolId: TypeAlias = tuple[str, str]
"""The driver and the pool's name."""


class Verdict(NamedTuple):
    """What one selector says of one device."""

    matches: bool
    steps: int = 0
    """What its loops cost, in the allocator's steps."""
    error: str = ""


_MATCHES, _DIFFERS = Verdict(True), Verdict(False)
_MOST_VERDICTS = 256
_ITERATIONS_PER_STEP = 4


class Offer:
    """A device in its pool. It remembers what selectors said of it, until its slice changes."""

    __slots__ = ("_verdicts", "device", "id", "pool", "reach")

    def __init__(self, pool: "Pool", device: Device, reach: Reach | None) -> None:
        self.id: DeviceId = (*pool.id, device.name)
        self.pool = pool
        self.device = device
        self.reach = reach
        self._verdicts: dict[str, Verdict] = {}

    def verdict(self, expression: str) -> Verdict:
        if (known := self._verdicts.get(expression)) is None:
            if len(self._verdicts) >= _MOST_VERDICTS:
                self._verdicts.clear()
            known = self._verdicts[expression] = evaluate(expression, self.id[0], self.device)
        return known

    def attribute(self, qualified: str) -> tuple[type, object, bool] | None:
        """A value that equals another only if their types are the same too."""
        names = (qualified, qualified.removeprefix(f"{self.id[0]}/"))
        found: Attribute | None = next((each for each in self.device.attributes if each.name in names), None)
        return (type(found.value), found.value, found.is_version) if found else None


def evaluate(expression: str, driver: str, device: Device) -> Verdict:
    from .cel import SelectorError, compiled

    selector = compiled(expression)
    if isinstance(selector, SelectorError):
        return Verdict(False, error=str(selector))
    try:
        matches = selector.matches(driver, device)
    except SelectorError as error:
        return Verdict(False, error=str(error))
    if steps := selector.iterations // _ITERATIONS_PER_STEP:
        return Verdict(matches, steps)
    return _MATCHES if matches else _DIFFERS


class Pool:
    """The newest generation of one pool's slices. A pool with a fault offers nothing."""

    def __init__(self, slices: Iterable[ResourceSlice]) -> None:
        slices = sorted(slices, key=lambda each: each.name)
        newest = max(each.generation for each in slices)
        slices = [each for each in slices if each.generation == newest]
        self.id: PoolId = (slices[0].driver, slices[0].pool)
        offers = [Offer(self, device, each.reach or device.reach) for each in slices for device in each.devices]
        self.by_name = {offer.device.name: offer for offer in offers}
        self.counters = {(it.counter_set, it.name): it.value for each in slices for it in each.counters}
        reaches = (*(each.reach for each in slices), *(offer.reach for offer in offers))
        self.reaches = tuple(dict.fromkeys(reach for reach in reaches if reach is not None))
        self.fault: Literal["", "incomplete", "invalid"] = ""
        if len(slices) != slices[0].slice_count:
            self.fault = "incomplete"
        elif len(self.by_name) < len(offers) or not self._counters_agree(slices):
            self.fault = "invalid"
        self.offers = () if self.fault else tuple(offers)
        self.order = (any(offer.device.conditions for offer in offers), self.id)
        """Devices that must first be attached are tried last."""

    def _counters_agree(self, slices: Iterable[ResourceSlice]) -> bool:
        defined = sum(len(each.counters) for each in slices)
        drawn_on = {(it.counter_set, it.name) for offer in self.by_name.values() for it in offer.device.consumes}
        return defined == len(self.counters) and drawn_on <= self.counters.keys()

    def __str__(self) -> str:
        return "/".join(self.id)


def reaches(reach: Reach | None, node: str, labels: Mapping[str, str]) -> bool:
    if reach is None:
        return False
    if reach.node:
        return reach.node == node
    return reach.terms is None or any(term.matches(node, labels) for term in reach.terms)


_stamps = count(1)


class Usage:
    """What allocations hold of each device. Administrative access holds nothing."""

    def __init__(self) -> None:
        self.whole: Counter[DeviceId] = Counter()
        self.shares: Counter[DeviceId] = Counter()
        self.consumed: Counter[tuple[DeviceId, str]] = Counter()
        self.stamps: NDArray[np.int64] = np.zeros(0, np.int64)
        """For memos, by `place`: a pool whose stamp is the same, here or in a copy, is used in the same way."""
        self._places: dict[PoolId, int] = {}

    def copy(self) -> "Usage":
        twin = Usage()
        twin.whole, twin.shares, twin.consumed = self.whole.copy(), self.shares.copy(), self.consumed.copy()
        twin.stamps, twin._places = self.stamps.copy(), self._places
        return twin

    def place(self, pool: PoolId) -> int:
        place = self._places.setdefault(pool, len(self._places))
        if place >= len(self.stamps):
            self.stamps = np.pad(self.stamps, (0, 2 * len(self._places) - len(self.stamps)))
        return place

    def charge(self, devices: Iterable[AllocatedDevice], sign: int) -> None:
        for each in devices:
            if not each.admin:
                place = self.place((each.driver, each.pool))
                self.stamps[place] = next(_stamps)
                _count(self.shares if each.shared else self.whole, each.id, sign)
                for amount in each.consumed:
                    _count(self.consumed, (each.id, amount.name), sign * amount.value)

    def stamps_at(self, places: NDArray[np.int64]) -> NDArray[np.int64]:
        """`places` are in ascending order."""
        if len(places) and places[-1] >= len(self.stamps):
            self.stamps = np.pad(self.stamps, (0, len(self._places) - len(self.stamps)))
        return self.stamps[places]

    def beside(self, devices: Iterable[AllocatedDevice], offers: Iterable[Offer]) -> "Usage":
        """The usage of these offers' pools, if those devices were taken too."""
        part = Usage()
        for pool in {offer.pool for offer in offers}:
            for offer in (offer for offer in pool.offers if self.uses(offer.id)):
                (part.whole if offer.id in self.whole else part.shares)[offer.id] = 1
                for each in offer.device.capacity:
                    part.consumed[offer.id, each.name] = self.consumed[offer.id, each.name]
        part.charge(devices, +1)
        return part

    def uses(self, device: DeviceId) -> bool:
        return device in self.whole or device in self.shares


def _count(counter: Counter[Any], key: object, change: int) -> None:
    counter[key] += change
    if not counter[key]:
        del counter[key]
