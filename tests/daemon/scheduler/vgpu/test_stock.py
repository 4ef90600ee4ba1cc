"""The matrix arithmetic against the same rules, written card by card."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tephra.daemon.scheduler.resources.vgpu.stock import Stock, allot
from tephra.events.pods import CardRequest

CORES = st.sampled_from([0, 1, 50, 99, 100, 101])
CARD = st.tuples(st.integers(0, 4), st.integers(1, 12), st.integers(0, 2), st.integers(0, 6), CORES)
REQUEST = st.builds(CardRequest, st.integers(1, 2), st.integers(0, 6), CORES, st.sampled_from([0, 0, 33, 50, 100]))


def one_by_one(cards, requests):
    """The positions that each container gets, fewest users first; None if one goes short."""
    cards, picks = [list(card) for card in cards], []
    for request in requests:
        picks.append([])
        for at in sorted(range(len(cards)), key=lambda at: cards[at][2]):
            slots, total, users, memory, cores = cards[at]
            wanted = total * request.memory_percent // 100 if request.memory_percent else request.memory or total
            fits = users < slots and memory + wanted <= total and cores + request.cores <= 100
            barred = (request.cores == 100 and users > 0) or (request.cores == 0 and cores == 100)
            if fits and not barred and len(picks[-1]) < request.cards:
                cards[at][2:] = users + 1, memory + wanted, cores + request.cores
                picks[-1].append(at)
        if len(picks[-1]) < request.cards:
            return None
    return picks


@settings(max_examples=200)
@given(st.lists(st.lists(CARD, min_size=4, max_size=4), min_size=1), st.lists(REQUEST, min_size=1, max_size=2))
def test_every_node_gets_the_cards_that_it_would_get_alone(nodes, requests):
    slots, memory, *used = np.array(nodes).T
    stock = Stock(slots, memory, np.array(used))
    fits, grants = allot(stock, requests, slots >= 0, lambda stock, *_: [stock.used[0]])
    for row, cards in enumerate(nodes):
        picks = [list(np.argsort(each.turns[:, row])[-each.request.cards :]) for each in grants]
        assert (picks if fits[row] else None) == one_by_one(cards, requests)
