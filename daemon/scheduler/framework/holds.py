"""Holds: resources that are kept for one owner, and what they leave free for everyone else."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum, auto
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from ....events.marks import Placement
from ....events.pods import Pod
from ....events.resources import PODS, Amounts, Resources, add_up
from ....events.time import Millis
from ....projections.cache import Cache
from ....projections.nodes import LARGEST, Ints
from ....projections.tasks import Task, declared_runtime
from ....projections.waits import has_its_volumes
from . import hooks
from .hooks import Rationer
from .job import Job
from .queues import QueueState
from .state import SessionState
from .statement import Statement, Step
from .tiers import Tiers


class HoldCause(StrEnum):
    RESERVATION = "reservation"
    """A job has waited long."""
    NOMINATION = "nomination"
    """Pods were evicted for a job."""
    PARTIAL_BIND = "partial-bind"
    """The API server bound part of a gang and refused the rest."""


class Scope(IntEnum):
    """Whom a hold keeps out. Each includes those before it."""

    QUEUE = auto()
    """The jobs of the owner's queue that rank behind it."""
    PEER_QUEUES = auto()
    """The jobs of queues of no higher priority, unless they have an older reservation."""
    EVERYONE = auto()


@dataclass(frozen=True, eq=False, kw_only=True)
class Hold:
    """What is kept, where, for whom and why, and who may pass.

    A hold that nobody may pass stands as `pipelined` tasks, so that every filter and limit counts them. One that
    some may pass lists amounts, which `Holds` takes off what is free for the others.
    """

    cause: HoldCause
    owner: str
    """A job's key. The job need not exist."""
    queue: QueueState | None = None
    since: Millis = 0
    start: Millis | None = None
    """When the owner is expected to start. A pod that is expected to end by then may pass."""
    scope: Scope = Scope.EVERYONE
    rank: tuple[Any, ...] = ()
    """The owner's place in its queue."""
    pipelined: Sequence[Task] = ()
    idle: Mapping[int, Amounts] = field(default_factory=dict)
    """By row, what of the pipelined tasks' needs is idle, and must not be swapped for what is released later."""
    placements: Sequence[Placement] = ()
    needs: Mapping[int, Resources] = field(default_factory=dict)
    """What the owner will use, by row."""
    nodes: Mapping[int, Resources] = field(default_factory=dict)
    """What others must leave free: less than it needs, by what is sure to come back."""
    queues: Mapping[QueueState, Resources] = field(default_factory=dict)
    contested: Sequence[tuple[Pod, int]] = ()
    """Its pods that also need a port, an attach slot or a neighbour gone, each with its row."""

    def holds_back(self, job: Job, rank: tuple[Any, ...]) -> bool:
        if job.key == self.owner:
            return False
        if self.scope is Scope.EVERYONE or self.queue is None:
            return True
        if job.queue is self.queue:
            return rank > self.rank
        if self.scope is Scope.QUEUE or job.queue.spec.priority > self.queue.spec.priority:
            return False
        theirs = job.marks.reservation
        return theirs is None or (self.since, self.owner) < (theirs.since, job.key)


