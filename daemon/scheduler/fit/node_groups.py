"""Groups of nodes: which a queue may use, which it prefers, and how much of each it may hold."""

import itertools
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache

import msgspec
import numpy as np

from ....events.annotations import NODEGROUP_LIMITS
from ....events.batch import NodeGroups, Queue
from ....events.job_state import Placement
from ....events.pods import Shape
from ....events.quantity import format_amount, parse_amount
from ....events.resources import Amounts, Resources, accumulate, add_up
from ....events.selectors import Requirement
from ....projections.nodes import Ints, Mask, NodeTable
from ....projections.residents import Move
from ....projections.tasks import ALLOCATED, Task
from ..framework.session import Session, View
from ..framework.verdicts import POINT, Refusal
from .labels import domains, everywhere

LABEL = "volcano.sh/nodegroup-name"
_NONE = NodeGroups()


def _members(table: NodeTable, groups: tuple[str, ...]) -> Mask:
    return table.memo(("node groups", groups), lambda: domains(table, LABEL).meeting(Requirement(LABEL, "In", groups)))


def refusal(table: NodeTable, queue: Queue | None, strict: bool) -> Refusal:
    """`queue` is the one whose affinity applies, if any."""
    if queue is None:
        if strict:
            return Refusal(everywhere(table), "closed to a queue with no node group affinity")
        return Refusal(domains(table, LABEL).labelled, "kept for a node group's queues")
    allowed = _members(table, tuple(sorted(usable(queue))))
    return Refusal(~allowed, f"outside the node groups of queue {queue.name}")


def usable(queue: Queue) -> set[str]:
    """The groups that a queue's affinity opens to it, whether or not they have nodes."""
    liked, disliked = queue.affinity or _NONE, queue.anti_affinity or _NONE
    return {*liked.required, *liked.preferred}.difference(disliked.required).union(disliked.preferred)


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


class GroupLimits(View):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._table = session.capacity.table
        self._held: dict[str, dict[str | None, Resources]] = {}
        """By queue and then by node group."""

    def follow(self, moves: Sequence[Move]) -> None:
        self._charge(moves, self._held.keys())

    def refusals(self, queue: Queue, shape: Shape) -> Iterator[Refusal]:
        """Limits that cannot be read admit nothing, since someone meant there to be limits."""
        if not (written := queue.annotations.get(NODEGROUP_LIMITS)):
            return
        limits = _read_limits(written)
        if limits is None:
            why = f"ruled out while {NODEGROUP_LIMITS} of queue {queue.name} cannot be read"
            yield Refusal(everywhere(self._table), why)
            return
        held = self._held_by(queue.name)
        for group, amounts in limits.items():
            for resource, limit in amounts.items():
                wanted, free = shape.footprint.get(resource, 0), limit - held.get(group, {}).get(resource, 0)
                if wanted > free:
                    yield self._over(queue, group, resource, (wanted, max(free, 0), limit))

    def most_pods(self, queue: Queue, group: str, footprints: Sequence[Amounts]) -> int:
        """At most how many of these pods the queue's limit in the group still has room for."""
        limits = _read_limits(queue.annotations[NODEGROUP_LIMITS])
        if limits is None:
            return 0
        most, held = len(footprints), self._held_by(queue.name).get(group, {})
        for resource, limit in limits.get(group, {}).items():
            totals = list(itertools.accumulate(sorted(each.get(resource, 0) for each in footprints)))
            most = min(most, bisect_right(totals, limit - held.get(resource, 0)))
        return most

    def closed(self, queue: Queue, shape: Shape, planned: Sequence[Placement]) -> Iterator[Mask]:
        """The groups where the pod would take some of the limit that a reserved job of the queue needs."""
        for group, amounts in (_read_limits(queue.annotations[NODEGROUP_LIMITS]) or {}).items():
            members = _members(self._table, (group,))
            need = add_up(each.requests for each in planned if members[self._table.rows[each.node]])
            held = self._held_by(queue.name).get(group, {})
            shared = amounts.keys() & need.keys() & shape.footprint.keys()
            if any(held.get(name, 0) + need[name] + shape.footprint[name] > amounts[name] for name in shared):
                yield members

    def _over(self, queue: Queue, group: str, resource: str, amounts: tuple[int, int, int]) -> Refusal:
        figures = "wants {}, {} free of {}".format(*(format_amount(resource, amount) for amount in amounts))
        why = f"over the {resource} limit of queue {queue.name} in node group {group}"
        members = _members(self._table, (group,))

        def obstacles(_row: int) -> Iterator[Task]:
            tasks = (task for row in np.flatnonzero(members) for task in self._table.loads[row].tasks.values())
            return (task for task in tasks if task.job and self.session.cache.jobs[task.job].queue == queue.name)

        return Refusal(members, why, eviction_helps=True, numbers=lambda _: figures, is_limit=True, obstacles=obstacles)

    def _held_by(self, queue: str) -> dict[str | None, Resources]:
        if queue not in self._held:
            self._held[queue] = {}
            jobs = (job for job in self.session.cache.jobs.values() if job.queue == queue)
            self._charge(((task, +1) for job in jobs for task in job.tasks.values()), {queue})
            self._charge(self.session.moves[: self.followed], {queue})
        return self._held[queue]

    def _charge(self, moves: Iterable[Move], queues: Collection[str]) -> None:
        jobs, table = self.session.cache.jobs, self._table
        for task, sign in moves:
            counts = task.job and not task.stand_in and task.state in ALLOCATED and task.node in table.rows
            if counts and (queue := jobs[task.job].queue) in queues:
                group = table.nodes[table.rows[task.node]].labels.get(LABEL)
                accumulate(self._held[queue].setdefault(group, {}), task.pod.shape.footprint, sign)
