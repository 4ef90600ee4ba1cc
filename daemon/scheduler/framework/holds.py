"""Holds: resources that are kept for one owner, and what they leave free for everyone else."""

from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property, partial
from itertools import chain
from typing import Any, Protocol, cast

import numpy as np
from msgspec.structs import replace

from ....events.job_state import Placement
from ....events.pods import Pod
from ....events.reasons import Cause, Reason
from ....events.reasons import HoldCause as HoldCause
from ....events.resources import PODS, Amounts, Resources, add_up
from ....events.time import HOUR, Millis, format_instant
from ....projections.cache import Cache
from ....projections.disruptions import Window
from ....projections.nodes import LARGEST, Ints, Mask, NodeTable
from ....projections.run_times import traits_of
from ....projections.tasks import Task, declared_runtime
from ....projections.waits import has_its_volumes
from . import hooks
from .hooks import Rationer
from .job import Job
from .queues import QueueState
from .state import SessionState
from .statement import Statement, Step
from .tiers import Tiers
from .verdicts import Refusal

LAST_CALL = HOUR
"""So long before its maintenance, a node takes only pods that are declared to end in time."""


class Scope(Enum):
    """Whom a hold keeps out."""

    QUEUE = auto()
    """The jobs of the owner's queue that rank behind it."""
    LOWER_PRIORITY = auto()
    """Those, and the jobs of other queues that have a lower priority, or whose queues have."""
    PEER_QUEUES = auto()
    """Those of its queue, and the jobs of queues of no higher priority unless they have an older reservation."""
    PEER_JOBS = auto()
    """Every job of no higher priority."""
    EVERYONE = auto()


class NodeAmounts(Mapping[int, Resources]):
    """Amounts by row. `matrix` has the lines of the node table, and a column for each of `rows`, which ascend."""

    def __init__(self, resources: Sequence[str], rows: Ints, matrix: Ints) -> None:
        self.resources = resources
        self.rows = rows
        self.matrix = matrix

    @classmethod
    def of(cls, table: NodeTable, placements: Sequence[Placement]) -> "NodeAmounts":
        """The sum of the placements on each node."""
        rows = sorted({table.rows[placement.node] for placement in placements})
        columns = {row: column for column, row in enumerate(rows)}
        matrix = np.zeros((len(table.resources), len(rows)), np.int64)
        by_size: dict[int, tuple[Resources, list[int]]] = {}
        for each in placements:
            by_size.setdefault(id(each.requests), (each.requests, []))[1].append(columns[table.rows[each.node]])
        for requests, chosen in by_size.values():
            matrix += np.outer(as_lines(table, requests), np.bincount(chosen, minlength=len(rows)))
        return cls(table.resources, np.array(rows, np.int64), matrix)

    def holding(self, matrix: Ints) -> "NodeAmounts":
        """Other amounts on the same nodes."""
        return NodeAmounts(self.resources, self.rows, matrix)

    def __getitem__(self, row: int) -> Resources:
        return self._by_row[row]

    def __iter__(self) -> Iterator[int]:
        return iter(cast(list[int], self.rows.tolist()))

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def _by_row(self) -> dict[int, Resources]:
        columns = zip(self.rows.tolist(), self.matrix.T.tolist(), strict=True)
        return {row: {name: n for name, n in zip(self.resources, column, strict=True) if n} for row, column in columns}


def as_lines(table: NodeTable, amounts: Amounts) -> Ints:
    """The amounts in the lines of the node table, without the resources that no node has."""
    return np.array([min(amounts.get(resource, 0), LARGEST) for resource in table.resources], np.int64)


NOWHERE = NodeAmounts((), np.zeros(0, np.int64), np.zeros((1, 0), np.int64))