class Holds:
    """The holds of one session. It is true if any may be passed by some job and not by another."""

    def __init__(self, state: SessionState, statement: Statement, tiers: Tiers) -> None:
        self._state = state
        self._statement = statement
        self._tiers = tiers
        self._firm: dict[tuple[str, HoldCause], Hold] = {}
        self._passable: dict[tuple[str, HoldCause], Hold] = {}
        self._by_job: dict[tuple[str, bool], list[Hold]] = {}
        self._cells: dict[tuple[Hold, bool], Ints] = {}
        self._matrices: dict[Hashable, Ints] = {}
        self.rationers: list[Rationer] = list(tiers.having(hooks.RATIONING))

    def __bool__(self) -> bool:
        return bool(self._passable)

    def __iter__(self) -> Iterator[Hold]:
        return chain(self._firm.values(), self._passable.values())

    def of(self, owner: str, cause: HoldCause) -> Hold | None:
        return self._firm.get((owner, cause)) or self._passable.get((owner, cause))

    def put(self, hold: Hold) -> None:
        """Its `pipelined` tasks must stand pipelined already. Like `release`, it is part of the open statement."""
        self._enter(hold, +1)
        self._statement.on_discard(partial(self._enter, hold, -1))

    def release(self, owner: str, cause: HoldCause) -> bool:
        """Drop a hold, and free what it kept. False if there was none."""
        if hold := self.of(owner, cause):
            self._enter(hold, -1)
            self._statement.on_discard(partial(self._enter, hold, +1))
            for task in hold.pipelined:
                self._statement.retract(Step.PIPELINE, task)
        return hold is not None

    def _enter(self, hold: Hold, sign: int) -> None:
        holds = self._firm if hold.pipelined else self._passable
        if sign > 0:
            holds[hold.owner, hold.cause] = hold
        else:
            del holds[hold.owner, hold.cause]
        for row, amounts in hold.idle.items():
            self._state.capacity.withhold(amounts, row, sign)
        if not hold.pipelined:
            self._by_job.clear()
            self._matrices.clear()

    def against(self, task: Task) -> list[Hold]:
        """The holds that this task may not pass and that do not stand as pipelined tasks, oldest first."""
        if not self._passable:
            return []
        state = self._state
        job = state.job(task.job)
        started = job.record.ready_count >= job.record.quorum
        # What was freed for a job, or was promised to a running one, was its own before any reservation.
        if job.is_owed_nodes or (started and _within_minimum(job, task)):
            return []
        holds = self._by_job.get((job.key, started))
        if holds is None:
            rank = allocation_rank(state, self._tiers, job)
            holds = [hold for hold in self._passable.values() if hold.holds_back(job, rank)]
            holds.sort(key=lambda hold: (hold.since, hold.owner))
            self._by_job[job.key, started] = holds
        runtime = self.expected_runtime(job, task) if holds else None
        if runtime is None:
            return holds
        return [hold for hold in holds if hold.start is None or state.now + runtime > hold.start]

    def expected_runtime(self, job: Job, task: Task) -> Millis | None:
        return declared_runtime(task.pod, job.group)

    def free_for(self, task: Task) -> Ints:
        """What the task may use of each node once terminating pods are gone, given how long it is expected to run."""
        held, future = self.on_nodes(task), self._state.capacity.future
        return future if held is None else future - held

    def on_nodes(self, task: Task) -> Ints | None:
        """What the task must leave free on each node, laid out as the node table is."""
        return self._matrix(task, whole=False)

    def needed_on_nodes(self, task: Task) -> Ints | None:
        """All that the holds against the task will use. A pod that takes a victim's place must fit beside it."""
        return self._matrix(task, whole=True)

    def _matrix(self, task: Task, *, whole: bool) -> Ints | None:
        holds = tuple(self.against(task))
        if not holds:
            return None
        closed = [nodes for rationer in self.rationers for nodes in rationer.closed_by_holds(task)]
        key = (holds, whole, *(nodes.tobytes() for nodes in closed))
        if key not in self._matrices:
            table = self._state.capacity.table
            matrix = self._matrices[key] = np.zeros_like(table.used)
            lines, rows, amounts = np.concatenate([self._cells_of(hold, whole) for hold in holds], axis=1)
            np.add.at(matrix, (lines, rows), amounts)
            for nodes in closed:
                matrix[table.line(PODS), nodes] = LARGEST
        return self._matrices[key]

    def _cells_of(self, hold: Hold, whole: bool) -> Ints:
        """Three vectors: the line, the row and the amount of each thing that is held."""
        if (hold, whole) not in self._cells:
            line, held = self._state.capacity.table.line, hold.needs if whole else hold.nodes
            cells = [(line(name), row, min(n, LARGEST)) for row, amounts in held.items() for name, n in amounts.items()]
            self._cells[hold, whole] = np.array(cells, np.int64).reshape(-1, 3).T
        return self._cells[hold, whole]

    def in_queue(self, task: Task, queue: QueueState) -> tuple[Amounts, Hold | None]:
        """What the task must leave free in a queue, and the oldest hold there."""
        holds = [hold for hold in self.against(task) if hold.queues.get(queue)]
        return add_up(hold.queues[queue] for hold in holds), next(iter(holds), None)


def allocation_rank(state: SessionState, tiers: Tiers, job: Job) -> tuple[Any, ...]:
    """A job whose reverted volumes have arrived goes first: it has waited for its nodes once already."""
    return (not (job.record.pod_specific and _has_its_volumes(state.cache, job)), *tiers.job_rank(job))


def _has_its_volumes(cache: Cache, job: Job) -> bool:
    setbacks = [task.setback for task in job.record.pending.values() if task.setback and task.setback.claims]
    return bool(setbacks) and all(has_its_volumes(cache, setback) for setback in setbacks)


def _within_minimum(job: Job, task: Task) -> bool:
    unused = job.unused_minimum
    wanted = [
        (name, amount) for name, amount in task.pod.shape.requests.items() if name in (job.record.min_resources or ())
    ]
    return bool(wanted) and all(amount <= unused.get(name, 0) for name, amount in wanted)
