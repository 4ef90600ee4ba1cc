"""Idle capacity, divided by what keeps it idle. No cause explains more than the pods behind it ask for."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...events.cards import ALL_CORES, VGPU_CORES, VGPU_MEMORY, VGPU_NUMBER
from ...events.quantity import UNIT, to_number
from ...events.reasons import Cause
from ...events.resources import PODS, Amounts
from ...projections.cards import CARD_MEMORY, CORES, USERS, CardTable
from ...projections.jobs import JobRecord
from ...projections.nodes import LARGEST, Ints, Mask
from ...projections.tasks import State, Task
from ...projections.usage import SHARED_GPU
from ..scheduler.framework.nodes import NodeChoice
from .answers.queues import IdlePart, IdleResource
from .figures import scarce_first
from .holders import requests_of
from .scene import Scene

CAUSES = {
    "held-for-volumes": "held for pods whose volumes are not ready",
    "not-ready": "on nodes that are not ready",
    "cordoned": "on cordoned nodes",
    "kept": "kept for jobs that evicted others",
    "reserved": "reserved for jobs that have waited long",
    "quota": "waiting pods would fit, but their queue or quota forbids it",
    "gang": "some pods of a waiting gang would fit, but the whole gang is too large",
    "blocked": "waiting pods would fit, but wait for something else",
    "stranded": "stranded: the node lacks another resource that waiting pods need",
    "fragmented": "too little on one node for the pods that wait for it",
    "unsuitable": "on nodes that the waiting pods may not use",
    "unexamined": "not examined, as too many different pods are waiting",
    "no-demand": "no waiting job asks for it",
}

_MOST_KINDS = 1000
_BY_REASON = {
    **dict.fromkeys((Cause.CAPABILITY, Cause.SHARE, Cause.QUOTA), "quota"),
    **dict.fromkeys((Cause.NO_NODES, Cause.TOPOLOGY), "gang"),
    Cause.RESERVED: "reserved",
}
_FOLLOW_CLUSTER_SIZE = (Cause.SHARE, Cause.OVERCOMMIT)
"""Limits that a gang also meets when it is simply too large for what is free."""


@dataclass
class WaitingPods:
    """Waiting pods that are alike and wait for one cause."""

    sample: Task
    cause: Cause | None
    missing: int
    """How many more pods each of their jobs needs to start."""
    count: int = 0
    jobs: list[JobRecord] = field(default_factory=list)


class IdleDivision(NamedTuple):
    """Each matrix has a line for each of the `resources`, and a column for each row of the node table."""

    resources: list[str]
    total: Ints
    used: Ints
    """It may exceed `total`, on a node that has shrunk."""
    parts: dict[str, Ints]
    """The idle amounts, by cause."""


def waiting_pods(scene: Scene, records: Iterable[JobRecord]) -> list[WaitingPods]:
    """Group the pods that these jobs wait to place, oldest job first. A job without pods counts as its minResources."""
    found: dict[Hashable, WaitingPods] = {}
    for record in sorted((each for each in records if each.waits), key=lambda each: (each.created, each.key)):
        cause = record.state.reason.cause if record.state.reason else None
        missing = max(record.quorum - record.ready_count, 1)
        tasks = [(task, 1) for task in record.pending.values()] or [(scene.sample(record), missing)]
        for task, count in tasks:
            key = (task.signature, task.pod.namespace, record.queue, task.pod.claims, cause, missing)
            alike = found.get(key) or found.setdefault(key, WaitingPods(task, cause, missing))
            alike.count += count
            if not alike.jobs or alike.jobs[-1] is not record:
                alike.jobs.append(record)
    return list(found.values())


def idle_resources(scene: Scene, row: int | None = None) -> list[IdleResource]:
    """Return each resource's use and idle parts, on all nodes or on the one in this row of the node table."""
    names, division = scene.cache.nodes.table.names, divide_idle(scene)
    rows = np.arange(len(names)) if row is None else np.array([row])
    found = []
    for resource in sorted(set(division.resources) - {"", PODS}, key=scarce_first):
        line = division.resources.index(resource)
        total, used = (sum(matrix[line, rows].tolist()) for matrix in (division.total, division.used))
        if not total:
            continue
        amounts = {cause: part[line, rows] for cause, part in division.parts.items()}
        idle = sum(sum(each.tolist()) for each in amounts.values())
        parts = [_part(names, resource, cause, each, rows) for cause, each in amounts.items() if each.any()]
        found.append(
            IdleResource(
                resource=resource,
                total=to_number(resource, total),
                used=to_number(resource, total - idle),
                idle=to_number(resource, idle),
                overcommitted=to_number(resource, used + idle - total),
                parts=sorted(parts, key=lambda part: -part.amount),
            )
        )
    return found