class Kept(Protocol):
    """What a hold keeps. Each part is read only when a task could use it, so it may be worked out then."""

    @property
    def needs(self) -> NodeAmounts:
        """What the owner will use."""

    @property
    def nodes(self) -> NodeAmounts:
        """What others must leave free: less than it needs, by what is expected to come back in time."""

    @property
    def queues(self) -> Mapping[QueueState, Resources]:
        """The same under the limits of its queue and of that queue's ancestors."""

    @property
    def contested(self) -> Sequence[tuple[Pod, int]]:
        """Its pods that also need a port, an attach slot or a neighbour gone, each with its row."""


@dataclass(frozen=True)
class KeptWhole:
    """All that the owner needs is to be left free."""

    needs: NodeAmounts = field(default_factory=lambda: NOWHERE)
    queues: Mapping[QueueState, Resources] = field(default_factory=dict)
    contested: Sequence[tuple[Pod, int]] = ()

    @property
    def nodes(self) -> NodeAmounts:
        return self.needs


@dataclass(frozen=True, eq=False, kw_only=True)
class Hold:
    """What is kept, where, for whom and why, and who may pass.

    A hold that nobody may pass stands as `pipelined` tasks, so that every filter and limit counts them. One that
    some may pass has `kept` amounts, which `Holds` takes off what is free for the others. Maintenance has no owner,
    and `closes` whole nodes.
    """

    cause: HoldCause
    owner: str = ""
    """A job's key. The job need not exist."""
    queue: QueueState | None = None
    since: Millis = 0
    start: Millis | None = None
    """When the owner is expected to need what is kept. A pod that is expected to end by then may pass."""
    until: Millis | None = None
    """When it ends, if that is set beforehand."""
    caution: int = 0
    """A predicted run time is doubled so many times before it is believed."""
    distrusted: Container[Hashable] = ()
    """The traits of the jobs whose predicted run times are not believed at all."""
    scope: Scope = Scope.EVERYONE
    rank: tuple[Any, ...] = ()
    priority: int = 0
    """The owner's place in its queue, and its priority."""
    pipelined: Sequence[Task] = ()
    idle: Mapping[int, Amounts] = field(default_factory=dict)
    """By row, what of the pipelined tasks' needs is idle, and must not be swapped for what is released later."""
    placements: Sequence[Placement] = ()
    kept: Kept = KeptWhole()
    closes: Mask | None = None

    @property
    def needs(self) -> NodeAmounts:
        return self.kept.needs

    @property
    def nodes(self) -> NodeAmounts:
        return self.kept.nodes

    @property
    def queues(self) -> Mapping[QueueState, Resources]:
        return self.kept.queues

    @property
    def contested(self) -> Sequence[tuple[Pod, int]]:
        return self.kept.contested

    def blamed(self, reason: Reason) -> Reason:
        """The reason, saying that this hold is what keeps the room."""
        return replace(reason, cause=Cause.RESERVED, holder=self.owner, until=self.start, hold=self.cause)

    def holds_back(self, job: Job, rank: tuple[Any, ...]) -> bool:
        if job.key == self.owner:
            return False
        if self.cause is HoldCause.MOVE:
            return True
        if job.record.moving:
            return False  # It ran before any of these holds could have kept it out.
        if self.scope is Scope.PEER_JOBS:
            return job.priority <= self.priority
        if self.scope is Scope.EVERYONE or self.queue is None:
            return True
        if job.record.recovering:
            return False
        if job.queue is self.queue:
            return rank > self.rank
        if self.scope is Scope.LOWER_PRIORITY:
            return (job.queue.spec.priority, job.priority) < (self.queue.spec.priority, self.priority)
        if self.scope is Scope.QUEUE or job.queue.spec.priority > self.queue.spec.priority:
            return False
        theirs = job.state.reservation
        return theirs is None or (self.since, self.owner) < (theirs.since, job.key)

    def lets_pass(self, job: Job, now: Millis, declared: Millis | None, predicted: Millis | None) -> bool:
        if self.start is None:
            return False
        if declared is not None and now + declared <= self.start:
            return True
        if predicted is None or (self.distrusted and traits_of(job.record) in self.distrusted):
            return False
        return now + (predicted << self.caution) <= self.start


