"""Which cards a pod's annotations let it use."""

from typing import NamedTuple

import numpy as np

from ....events.annotations import AVOID_CARD_TYPES, AVOID_CARDS, USE_CARD_TYPES, USE_CARDS
from ....events.cards import VENDOR, Card
from ....events.pods import Pod
from ....projections.cards import CardTable
from ....projections.nodes import Mask


class Wishes(NamedTuple):
    types: frozenset[str]
    avoided_types: frozenset[str]
    uuids: frozenset[str]
    avoided_uuids: frozenset[str]

    @classmethod
    def of(cls, pod: Pod) -> "Wishes":
        written = pod.annotations
        if not written:
            return _NONE
        return cls(
            _items(written.get(USE_CARD_TYPES, "").upper()),
            _items(written.get(AVOID_CARD_TYPES, "").upper()),
            _items(written.get(USE_CARDS, "")),
            _items(written.get(AVOID_CARDS, "")),
        )

    def accept(self, card: Card) -> bool:
        if VENDOR not in card.model or card.uuid in self.avoided_uuids or (self.uuids and card.uuid not in self.uuids):
            return False
        model = card.model.upper()
        if self.types:
            return any(name in model for name in self.types)
        return not any(name in model for name in self.avoided_types)

    def cards(self, table: CardTable) -> Mask:
        def accepted() -> Mask:
            mask = np.zeros(table.slots.shape, np.bool_)
            for row, cards in enumerate(table.cards):
                mask[: len(cards), row] = [self.accept(card) for card in cards]
            return mask

        return table.lasting(self, accepted)


_NONE = Wishes(frozenset(), frozenset(), frozenset(), frozenset())


def _items(written: str) -> frozenset[str]:
    return frozenset(filter(None, map(str.strip, written.split(","))))
