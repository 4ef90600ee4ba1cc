"""Scores that depend on nothing but a pod's size and a node's own load.

Each is written once, in arithmetic that takes one node's numbers or vectors for many. Floats meet only in the
operations that IEEE 754 defines exactly, so both ways, and every machine, give the same integers.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ....events.pods import Shape
from ....events.quantity import UNIT, format_amount
from ....events.resources import CPU, GPU, MEMORY
from ....projections.nodes import LARGEST, NodeTable
from ..framework.capacity import NodeCapacity
from ..framework.ranking import Load, LoadScore, Number, want
from ..framework.verdicts import POINT, Refusal
from .neighbours import Provisional


class Requested(LoadScore, frozen=True):
    """The mean percentage of cpu and memory that would be free, or in use."""

    @classmethod
    def of(cls, name: str, weight: int, table: NodeTable, shape: Shape, packs: bool) -> "Requested":
        amounts = ((r, shape.requests.get(r, 0) + shape.implied.get(r, 0)) for r in (CPU, MEMORY))
        return cls(name, weight, tuple(want(table, resource, amount, packs=packs) for resource, amount in amounts))

    def __call__(self, load: Load) -> Number:
        total = present = 0
        for line, amount, _, packs in self.wants:
            size = load.allocatable[line]
            used = at_most(load.used[line] + load.implied[line] + amount, size)
            total = total + (used if packs else size - used) * 100 // nonzero(size)
            present = present + (size > 0)
        return total // nonzero(present) * (self.weight * POINT)


class Balance(LoadScore, frozen=True):
    """From 50 to 100: above 75 where the pod evens out the use of a node's resources, and below where it skews it."""

    @classmethod
    def of(cls, name: str, weight: int, table: NodeTable, shape: Shape) -> "Balance":
        has_gpus = table.memo("has gpus", lambda: bool(table.allocatable[table.line(GPU)].any()))
        resources = (CPU, MEMORY, GPU) if has_gpus else (CPU, MEMORY)
        return cls(name, weight, tuple(want(table, r, shape.requests.get(r, 0)) for r in resources))

    def __call__(self, load: Load) -> Number:
        sizes = [load.allocatable[each.line] for each in self.wants]
        before = _evenness([load.used[each.line] for each in self.wants], sizes)
        after = _evenness([load.used[each.line] + each.amount for each in self.wants], sizes)
        return (50 + (50 + after - before) // 2) * (self.weight * POINT)


def _evenness(used: Sequence[Number], sizes: Sequence[Number]) -> Number:
    fractions = [fraction(amount, size) for amount, size in zip(used, sizes, strict=True)]
    # Of two fractions kube-scheduler takes half the gap, which can round otherwise than the root does.
    deviation = abs(fractions[0] - fractions[1]) / 2 * ((sizes[0] > 0) & (sizes[1] > 0))
    if len(sizes) > 2:
        third = sizes[2] > 0
        deviation = third * _root(variance(fractions, [size > 0 for size in sizes])) + (1 - third) * deviation
    return whole((1 - deviation) * 100)


class Fullness(LoadScore, frozen=True):
    """The weighted mean of the fractions that would be in use, or free; nothing where any would overflow."""

    def __call__(self, load: Load) -> Number:
        total, fits = 0, True
        for line, amount, weight, packs in self.wants:
            size, used = load.allocatable[line], load.used[line] + amount
            total = total + weight * fraction(used if packs else size - used, size)
            fits = fits & (used <= size)
        return _points(total * fits, self)


class Plainness(LoadScore, frozen=True):
    """The weighted share of some scarce resources that a node does not have."""

    def __call__(self, load: Load) -> Number:
        return _points(sum(each.weight * (load.allocatable[each.line] == 0) for each in self.wants), self)


def _points(weighted: Number, score: LoadScore) -> Number:
    """Rounded to the nearest, so that sums which differ only by a float's last digit still tie."""
    weights = sum(each.weight for each in score.wants)
    return whole(weighted * (100 * POINT * score.weight / max(weights, 1)) + 0.5)


def variance(fractions: Sequence[Number], present: Sequence[Number]) -> Number:
    """Of those that are present. An absent fraction must be 0."""
    count = total = squares = 0
    for value, counts in zip(fractions, present, strict=True):
        count, total = count + counts, total + value
    mean = total / nonzero(count)
    for value, counts in zip(fractions, present, strict=True):
        squares = squares + (value - mean) * (value - mean) * counts
    return squares / nonzero(count)


def fraction(amount: Number, size: Number) -> Number:
    return at_most(amount, size) / nonzero(size)


def nonzero(number: Number) -> Number:
    return np.maximum(number, 1) if isinstance(number, np.ndarray) else number or 1


def at_most(number: Number, limit: Number) -> Number:
    return np.minimum(number, limit) if isinstance(number, np.ndarray) else min(number, limit)


def whole(number: Number) -> Number:
    return number.astype(np.int64) if isinstance(number, np.ndarray) else int(number)


def _root(number: Number) -> Number:
    return np.sqrt(number) if isinstance(number, np.ndarray) else math.sqrt(number)


class Reserve(NamedTuple):
    """Each idle unit of a scarce resource keeps this much cpu and memory from pods that want none of it."""

    resource: str
    cores: float
    gigabytes: float


def kept_for_scarce(capacity: NodeCapacity, shape: Shape, reserves: Sequence[Reserve]) -> Iterator[Refusal]:
    if not any(reserve.resource in shape.requests for reserve in reserves):
        for reserve in reserves:
            yield _keeping(capacity, shape, reserve.resource, CPU, reserve.cores * UNIT)
            yield _keeping(capacity, shape, reserve.resource, MEMORY, reserve.gigabytes * 10**9)


def _keeping(capacity: NodeCapacity, shape: Shape, scarce: str, resource: str, per_unit: float) -> Refusal:
    kept = capacity.idle[capacity.table.line(scarce)] / UNIT * per_unit
    idle, wanted = capacity.idle[capacity.table.line(resource)], min(shape.requests.get(resource, 0), LARGEST)

    def numbers(row: int) -> str:
        amounts = (wanted, idle[row], kept[row])
        return "wants {}, {} free, {} kept".format(*(format_amount(resource, max(int(n), 0)) for n in amounts))

    # Pod-specific, because a pod that takes the scarce resource later in the session lifts it.
    refused = (kept > 0) & (idle - wanted < kept)
    return Provisional(refused, f"keeping {resource} for idle {scarce}", pod_specific=True, numbers=numbers)
