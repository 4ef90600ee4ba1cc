"""The cards as one session has changed them: their use, which of them a pod may have, and the nodes' locks."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .....events.annotations import (
    AVOID_CARD_TYPES,
    AVOID_CARDS,
    CARD_GROUP_POLICY,
    CARD_MODE,
    USE_CARD_TYPES,
    USE_CARDS,
)
from .....events.cards import VENDOR, Card
from .....events.pods import Pod
from .....events.selectors import Labels
from .....events.time import MINUTE
from .....projections.cards import CardTable, assignment, has_labels
from .....projections.nodes import Ints, Mask
from .....projections.residents import Move
from .....projections.tasks import ON_NODE, State, Task
from ...framework.session import Session, View
from .stock import Stock

EXCLUSIVE_RULES = "deviceshare.GPUExclusiveRules"


def keeps_apart(task: Task) -> bool:
    """Whether it shares no card with another pod of its group."""
    return task.pod.annotations.get(CARD_GROUP_POLICY) == "spread"


class CardView(View):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._cached = self.table = session.cache.cards.table(session.capacity.table)
        """The cache's own, with all that it remembers, until this session moves a pod that has cards."""
        self._tallies: dict[Hashable, tuple[Callable[[Task], bool], Ints]] = {}
        """How many users of some sort each card has, with the test for that sort."""

    def follow(self, moves: Sequence[Move]) -> None:
        for task, sign in moves:
            if assignment(task):
                if self.table is self._cached:
                    self.table = self._cached.fork()
                self.table.charge(task, sign)
                for counts, users in self._tallies.values():
                    if counts(task):
                        self._cached.count_user(users, task, sign)

    @property
    def stock(self) -> Stock:
        table = self.table
        return Stock(table.slots, table.memory, table.used)

    def allowed(self, task: Task) -> Mask:
        """The cards that a task may use if they have room."""
        wanted = Wishes.of(task.pod).cards(self._cached)
        if keeps_apart(task):
            wanted = wanted & (self._used_by(task.job) == 0)
        for rule in self.rules_of(task):
            wanted = wanted & (self._used_under(rule) == 0)
        return wanted

    def rules_of(self, task: Task) -> list[Labels]:
        """The exclusive rules that it matches. It shares no card with another pod that matches one of them."""
        return [rule for rule in self._rules if has_labels(task.pod, rule)]

    @cached_property
    def _rules(self) -> list[Labels]:
        written = (self.session.policy.arguments_of("deviceshare") or {}).get(EXCLUSIVE_RULES, ())
        rules = ({key: value for key, value in rule.items() if isinstance(value, str)} for rule in written)
        return [rule for rule in rules if rule]

    def _used_by(self, job: str) -> Ints:
        def before_session() -> Ints:
            users = np.zeros_like(self._cached.slots)
            for task in self.session.cache.jobs[job].tasks.values():
                if task.state in ON_NODE:
                    self._cached.count_user(users, task, +1)
            return users

        return self._tally(job, lambda task: task.job == job, before_session)

    def _used_under(self, rule: Labels) -> Ints:
        def before_session() -> Ints:
            return self.session.cache.cards.users_with(rule, self._cached.nodes).copy()

        return self._tally(tuple(rule.items()), lambda task: has_labels(task.pod, rule), before_session)

    def _tally(self, key: Hashable, counts: Callable[[Task], bool], before_session: Callable[[], Ints]) -> Ints:
        if key not in self._tallies:
            users = before_session()
            for task, sign in self.session.moves[: self.followed]:
                if counts(task):
                    self._cached.count_user(users, task, sign)
            self._tallies[key] = (counts, users)
        return self._tallies[key][1]


class Wishes(NamedTuple):
    """Which cards a pod's annotations let it use."""

    types: frozenset[str]
    avoided_types: frozenset[str]
    uuids: frozenset[str]
    avoided_uuids: frozenset[str]
    mode: str = ""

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
            written.get(CARD_MODE, ""),
        )

    def accept(self, card: Card) -> bool:
        if VENDOR not in card.model or card.uuid in self.avoided_uuids or (self.uuids and card.uuid not in self.uuids):
            return False
        if self.mode not in ("", card.mode):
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


LOCK_LIFETIME = 5 * MINUTE


class NodeLocks(View):
    """The device plugin's node lock, which lets one pod at a time start on a node's cards."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._rows = session.capacity.table.rows
        cards = session.cache.cards
        fresh_lock_ends = session.now + LOCK_LIFETIME + 1
        ends = {name: at + LOCK_LIFETIME + 1 for name, at in cards.locks.items() if at + LOCK_LIFETIME >= session.now}
        ends.update((task.node, fresh_lock_ends) for task in cards.in_flight.values())
        self._first_end = min(ends.values(), default=fresh_lock_ends)
        self._held = np.zeros(len(self._rows), np.bool_)
        self._held[[self._rows[name] for name in ends if name in self._rows]] = True
        self._taken = np.zeros(len(self._rows), np.int64)
        self._taken_by: dict[str, Counter[int]] = {}

    def against(self, task: Task) -> Mask:
        """The nodes where a task must wait for the lock. If there are any, a session will run when one may be free.

        A gang that is still short of its minimum does not wait for itself, or it could never share a node.
        """
        session = self.session
        taken = self._taken
        if (own := self._taken_by.get(task.job)) and not session.tiers.is_ready(session.job(task.job)):
            taken = taken.copy()
            taken[list(own)] -= list(own.values())
        locked: Mask = self._held | (taken > 0)
        if locked.any():
            session.wake_at(self._first_end)
        return locked

    def follow(self, moves: Sequence[Move]) -> None:
        for task, sign in moves:
            if task.lock_node and task.state is State.BINDING:
                row = self._rows[task.node]
                self._taken[row] += sign
                self._taken_by.setdefault(task.job, Counter())[row] += sign
