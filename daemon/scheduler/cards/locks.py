"""The device plugin's node lock, which lets one pod at a time start on a node's cards."""

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from ....events.time import MINUTE
from ....projections.nodes import Mask
from ....projections.tasks import State, Task

if TYPE_CHECKING:
    from ..session import Session

LOCK_LIFETIME = 5 * MINUTE


class NodeLocks:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self._rows = session.room.table.rows
        cards = session.cache.cards
        fresh_lock_ends = session.now + LOCK_LIFETIME + 1
        ends = {name: at + LOCK_LIFETIME + 1 for name, at in cards.locks.items() if at + LOCK_LIFETIME >= session.now}
        ends.update((task.node, fresh_lock_ends) for task in cards.in_flight.values())
        self._first_end = min(ends.values(), default=fresh_lock_ends)
        self._held = np.zeros(len(self._rows), np.bool_)
        self._held[[self._rows[name] for name in ends if name in self._rows]] = True
        self._taken = np.zeros(len(self._rows), np.int64)
        self._taken_by: dict[str, Counter[int]] = {}
        self._read = 0

    def against(self, task: Task) -> Mask:
        """The nodes where a task must wait for the lock. If there are any, a session will run when one may be free.

        A gang that is still short of its minimum does not wait for itself, or it could never share a node.
        """
        session = self._session
        self._catch_up()
        taken = self._taken
        if (own := self._taken_by.get(task.job)) and not session.tiers.is_ready(session.job(task.job)):
            taken = taken.copy()
            taken[list(own)] -= list(own.values())
        locked: Mask = self._held | (taken > 0)
        if locked.any():
            session.wake_at(self._first_end)
        return locked

    def _catch_up(self) -> None:
        moves = self._session.moves
        for task, sign in moves[self._read :]:
            if task.lock_node and task.state is State.BINDING:
                row = self._rows[task.node]
                self._taken[row] += sign
                self._taken_by.setdefault(task.job, Counter())[row] += sign
        self._read = len(moves)
