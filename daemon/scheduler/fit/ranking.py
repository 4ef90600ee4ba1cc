"""Nodes ranked by their own load for pods of one shape, and kept so as the session places pods."""

from collections.abc import Sequence
from functools import lru_cache, reduce
from typing import Protocol, TypeAlias

import numpy as np

from ....events.pods import Shape
from ....projections.nodes import Ints, Mask
from ....projections.tasks import Task
from ..room import Room
from .load import Load, LoadScore

LoadScores: TypeAlias = tuple[LoadScore, ...]

_UNFIT = -1
_FEW = 16
"""Up to so many nodes are quicker scored one by one than as vectors."""


class LoadScorer(Protocol):
    def load_scores(self, task: Task) -> Sequence[LoadScore]:
        """They are never negative, and depend only on the pod's shape, annotations and claims."""


class Ranking:
    """Covers the nodes whose idle room takes the pod."""

    def __init__(self, room: Room, shape: Shape, scores: LoadScores) -> None:
        self._room = room
        self._shape = shape
        self._scores = scores
        self._needs = room.needs(shape)
        self._read = 0
        self._rank_all()

    def catch_up(self) -> None:
        room = self._room
        rows = set(room.touched[self._read :])
        if len(rows) > _FEW + len(room.table) // 64:
            self._rank_all()
            return
        self._read = len(room.touched)
        for row in rows:
            idle, future = room.idle[:, row].tolist(), room.future[:, row].tolist()
            for line, amount in self._needs:
                if idle[line] < amount or future[line] < amount:
                    self.fits[row], self.totals[row] = False, _UNFIT
                    break
            else:
                self.fits[row], self.totals[row] = True, _total_on(room, self._scores, row)

    def _rank_all(self) -> None:
        room = self._room
        self._read = len(room.touched)
        self.fits: Mask = room.fits(self._shape, np.minimum(room.idle, room.future))
        self.totals: Ints = np.full(len(self.fits), _UNFIT, np.int64)
        rows = self.fits.nonzero()[0]
        self.totals[rows] = totals(room, self._scores, rows)

    def leader(self) -> int | None:
        """The first by name of the nodes that score highest."""
        if len(self.totals):
            row = int(self.totals.argmax())
            if self.fits[row]:
                return row
        return None


def load_of(room: Room, rows: Ints) -> Load:
    return Load(*(matrix.take(rows, axis=1) for matrix in (room.table.allocatable, room.used, room.implied)))


def totals(room: Room, scores: LoadScores, rows: Ints) -> Ints:
    if not scores:
        return np.zeros(len(rows), np.int64)
    if len(rows) <= _FEW:
        return np.array([_total_on(room, scores, row) for row in rows.tolist()], np.int64)
    most = len(rows) > len(room.table) // 2
    load = Load(room.table.allocatable, room.used, room.implied) if most else load_of(room, rows)
    total: Ints = reduce(np.add, (score(load) for score in scores))
    return total[rows] if most else total


def _total_on(room: Room, scores: LoadScores, row: int) -> int:
    size, used, implied = room.table.allocatable[:, row], room.used[:, row], room.implied[:, row]
    return _total(scores, size.tobytes(), used.tobytes(), implied.tobytes())


@lru_cache(maxsize=16_384)
def _total(scores: LoadScores, *columns: bytes) -> int:
    load = Load(*[memoryview(column).cast("q").tolist() for column in columns])
    return sum(score(load) for score in scores)
