"""Each node's shared GPUs and who uses them, kept by name and mirrored in numpy for speed."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from copy import copy
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from msgspec.structs import astuple, replace

from ..events.annotations import CARD_LOCK, CARD_REGISTER, CARDS_ASSIGNED
from ..events.cards import (
    HAMI_CORE,
    MIG,
    USUAL_NAMES,
    Card,
    CardConfig,
    CardResources,
    Geometry,
    Slice,
    parse_register,
    parse_slices,
)
from ..events.cluster import Node
from ..events.pods import Pod, Shape, interned
from ..events.selectors import Labels
from ..events.time import Millis, parse_instant
from .nodes import LARGEST, Ints, Mask, NodeTable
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


class Instance(NamedTuple):
    memory: int
    name: str


@lru_cache(maxsize=4096)
def _free_instances(geometries: tuple[Geometry, ...], taken: tuple[str, ...]) -> tuple[Instance, ...]:
    in_use = {name.rpartition("-")[0] for name in taken}
    instances = (
        Instance(memory, f"{geometry.group}-{position}")
        for geometry in geometries
        if in_use <= {geometry.group}
        for position, memory in sorted(enumerate(geometry.instances), key=lambda each: each[1])
    )
    return () if "" in taken else tuple(each for each in instances if each.name not in taken)


def free_instances(card: Card, taken: tuple[str, ...]) -> tuple[Instance, ...]:
    """What a card can still give, by geometry and then by size. A card in use keeps its geometry."""
    return _free_instances(card.geometries, taken)


def has_labels(pod: Pod, labels: Labels) -> bool:
    return labels.items() <= pod.labels.items()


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
        self.instances: dict[tuple[int, int], tuple[str, ...]] = {}
        """The MIG instances in use, by position and row."""
        self.largest_free: Ints = np.full(size, LARGEST, np.int64)
        """The memory of a card's largest free MIG instance. For a card in another mode there is no bound."""
        self.mig: Mask = np.array([any(card.geometries for card in cards) for cards in self.cards], np.bool_)
        for row, cards in enumerate(self.cards):
            for position in range(len(cards)) if self.mig[row] else ():
                self._note_instances(position, row, ())
            if cards:
                self.slots[: len(cards), row] = [card.slots for card in cards]
                self.memory[: len(cards), row] = [card.memory for card in cards]
        self.largest_instance = self.largest_free.copy()
        self._lasting: dict[Hashable, Any] = {}
        self._passing: dict[Hashable, Any] = {}

    def fork(self) -> "CardTable":
        fork = copy(self)
        fork.used, fork._passing = self.used.copy(), {}
        fork.instances, fork.largest_free = self.instances.copy(), self.largest_free.copy()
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
            if self.cards[row][position].geometries:
                taken = Counter(self.instances.get((position, row), ()))
                taken[held.instance] += sign
                self._note_instances(position, row, tuple(sorted(taken.elements())))
        self._passing.clear()

    def _note_instances(self, position: int, row: int, taken: tuple[str, ...]) -> None:
        if (card := self.cards[row][position]).geometries:
            self.instances[position, row] = taken
            self.largest_free[position, row] = max((each.memory for each in free_instances(card, taken)), default=-1)

    def count_user(self, users: Ints, task: Task, sign: int) -> None:
        for position, row, _ in self.places(task):
            users[position, row] += sign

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


def _under(names: CardResources, shape: Shape) -> Shape:
    if shape.limits.keys().isdisjoint(set(astuple(names)) - set(astuple(USUAL_NAMES))):
        return shape
    limits = (shape.limits,) if shape.container_limits is None else shape.container_limits
    requests = {name: amount for name, amount in shape.requests.items() if name != names.memory_percent}
    return interned(replace(shape, cards=names.requests(limits), requests=requests))


