"""Which cards a pod gets, worked out for many nodes at once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from .....events.cards import ALL_CORES
from .....events.pods import CardRequest
from .....projections.cards import CARD_MEMORY, CORES, USERS
from .....projections.nodes import Ints, Mask
from .....projections.tasks import Task
from ...framework.hooks import Hook

_BEYOND_ANY_CARD = 10**13
_LAST = np.iinfo(np.int64).max


def slice_size(request: CardRequest) -> tuple[int, int, int]:
    """A request's memory as an amount or as a percentage of the card's, and its cores. All are safe in int64."""
    percent = request.memory_percent or (0 if request.memory else 100)
    memory = 0 if percent else min(request.memory, _BEYOND_ANY_CARD)
    return memory, min(percent, 1000), min(request.cores, ALL_CORES + 1)


class Stock(NamedTuple):
    """The cards of some nodes, laid out as in `CardTable`: a line for each position, a column for each node."""

    slots: Ints
    memory: Ints
    used: Ints

    def only(self, columns: Ints) -> "Stock":
        return Stock(*(matrix.take(columns, axis=-1) for matrix in self))

    def memory_for(self, request: CardRequest) -> Ints:
        """What a request comes to on each card."""
        memory, percent, _ = slice_size(request)
        return memory + self.memory * percent // 100

    def takes(self, request: CardRequest) -> Mask:
        """The cards that have room for one slice of a request."""
        fitting: Mask = self.take_each(np.array([slice_size(request)]))[0]
        return fitting

    def take_each(self, sizes: Ints) -> Mask:
        """`takes` for many slice sizes, a plane for each."""
        users, used_memory, used_cores = self.used
        free_memory = self.memory - used_memory
        # The highest percentage that, rounded down, is no more than the free memory.
        free_percent = (free_memory * 100 + 99) // np.maximum(self.memory, 1)
        # Only a card with no user gives all its cores.
        free_cores = np.minimum(ALL_CORES - used_cores, ALL_CORES - (users > 0)) * (users < self.slots)
        memory, percent, cores = sizes.T[..., None, None]
        fitting: Mask = (memory <= free_memory) & (percent <= free_percent) & (np.maximum(cores, 1) <= free_cores)
        return fitting

    def after(self, request: CardRequest, chosen: Mask) -> "Stock":
        used = self.used.copy()
        used[USERS] += chosen
        used[CARD_MEMORY] += chosen * self.memory_for(request)
        used[CORES] += chosen * min(request.cores, ALL_CORES)
        return self._replace(used=used)


CardOrder = Callable[[Stock, CardRequest, Mask], Sequence[Ints]]
"""Sort keys for the cards in the mask, the most important first. The lowest card wins, then the first."""


class CardRanker(Protocol):
    def card_costs(self, task: Task, rows: Ints, stock: Stock, request: CardRequest, among: Mask) -> Ints:
        """A sort key for each card that could take one slice of the request. `stock` has a column for each row."""


CARD_RANKING = Hook(CardRanker.card_costs, "enableNodeOrder")


class Grant(NamedTuple):
    """What one container gets on each node."""

    request: CardRequest
    turns: Ints
    """For each card, 1 if it was picked first, 2 if second; 0 if it was not."""
    before: Stock
    after: Stock


class Allotment(NamedTuple):
    fits: Mask
    """The nodes where every container got all its cards. Elsewhere the grants mean nothing."""
    grants: list[Grant]


def allot(stock: Stock, requests: Sequence[CardRequest], allowed: Mask, ranking: CardOrder) -> Allotment:
    """Each container in turn takes the best cards that have room for it, and never gives one back."""
    fits = np.ones(allowed.shape[1], np.bool_)
    grants = []
    for request in requests:
        among = allowed & stock.takes(request)
        fits &= among.sum(axis=0) >= request.cards
        turns = _pick(among, ranking(stock, request, among), request.cards)
        grants.append(Grant(request, turns, stock, stock.after(request, turns > 0)))
        stock = grants[-1].after
    return Allotment(fits, grants)


def _pick(among: Mask, keys: Sequence[Ints], count: int) -> Ints:
    turns = np.zeros(among.shape, np.int64)
    positions = np.arange(len(among))[:, None]
    for turn in range(1, min(count, len(among)) + 1):
        best = among & (turns == 0)
        for key in (*keys, positions):
            best &= key == np.where(best, key, _LAST).min(axis=0)
        turns[best] = turn
    return turns
