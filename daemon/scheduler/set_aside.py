"""Whom a reservation holds back, and from what. `reservations` makes them."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import numpy as np

from ...events.marks import Seat
from ...events.pods import Pod
from ...events.resources import PODS, Amounts, Resources, add_up
from ...events.time import Millis
from ...projections.nodes import LARGEST, Ints, Mask
from ...projections.tasks import Task, declared_runtime
from .job import Job
from .ledger import QueueState
from .line import Rank, allocation_rank
from .rivals import are_rivals_by_label, closed_to

if TYPE_CHECKING:
    from .session import Session


@dataclass(frozen=True, eq=False)
class Hold:
    """A reservation, as other jobs meet it."""

    job: Job
    rank: Rank
    since: Millis
    start: Millis | None
    binds_other_queues: bool
    seats: Sequence[Seat]
    needs: dict[int, Resources]
    """What the job will use, by row."""
    nodes: dict[int, Resources]
    """What others must leave free: less than it needs, by what is sure to come back."""
    queues: dict[QueueState, Resources]
    contested: list[tuple[Pod, int]]
    """Its pods that also need a port, an attach slot or a neighbour gone, each with its row."""

    def holds_back(self, job: Job, rank: Rank) -> bool:
        own = self.job
        if job.queue is own.queue:
            return job is not own and rank > self.rank
        if not self.binds_other_queues or job.queue.spec.priority > own.queue.spec.priority:
            return False
        theirs = job.marks.reservation
        return theirs is None or (self.since, own.key) < (theirs.since, job.key)


class Rationer(Protocol):
    """A filter that gives out room of its own, such as cards."""

    def closed_by_holds(self, task: Task) -> Iterable[Mask]:
        """The nodes where the task would take room of that kind which the holds against it need."""


class RoomSetAside:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self.holds: dict[QueueState, Hold] = {}
        """At most one a queue."""
        self._by_job: dict[tuple[str, bool], list[Hold]] = {}
        self._cells: dict[tuple[Hold, bool], Ints] = {}
        self._matrices: dict[Hashable, Ints] = {}

    def put(self, hold: Hold) -> None:
        self.holds[hold.job.queue] = hold
        self._forget_answers()

    def is_held_for(self, job: Job) -> bool:
        hold = self.holds.get(job.queue)
        return hold is not None and hold.job is job

    def release(self, job: Job) -> bool:
        """Drop the job's hold. False if it had none."""
        if held := self.is_held_for(job):
            del self.holds[job.queue]
            self._forget_answers()
        return held

    def _forget_answers(self) -> None:
        self._by_job.clear()
        self._matrices.clear()

    def against(self, task: Task) -> list[Hold]:
        """The holds that this task may not pass, oldest first."""
        if not self.holds:
            return []
        session = self._session
        job = session.job(task.job)
        started = job.record.ready_count >= job.record.quorum
        # What is kept for a job, or was promised to a running one, was its own before any reservation.
        if job.is_owed_room or (started and _within_minimum(job, task)):
            return []
        holds = self._by_job.get((job.key, started))
        if holds is None:
            rank = allocation_rank(session, job)
            holds = [hold for hold in self.holds.values() if hold.holds_back(job, rank)]
            holds.sort(key=lambda hold: (hold.since, hold.job.key))
            self._by_job[job.key, started] = holds
        runtime = declared_runtime(task.pod, job.group) if holds else None
        if runtime is None:
            return holds
        return [hold for hold in holds if hold.start is None or session.now + runtime > hold.start]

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
        closed = self._closed(task, holds)
        key = (holds, whole, *(nodes.tobytes() for nodes in closed))
        if key not in self._matrices:
            table = self._session.room.table
            matrix = self._matrices[key] = np.zeros_like(table.used)
            lines, rows, amounts = np.concatenate([self._cells_of(hold, whole) for hold in holds], axis=1)
            np.add.at(matrix, (lines, rows), amounts)
            for nodes in closed:
                matrix[table.line(PODS), nodes] = LARGEST
        return self._matrices[key]

    def _closed(self, task: Task, holds: Sequence[Hold]) -> list[Mask]:
        """The nodes that the task must keep off, however much room they have."""
        closed = [nodes for plugin in self._rationers for nodes in plugin.closed_by_holds(task)]
        if contested := [seat for hold in holds for seat in hold.contested]:
            closed.append(closed_to(self._session, task.pod, contested))
        return closed

    @cached_property
    def _rationers(self) -> list[Rationer]:
        return self._session.tiers.having("closed_by_holds", "enablePredicate")

    def goes_by_labels(self, task: Task) -> bool:
        """Whether a like pod with other labels might be held back from less."""
        pods = (pod for hold in self.against(task) for pod, _ in hold.contested)
        return any(are_rivals_by_label(self._session, pod, task.pod) for pod in pods)

    def in_the_way(self, task: Task, fits: Mask) -> Hold:
        """The oldest hold that keeps the task off nodes where it fits."""
        holds = self.against(task)
        for hold in holds:
            if any(fits[row] for row in hold.needs):
                return hold
            if hold.contested and (fits & closed_to(self._session, task.pod, hold.contested)).any():
                return hold
        return next((hold for hold in holds if hold.job.queue is self._session.job(task.job).queue), holds[0])

    def _cells_of(self, hold: Hold, whole: bool) -> Ints:
        """Three vectors: the line, the row and the amount of each thing that is held."""
        if (hold, whole) not in self._cells:
            line, held = self._session.room.table.line, hold.needs if whole else hold.nodes
            cells = [(line(name), row, min(n, LARGEST)) for row, amounts in held.items() for name, n in amounts.items()]
            self._cells[hold, whole] = np.array(cells, np.int64).reshape(-1, 3).T
        return self._cells[hold, whole]

    def in_queue(self, task: Task, queue: QueueState) -> tuple[Amounts, Hold | None]:
        """What the task must leave free in a queue, and the oldest hold there."""
        holds = [hold for hold in self.against(task) if hold.queues.get(queue)]
        return add_up(hold.queues[queue] for hold in holds), next(iter(holds), None)


def _within_minimum(job: Job, task: Task) -> bool:
    unused = job.unused_minimum
    wanted = [
        (name, amount) for name, amount in task.pod.shape.requests.items() if name in (job.record.min_resources or ())
    ]
    return bool(wanted) and all(amount <= unused.get(name, 0) for name, amount in wanted)
