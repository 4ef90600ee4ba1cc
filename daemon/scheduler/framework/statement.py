"""Transactions on a session: the steps of a statement are committed or discarded as a whole."""

from collections.abc import Callable, Iterable
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple, Self, TypeAlias

from msgspec.structs import replace

from ....events.commands import Admission, Admit, Command
from ....events.resources import accumulate
from ....projections.tasks import State, Task
from .job import Job
from .state import SessionState


class Step(Enum):
    ALLOCATE = auto()
    """The task gets idle resources, and is bound if its gang is."""
    PIPELINE = auto()
    """The task gets resources that terminating pods still use."""
    ASSUME = auto()
    """The task takes resources on a node and in no queue, to see what is left."""
    EVICT = auto()
    EVICT_LATER = auto()
    """The task's resources on its node can be planned on, and those in its queue cannot yet."""
    HIDE = auto()
    """Filters stop seeing the task; its resources are not freed."""


class _Taken(NamedTuple):
    step: Step
    task: Task
    sign: int


_Entry: TypeAlias = _Taken | Callable[[], None]
"""A step, or a function that undoes some other change."""


class Statement:
    """Every change to the session from the moment that the statement began, through whichever statement it was made.

    Statements nest. Changes take effect at once and stand unless they are discarded. Used in a `with`, a statement
    is discarded at the end unless it was committed. What a job is told about why it waits is no change, and stays.
    """

    __slots__ = ("_committed", "_entries", "_start", "_state")

    def __init__(self, state: SessionState, outer: "Statement | None" = None) -> None:
        self._state = state
        self._entries: list[_Entry] = outer._entries if outer else []
        self._start = len(self._entries)
        self._committed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._committed:
            self.discard()

    def commit(self) -> None:
        self._committed = True

    def discard(self) -> None:
        """Undo all of it, commands and jobs' states too. The statement can then be used again."""
        entries = self._entries
        while len(entries) > self._start:
            entry = entries.pop()
            if isinstance(entry, _Taken):
                self._apply(entry.step, entry.task, -entry.sign)
            else:
                entry()

    @property
    def empty(self) -> bool:
        return len(self._entries) == self._start

    def tasks(self, step: Step) -> list[Task]:
        """The tasks that have taken this step, in order."""
        taken = self._entries[self._start :]
        return [each.task for each in taken if isinstance(each, _Taken) and each.step is step and each.sign > 0]

    def allocate(self, task: Task, row: int) -> None:
        self.place(Step.ALLOCATE, task, row)

    def pipeline(self, task: Task, row: int) -> None:
        self.place(Step.PIPELINE, task, row)

    def assume(self, task: Task, row: int) -> None:
        self.place(Step.ASSUME, task, row)

    def evict(self, task: Task) -> None:
        self.take(Step.EVICT, task)

    def move(self, task: Task, row: int) -> None:
        """Evict a running task, and pipeline its successor on another node."""
        self.evict(task)
        self.pipeline(task, row)

    def place(self, step: Step, task: Task, row: int) -> None:
        """Give a task a node, with its volumes and devices there."""
        state = self._state
        placed = Task(task.pod, task.job, State.BINDING, state.capacity.table.names[row], backoff=task.backoff)
        self.take(step, placed if task.stand_in else state.provide(placed))

    def take(self, step: Step, task: Task) -> None:
        """Take a step with a task that has a node."""
        self._entries.append(_Taken(step, task, +1))
        self._apply(step, task, +1)

    def retract(self, step: Step, task: Task) -> None:
        """Take an earlier step back, and leave those that followed it."""
        self._entries.append(_Taken(step, task, -1))
        self._apply(step, task, -1)

    def issue(self, commands: Iterable[Command]) -> None:
        issued = self._state.commands
        self.on_discard(partial(issued.__delitem__, slice(len(issued), None)))
        issued += commands

    def update(self, job: Job, **fields: Any) -> None:
        """Change what later sessions will know of a job."""
        earlier = {name: getattr(job.state, name) for name in fields}
        self.on_discard(lambda: setattr(job, "state", replace(job.state, **earlier)))
        job.state = replace(job.state, **fields)

    def admit(self, job: Job, how: Admission) -> None:
        state, phase = self._state, job.phase
        admitted = state.admitted.setdefault(job.queue.name, [])

        def undo() -> None:
            admitted.remove(job)
            state.ledger.set_phase(job, phase)

        self.on_discard(undo)
        admitted.append(job)
        state.ledger.set_phase(job, "Inqueue")
        job.wait(None)
        self.issue([Admit(job=job.key, uid=job.group.uid, how=how)])

    def on_discard(self, undo: Callable[[], None]) -> None:
        self._entries.append(undo)

    def _apply(self, step: Step, task: Task, sign: int) -> None:
        if step is Step.HIDE:
            self._state.moves.append((task, -sign))
        elif step is Step.EVICT or step is Step.EVICT_LATER:
            self._apply_eviction(step, task, sign)
        else:
            self._apply_placement(step, task, sign)

    def _apply_placement(self, step: Step, task: Task, sign: int) -> None:
        state, pod = self._state, task.pod
        capacity, job = state.capacity, state.job(task.job)
        capacity.occupy(pod.shape, capacity.table.rows[task.node], sign, now=step is Step.ALLOCATE)
        state.moves.append((task, sign))
        for placements in (job.placements, job.awaiting) if step is Step.PIPELINE else (job.placements,):
            if sign > 0:
                placements[pod.name] = task
            else:
                del placements[pod.name]
        if step is Step.ALLOCATE:
            job.ready += sign
            job.ready_roles[pod.role] += sign
        else:
            job.pipelined += sign
            job.pipelined_roles[pod.role] += sign
            if job.awaiting:
                state.awaiting[job.key] = job
            else:
                state.awaiting.pop(job.key, None)
        if step is not Step.ASSUME:
            state.ledger.charge(job, task.charge, sign)
            accumulate(state.taken, task.charge, sign)

    def _apply_eviction(self, step: Step, task: Task, sign: int) -> None:
        state, pod = self._state, task.pod
        job, row = state.job(task.job), state.capacity.table.rows.get(task.node)
        if row is not None:
            state.capacity.release(pod.shape, row, sign)
        state.moves.append((task, -sign))
        if step is Step.EVICT:
            state.ledger.charge(job, task.charge, -sign)
            accumulate(state.freed, task.charge, sign)
        job.ready -= sign
        job.ready_roles[pod.role] -= sign
        if sign > 0:
            state.evicted[pod.uid] = task
            job.evicted.add(pod.uid)
        else:
            del state.evicted[pod.uid]
            job.evicted.remove(pod.uid)