def _part(names: Sequence[str], resource: str, cause: str, amounts: Ints, rows: Ints) -> IdlePart:
    most = [index for index in np.argsort(-amounts, kind="stable")[:3] if amounts[index]]
    return IdlePart(
        cause=cause,
        text=CAUSES[cause],
        amount=to_number(resource, sum(amounts.tolist())),
        nodes=int(np.count_nonzero(amounts)),
        examples=[f"node/{names[rows[index]]}" for index in most],
    )


def divide_idle(scene: Scene) -> IdleDivision:
    """Put each node's idle capacity down to causes, so that the parts add up to all of it."""
    return _Divider(scene).divide()


class _Demand(NamedTuple):
    """What is still unexplained of one kind of waiting pod."""

    pod: Ints
    """What one pod needs of each resource."""
    wanted: Ints
    usable: Mask
    """The nodes that would take it if they were empty."""
    allowed: Mask
    """The nodes that would take it now, if they had the resources free."""


class _Divider:
    def __init__(self, scene: Scene) -> None:
        self._scene, self._table = scene, scene.cache.nodes.table
        self._cards = scene.cache.cards.table(self._table)
        self._lines = self._table.lines | {SHARED_GPU: len(self._table.lines)}
        blank = np.zeros((1, len(self._table)), np.int64)
        self._total, self._used = np.vstack([self._table.allocatable, blank]), np.vstack([self._table.used, blank])
        for resource, (total, used) in _card_use(self._cards).items():
            line, shared = self._lines[resource], ~self._cards.bare
            self._total[line, shared], self._used[line, shared] = total[shared], used[shared]
        self._left = np.maximum(self._total - self._used, 0)
        self._parts = {cause: np.zeros_like(self._left) for cause in CAUSES}

    def divide(self) -> IdleDivision:
        self._take_held()
        free = self._left.copy()
        # What a job with a reservation wants is explained by that reservation.
        records = (r for r in self._scene.cache.jobs.values() if not (r.state.nomination or r.state.reservation))
        kinds = waiting_pods(self._scene, records)
        examined, demands = kinds[:_MOST_KINDS], list[_Demand]()
        # Real pods go first, as nothing says which nodes a job without pods may use.
        for stand_ins in (False, True):
            some = [self._take_fitting(kind, free) for kind in examined if kind.sample.stand_in == stand_ins]
            for demand in some:
                enough = free >= demand.pod[:, None]
                self._take_up_to("stranded", demand.wanted, enough & ~enough.all(axis=0) & demand.usable)
                self._take_up_to("fragmented", demand.wanted, ~enough & demand.usable)
            demands += some
        for demand in demands:
            self._take_up_to("unsuitable", demand.wanted, ~demand.allowed)
        for kind in kinds[_MOST_KINDS:]:
            self._take_up_to("unexamined", _times(self._needs(kind.sample), kind.count), self._table.open)
        self._take("no-demand", self._left)
        return IdleDivision(list(self._lines), self._total, self._used, self._parts)

    def _take_held(self) -> None:
        scene, table = self._scene, self._table
        marked = [scene.cache.jobs[key] for key in scene.cache.marked]
        held = [(t.node, t.pod.shape.footprint) for r in marked for t in r.tasks.values() if t.state is State.HELD]
        plans = ((r, r.state.nomination) for r in marked if r.state.nomination)
        nominated = [(each.node, requests_of(r, each)) for r, plan in plans for each in plan.placements]
        holds = scene.dry_run.session.holds
        reserved = [(table.names[row], amounts) for hold in holds for row, amounts in hold.nodes.items()]
        releasing = np.pad(table.releasing, ((0, 1), (0, 0)))
        # The node table counts a held pod as using its node.
        self._used -= np.minimum(self._matrix(held), self._used)
        self._parts["held-for-volumes"] = np.maximum(self._total - self._used, 0) - self._left
        self._take("not-ready", self._left * np.array([not node.ready for node in table.nodes], np.bool_))
        self._take("cordoned", self._left * ~table.open)
        self._take("kept", self._matrix(nominated) - releasing)
        self._take("reserved", self._matrix(reserved) - releasing)

    def _take_fitting(self, kind: WaitingPods, free: Ints) -> _Demand:
        """Explain the capacity that these pods would take if nothing held them back. Return their remaining demand."""
        pod, usable, allowed = self._needs(kind.sample), self._table.open.copy(), self._table.open.copy()
        for refusal in NodeChoice.of(self._scene.session).filters(kind.sample):
            allowed &= ~refusal.nodes
            usable &= ~refusal.nodes | refusal.eviction_helps
        lines = pod.nonzero()[0]
        fitting, left = ((each[lines] // pod[lines, None]).min(axis=0) * allowed for each in (free, self._left))
        placed = _first(left, kind.count)
        if placed.any():
            self._take(_why_not_placed(kind, int(fitting.sum())), pod[:, None] * placed)
        return _Demand(pod, _times(pod, kind.count - int(placed.sum())), usable, allowed)

    def _take(self, cause: str, most: Ints) -> None:
        taken = np.clip(most, 0, self._left)
        self._parts[cause] += taken
        self._left -= taken

    def _take_up_to(self, cause: str, wanted: Ints, where: Mask) -> None:
        """Explain at most `wanted` of each resource, on these nodes, and lower `wanted` by that."""
        where = np.broadcast_to(where, self._left.shape)
        for line in wanted.nonzero()[0]:
            taken = _first(self._left[line] * where[line], int(wanted[line]))
            self._parts[cause][line] += taken
            self._left[line] -= taken
            wanted[line] -= taken.sum()

    def _needs(self, task: Task) -> Ints:
        shape = task.pod.shape
        needs = np.zeros(len(self._lines), np.int64)
        for resource, amount in shape.footprint.items():
            needs[self._lines.get(resource, 0)] = min(amount, LARGEST + 1)
        card_memory = max(int(self._cards.memory.max(initial=0)), 1)
        for wish in shape.cards:
            memory = wish.memory / card_memory or wish.memory_percent / 100 or 1
            needs[self._lines[SHARED_GPU]] += round(wish.cards * UNIT * min(max(memory, wish.cores / ALL_CORES), 1))
        return needs

    def _matrix(self, placements: Iterable[tuple[str, Amounts]]) -> Ints:
        matrix, rows = np.zeros_like(self._total), self._table.rows
        for node, amounts in placements:
            for resource, amount in amounts.items() if node in rows else ():
                matrix[self._table.line(resource), rows[node]] += min(amount, LARGEST)
        return matrix


def _why_not_placed(kind: WaitingPods, fitting: int) -> str:
    """Return the cause for pods of which `fitting` would fit the free resources."""
    if kind.cause in _FOLLOW_CLUSTER_SIZE and fitting < min(kind.missing, kind.count):
        return "gang"
    cause = _BY_REASON.get(kind.cause, "blocked") if kind.cause else "blocked"
    return "blocked" if cause == "gang" and kind.missing == 1 else cause


def _card_use(cards: CardTable) -> dict[str, tuple[Ints, Ints]]:
    """Return what each node's shared cards offer and what is used of it. A card that takes no more pods is all used."""
    if cards.bare.all():
        return {}
    exists = cards.slots > 0
    offered = {VGPU_NUMBER: cards.slots, VGPU_MEMORY: cards.memory, VGPU_CORES: exists * ALL_CORES}
    taken = {VGPU_NUMBER: cards.used[USERS], VGPU_MEMORY: cards.used[CARD_MEMORY], VGPU_CORES: cards.used[CORES]}
    full = exists & np.any([taken[name] >= offered[name] for name in offered], axis=0)
    found = {name: (offered[name] * UNIT, np.where(full, offered[name], taken[name]) * UNIT) for name in offered}
    part = np.maximum(taken[VGPU_MEMORY] * UNIT // np.maximum(cards.memory, 1), taken[VGPU_CORES] * UNIT // ALL_CORES)
    found[SHARED_GPU] = (exists * UNIT, np.where(full, UNIT, part))
    return {name: (total.sum(axis=0), used.sum(axis=0)) for name, (total, used) in found.items()}


def _first(amounts: Ints, most: int) -> Ints:
    """Take from the amounts in order until they add up to `most`."""
    taken: Ints = np.clip(most - (np.cumsum(amounts) - amounts), 0, amounts)
    return taken


def _times(amounts: Ints, count: int) -> Ints:
    return np.array([min(amount * count, 2**62) for amount in amounts.tolist()], np.int64)
