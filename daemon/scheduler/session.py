"""One session's scratch state, and the steps that change it. Any run of steps can be undone."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from enum import Enum, auto
from functools import cached_property
from typing import Any

from ...events.cluster import PriorityClass
from ...events.commands import Admission, Admit, Command
from ...events.resources import Resources, accumulate
from ...events.time import Millis
from ...projections.cache import Cache
from ...projections.tasks import State, Task
from .hooks import Plugin
from .job import Job
from .ledger import Ledger, QueueState
from .line import Head
from .node_choice import NodeChoice
from .notes import Notes
from .room import Room
from .set_aside import RoomSetAside
from .tiers import Tiers, Timed
from .witness import Witness


class Step(Enum):
    PLACE = auto()
    """The task gets idle room, and is bound if its gang is."""
    PIPELINE = auto()
    """The task gets room that terminating pods still use."""
    SKETCH = auto()
    """The task takes room on a node and in no queue, to see what is left."""
    EVICT = auto()
    CONDEMN = auto()
    """The task will be evicted later: its room on the node can be planned on, and that in its queue cannot."""
    VANISH = auto()
    """Filters stop seeing the task; its room is not freed."""


class Session:
    def __init__(
        self,
        cache: Cache,
        now: Millis,
        plugins: Mapping[str, type[Plugin]],
        witness: Witness | None = None,
        timed: Timed = nullcontext,
    ) -> None:
        self.cache = cache
        self.now = now
        self.policy = cache.policy
        self.switches = cache.policy.switches
        self.witness = witness
        self.tiers = Tiers(self, plugins, timed)
        capacity = self.tiers.named("capacity")
        self.ledger = Ledger(cache, hierarchical=capacity is not None and capacity.hierarchical)
        self.nodes = NodeChoice(self)
        self.set_aside = RoomSetAside(self)
        self.notes = Notes(self)
        self.jobs: dict[str, Job] = {}
        self.admitted: dict[str, list[Job]] = {}
        """By queue."""
        self.commands: list[Command] = []
        self.wake: Millis | None = None
        self.taken: Resources = {}
        """By the tasks placed and pipelined so far."""
        self.evicted: dict[str, Task] = {}
        self.freed: Resources = {}
        """By those evictions."""
        self.moves: list[tuple[Task, int]] = []
        """Each task that came to a node (+1) or left it (-1). It only grows: undoing adds the opposite move.

        A filter that keeps counts catches up from where it last read, so it needs no undo of its own.
        """
        self._steps: list[tuple[Step, Task, int]] = []

    @cached_property
    def room(self) -> Room:
        return Room(self.cache.nodes.table)

    @cached_property
    def waiting(self) -> dict[QueueState, list[Head]]:
        """The waiting cohorts of each queue that has any. The queues are in order of name, the cohorts in none."""
        jobs, queues = self.cache.jobs, self.ledger.queues.values()
        return {q: [(jobs[c[0][1]], c) for c in q.load.waiting.values()] for q in queues if q.load.waiting}

    def job(self, key: str) -> Job:
        job = self.jobs.get(key)
        if job is None:
            record = self.cache.jobs[key]
            priority = self._priority(record.group.priority_class if record.group else "")
            job = self.jobs[key] = Job(record, self.ledger.queues[record.queue], priority)
        return job

    def cohort_of(self, job: Job) -> Hashable:
        """Equal for waiting jobs that differ only in name, age and queue, as the session found them."""
        return self.cache.queues.accounts[job.key].waiting

    def _priority(self, name: str) -> int:
        if not self.policy.flags.priority_classes:
            return 0
        named = self.cache.of(PriorityClass).get(name)
        return named.value if named else self._default_priority

    @cached_property
    def _default_priority(self) -> int:
        return min((c.value for c in self.cache.of(PriorityClass).values() if c.global_default), default=0)

    def argument(self, action: str, name: str, default: Any) -> Any:
        return self.policy.action_arguments.get(action, {}).get(name, default)

    def wake_at(self, when: Millis) -> None:
        self.wake = when if self.wake is None else min(self.wake, when)

    def has_come(self, when: Millis) -> bool:
        """Whether a time has come. If not, a session will run when it does."""
        if when > self.now:
            self.wake_at(when)
        return when <= self.now

    def admit(self, job: Job, how: Admission) -> None:
        job.phase = "Inqueue"
        job.wait(None)
        self.ledger.note_admission(job)
        self.admitted.setdefault(job.queue.name, []).append(job)
        self.commands.append(Admit(job=job.key, uid=job.group.uid, how=how))

    def seat(self, step: Step, task: Task, row: int) -> None:
        """Place, pipeline or sketch a pending task on a node, with its volumes and cards there."""
        seated = Task(task.pod, task.job, State.BINDING, self.room.table.names[row], setback=task.setback)
        if not task.stand_in:
            for plugin in self.tiers.providers:
                seated = plugin.provide(seated)
        self.take(step, seated)

    def take(self, step: Step, task: Task, sign: int = +1) -> None:
        """Take a step with a task that has a node. A negative sign takes an earlier step back."""
        self._steps.append((step, task, sign))
        self._apply(step, task, sign)

    def mark(self) -> int:
        return len(self._steps)

    def since(self, mark: int, step: Step) -> list[Task]:
        return [task for taken, task, sign in self._steps[mark:] if taken is step and sign > 0]

    def undo(self, mark: int) -> None:
        while len(self._steps) > mark:
            step, task, sign = self._steps.pop()
            self._apply(step, task, -sign)

    @contextmanager
    def trial(self) -> Iterator[int]:
        """Steps taken inside are undone at the end."""
        mark = self.mark()
        try:
            yield mark
        finally:
            self.undo(mark)

    @contextmanager
    def looking_ahead(self) -> Iterator[None]:
        """Filters inside see the nodes as they will be once terminating pods are gone.

        Pods are evicted only in here. Afterwards they are back in sight, for they still hold their ports.
        """
        self.moves += ((task, -1) for task in self._leaving())
        try:
            yield
        finally:
            self.moves += ((task, +1) for task in self._leaving())

    def _leaving(self) -> list[Task]:
        return [*self.cache.nodes.releasing.values(), *self.evicted.values()]

    def _apply(self, step: Step, task: Task, sign: int) -> None:
        if step is Step.VANISH:
            self.moves.append((task, -sign))
        elif step in (Step.EVICT, Step.CONDEMN):
            self._apply_eviction(step, task, sign)
        else:
            self._apply_seat(step, task, sign)

    def _apply_seat(self, step: Step, task: Task, sign: int) -> None:
        pod, room = task.pod, self.room
        room.occupy(pod.shape, room.table.rows[task.node], sign, now=step is Step.PLACE)
        self.moves.append((task, sign))
        job = self.job(task.job)
        for seats in (job.seated, job.awaiting) if step is Step.PIPELINE else (job.seated,):
            if sign > 0:
                seats[pod.name] = task
            else:
                del seats[pod.name]
        if step is Step.PLACE:
            job.ready += sign
            job.ready_roles[pod.role] += sign
        else:
            job.pipelined += sign
            job.pipelined_roles[pod.role] += sign
        if step is not Step.SKETCH:
            self.ledger.charge(job, pod.shape.footprint, sign)
            accumulate(self.taken, pod.shape.footprint, sign)

    def _apply_eviction(self, step: Step, task: Task, sign: int) -> None:
        pod, job = task.pod, self.job(task.job)
        row = self.room.table.rows.get(task.node)
        if row is not None:
            self.room.release(pod.shape, row, sign)
        self.moves.append((task, -sign))
        if step is Step.EVICT:
            self.ledger.charge(job, pod.shape.footprint, -sign)
            accumulate(self.freed, pod.shape.footprint, sign)
        job.ready -= sign
        job.ready_roles[pod.role] -= sign
        if sign > 0:
            self.evicted[pod.uid] = task
            job.evicted.add(pod.uid)
        else:
            del self.evicted[pod.uid]
            job.evicted.remove(pod.uid)
