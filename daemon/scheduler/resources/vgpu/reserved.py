"""The slices of cards that reserved jobs will use. A reservation names only nodes, so its cards are chosen anew."""

from functools import partial

import numpy as np

from .....events.pods import CardRequest
from .....projections.cards import CARD_MEMORY, CORES, USERS
from .....projections.nodes import Ints, Mask
from .....projections.tasks import Task
from ...framework.hold import Hold
from ...framework.session import Session, View
from .stock import Stock, allot
from .view import CardView, keeps_apart


class ReservedCards(View):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._by_hold: dict[Hold, dict[int, Ints]] = {}
        self._last_sum: tuple[list[Hold], Ints | None] = ([], None)

    def against(self, task: Task) -> Ints | None:
        """What the task must leave free, laid out as `CardTable.used` is."""
        holds = self.session.holds.against(task)
        if holds != self._last_sum[0]:
            total = np.zeros_like(CardView.of(self.session).table.used)
            for hold in holds:
                for row, slices in self._slices(hold).items():
                    total[:, :, row] += slices[:, :, 0]
            self._last_sum = (holds, total if total.any() else None)
        return self._last_sum[1]

    def _slices(self, hold: Hold) -> dict[int, Ints]:
        if hold not in self._by_hold:
            by_row = self._by_hold[hold] = {}
            for placement in hold.placements:
                task = self.session.cache.tasks.get(placement.pod_uid)
                if task and task.pod.shape.cards:
                    row = CardView.of(self.session).table.nodes.rows[placement.node]
                    by_row[row] = self._with_slices_for(task, row, by_row.get(row))
        return self._by_hold[hold]

    def _with_slices_for(self, task: Task, row: int, earlier: Ints | None) -> Ints:
        """Adds to the slices of the gang's earlier pods on the node, as if its cards had no other users."""
        rows = np.array([row])
        present = CardView.of(self.session).stock.only(rows)
        own = present._replace(used=np.zeros_like(present.used) if earlier is None else earlier)
        view = CardView.of(self.session)
        allowed = view.allowed(task)[:, rows]
        if keeps_apart(task) or view.rules_of(task):
            allowed &= own.used[USERS] == 0
        allotment = allot(own, task.pod.shape.cards, allowed, partial(_nearest_to_free, present.used))
        return allotment.grants[-1].after.used if allotment.fits[0] else own.used


def _nearest_to_free(in_use: Ints, own: Stock, request: CardRequest, _among: Mask) -> list[Ints]:
    """A card that is held only drains, so the choice moves only to one that is emptier still."""
    stock = own._replace(used=own.used + in_use)
    lacks_room = (~stock.takes(request)).astype(np.int64)
    return [lacks_room, stock.used[CARD_MEMORY], stock.used[CORES], stock.used[USERS]]