class Holds:
    """The holds of one session. It is true if any keeps amounts that some job may pass and another may not."""

    def __init__(self, state: SessionState, statement: Statement, tiers: Tiers) -> None:
        self._state = state
        self._statement = statement
        self._tiers = tiers
        self._firm: dict[tuple[str, HoldCause], Hold] = {}
        self._passable: dict[tuple[str, HoldCause], Hold] = {}
        self._by_task: dict[tuple[str, Millis | None], list[Hold]] = {}
        self._for_moves: dict[str, Hold] = {}
        self._matrices: dict[Hashable, Ints] = {}
        self._closed: dict[Millis | None, list[Refusal]] = {}
        self.rationers: list[Rationer] = list(tiers.having(hooks.RATIONING))
        self.maintenance = _maintenance(state) if state.cache.maintenance.windows else []
        """The holds for the windows that are not over."""

    def __bool__(self) -> bool:
        return bool(self._passable)

    def __iter__(self) -> Iterator[Hold]:
        return chain(self._firm.values(), self._passable.values(), self.maintenance)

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
        if hold.cause is HoldCause.MOVE:
            self._for_moves = {each.owner: each for each in holds.values() if each.cause is HoldCause.MOVE}
        for row, amounts in hold.idle.items():
            self._state.capacity.withhold(amounts, row, sign)
        if not hold.pipelined:
            self._by_task.clear()
            self._matrices.clear()

    def against(self, task: Task) -> list[Hold]:
        """The holds with kept amounts that this task may not pass, oldest first."""
        if not self._passable:
            return []
        state = self._state
        job = state.job(task.job)
        started = job.record.ready_count >= job.record.quorum
        # What was freed for a job, or was promised to a running one, was its own before any reservation.
        if job.is_owed_nodes or (started and _within_minimum(job, task)):
            return [hold for owner, hold in sorted(self._for_moves.items()) if owner != job.key]
        declared = declared_runtime(task.pod, job.group)
        if declared is None and task.stand_in and self._may_yet_declare(job):
            declared = 0
        holds = self._by_task.get((job.key, declared))
        if holds is None:
            rank = allocation_rank(state, self._tiers, job)
            holds = [hold for hold in self._passable.values() if hold.holds_back(job, rank)]
            if holds and job.is_guaranteed:
                holds = [hold for hold in holds if not self._yields_to_guarantee(hold, job)]
            predicted = self._predicted(job) if holds else None
            holds = [hold for hold in holds if not hold.lets_pass(job, state.now, declared, predicted)]
            holds.sort(key=lambda hold: (hold.since, hold.owner))
            self._by_task[job.key, declared] = holds
        return holds

    def _yields_to_guarantee(self, hold: Hold, job: Job) -> bool:
        """Another queue's reservation may lie on the very room that the job's queue is guaranteed."""
        foreign = hold.cause is HoldCause.RESERVATION and hold.queue is not job.queue
        return foreign and not self._state.job(hold.owner).is_guaranteed

    def _may_yet_declare(self, job: Job) -> bool:
        """A time declared on pods shows only once their job is admitted, so the job has the benefit of the doubt."""
        return not (self._state.switches.learned_run_times and self._state.cache.run_times.never_declare(job.record))

    def _predicted(self, job: Job) -> Millis | None:
        state = self._state
        return state.cache.run_times.remainder(job.record, state.now) if state.switches.learned_run_times else None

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
            for hold in holds:
                amounts = hold.needs if whole else hold.nodes
                matrix[:, amounts.rows] += amounts.matrix
            for nodes in closed:
                matrix[table.line(PODS), nodes] = LARGEST
        return self._matrices[key]

    def in_queue(self, task: Task, queue: QueueState, *, share: bool = False) -> tuple[Amounts, Hold | None]:
        """What the task must leave free in a queue, and the oldest hold there.

        A `share` follows the pods that ask for it, so none of it is kept for a job that is between pods.
        """
        beneath = (hold for hold in self.against(task) if hold.queue and queue in hold.queue.lineage)
        holds = [
            hold for hold in beneath if (not share or hold.cause is HoldCause.RESERVATION) and hold.queues.get(queue)
        ]
        return add_up(hold.queues[queue] for hold in holds), next(iter(holds), None)

    def refusals(self, task: Task) -> list[Refusal]:
        """The nodes that maintenance closes to the task. A pod that is yet to be made may still declare a time."""
        declared, now = self._declared(task), self._state.now
        declared = 0 if declared is None and task.stand_in else declared
        if declared not in self._closed:
            reach = now + (LAST_CALL if declared is None else max(declared - 1, 0))
            present = [hold for hold in self.maintenance if hold.since <= now]
            coming = [hold for hold in self.maintenance if now < hold.since <= reach]
            early = "due for maintenance within the hour" if declared is None else "due for maintenance before it ends"
            found = ((present, "in maintenance"), (coming, early))
            self._closed[declared] = [_refusal(holds, why) for holds, why in found if holds]
        return self._closed[declared]

    def preferred(self, task: Task, among: Mask) -> Mask:
        """Of these nodes, a task with no declared end takes one that is due for maintenance only if all are."""
        if self._declared(task) is not None:
            return among
        sound = among & ~self._announced
        return sound if sound.any() else among

    @cached_property
    def _announced(self) -> Mask:
        return _closed_by(self.maintenance)

    def _declared(self, task: Task) -> Millis | None:
        job = self._state.cache.jobs.get(task.job)
        return declared_runtime(task.pod, job.group if job else None)


