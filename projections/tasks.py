"""A task is a pod as the scheduler sees it: what the watch shows, with commands in flight assumed."""

from collections.abc import Hashable, Mapping
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import msgspec

from ..events.annotations import EXPECTED_RUNTIME, TASK_PRIORITY
from ..events.batch import PodGroup
from ..events.commands import Bind, BindVolumes, Command, Evict, VolumeChoice
from ..events.devices import Allocation
from ..events.memory import Backoff
from ..events.pods import Pod
from ..events.resources import Amounts
from ..events.time import Millis, parse_duration


class State(IntEnum):
    PENDING = 0
    HELD = 1
    """It has a node, and is not bound until its volumes, or its gang's, are ready."""
    BINDING = 2
    BOUND = 3
    RUNNING = 4
    RELEASING = 5
    """Terminating or being evicted: it still uses its node, but no longer its queue."""
    SUCCEEDED = 6
    FAILED = 7
    ABANDONED = 8
    """Deleted before it had a node."""


ALLOCATED = frozenset({State.HELD, State.BINDING, State.BOUND, State.RUNNING})
ON_NODE = ALLOCATED | {State.RELEASING}
EVICTABLE = frozenset({State.BOUND, State.RUNNING})
CHARGED = ALLOCATED | {State.PENDING}
"""In these a task counts in its queue, as allocated or as requested."""
FINISHED = frozenset({State.SUCCEEDED, State.FAILED})


class Grant(NamedTuple):
    """The devices that a task gets through one of its claims."""

    claim: str
    allocation: Allocation
    extended: Mapping[str, str] = {}
    """If the claim is yet to be created: the class that serves each of the pod's extended resources."""


class Task(msgspec.Struct, frozen=True, gc=False):
    pod: Pod
    job: str
    """Empty for a pod of another scheduler."""
    state: State = State.PENDING
    node: str = ""
    volumes: tuple[VolumeChoice, ...] = ()
    annotations: dict[str, str] | None = None
    """What its Binding carries, until the pod itself shows it."""
    lock_node: bool = False
    backoff: Backoff | None = None
    devices: tuple[Grant, ...] = ()
    """Only while the session that placed it lasts. Afterwards its claims have them."""
    counted: Amounts | None = None
    """Its charge, where that is not its footprint."""

    @property
    def charge(self) -> Amounts:
        """What it counts for in its queues. On its node it takes its shape's footprint."""
        return self.counted or self.pod.shape.footprint

    @property
    def priority(self) -> int:
        try:
            return int(self.pod.annotations[TASK_PRIORITY]) if self.pod.annotations else self._class_priority
        except (KeyError, ValueError):
            return self._class_priority

    @property
    def _class_priority(self) -> int:
        return 1 if self.pod.shape.priority is None else self.pod.shape.priority

    @property
    def best_effort(self) -> bool:
        return not (self.pod.shape.requests or self.pod.claims or self.pod.resource_claims)

    @property
    def stand_in(self) -> bool:
        """Whether it only stands for a pod that its group has not made yet."""
        return not self.pod.uid

    @property
    def signature(self) -> Hashable:
        """Equal for tasks that differ only in name, labels and claims."""
        pod = self.pod
        if pod.annotations:
            return (pod.shape.key, pod.role, *sorted(pod.annotations.items()))
        return (pod.shape.key, pod.role)


def task_of(pod: Pod, job: str, assumed: Command | None, backoff: Backoff | None) -> Task:
    if pod.finished:
        return Task(pod, job, State.SUCCEEDED if pod.phase == "Succeeded" else State.FAILED, pod.node)
    if pod.node:
        if pod.terminating or isinstance(assumed, Evict):
            return Task(pod, job, State.RELEASING, pod.node)
        return Task(pod, job, State.BOUND if pod.phase == "Pending" else State.RUNNING, pod.node, backoff=backoff)
    if isinstance(assumed, Bind):
        return Task(pod, job, State.BINDING, assumed.node, annotations=assumed.annotations)
    if pod.terminating:
        return Task(pod, job, State.ABANDONED)
    if isinstance(assumed, BindVolumes):
        held = assumed
        return Task(pod, job, State.HELD, held.node, held.volumes, held.annotations, held.lock_node, backoff)
    return Task(pod, job, backoff=backoff)


def declared_runtime(pod: Pod | None, group: PodGroup | None) -> Millis | None:
    """How long the pod, or its group, says that it will run. An annotation that cannot be read declares nothing."""
    written = (pod and pod.annotations.get(EXPECTED_RUNTIME)) or (group and group.annotations.get(EXPECTED_RUNTIME))
    deadline = pod.shape.deadline if pod else None
    return _shorter(written, deadline) if written else deadline


@lru_cache(maxsize=4096)
def _shorter(written: str, deadline: Millis | None) -> Millis | None:
    try:
        expected = parse_duration(written)
    except ValueError:
        return deadline
    return expected if deadline is None else min(expected, deadline)
