"""How much of a node's free GPU the pods that this cluster tends to get could not use.

For one size of pod, free GPU is *within reach* if such a pod fits the node and the cards that it is on, and
*fed* as far as the node's free cpu and memory would go round among such pods. What is not within reach is
stranded; what is within reach and not fed is stranded in part. All of it is integer arithmetic.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from .....events.cards import ALL_CORES
from .....events.memory import Demand
from .....events.quantity import UNIT
from .....projections.nodes import Ints, Mask
from .stock import Stock, slice_size

FINE = 1000
"""Results are in thousandths of `UNIT`, so in millionths of a GPU."""

_MOST_SIZES = 64
_UNFED = 4
"""GPU that is not fed counts as stranded by one part in so many: smaller pods may come and use it."""
_MOST = 2**26
"""Amounts stop here, so that no product of them leaves int64."""
_DIGEST_BASE = 0x5851F42D4C957F2D
_MIB = 20
_PERCENT = UNIT // 100


class Hosts(NamedTuple):
    """What some nodes have free, a column for each."""

    cpu: Ints
    memory: Ints
    gpus: Ints
    """Whole GPUs, which are not shared."""
    stock: Stock

    def only(self, columns: Ints) -> "Hosts":
        return Hosts(self.cpu[columns], self.memory[columns], self.gpus[columns], self.stock.only(columns))

    def distinct(self, allowed: Mask) -> tuple[Ints, Ints]:
        """The first column of each different state, and for every column, which of those it equals."""
        slots, memory, used = self.stock
        states = np.vstack([self.cpu, self.memory, self.gpus, slots * allowed, slots, memory, *used])
        # A 64-bit digest sorts ten times faster than the states. A clash would only misjudge one node.
        digests = np.einsum("l,ln->n", np.full(len(states), _DIGEST_BASE).cumprod(), states)
        _, columns, equals = np.unique(digests, return_index=True, return_inverse=True)
        return columns, equals

    def beside(self, other: "Hosts") -> "Hosts":
        cpu, memory, gpus, *stock = (
            np.concatenate(pair, axis=-1)
            for pair in zip((*self[:3], *self.stock), (*other[:3], *other.stock), strict=True)
        )
        return Hosts(cpu, memory, gpus, Stock(*stock))

    def free_shares(self) -> Ints:
        """The thousandths of each card that are free, in memory or in cores, whichever is less."""
        stock = self.stock
        users, memory, cores = stock.used
        by_memory = (stock.memory - memory) * UNIT // np.maximum(stock.memory, 1)
        by_cores = (ALL_CORES - cores) * _PERCENT
        shares: Ints = np.maximum(np.minimum(by_memory, by_cores), 0) * (users < stock.slots)
        return shares

    def free_gpu(self) -> Ints:
        free: Ints = self.free_shares().sum(axis=0) + _bounded(self.gpus)
        return free


class Yardstick:
    """A mix of pod sizes, laid out to measure many nodes at once. A pod counts by its first container with cards."""

    def __init__(self, mix: Sequence[Demand]) -> None:
        mix = sorted(mix, key=_importance, reverse=True)[:_MOST_SIZES]
        shared = dict.fromkeys(demand.cards[0] for demand in mix if demand.cards)
        whole = dict.fromkeys(demand.gpus for demand in mix if not demand.cards)
        lines = {want: line for line, want in enumerate([*shared, *whole])}
        self._lines = np.array([lines[demand.cards[0] if demand.cards else demand.gpus] for demand in mix])
        self._slices = np.array([slice_size(request) for request in shared], np.int64).reshape(-1, 3)
        self._cards = _column(request.cards for request in shared)
        self._gpus = _column(whole)
        self._cpu = _column(demand.cpu for demand in mix)
        self._memory = _column(demand.memory >> _MIB for demand in mix)
        self._weights = np.array([demand.weight for demand in mix])

    def stranded(self, hosts: Hosts) -> Ints:
        """For each node, the mean over the mix."""
        shares = hosts.free_shares()
        both = zip(self._shared_reach(hosts.stock, shares), self._whole_reach(hosts), strict=True)
        reach, size = (np.concatenate(parts)[self._lines] for parts in both)
        cpu, memory = (_bounded(free) * UNIT for free in (hosts.cpu, hosts.memory >> _MIB))
        pods = np.minimum(cpu // self._cpu, memory // self._memory)
        reach *= pods >= UNIT
        fed = np.minimum(reach, np.minimum(pods, _MOST) * size // UNIT)
        usable = ((_UNFED - 1) * (self._weights @ reach) + self._weights @ fed) * (FINE // _UNFED)
        stranded: Ints = (shares.sum(axis=0) + _bounded(hosts.gpus)) * FINE - usable // self._weights.sum()
        return stranded

    def _shared_reach(self, stock: Stock, shares: Ints) -> tuple[Ints, Ints]:
        """For each request and node, the free GPU on cards that take it, and how much GPU it is."""
        takes = stock.take_each(self._slices)
        reach = np.einsum("rcn,cn->rn", takes, shares)
        several = self._cards[:, 0] > 1
        count = takes[several].sum(axis=1)
        reach[several] = reach[several] * (count - count % self._cards[several]) // np.maximum(count, 1)
        memory, percent, cores = self._slices.T[..., None]
        by_memory = memory * UNIT // np.maximum(stock.memory.max(axis=0), 1)
        return reach, self._cards * np.minimum(np.maximum(by_memory, np.maximum(percent, cores) * _PERCENT), UNIT)

    def _whole_reach(self, hosts: Hosts) -> tuple[Ints, Ints]:
        reach = _bounded(hosts.gpus) // self._gpus * self._gpus
        return reach, np.broadcast_to(self._gpus, reach.shape)


def _importance(demand: Demand) -> int:
    """A rare size that wants many GPUs matters as much as a common one that wants few."""
    return demand.weight * (demand.cards[0].cards * UNIT if demand.cards else demand.gpus)


def _bounded(amounts: Ints) -> Ints:
    return np.minimum(np.maximum(amounts, 0), _MOST)


def _column(amounts: Iterable[int]) -> Ints:
    return np.array([min(amount, _MOST) or 1 for amount in amounts], np.int64).reshape(-1, 1)