class Cards:
    def __init__(self) -> None:
        self.config: CardConfig | None = None
        """After a change, every node must be observed again, and every pod `read` again."""
        self.faults: dict[str, str] = {}
        """Nodes that a malformed annotation has taken out of sharing, each with the cause."""
        self.locks: dict[str, Millis] = {}
        """When the device plugin's lock was taken, for each node that shows one."""
        self.in_flight: dict[str, Task] = {}
        """By UID, the tasks whose cards the pod does not show yet."""
        self.users: dict[str, Task] = {}
        """By UID, all the tasks that have cards."""
        self._registered: dict[str, tuple[Card, ...]] = {}
        self._sizes: Counter[int] = Counter()
        self._bad_registers: dict[str, str] = {}
        self._bad_pods: dict[str, dict[str, str]] = {}
        self._table: CardTable | None = None
        self._labelled: dict[frozenset[tuple[str, str]], Ints] = {}
        self._shapes: dict[Hashable, Any] = {}

    @property
    def names(self) -> CardResources:
        return self.config.resources if self.config else USUAL_NAMES

    def read(self, pod: Pod) -> Pod:
        """The pod with the cards that it asks for under the ConfigMap's names. Its own shape goes by the usual ones."""
        if self.config is None or self.config.resources == USUAL_NAMES:
            return pod
        shape = _remember(self._shapes, (pod.shape.key, self.names), lambda: _under(self.names, pod.shape))
        return pod if shape.key == pod.shape.key else replace(pod, shape=shape)

    def users_with(self, labels: Labels, nodes: NodeTable) -> Ints:
        """For each card, how many of its users have all these labels."""
        table, key = self.table(nodes), frozenset(labels.items())
        if key not in self._labelled:
            users = self._labelled[key] = np.zeros_like(table.slots)
            for task in self.users.values():
                if has_labels(task.pod, labels):
                    table.count_user(users, task, +1)
        return self._labelled[key]

    @property
    def smallest(self) -> int:
        """The memory of the smallest card in the cluster."""
        return min(self._sizes, default=0)

    def largest_on(self, node: str) -> int:
        return max((card.memory for card in self._registered.get(node, ())), default=0)

    def table(self, nodes: NodeTable) -> CardTable:
        if self._table is None or self._table.nodes is not nodes:
            self._table, self._labelled = CardTable(nodes, self._registered), {}
            for task in self.users.values():
                self._table.charge(task, +1)
        return self._table

    def charge(self, task: Task, sign: int) -> None:
        """A task came to a node, or with a negative sign left it."""
        if not (written := assignment(task)):
            return
        uid = task.pod.uid
        if sign > 0:
            self.users[uid] = task
            if task.annotations:
                self.in_flight[uid] = task
        else:
            del self.users[uid]
            self.in_flight.pop(uid, None)
        try:
            parse_slices(written)
        except ValueError as error:
            self._count_bad_pod(task, sign, f"{CARDS_ASSIGNED} of pod {task.pod.key} is malformed: {error}")
        if self._table:
            self._table.charge(task, sign)
            for labels, users in self._labelled.items():
                if has_labels(task.pod, dict(labels)):
                    self._table.count_user(users, task, sign)

    def observe(self, name: str, node: Node | None) -> None:
        """A node appeared, changed or went."""
        self._bad_registers.pop(name, None)
        self.locks.pop(name, None)
        cards = self._read_register(node) if node else ()
        if cards != (earlier := self._registered.pop(name, ())):
            self._sizes.update(card.memory for card in cards)
            self._sizes -= Counter(card.memory for card in earlier)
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
        names = self.names
        served = all(node.allocatable.get(resource, 0) > 0 for resource in (names.cards, names.memory, names.cores))
        return tuple(map(self._with_geometries, cards)) if served else ()

    def _with_geometries(self, card: Card) -> Card:
        """As in Volcano, a card whose type the ConfigMap does not list is shared in software."""
        if card.mode != MIG or self.config is None:
            return card
        geometries = self.config.geometries_for(card.model)
        return card._replace(geometries=geometries, mode=MIG if geometries else HAMI_CORE)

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
