"""Finding the node that is cheapest to clear. Nodes are tried in order of a bound on the harm, so most never are."""

import heapq
from collections.abc import Callable
from typing import NamedTuple

from .harm import Harm
from .rules import Bundle

_MOST_COMPARED = 64
"""The bound can be loose, so the search settles for the best of this many nodes that work."""


class Clearing(NamedTuple):
    """The victims that make room for a task on one node."""

    harm: Harm
    row: int
    bundles: list[Bundle]


class Frontier:
    def __init__(self) -> None:
        self._bounds: list[tuple[Harm, int]] = []

    def offer(self, at_least: Harm, row: int) -> None:
        heapq.heappush(self._bounds, (at_least, row))

    def take_cheapest(self, clear: Callable[[int], Clearing | None]) -> Clearing | None:
        """The runners-up stay on offer, with their real harm as the bound."""
        tried: set[int] = set()
        found: list[Clearing] = []
        while self._bounds and len(found) < _MOST_COMPARED:
            if found and (found[0].harm, found[0].row) < self._bounds[0]:
                break
            _, row = heapq.heappop(self._bounds)
            if row not in tried and (clearing := clear(row)):
                heapq.heappush(found, clearing)
            tried.add(row)
        for runner_up in found[1:]:
            self.offer(runner_up.harm, runner_up.row)
        return found[0] if found else None
