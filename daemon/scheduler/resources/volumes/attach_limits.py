"""Attach slots: a CSI driver can attach only so many distinct disks to a node."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .....events.pods import Pod
from .....events.resources import CPU, MEMORY
from .....events.storage import CSINode
from .....projections.nodes import Ints
from .....projections.residents import Move
from .....projections.storage import Disk, disks_of
from .....projections.tasks import Task
from ...fit.labels import versioned
from ...fit.load import fraction, variance, whole
from ...framework.ranking import want
from ...framework.session import Session, View
from ...framework.verdicts import Refusal

_UNLIMITED = -1


class _Slots(NamedTuple):
    """One driver's slots on each node."""

    driver: str
    limit: Ints
    used: Ints
    wanted: Ints
    """The pod's disks that the node does not have already."""

    def numbers(self, row: int) -> str:
        return f"wants {self.wanted[row]}, {max(self.limit[row] - self.used[row], 0)} free of {self.limit[row]}"


class AttachSlots(View):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._cache = session.cache
        self._table = session.capacity.table
        self._index = session.cache.indexes.storage
        self._index.refresh(self._cache.objects)
        self._used: dict[str, Ints] = {}
        self._tasks: dict[str, dict[str, tuple[Task, int]]] = {}
        """For nodes that the session has changed: each task with volumes, and whether it is there (1) or not."""
        self._disks: dict[str, set[Disk]] = {}
        self._visited: dict[Disk, set[str]] = {}
        """Nodes that the session has brought a disk to, if only in a trial."""

    def refusals(self, pod: Pod) -> Iterator[Refusal]:
        for slots in self._slots(pod):
            full = (slots.wanted > 0) & (slots.limit != _UNLIMITED) & (slots.used + slots.wanted > slots.limit)
            why = f"too few attach slots of {slots.driver}"
            yield Refusal(full, why, eviction_helps=True, pod_specific=True, numbers=slots.numbers)

    def balance(self, pod: Pod, rows: Ints) -> Ints:
        """From 0 to 100: how evenly cpu, memory and the slots of the pod's fullest driver would be used."""
        capacity = self.session.capacity
        wants = [want(self._table, resource, pod.shape.requests.get(resource, 0)) for resource in (CPU, MEMORY)]
        sizes = [self._table.allocatable[each.line, rows] for each in wants]
        fractions = [
            fraction(capacity.used[w.line, rows] + w.amount, size) for w, size in zip(wants, sizes, strict=True)
        ]
        fullest, limited = np.zeros(len(rows)), np.zeros(len(rows), np.bool_)
        for slots in self._slots(pod):
            limit = np.maximum(slots.limit[rows], 0)
            fullest = np.maximum(fullest, fraction((slots.used + slots.wanted)[rows], limit))
            limited |= limit > 0
        scores: Ints = whole(100 * (1 - variance([*fractions, fullest], [*(size > 0 for size in sizes), limited])))
        return scores

    def attaches(self, pod: Pod) -> bool:
        """Whether the pod has a disk of a driver that some node has installed."""
        return any(disk.driver in self._limits() for disk in disks_of(pod, self._cache.objects))

    def _slots(self, pod: Pod) -> Iterator[_Slots]:
        disks, limits, rows = disks_of(pod, self._cache.objects), self._limits(), self._table.rows
        for driver, count in sorted(Counter(disk.driver for disk in disks if disk.driver in limits).items()):
            wanted = np.full(len(self._table), count, np.int64)
            for disk in (disk for disk in disks if disk.driver == driver):
                nodes = {*self._index.holders[disk], *self._visited.get(disk, ())}
                wanted[[rows[node] for node in nodes if node in rows and disk in self._disks_on(node)]] -= 1
            yield _Slots(driver, limits[driver], self._used_of(driver), wanted)

    def _limits(self) -> dict[str, Ints]:
        return versioned(self._table, "attach limits", self._cache.versions[CSINode.kind], self._read_limits)

    def _read_limits(self) -> dict[str, Ints]:
        limits: dict[str, Ints] = {}
        for name, node in self._cache.of(CSINode).items():
            for driver, limit in node.limits.items() if name in self._table.rows else ():
                if driver not in limits:
                    limits[driver] = np.full(len(self._table), _UNLIMITED, np.int64)
                limits[driver][self._table.rows[name]] = _UNLIMITED if limit is None else limit
        return limits

    def _used_of(self, driver: str) -> Ints:
        if driver not in self._used:
            slots = self._index.slots.get(driver, Counter())
            self._used[driver] = np.array([slots.get(name, 0) for name in self._table.names], np.int64)
        return self._used[driver]

    def _disks_on(self, node: str) -> set[Disk]:
        return self._disks[node] if node in self._disks else self._index.disks.get(node, set())

    def follow(self, moves: Sequence[Move]) -> None:
        changed = set()
        for task, sign in moves:
            pod, node = task.pod, task.node
            if (pod.claims or pod.shape.inline_volumes) and node in self._table.rows:
                if node not in self._tasks:
                    self._tasks[node] = {uid: (each, 1) for uid, each in self._index.mounting[node].items()}
                _, there = self._tasks[node].get(pod.uid, (task, 0))
                self._tasks[node][pod.uid] = (task, there + sign)
                changed.add(node)
        for node in changed:
            self._recount(node)

    def _recount(self, node: str) -> None:
        before = self._disks_on(node)
        tasks = (task for task, there in self._tasks[node].values() if there > 0)
        after = self._disks[node] = self._index.disks_on(node, tasks, self._cache.objects)
        for disk in before ^ after:
            self._used_of(disk.driver)[self._table.rows[node]] += 1 if disk in after else -1
            self._visited.setdefault(disk, set()).add(node)
