"""The sizes of GPU pod that this cluster tends to get, learnt from the pods as they arrive."""

from collections.abc import Iterable
from typing import TypeAlias

from msgspec.structs import astuple

from ..events.memory import Demand
from ..events.pods import Pod
from ..events.resources import CPU, GPU, MEMORY

MOST_SIZES = 256
ARRIVAL = 16
"""The weight of one new pod. A size that came once is forgotten after five halvings."""
HALVE_AT = 4096 * ARRIVAL
"""All weights halve when they add up to this, which is once in about 2,000 pods."""

_Size: TypeAlias = tuple[int, int, int, tuple[tuple[int, ...], ...]]


class DemandMix:
    def __init__(self) -> None:
        self._demands: dict[_Size, Demand] = {}
        self._total = 0

    def see(self, pod: Pod) -> None:
        """Count a new pod. One that wants no GPU says nothing about which GPUs will be of use."""
        requests, cards = pod.shape.requests, pod.shape.cards
        if not cards and GPU not in requests:
            return
        cpu, memory, gpus = (requests.get(resource, 0) for resource in (CPU, MEMORY, GPU))
        self._add(Demand(cpu=cpu, memory=memory, gpus=gpus, cards=cards, weight=ARRIVAL))
        if self._total >= HALVE_AT:
            self.load([demand.weighing(demand.weight // 2) for demand in self.save() if demand.weight > 1])

    def save(self) -> tuple[Demand, ...]:
        """The mix, in order of size."""
        return tuple(self._demands[size] for size in sorted(self._demands))

    def load(self, demands: Iterable[Demand]) -> None:
        self._demands, self._total = {}, 0
        for demand in demands:
            self._add(demand)

    def _add(self, demand: Demand) -> None:
        demands = self._demands
        size = (demand.cpu, demand.memory, demand.gpus, tuple(map(astuple, demand.cards)))
        self._total += demand.weight
        if known := demands.get(size):
            demand = demand.weighing(known.weight + demand.weight)
        elif len(demands) >= MOST_SIZES:
            rarest = min(demands, key=lambda other: (demands[other].weight, other))
            self._total -= demands.pop(rarest).weight
        demands[size] = demand
