"""Shared GPUs as a kind of resource: a pod's cards are chosen here, and written on its Binding."""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np
from msgspec.structs import replace

from .....events.annotations import CARD_MODE
from .....events.cards import ALL_CORES, HAMI_CORE, MIG, VGPU_MEMORY, VGPU_NUMBER, Slice, binding_annotations
from .....events.pods import CardRequest, Pod
from .....projections.cards import CARD_MEMORY, USERS
from .....projections.nodes import Ints, Mask
from .....projections.tasks import Task
from ...framework.session import Resource, Session
from ...framework.verdicts import Refusal
from .reserved import ReservedCards
from .stock import CARD_RANKING, Allotment, Stock, allot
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
        nodes = table.nodes
        offering = nodes.allocatable[[nodes.line(VGPU_NUMBER), nodes.line(VGPU_MEMORY)]].any(axis=0)
        unchecked: Mask = offering & table.bare
        unchecked[[nodes.rows[name] for name in faults if name in nodes.rows]] = False
        return ~unchecked if unchecked.any() else None

    def _card_check(self, task: Task) -> Iterator[Refusal]:
        yield from self._unfit_nodes(task.pod.annotations.get(CARD_MODE) or HAMI_CORE)
        table, requests, wishes = self._view.table, task.pod.shape.cards, Wishes.of(task.pod)
        yield table.lasting((requests, wishes), partial(self._unsuitable, requests, wishes))
        full = table.passing(
            (requests, wishes, self.plugin.argument(POLICY)), lambda: self._no_room(requests, wishes.cards(table))
        )
        yield Refusal(full, "too little room on its GPUs", eviction_helps=True, numbers=partial(self._numbers, task))
        if keeps_apart(task):
            crowded = self._no_room(requests, self._view.allowed(task))
            yield Refusal(crowded, "GPUs used by the same group", eviction_helps=True, pod_specific=True)
        if self.plugin.argument(NODE_LOCK):
            yield Refusal(
                NodeLocks.of(self.session).against(task), "locked while another pod takes its GPUs", pod_specific=True
            )

    def closed_by_holds(self, task: Task) -> Iterator[Mask]:
        if (reserved := ReservedCards.of(self.session).against(task)) is not None:
            rows = np.flatnonzero(reserved[USERS].any(axis=0))
            closed = np.zeros_like(self._view.table.bare)
            closed[rows] = ~self.choose(task, rows, reserved, ranked=False).fits
            yield closed

    def reserve(self, task: Task) -> Task:
        table = self._view.table
        row = table.nodes.rows[task.node]
        rows, reserved = np.array([row]), ReservedCards.of(self.session).against(task)
        allotment = self.choose(task, rows, reserved)
        if not allotment.fits[0]:  # A ranker's pick for one container can leave no room for the next.
            allotment = self.choose(task, rows, reserved, ranked=False)
        if not allotment.fits[0] and reserved is not None:  # A younger reservation is planned on the same cards.
            allotment = self.choose(task, rows, None, ranked=False)
        if not allotment.fits[0]:  # A node without cards, or a sketch on one that refuses it.
            return task
        containers = [
            [
                Slice(table.cards[row][at].uuid, int(before.memory_for(request)[at, 0]), request.cores)
                for at in np.argsort(turns[:, 0])[-request.cards :]
            ]
            for request, turns, before, _ in allotment.grants
        ]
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
            mig = np.array([any(card.mode == MIG for card in cards) for cards in table.cards], np.bool_)
            refusals = [Refusal(table.bare, "no shared GPUs"), Refusal(mig, "GPUs in MIG mode, which is not supported")]
            if mode != HAMI_CORE:
                refusals.append(Refusal(~table.bare, f"GPUs not in the mode that {CARD_MODE} names"))
            return [refusal for refusal in refusals if refusal.nodes.any()]

        yield from table.lasting(mode, by_mode)

    def _unsuitable(self, requests: Sequence[CardRequest], wishes: Wishes) -> Refusal:
        """Nodes whose cards would not do even if nobody used them."""
        stock, wanted = self._view.stock, wishes.cards(self._view.table)
        empty = stock._replace(used=np.broadcast_to(0, stock.used.shape))
        lacking = np.any([(wanted & empty.takes(each)).sum(axis=0) < each.cards for each in requests], axis=0)
        numbers = partial(_shortage, empty, requests, wanted)
        return Refusal(lacking, "too few GPUs of that type and size", numbers=numbers)

    def _no_room(self, requests: Sequence[CardRequest], allowed: Mask) -> Mask:
        stock = self._view.stock
        if len(requests) > 1:
            return ~allot(stock, requests, allowed, self._by_policy).fits
        short: Mask = (allowed & stock.takes(requests[0])).sum(axis=0) < requests[0].cards
        return short

    def _numbers(self, task: Task, row: int) -> str:
        return _shortage(self._view.stock, task.pod.shape.cards, self._view.allowed(task), row)

    def choose(self, task: Task, rows: Ints, reserved: Ints | None, *, ranked: bool = True) -> Allotment:
        def ranking(stock: Stock, request: CardRequest, among: Mask) -> list[Ints]:
            costs = [
                ranker.card_costs(task, rows, stock, request, among)
                for ranker in self.session.tiers.having(CARD_RANKING)
                if ranked
            ]
            return [*costs, *self._by_policy(stock, request, among)]

        stock = self._view.stock.only(rows)
        if reserved is not None:
            stock = stock._replace(used=stock.used + reserved[:, :, rows])
        return allot(stock, task.pod.shape.cards, self._view.allowed(task)[:, rows], ranking)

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
