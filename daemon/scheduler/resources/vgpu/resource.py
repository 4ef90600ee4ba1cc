"""Shared GPUs as a kind of resource: a pod's cards are chosen here, and written on its Binding."""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np
from msgspec.structs import replace

from .....events.annotations import CARD_MODE
from .....events.cards import ALL_CORES, MIG, Slice, binding_annotations
from .....events.pods import CardRequest, Pod
from .....projections.cards import CARD_MEMORY, USERS
from .....projections.nodes import Ints, Mask
from .....projections.tasks import Task
from ...framework.session import Resource, Session
from ...framework.verdicts import Refusal
from . import mig
from .reserved import ReservedCards
from .stock import CARD_RANKING, Allotment, CardOrder, Stock, allot
from .view import CardView, NodeLocks, Wishes, keeps_apart

VGPU = "deviceshare.VGPUEnable"
NODE_LOCK = "deviceshare.NodeLockEnable"
POLICY = "deviceshare.SchedulePolicy"


class SharedGpus(Resource):
    plugin_name = "deviceshare"

    @classmethod
    def is_enabled(cls, session: Session) -> bool:
        plugin = session.tiers.named(cls.plugin_name)
        return plugin is not None and plugin.argument(VGPU) and super().is_enabled(session)

    @staticmethod
    def concerns(pod: Pod) -> bool:
        return bool(pod.shape.cards)

    def filter(self, task: Task) -> Iterator[Refusal]:
        for refusal in self._card_check(task):
            yield (
                refusal if self._checked is None else dataclasses.replace(refusal, nodes=refusal.nodes & self._checked)
            )

    @cached_property
    def _checked(self) -> Mask | None:
        """All nodes (None) but those that offer vGPU resources and have no cards that count, as in Volcano."""
        table, faults = self._view.table, self.session.cache.cards.faults
        nodes, names = table.nodes, self.session.cache.cards.names
        offering = nodes.allocatable[[nodes.line(names.cards), nodes.line(names.memory)]].any(axis=0)
        unchecked: Mask = offering & table.bare
        unchecked[[nodes.rows[name] for name in faults if name in nodes.rows]] = False
        return ~unchecked if unchecked.any() else None

    def _card_check(self, task: Task) -> Iterator[Refusal]:
        yield from self._unfit_nodes(task.pod.annotations.get(CARD_MODE, ""))
        table, requests, wishes = self._view.table, task.pod.shape.cards, Wishes.of(task.pod)
        yield table.lasting((requests, wishes), partial(self._unsuitable, requests, wishes))
        full = table.passing(
            (requests, wishes, self.plugin.argument(POLICY)), lambda: self._no_room(requests, wishes.cards(table))
        )
        yield Refusal(full, "too little room on its GPUs", eviction_helps=True, numbers=partial(self._numbers, task))
        if keeps_apart(task) or self._view.rules_of(task):
            crowded = self._no_room(requests, self._view.allowed(task))
            users = "the same group" if keeps_apart(task) else "pods of the same exclusive rule"
            yield Refusal(crowded, f"GPUs used by {users}", eviction_helps=True, pod_specific=True)
        if self.plugin.argument(NODE_LOCK):
            yield Refusal(
                NodeLocks.of(self.session).against(task), "locked while another pod takes its GPUs", pod_specific=True
            )

    def closed_by_holds(self, task: Task) -> Iterator[Mask]:
        if (reserved := ReservedCards.of(self.session).against(task)) is not None:
            rows = np.flatnonzero(reserved[USERS].any(axis=0))
            closed = np.zeros_like(self._view.table.bare)
            closed[rows] = ~self.choose(task, rows, reserved, ranked=False).fits
            for row in rows[self._view.table.mig[rows]].tolist():
                closed[row] = not self._slices(task, row, reserved, ranked=False)
            yield closed

    def reserve(self, task: Task) -> Task:
        row, reserved = self._view.table.nodes.rows[task.node], ReservedCards.of(self.session).against(task)
        # A ranker's pick for one container can leave no room for the next.
        containers = self._slices(task, row, reserved) or self._slices(task, row, reserved, ranked=False)
        if not containers and reserved is not None:  # A younger reservation is planned on the same cards.
            containers = self._slices(task, row, None, ranked=False)
        if not containers:  # A node without cards, or a sketch on one that refuses it.
            return task
        annotations = binding_annotations(task.node, containers, self.session.now)
        return replace(task, annotations=annotations, lock_node=self.plugin.argument(NODE_LOCK))

    @property
    def _view(self) -> CardView:
        return CardView.of(self.session)

    def _unfit_nodes(self, mode: str) -> Iterator[Refusal]:
        """Nodes that share nothing with a pod that wants this mode, whatever its size."""
        table, faults = self._view.table, self.session.cache.cards.faults
        names, rows = table.nodes.names, table.nodes.rows
        if faults:
            faulty = np.zeros(len(names), np.bool_)
            faulty[[rows[name] for name in faults if name in rows]] = True
            yield Refusal(faulty, "malformed GPU annotation", numbers=lambda row: faults[names[row]])

        def by_mode() -> list[Refusal]:
            def having(wanted: str) -> Mask:
                return np.array([any(card.mode == wanted for card in cards) for cards in table.cards], np.bool_)

            refusals = [
                Refusal(table.bare, "no shared GPUs"),
                Refusal(having(MIG) & ~table.mig, "GPUs in MIG mode, and no ConfigMap gives their geometries"),
            ]
            if mode:
                refusals.append(Refusal(~table.bare & ~having(mode), f"GPUs not in the mode that {CARD_MODE} names"))
            return [refusal for refusal in refusals if refusal.nodes.any()]

        yield from table.lasting(mode, by_mode)

    def _unsuitable(self, requests: Sequence[CardRequest], wishes: Wishes) -> Refusal:
        """Nodes whose cards would not do even if nobody used them."""
        stock, wanted = self._view.stock, wishes.cards(self._view.table)
        empty = stock._replace(used=np.broadcast_to(0, stock.used.shape))
        suitable = (
            (wanted & empty.takes(each) & mig.large_enough(self._view.table, empty, each, unused=True), each.cards)
            for each in requests
        )
        lacking = np.any([cards.sum(axis=0) < needed for cards, needed in suitable], axis=0)
        numbers = partial(_shortage, empty, requests, wanted)
        return Refusal(lacking, "too few GPUs of that type and size", numbers=numbers)

    def _no_room(self, requests: Sequence[CardRequest], allowed: Mask) -> Mask:
        table, stock, first = self._view.table, self._view.stock, requests[0]
        if table.instances:
            allowed = allowed & np.any([mig.large_enough(table, stock, each) for each in requests], axis=0)
        if len(requests) == 1:
            short: Mask = (allowed & stock.takes(first)).sum(axis=0) < first.cards
            return short
        fits = allot(stock, requests, allowed, self._by_policy).fits
        for row in np.flatnonzero(table.mig & allowed.any(axis=0)).tolist():
            rows = np.array([row])
            fits[row] = bool(mig.slices_on(table, row, stock.only(rows), requests, allowed[:, rows], self._by_policy))
        return ~fits

    def _numbers(self, task: Task, row: int) -> str:
        table = self._view.table
        shortage = _shortage(self._view.stock, task.pod.shape.cards, self._view.allowed(task), row)
        if not table.mig[row]:
            return shortage
        largest = max(table.largest_free[at, row] for at, card in enumerate(table.cards[row]) if card.geometries)
        return f"{shortage}; " + (f"the largest free MIG instance has {largest}" if largest > 0 else "no MIG instance")

    def choose(self, task: Task, rows: Ints, reserved: Ints | None, *, ranked: bool = True) -> Allotment:
        """The task's cards on each of these nodes, as if none were in MIG mode."""
        allowed = self._view.allowed(task)[:, rows]
        return allot(self._stock(rows, reserved), task.pod.shape.cards, allowed, self._ranking(task, rows, ranked))

    def _slices(self, task: Task, row: int, reserved: Ints | None, *, ranked: bool = True) -> list[list[Slice]]:
        rows = np.array([row])
        allowed, ranking = self._view.allowed(task)[:, rows], self._ranking(task, rows, ranked)
        return mig.slices_on(self._view.table, row, self._stock(rows, reserved), task.pod.shape.cards, allowed, ranking)

    def _stock(self, rows: Ints, reserved: Ints | None) -> Stock:
        stock = self._view.stock.only(rows)
        return stock if reserved is None else stock._replace(used=stock.used + reserved[:, :, rows])

    def _ranking(self, task: Task, rows: Ints, ranked: bool) -> CardOrder:
        rankers = self.session.tiers.having(CARD_RANKING) if ranked else ()

        def ranking(stock: Stock, request: CardRequest, among: Mask) -> list[Ints]:
            costs = [ranker.card_costs(task, rows, stock, request, among) for ranker in rankers]
            return [*costs, *self._by_policy(stock, request, among)]

        return ranking

    def _by_policy(self, stock: Stock, _request: CardRequest, _among: Mask) -> list[Ints]:
        match self.plugin.argument(POLICY):
            case "binpack":
                return [-stock.used[CARD_MEMORY]]
            case "spread":
                return [stock.used[USERS]]
            case _:
                return [-np.arange(len(stock.slots))[:, None]]


def _shortage(stock: Stock, requests: Sequence[CardRequest], allowed: Mask, row: int) -> str:
    """What a pod wants, against what the cards that it may use have free on one node."""
    free = [
        f"memory {max(total - memory, 0)}, cores {max(ALL_CORES - cores, 0)}" if users < slots else "no slot"
        for slots, total, users, memory, cores in zip(
            *(line[allowed[:, row], row] for line in (stock.slots, stock.memory, *stock.used)), strict=True
        )
    ]
    wants = " and ".join(f"{each.cards} x ({_memory_words(each)}, cores {each.cores})" for each in requests)
    return f"wants {wants}; " + (f"free: ({'), ('.join(free)})" if free else "it may use no card here")


def _memory_words(request: CardRequest) -> str:
    if request.memory_percent:
        return f"memory {request.memory_percent}%"
    return f"memory {request.memory}" if request.memory else "all memory"
