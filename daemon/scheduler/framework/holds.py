"""All the holds of a session, and what they leave free for each task."""

from collections.abc import Hashable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from ....events.reasons import HoldCause
from ....events.resources import PODS, Amounts, add_up
from ....events.time import Millis
from ....projections.cache import Cache
from ....projections.nodes import LARGEST, Ints
from ....projections.tasks import Task, declared_runtime
from ....projections.waits import has_its_volumes
from . import hooks
from .hold import Hold
from .hooks import Rationer
from .job import Job
from .maintenance import Maintenance
from .queues import QueueState
from .state import SessionState
from .statement import Statement, Step
from .tiers import Tiers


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
        self.rationers: list[Rationer] = list(tiers.having(hooks.RATIONING))
        self.maintenance = Maintenance(state)

    def __bool__(self) -> bool:
        return bool(self._passable)

    def __iter__(self) -> Iterator[Hold]:
        return chain(self._firm.values(), self._passable.values(), self.maintenance.holds)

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
