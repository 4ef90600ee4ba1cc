"""Nodes ranked by their own load for pods of one shape, and kept so as the session places pods."""

from functools import lru_cache, reduce
from typing import Any, NamedTuple, TypeAlias

import msgspec
import numpy as np

from ....events.pods import Shape
from ....projections.nodes import LARGEST, Ints, Mask, NodeTable
from .capacity import NodeCapacity

Number: TypeAlias = Any
"""A Python number, or a vector with one for each node."""


class Load(NamedTuple):
    """Each field is indexed by the line of a resource in the node table."""

    allocatable: Any
    used: Any
    implied: Any


class Want(NamedTuple):
    line: int
    amount: int
    weight: int = 1
    packs: bool = True
    """Whether a fuller node scores higher."""


def want(table: NodeTable, resource: str, amount: int, weight: int = 1, packs: bool = True) -> Want:
    return Want(table.line(resource), min(amount, LARGEST), weight, packs)


class LoadScore(msgspec.Struct, frozen=True, gc=False, cache_hash=True):
    """A value, so that what it gives for a load can be remembered."""

    name: str
    weight: int
    wants: tuple[Want, ...]

    def __call__(self, load: Load) -> Number:
        raise NotImplementedError


LoadScores: TypeAlias = tuple[LoadScore, ...]

_UNFIT = -1
_FEW = 16
"""Up to so many nodes are quicker scored one by one than as vectors."""


class Ranking:
    """Covers the nodes whose idle room takes the pod."""

    def __init__(self, capacity: NodeCapacity, shape: Shape, scores: LoadScores) -> None:
        self._capacity = capacity
        self._shape = shape
        self._scores = scores
        self._needs = capacity.needs(shape)
        self._read = 0
        self._rank_all()

    def catch_up(self) -> None:
        capacity = self._capacity
        rows = set(capacity.touched[self._read :])
        if len(rows) > _FEW + len(capacity.table) // 64:
            self._rank_all()
            return
        self._read = len(capacity.touched)
        for row in rows:
            idle, future = capacity.idle[:, row].tolist(), capacity.future[:, row].tolist()
            for line, amount in self._needs:
                if idle[line] < amount or future[line] < amount:
                    self.fits[row], self.totals[row] = False, _UNFIT
                    break
            else:
                self.fits[row], self.totals[row] = True, _total_on(capacity, self._scores, row)

    def _rank_all(self) -> None:
        capacity = self._capacity
        self._read = len(capacity.touched)
        self.fits: Mask = capacity.fits(self._shape, np.minimum(capacity.idle, capacity.future))
        self.totals: Ints = np.full(len(self.fits), _UNFIT, np.int64)
        rows = self.fits.nonzero()[0]
        self.totals[rows] = totals(capacity, self._scores, rows)

    def leader(self) -> int | None:
        """The first by name of the nodes that score highest."""
        if len(self.totals):
            row = int(self.totals.argmax())
            if self.fits[row]:
                return row
        return None


def load_of(capacity: NodeCapacity, rows: Ints) -> Load:
    return Load(
        *(matrix.take(rows, axis=1) for matrix in (capacity.table.allocatable, capacity.used, capacity.implied))
    )


def totals(capacity: NodeCapacity, scores: LoadScores, rows: Ints) -> Ints:
    if not scores:
        return np.zeros(len(rows), np.int64)
    if len(rows) <= _FEW:
        return np.array([_total_on(capacity, scores, row) for row in rows.tolist()], np.int64)
    most = len(rows) > len(capacity.table) // 2
    load = Load(capacity.table.allocatable, capacity.used, capacity.implied) if most else load_of(capacity, rows)
    total: Ints = reduce(np.add, (score(load) for score in scores))
    return total[rows] if most else total


def _total_on(capacity: NodeCapacity, scores: LoadScores, row: int) -> int:
    size, used, implied = capacity.table.allocatable[:, row], capacity.used[:, row], capacity.implied[:, row]
    return _total(scores, size.tobytes(), used.tobytes(), implied.tobytes())


@lru_cache(maxsize=16_384)
def _total(scores: LoadScores, *columns: bytes) -> int:
    load = Load(*[memoryview(column).cast("q").tolist() for column in columns])
    return sum(score(load) for score in scores)
