"""Volume choices that the cluster may not show yet: those of held pods, and those of this session."""

from collections import Counter
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from ....events.storage import Claim
from ....projections.nodes import LARGEST, Ints
from ....projections.tasks import Task

if TYPE_CHECKING:
    from ..session import Session


_Key = TypeVar("_Key")


class Assumption(NamedTuple):
    """An existing volume, or else the node to provision for."""

    volume: str
    node: str


class AssumedVolumes:
    def __init__(self, session: "Session") -> None:
        self._moves = session.moves
        self._claims = session.cache.of(Claim)
        self._table = session.room.table
        self._read = 0
        self._by_claim: dict[str, Counter[Assumption]] = {}
        self._provisioning: dict[str, Ints] = {}
        self.taken: Counter[str] = Counter()
        """Names of volumes."""
        for task in session.cache.indexes.storage.choosing.values():
            self._charge(task, +1)

    def catch_up(self) -> None:
        for task, sign in self._moves[self._read :]:
            if task.volumes:
                self._charge(task, sign)
        self._read = len(self._moves)

    def of(self, claim: Claim) -> Assumption | None:
        return min(self._by_claim.get(claim.key, ()), default=None)

    def provisioning(self, storage_class: str) -> Ints:
        """The bytes asked for and not yet bound, by node."""
        if storage_class not in self._provisioning:
            self._provisioning[storage_class] = np.zeros(len(self._table), np.int64)
        return self._provisioning[storage_class]

    def _charge(self, task: Task, sign: int) -> None:
        for choice in task.volumes:
            if choice.volume:
                _count(self.taken, choice.volume, sign)
            claim = self._claims.get(choice.claim.key)
            if claim is None or claim.bound or claim.uid != choice.claim.uid:
                continue
            assumptions = self._by_claim.setdefault(claim.key, Counter())
            assumption = Assumption(choice.volume, "" if choice.volume else task.node)
            before = assumption in assumptions
            _count(assumptions, assumption, sign)
            row = self._table.rows.get(assumption.node)
            if row is not None and before != (assumption in assumptions):
                self.provisioning(claim.storage_class)[row] += sign * min(claim.size, LARGEST)


def _count(counter: Counter[_Key], key: _Key, sign: int) -> None:
    counter[key] += sign
    if not counter[key]:
        del counter[key]