def _maintenance(state: SessionState) -> list[Hold]:
    table = state.cache.nodes.table

    def by_window() -> list[tuple[Window, Hold]]:
        masks: dict[Window, Mask] = {}
        for name, window in state.cache.maintenance.windows.items():
            masks.setdefault(window, np.zeros(len(table), np.bool_))[table.rows[name]] = True
        return [
            (window, Hold(cause=HoldCause.MAINTENANCE, since=window.start, until=window.end, closes=masks[window]))
            for window in sorted(masks)
        ]

    return [hold for window, hold in table.memo("maintenance", by_window) if not state.has_come(window.end)]


def _closed_by(holds: Sequence[Hold]) -> Mask:
    closed: Mask = np.logical_or.reduce([hold.closes for hold in holds if hold.closes is not None])
    return closed


def _refusal(holds: Sequence[Hold], why: str) -> Refusal:
    def window(row: int) -> str:
        hold = next(hold for hold in holds if hold.closes is not None and hold.closes[row])
        return f"from {format_instant(hold.since)} to {format_instant(hold.until or 0)}"

    return Refusal(_closed_by(holds), why, numbers=window)


def allocation_rank(state: SessionState, tiers: Tiers, job: Job) -> tuple[Any, ...]:
    """A job whose reverted volumes have arrived goes first: it has waited for its nodes once already."""
    return (not (job.record.pod_specific and _has_its_volumes(state.cache, job)), *tiers.job_rank(job))


def _has_its_volumes(cache: Cache, job: Job) -> bool:
    backoffs = [task.backoff for task in job.record.pending.values() if task.backoff and task.backoff.claims]
    return bool(backoffs) and all(has_its_volumes(cache, backoff) for backoff in backoffs)


def _within_minimum(job: Job, task: Task) -> bool:
    unused = job.unused_minimum
    wanted = [
        (name, amount) for name, amount in task.pod.shape.requests.items() if name in (job.record.min_resources or ())
    ]
    return bool(wanted) and all(amount <= unused.get(name, 0) for name, amount in wanted)
