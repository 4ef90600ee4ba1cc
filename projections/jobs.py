"""A job is a PodGroup and its pods, with running totals."""

from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

from ..events.batch import GroupPhase, PodGroup
from ..events.job_state import JobState
from ..events.memory import Backoff
from ..events.pods import Pod, Shape, interned
from ..events.resources import PODS, Amounts, Resources, accumulate, excess, is_node_resource
from ..events.time import Millis
from .tasks import ALLOCATED, State, Task

LONE = "#pod"
"""Ends the key of a job that is one pod without a PodGroup. No object's name can contain it."""
_MOST_STAND_INS = 10_000


class Promise(NamedTuple):
    """A job's part in admission: the room that it has been promised and does not use, and what it could give up."""

    unused: Amounts
    elastic: Amounts


class JobRecord:
    def __init__(self, key: str) -> None:
        self.key = key
        self.group: PodGroup | None = None
        self.queue = ""
        self.quorum = 1
        """The pods that it takes to start: minMember, but at least one."""
        self.min_resources: Resources | None = None
        """Only the keys that are resources of nodes."""
        self.phase: GroupPhase = "Pending"
        self.state = JobState(job=key)
        self.admitted_at: Millis | None = None
        self.backoff: Backoff | None = None
        self.skipped = False
        self.recovering = False
        """Whether it has lost a node within `recover-for`, and does not yet run again."""
        self.moving = False
        """Whether places are held for the successors of pods that were moved."""
        self.reviewed = False
        """Whether a session has looked at it since it last changed. Only a large backlog keeps this up."""

        self.tasks: dict[str, Task] = {}
        self.pending: dict[str, Task] = {}
        self.counts = [0] * len(State)
        self.ready_roles: Counter[str] = Counter()
        self.allocated: Resources = {}
        self.requested: Resources = {}
        """By pending pods."""
        self.gated: Resources = {}
        self.succeeded: Resources = {}
        self.pending_kinds: dict[Hashable, int] = {}
        self.allocated_kinds: dict[Hashable, int] = {}
        self.best_effort = 0
        self.pod_specific = 0
        """Pending pods whose claims, gates or back-offs are theirs alone."""

    @property
    def created(self) -> Millis:
        return self.group.created if self.group else 0

    @property
    def min_member(self) -> int:
        return self.group.min_member if self.group else 1

    @property
    def allocated_count(self) -> int:
        counts = self.counts
        return counts[State.HELD] + counts[State.BINDING] + counts[State.BOUND] + counts[State.RUNNING]

    @property
    def ready_count(self) -> int:
        return self.allocated_count + self.counts[State.SUCCEEDED]

    @property
    def members(self) -> int:
        """The pods that keep a running gang whole. One that is terminating counts until it has left its node."""
        return self.ready_count + self.best_effort + self.counts[State.RELEASING]

    @property
    def waits(self) -> bool:
        """Whether a session has anything to decide, or to say, about it."""
        if self.pending:
            return True
        unstarted = self.group is not None and self.phase in ("Pending", "Inqueue")
        return unstarted and self.ready_count < self.quorum

    @property
    def expects_pods(self) -> bool:
        """Whether it has too few pods for its minimum, and a controller may be about to make them."""
        evicted = self.state.evicted
        return self.ready_count + len(self.pending) < self.quorum and not (evicted and evicted.for_good)

    def set_group(self, group: PodGroup | None, default_queue: str) -> None:
        if self.group and (group is None or group.uid != self.group.uid):
            self.state, self.admitted_at = JobState(job=self.key), None
        self.group, self.reviewed = group, False
        self.queue = (group.queue or default_queue) if group else ""
        self.quorum = max(self.min_member, 1)
        self.min_resources = None
        if group and group.min_resources is not None:
            self.min_resources = {r: n for r, n in sorted(group.min_resources.items()) if n and is_node_resource(r)}

    def count(self, task: Task, sign: int) -> None:
        """Add a task to the totals, or with a negative sign take it out."""
        pod, state = task.pod, task.state
        self.counts[state] += sign
        self.reviewed = False
        if state is State.PENDING:
            self._count_pending(task, sign)
        elif state in ALLOCATED:
            accumulate(self.allocated, task.charge, sign)
            _tally(self.allocated_kinds, (pod.shape.key, pod.role), sign)
            self.ready_roles[pod.role] += sign
        elif state is State.SUCCEEDED:
            accumulate(self.succeeded, task.charge, sign)
            self.ready_roles[pod.role] += sign
        if sign > 0:
            self.tasks[pod.uid] = task
        else:
            del self.tasks[pod.uid]

    def _count_pending(self, task: Task, sign: int) -> None:
        pod = task.pod
        accumulate(self.requested, task.charge, sign)
        _tally(self.pending_kinds, task.signature, sign)
        if pod.gates:
            accumulate(self.gated, task.charge, sign)
        elif task.best_effort:
            self.best_effort += sign
        if pod.claims or pod.gates or task.backoff:
            self.pod_specific += sign
        if sign > 0:
            self.pending[pod.uid] = task
        else:
            del self.pending[pod.uid]

    def phase_by_pods(self) -> GroupPhase | None:
        """The phase of a job that has started, or needs no pods and has none. None leaves it to admission."""
        counts = self.counts
        if not (self.min_member or self.tasks):
            return "Completed"
        if counts[State.RUNNING] and self.members < self.min_member:
            return "Unknown"
        live = counts[State.BOUND] + counts[State.RUNNING] + counts[State.RELEASING]
        if live + counts[State.SUCCEEDED] + counts[State.FAILED] < self.quorum:
            return None
        return "Running" if live or self.pending or self.allocated_count else "Completed"

    def phase_by_admission(self, admitting: bool) -> GroupPhase:
        shown = self.group.phase if self.group else "Pending"
        if self.counts[State.HELD] or self.counts[State.BINDING]:
            return shown if shown in ("Running", "Unknown") else "Inqueue"
        if admitting or shown == "Inqueue":
            return "Inqueue"
        return "Completed" if shown == "Completed" and not (self.pending or self.allocated_count) else "Pending"

    def missing(self, ready: int) -> int:
        """How many pods stand in for those that it has yet to make."""
        return min(max(self.min_member - ready, 1), _MOST_STAND_INS)

    def stand_in(self, allocated: Amounts, ready: int, priority: int | None = None) -> Task:
        """One of the equal pods that add up to the rest of its minResources."""
        unused, count = excess(self.min_resources or {}, allocated), self.missing(ready)
        requests = {name: max(amount // count, 1) for name, amount in unused.items() if name != PODS}
        shape = interned(Shape(requests=requests, priority=priority))
        return Task(Pod(name="#", namespace=self.group.namespace if self.group else "", uid="", shape=shape), self.key)

    def promise(self, phase: GroupPhase, allocated: Amounts, members: int) -> Promise:
        """The job's promise in this state, which a session may have moved on from the recorded one."""
        minimum = self.min_resources or {}
        promised = phase == "Inqueue" or (phase == "Running" and members >= self.min_member)
        unused = excess(minimum, allocated) if promised else {}
        return Promise(excess(unused, self.gated) if self.gated else unused, excess(allocated, minimum))

    def kept(self, allocated: Amounts, ready: int) -> Amounts:
        """What a running group was admitted for and has yet to use, such as the room of a driver's executors.

        One that was evicted from has had its room, and does not get it back at the cost of whoever needed it.
        """
        if not (self.min_resources and allocated) or ready < self.quorum or self.state.evicted:
            return {}
        unused = excess(self.min_resources, allocated)
        unused.pop(PODS, None)
        return excess(excess(unused, self.gated), self.succeeded) if unused else unused


def _tally(counts: dict[Hashable, int], key: Hashable, sign: int) -> None:
    if count := counts.get(key, 0) + sign:
        counts[key] = count
    else:
        del counts[key]
