"""Each node's shared GPUs and who uses them, kept by name and mirrored in numpy for speed."""

from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from copy import copy
from typing import Any, TypeVar, cast

import numpy as np

from ..events.annotations import CARD_LOCK, CARD_REGISTER, CARDS_ASSIGNED
from ..events.cards import VGPU_CORES, VGPU_MEMORY, VGPU_NUMBER, Card, Slice, parse_register, parse_slices
from ..events.cluster import Node
from ..events.time import Millis, parse_instant
from .nodes import Ints, Mask, NodeTable
from .tasks import Task

USERS, CARD_MEMORY, CORES = range(3)
"""The planes of `CardTable.used`."""

_T = TypeVar("_T")


def assignment(task: Task) -> str:
    """The cards that a task has on its node, as written for the device plugin."""
    return (task.annotations or task.pod.annotations).get(CARDS_ASSIGNED, "")


def slices_of(task: Task) -> tuple[Slice, ...]:
    """Empty if they cannot be read: the node then shares nothing until the pod has gone."""
    try:
        return parse_slices(assignment(task))
    except ValueError:
        return ()


class CardTable:
    """Matrices with a line for each card position and a column for each row of the node table.

    A position where a node has no card has no slots. Sessions write only to a `fork`.
    """

    def __init__(self, nodes: NodeTable, registered: dict[str, tuple[Card, ...]]) -> None:
        self.nodes = nodes
        self.cards = [registered.get(name, ()) for name in nodes.names]
        self.bare: Mask = np.array([not cards for cards in self.cards], np.bool_)
        size = (max(map(len, self.cards), default=0) or 1, len(nodes))
        self.slots: Ints = np.zeros(size, np.int64)
        self.memory: Ints = np.zeros(size, np.int64)
        self.used: Ints = np.zeros((3, *size), np.int64)
        for row, cards in enumerate(self.cards):
            if cards:
                self.slots[: len(cards), row] = [card.slots for card in cards]
                self.memory[: len(cards), row] = [card.memory for card in cards]
        self._lasting: dict[Hashable, Any] = {}
        self._passing: dict[Hashable, Any] = {}

    def fork(self) -> "CardTable":
        fork = copy(self)
        fork.used, fork._passing = self.used.copy(), {}
        return fork

    def places(self, task: Task) -> Iterable[tuple[int, int, Slice]]:
        """The position and row of each card that a task uses. One that its node does not list is left out."""
        row = self.nodes.rows.get(task.node)
        if row is not None:
            for held in slices_of(task):
                yield from ((at, row, held) for at, card in enumerate(self.cards[row]) if card.uuid == held.uuid)

    def charge(self, task: Task, sign: int) -> None:
        for position, row, held in self.places(task):
            self.used[:, position, row] += (sign, sign * held.memory, sign * held.cores)
        self._passing.clear()

    def lasting(self, key: Hashable, compute: Callable[[], _T]) -> _T:
        """Remember something worked out from the cards alone."""
        return _remember(self._lasting, key, compute)

    def passing(self, key: Hashable, compute: Callable[[], _T]) -> _T:
        """Remember something worked out from the cards and their use, until that changes."""
        return _remember(self._passing, key, compute)


def _remember(memo: dict[Hashable, Any], key: Hashable, compute: Callable[[], _T]) -> _T:
    if key not in memo:
        if len(memo) >= 256:
            memo.clear()
        memo[key] = compute()
    return cast(_T, memo[key])


class Cards:
    def __init__(self) -> None:
        self.faults: dict[str, str] = {}
        """Nodes that a malformed annotation has taken out of sharing, each with the cause."""
        self.locks: dict[str, Millis] = {}
        """When the device plugin's lock was taken, for each node that shows one."""
        self.in_flight: dict[str, Task] = {}
        """By UID, the tasks whose cards the pod does not show yet."""
        self._registered: dict[str, tuple[Card, ...]] = {}
        self._users: dict[str, Task] = {}
        self._bad_registers: dict[str, str] = {}
        self._bad_pods: dict[str, dict[str, str]] = {}
        self._table: CardTable | None = None

    def table(self, nodes: NodeTable) -> CardTable:
        if self._table is None or self._table.nodes is not nodes:
            self._table = CardTable(nodes, self._registered)
            for task in self._users.values():
                self._table.charge(task, +1)
        return self._table

    def charge(self, task: Task, sign: int) -> None:
        """A task came to a node, or with a negative sign left it."""
        if not (written := assignment(task)):
            return
        uid = task.pod.uid
        if sign > 0:
            self._users[uid] = task
            if task.annotations:
                self.in_flight[uid] = task
        else:
            del self._users[uid]
            self.in_flight.pop(uid, None)
        try:
            parse_slices(written)
        except ValueError as error:
            self._count_bad_pod(task, sign, f"{CARDS_ASSIGNED} of pod {task.pod.key} is malformed: {error}")
        if self._table:
            self._table.charge(task, sign)

    def observe(self, name: str, node: Node | None) -> None:
        """A node appeared, changed or went."""
        self._bad_registers.pop(name, None)
        self.locks.pop(name, None)
        cards = self._read_register(node) if node else ()
        if cards != self._registered.pop(name, ()):
            self._table = None
        if cards:
            self._registered[name] = cards
        if node and CARD_LOCK in node.annotations:
            with suppress(ValueError):  # The next bind replaces a lock that has no time.
                self.locks[name] = parse_instant(node.annotations[CARD_LOCK])
        self._settle_fault(name)

    def _read_register(self, node: Node) -> tuple[Card, ...]:
        try:
            cards = parse_register(node.annotations.get(CARD_REGISTER, ""))
        except ValueError as error:
            self._bad_registers[node.name] = f"{CARD_REGISTER} is malformed: {error}"
            return ()
        # The annotation outlives the device plugin; the allocatable amounts do not.
        served = all(node.allocatable.get(resource, 0) > 0 for resource in (VGPU_NUMBER, VGPU_MEMORY, VGPU_CORES))
        return cards if served else ()

    def _count_bad_pod(self, task: Task, sign: int, cause: str) -> None:
        causes = self._bad_pods.setdefault(task.node, {})
        if sign > 0:
            causes[task.pod.uid] = cause
        else:
            del causes[task.pod.uid]
        if not causes:
            del self._bad_pods[task.node]
        self._settle_fault(task.node)

    def _settle_fault(self, name: str) -> None:
        bad_pods = self._bad_pods.get(name, {}) if name in self._registered else {}
        if cause := self._bad_registers.get(name) or min(bad_pods.values(), default=""):
            self.faults[name] = cause
        else:
            self.faults.pop(name, None)
