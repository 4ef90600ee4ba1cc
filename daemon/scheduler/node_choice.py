"""Which nodes take a task, which is best, and why the others refuse."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...events.quantity import format_amount
from ...events.reasons import NodeCount
from ...events.resources import PODS
from ...projections.nodes import Ints, Mask
from ...projections.tasks import Task
from .hooks import Refusal

if TYPE_CHECKING:
    from .session import Session

SET_ASIDE = "set aside for another job"


class Choice(NamedTuple):
    row: int
    now: bool
    """False if terminating pods still use the room."""


class NodeChoice:
    def __init__(self, session: "Session") -> None:
        self._session = session

    def filters(self, task: Task) -> list[Refusal]:
        """The plugins' refusals. Of a stand-in nothing is known but its size."""
        if task.stand_in:
            return [Refusal(~self._session.room.table.open, "cordoned or not ready")]
        return [refusal for plugin in self._session.tiers.filters for refusal in plugin.refusals(task)]

    def passes(self, task: Task, row: int) -> bool:
        return not any(refusal.nodes[row] for refusal in self.filters(task))

    def feasible(self, task: Task, within: Mask | None = None) -> Mask | None:
        """The nodes that take the task once terminating pods are gone, or None if there is none."""
        session, shape = self._session, task.pod.shape
        room = session.room
        mask = room.fits(shape, room.future)
        if within is not None:
            mask &= within
        if not mask.any():
            return None
        if (held := session.set_aside.on_nodes(task)) is not None:
            mask &= room.fits(shape, room.future - held)
        for refusal in self.filters(task):
            mask &= ~refusal.nodes
        return mask if mask.any() else None

    def choose(self, task: Task, within: Mask | None = None) -> Choice | None:
        """The best node with idle room, or failing that with room that is being released."""
        mask = self.feasible(task, within)
        if mask is None:
            return None
        room = self._session.room
        idle = mask & room.fits(task.pod.shape, room.idle)
        now = bool(idle.any())
        return Choice(self.best(task, idle if now else mask), now)

    def best(self, task: Task, among: Mask) -> int:
        """The row with the highest score, the first by name of equals. Nodes where the pod has failed go last."""
        session = self._session
        if task.setback:
            among = self._untried(task.setback.nodes, among)
        rows = np.flatnonzero(among)
        total = np.zeros(len(rows), np.int64)
        if len(rows) > 1 and not task.stand_in:
            for _, score in self.scores(task, rows):
                total += score
        row = int(rows[total.argmax()])
        if session.witness:
            session.witness.chose(session, task, among, row)
        return row

    def _untried(self, tried: tuple[str, ...], among: Mask) -> Mask:
        """Those not tried, or failing that the one tried longest ago."""
        rows = self._session.room.table.rows
        left = among.copy()
        for row in (rows[name] for name in reversed(tried) if name in rows):
            if left[row] and np.count_nonzero(left) > 1:
                left[row] = False
        return left

    def scores(self, task: Task, rows: Ints) -> Iterator[tuple[str, Ints]]:
        for plugin in self._session.tiers.scorers:
            yield from plugin.scores(task, rows)

    def refusals(self, task: Task) -> list[Refusal]:
        """Every refusal: what no eviction can change first, then a lack of room, then the rest."""
        filters = self.filters(task)
        lasting = [refusal for refusal in filters if not refusal.eviction_helps]
        return [*lasting, *self._shortages(task), *(refusal for refusal in filters if refusal.eviction_helps)]

    def _shortages(self, task: Task) -> Iterator[Refusal]:
        session, shape = self._session, task.pod.shape
        room = session.room
        needs = dict(zip(shape.footprint, room.needs(shape), strict=True))
        # A lack of GPUs says more than the lack of cpu that comes with it.
        for resource in sorted(needs, key=lambda name: ("/" not in name, name)):
            line, amount = needs[resource]

            def numbers(row: int, resource: str = resource, line: int = line) -> str:
                amounts = (shape.footprint[resource], room.future[line, row], room.table.allocatable[line, row])
                return "wants {}, {} free of {}".format(*(format_amount(resource, max(int(n), 0)) for n in amounts))

            why = "too many pods" if resource == PODS else f"too few {resource}"
            yield Refusal(room.future[line] < amount, why, eviction_helps=True, numbers=numbers)
        if room.fits(shape, room.future).any() and (held := session.set_aside.on_nodes(task)) is not None:
            yield Refusal(room.fits(shape, room.future) & ~room.fits(shape, room.future - held), SET_ASIDE)

    def tally(self, task: Task, within: Mask | None = None) -> tuple[tuple[NodeCount, ...], bool]:
        """Each node counted under its first refusal, the commonest first; and whether any was personal."""
        left = self._session.room.everywhere() if within is None else within.copy()
        counts: dict[str, int] = {}
        personal = False
        for refusal in self.refusals(task):
            if count := int(np.count_nonzero(left & refusal.nodes)):
                counts[refusal.why] = counts.get(refusal.why, 0) + count
                personal |= refusal.personal
                left &= ~refusal.nodes
        ordered = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
        return tuple(NodeCount(why, count) for why, count in ordered), personal
