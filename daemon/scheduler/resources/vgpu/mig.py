"""Cards in MIG mode, which give each container one whole instance of a fixed size."""

from collections.abc import Sequence

import numpy as np

from .....events.cards import Slice
from .....events.pods import CardRequest
from .....projections.cards import CARD_MEMORY, CardTable, free_instances
from .....projections.nodes import Mask
from .stock import CardOrder, Stock, allot


def large_enough(table: CardTable, stock: Stock, request: CardRequest, *, unused: bool = False) -> Mask:
    """The cards that have a free instance for the request, or would if `unused`. Other modes always pass."""
    passing: Mask = stock.memory_for(request) <= (table.largest_instance if unused else table.largest_free)
    return passing


def slices_on(
    table: CardTable, row: int, stock: Stock, requests: Sequence[CardRequest], allowed: Mask, ranking: CardOrder
) -> list[list[Slice]]:
    """What each container gets on one node, whatever its cards' modes, or nothing if one of them does not fit.

    `stock` and `allowed` have that node's column only.
    """
    cards, containers = table.cards[row], []
    taken = [table.instances.get((at, row), ()) for at in range(len(cards))]
    for request in requests:
        wanted, among, offers = stock.memory_for(request)[:, 0].tolist(), allowed.copy(), {}
        for at, card in enumerate(cards):
            adequate = (each for each in free_instances(card, taken[at]) if each.memory >= wanted[at])
            instance = next(adequate, None)
            if instance:
                offers[at] = Slice(card.uuid, instance.memory, request.cores, instance.name)
            elif card.geometries:
                among[at] = False
            else:
                offers[at] = Slice(card.uuid, wanted[at], request.cores)
        allotment = allot(stock, [request], among, ranking)
        if not allotment.fits[0]:
            return []
        _, turns, _, stock = allotment.grants[0]
        chosen = np.argsort(turns[:, 0])[-request.cards :].tolist()
        for at in chosen:
            stock.used[CARD_MEMORY, at] += offers[at].memory - wanted[at]
            taken[at] += (offers[at].instance,)
        containers.append([offers[at] for at in chosen])
    return containers
