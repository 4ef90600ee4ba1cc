"""The cards as one session has changed them."""

from typing import TYPE_CHECKING

import numpy as np

from ....events.annotations import CARD_GROUP_POLICY
from ....projections.cards import CardTable, assignment
from ....projections.nodes import Ints, Mask
from ....projections.tasks import ON_NODE, Task
from .stock import Stock
from .wishes import Wishes

if TYPE_CHECKING:
    from ..session import Session


def keeps_apart(task: Task) -> bool:
    """Whether it shares no card with another pod of its group."""
    return task.pod.annotations.get(CARD_GROUP_POLICY) == "spread"


class CardView:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self._cached = self._table = session.cache.cards.table(session.room.table)
        self._read = 0
        self._groups: dict[str, tuple[Ints, int]] = {}

    @property
    def table(self) -> CardTable:
        """The cache's own, with all that it remembers, until this session moves a pod that has cards."""
        moves = self._session.moves
        for task, sign in moves[self._read :]:
            if assignment(task):
                if self._table is self._cached:
                    self._table = self._cached.fork()
                self._table.charge(task, sign)
        self._read = len(moves)
        return self._table

    @property
    def stock(self) -> Stock:
        table = self.table
        return Stock(table.slots, table.memory, table.used)

    def allowed(self, task: Task) -> Mask:
        """The cards that a task may use if they have room."""
        wanted = Wishes.of(task.pod).cards(self._cached)
        return wanted & (self._used_by(task.job) == 0) if keeps_apart(task) else wanted

    def _used_by(self, job: str) -> Ints:
        session, table = self._session, self._cached
        if job in self._groups:
            users, read = self._groups[job]
            moves = session.moves[read:]
        else:
            users = np.zeros_like(table.slots)
            members = session.cache.jobs[job].tasks.values()
            moves = [(task, +1) for task in members if task.state in ON_NODE] + session.moves
        for task, sign in moves:
            if task.job == job:
                for position, row, _ in table.places(task):
                    users[position, row] += sign
        self._groups[job] = (users, len(session.moves))
        return users
