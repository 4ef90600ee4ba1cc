"""Draw a job's affine roles onto one node, and push its anti-affine roles apart. It only orders and scores."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import permutations
from typing import Any, ClassVar

import numpy as np

from ....events.annotations import ROLE_AFFINITY, ROLE_ANTI_AFFINITY, ROLE_ORDER
from ....events.resources import MEMORY
from ....projections.nodes import Ints
from ....projections.tasks import ALLOCATED, State, Task
from ..fit.scores import bad_weights
from ..framework.job import Job
from ..framework.plugin import Plugin, Reads
from ..framework.verdicts import POINT

_WEIGHT = "task-topology.weight"


class _Roles:
    """What a group's annotations say of the roles that it has."""

    def __init__(self, annotations: Mapping[str, str], present: set[str]) -> None:
        self.affine = _pairs(annotations.get(ROLE_AFFINITY, ""), present)
        self.repelled = _pairs(annotations.get(ROLE_ANTI_AFFINITY, ""), present)
        self._order = _names(annotations.get(ROLE_ORDER, ""))
        # The harder a wish is to meet, the sooner its role is placed.
        wishes = (
            [role for role, other in self.repelled if role != other],
            [role for role, other in self.affine if role == other],
            [role for role, other in self.affine if role != other],
            [role for role, other in self.repelled if role == other],
        )
        self.urgency = {role: urgency for urgency, roles in enumerate(wishes) for role in roles}

    def rank(self, role: str) -> tuple[int, int]:
        return (self._order.index(role) if role in self._order else len(self._order), -self.urgency[role])

    def pull(self, role: str, other: str) -> int:
        return ((role, other) in self.affine) - ((role, other) in self.repelled)


def _names(written: str) -> list[str]:
    return [name for name in dict.fromkeys(map(str.strip, written.split(","))) if name]


def _pairs(written: str, present: set[str]) -> set[tuple[str, str]]:
    """`a,b;c` relates a with b, and c with itself. A role whose partners have no pods yet relates to nobody."""
    pairs: set[tuple[str, str]] = set()
    for names in map(_names, written.split(";")):
        known = [name for name in names if name in present]
        pairs.update(permutations(known * 2 if len(names) == 1 else known, 2))
    return pairs


@dataclass
class _Bucket:
    """Pods that would best share a node."""

    number: int
    placed: list[Task] = field(default_factory=list)
    pending: list[Task] = field(default_factory=list)


class _Buckets:
    """One job's pods as the session found them. Those with nodes make a bucket for each node."""

    def __init__(self, job: Job) -> None:
        live = [t for t in job.record.tasks.values() if t.state in ALLOCATED or t.state is State.PENDING]
        self.roles = roles = _Roles(job.group.annotations, {task.pod.role for task in live})
        tasks = [task for task in live if task.pod.role in roles.urgency]
        tasks.sort(key=lambda task: (not task.node, task.node, roles.rank(task.pod.role), task.pod.name))
        self.placed = [task for task in tasks if task.node]
        self.of: dict[str, _Bucket] = {}
        self._all: list[_Bucket] = []
        self._pulls = {role: np.zeros(len(tasks), np.int64) for role in roles.urgency}
        self._weights = np.zeros(len(tasks))
        by_node: dict[str, _Bucket] = {}
        for task in tasks:
            if task.node:
                self._add(by_node.get(task.node) or by_node.setdefault(task.node, self._new()), task)
            else:
                self._add(self._best_for(task.pod.role), task)
        self.largest = max((len(bucket.placed) + len(bucket.pending) for bucket in self._all), default=1)

    def _new(self) -> _Bucket:
        self._all.append(_Bucket(len(self._all)))
        return self._all[-1]

    def _best_for(self, role: str) -> _Bucket:
        pulls = self._pulls[role][: len(self._all)]
        if not self._all or pulls.max() < 0:
            return self._new()
        best = np.flatnonzero(pulls == pulls.max())
        return self._all[int(best[self._weights[best].argmin()])]

    def _add(self, bucket: _Bucket, task: Task) -> None:
        for role, pulls in self._pulls.items():
            pulls[bucket.number] += self.roles.pull(role, task.pod.role)
        if task.node:
            bucket.placed.append(task)
            return
        bucket.pending.append(task)
        self.of[task.pod.uid] = bucket
        # A MiB weighs as much as a thousandth of anything else.
        self._weights[bucket.number] += sum(
            amount >> 20 if name == MEMORY else amount for name, amount in task.pod.shape.requests.items()
        )


class TaskTopology(Plugin):
    name = "task-topology"
    reads = Reads.SIGNATURES
    defaults: ClassVar[Mapping[str, Any]] = {_WEIGHT: 1}

    @classmethod
    def check(cls, arguments: Mapping[str, Any]) -> Iterable[tuple[str, str]]:
        return bad_weights(arguments)

    @cached_property
    def _by_job(self) -> dict[str, _Buckets]:
        return {}

    def _bucket(self, task: Task) -> _Bucket | None:
        job = self.session.job(task.job)
        annotations = job.group.annotations
        if task.node or not (ROLE_AFFINITY in annotations or ROLE_ANTI_AFFINITY in annotations):
            return None
        if job.key not in self._by_job:
            self._by_job[job.key] = _Buckets(job)
        return self._by_job[job.key].of.get(task.pod.uid)

    def task_rank(self, task: Task) -> tuple[int, ...]:
        bucket = self._bucket(task)
        if bucket is None:
            return (0,)
        return (-len(bucket.pending), bucket.number, *self._by_job[task.job].roles.rank(task.pod.role))

    def has_scores(self, task: Task) -> bool:
        return bool(self.argument(_WEIGHT)) and self._bucket(task) is not None

    def scores(self, task: Task, rows: Ints) -> Iterable[tuple[str, Ints]]:
        job, buckets = self.session.job(task.job), self._by_job[task.job]
        bucket, placed = buckets.of[task.pod.uid], job.placements
        together = [*bucket.placed, *(placed[t.pod.name] for t in bucket.pending if t.pod.name in placed)]
        to_come = [task, *(t for t in bucket.pending if t.pod.name not in placed and t is not task)]
        repelled = {other for role, other in buckets.roles.repelled if role == task.pod.role}
        apart = [t for t in (*buckets.placed, *placed.values()) if t.pod.role in repelled] if repelled else []
        pods = self._on(together, rows) + self._fitting(to_come, rows) - self._on(apart, rows)
        return [(self.name, pods * (100 * POINT * self.argument(_WEIGHT)) // buckets.largest)]

    def _on(self, tasks: list[Task], rows: Ints) -> Ints:
        table = self.session.capacity.table
        theirs = np.array([table.rows[task.node] for task in tasks if task.node in table.rows], np.int64)
        return np.bincount(theirs, minlength=len(table))[rows]

    def _fitting(self, tasks: list[Task], rows: Ints) -> Ints:
        """How many of the tasks, taken in order, each node has room for."""
        capacity = self.session.capacity
        footprints = [task.pod.shape.footprint for task in tasks]
        fitting = np.full(len(rows), len(tasks), np.int64)
        for resource in set().union(*footprints):
            asked = np.array([footprint.get(resource, 0) for footprint in footprints], np.float64).cumsum()
            free = np.maximum(capacity.future[capacity.table.line(resource), rows], 0)
            fitting = np.minimum(fitting, asked.searchsorted(free, side="right"))
        return fitting
