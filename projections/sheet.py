"""A table of integers whose entries come and go, for asking one question of thousands of jobs or pods at once."""

from collections.abc import Hashable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar, cast

import numpy as np

from .nodes import Ints

_Item = TypeVar("_Item")
_Fields = TypeVar("_Fields", bound=NamedTuple)


class Sheet(Generic[_Item]):
    """Each entry has an item and a *slot*, which is its index in every field. A free slot is all zeros.

    Which slot an entry gets depends on history, so no decision may depend on the order of slots.
    """

    def __init__(self, fields: int) -> None:
        self.cells: Ints = np.zeros((fields, 0), np.int64)
        """A line for each field."""
        self.items: dict[int, _Item] = {}
        self._free: list[int] = []
        self._lines: Any = None

    def lines(self, fields: type[_Fields]) -> _Fields:
        """The first lines, under the names of a named tuple. They are views, and good until an entry is added."""
        if self._lines is None:
            self._lines = fields(*self.cells[: len(fields._fields)])
        return cast(_Fields, self._lines)

    def add(self, item: _Item, values: Sequence[int]) -> int:
        if not self._free:
            size = self.cells.shape[1]
            self.cells = np.pad(self.cells, ((0, 0), (0, size // 4 + 16)))
            self._lines = None
            self._free = list(range(self.cells.shape[1] - 1, size - 1, -1))
        slot = self._free.pop()
        self.cells[:, slot] = values
        self.items[slot] = item
        return slot

    def remove(self, slot: int) -> None:
        self.cells[:, slot] = 0
        del self.items[slot]
        self._free.append(slot)

    @property
    def sparse(self) -> bool:
        """Whether so few slots are in use that it pays to build the sheet again."""
        return len(self._free) > 4 * len(self.items) + 256


class Numbering(dict[Hashable, int]):
    """Gives each new name the next number, from 1."""

    def __missing__(self, name: Hashable) -> int:
        self[name] = len(self) + 1
        return len(self)
