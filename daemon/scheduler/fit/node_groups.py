"""Groups of nodes: which a queue may use, which it prefers, and how much of each it may hold."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from ....events.annotations import NODEGROUP_LIMITS
from ....events.batch import NodeGroups, Queue
from ....events.pods import Shape
from ....events.quantity import format_amount, parse_amount
from ....events.resources import Resources, accumulate, add_up
from ....events.selectors import Requirement
from ....projections.nodes import Ints, Mask, NodeTable
from ....projections.tasks import ALLOCATED, Task
from ..hooks import POINT, Refusal
from .labels import domains, everywhere

if TYPE_CHECKING:
    from ..session import Session

LABEL = "volcano.sh/nodegroup-name"
_NONE = NodeGroups()


def _members(table: NodeTable, groups: tuple[str, ...]) -> Mask:
    return table.memo(("node groups", groups), lambda: domains(table, LABEL).meeting(Requirement(LABEL, "In", groups)))


def refusal(table: NodeTable, queue: Queue | None, strict: bool) -> Refusal:
    """`queue` is the one whose affinity applies, if any. Refusals are personal, as like pods' queues may differ."""
    if queue is None:
        if strict:
            return Refusal(everywhere(table), "closed to a queue with no node group affinity", personal=True)
        return Refusal(domains(table, LABEL).labelled, "kept for a node group's queues", personal=True)
    liked, disliked = queue.affinity or _NONE, queue.anti_affinity or _NONE
    allowed = _members(table, liked.required + liked.preferred) & ~_members(table, disliked.required)
    allowed |= _members(table, disliked.preferred)
    return Refusal(~allowed, f"outside the node groups of queue {queue.name}", personal=True)


def scores(table: NodeTable, queue: Queue, in_order: bool) -> Ints:
    liked, disliked = queue.affinity or _NONE, queue.anti_affinity or _NONE

    def score(group: str | None) -> int:
        if group in disliked.preferred:
            return -POINT
        points = 100 * POINT if group in liked.required else 0
        if group in liked.preferred:
            count, place = len(liked.preferred), liked.preferred.index(group) if in_order else 0
            points += 50 * POINT * (count - place) // count
        return points

    groups = domains(table, LABEL)
    return np.array([score(group) for group in groups.values], np.int64)[groups.of_row]


@lru_cache(maxsize=256)
def _read_limits(written: str) -> dict[str, Resources] | None:
    try:
        limits = msgspec.json.decode(written, type=dict[str, dict[str, str | int | float]])
        return {group: {r: parse_amount(r, n) for r, n in sorted(limits[group].items())} for group in sorted(limits)}
    except (msgspec.DecodeError, ValueError):
        return None


@dataclass(slots=True)
class _Held:
    by_group: dict[str | None, Resources]
    read: int = 0


class GroupLimits:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self._table = session.room.table
        self._held: dict[str, _Held] = {}

    def refusals(self, queue: Queue, shape: Shape) -> Iterator[Refusal]:
        """Limits that cannot be read admit nothing, since someone meant there to be limits."""
        if not (written := queue.annotations.get(NODEGROUP_LIMITS)):
            return
        limits = _read_limits(written)
        if limits is None:
            why = f"ruled out while {NODEGROUP_LIMITS} of queue {queue.name} cannot be read"
            yield Refusal(everywhere(self._table), why, personal=True)
            return
        held = self._held_by(queue.name)
        for group, amounts in limits.items():
            for resource, limit in amounts.items():
                wanted, free = shape.footprint.get(resource, 0), limit - held.get(group, {}).get(resource, 0)
                if wanted > free:
                    yield self._over(queue, group, resource, (wanted, max(free, 0), limit))

    def closed(self, queue: Queue, shape: Shape, needs: Mapping[int, Resources]) -> Iterator[Mask]:
        """The groups where the pod would take some of the limit that a reserved job of the queue needs, by row."""
        for group, amounts in (_read_limits(queue.annotations[NODEGROUP_LIMITS]) or {}).items():
            members = _members(self._table, (group,))
            need = add_up(on_node for row, on_node in needs.items() if members[row])
            held = self._held_by(queue.name).get(group, {})
            shared = amounts.keys() & need.keys() & shape.footprint.keys()
            if any(held.get(name, 0) + need[name] + shape.footprint[name] > amounts[name] for name in shared):
                yield members

    def _over(self, queue: Queue, group: str, resource: str, amounts: tuple[int, int, int]) -> Refusal:
        figures = "wants {}, {} free of {}".format(*(format_amount(resource, amount) for amount in amounts))
        why = f"over the {resource} limit of queue {queue.name} in node group {group}"
        return Refusal(
            _members(self._table, (group,)), why, eviction_helps=True, personal=True, numbers=lambda _: figures
        )

    def _held_by(self, queue: str) -> dict[str | None, Resources]:
        jobs, moves = self._session.cache.jobs, self._session.moves
        held = self._held.get(queue)
        if held is None:
            held = self._held[queue] = _Held({})
            for job in jobs.values():
                for task in job.tasks.values() if job.queue == queue else ():
                    self._charge(held, task, +1)
        for task, sign in moves[held.read :]:
            if task.job and not task.stand_in and jobs[task.job].queue == queue:
                self._charge(held, task, sign)
        held.read = len(moves)
        return held.by_group

    def _charge(self, held: _Held, task: Task, sign: int) -> None:
        if task.state in ALLOCATED and (row := self._table.rows.get(task.node)) is not None:
            group = self._table.nodes[row].labels.get(LABEL)
            accumulate(held.by_group.setdefault(group, {}), task.pod.shape.footprint, sign)
