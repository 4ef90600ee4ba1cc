"""The questions that plugins are asked, and the answers that they give."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from ....events.reasons import Cause
from ....events.resources import Amounts
from ....projections.nodes import Mask
from ....projections.tasks import Task
from .job import Job
from .queues import QueueState

POINT = 1000
"""Scores are integers in thousandths of Volcano's points, so a full score at weight 1 is `100 * POINT`."""

EvictionKind: TypeAlias = Literal["preempt", "reclaim"]


class Application(NamedTuple):
    """A Pending job asks to be admitted."""

    job: Job
    past_stuck: bool = False
    """Leave out what stuck jobs were promised."""
    after_evictions: bool = False
    """Count terminating pods as gone."""
    reserving: bool = False
    """It will wait for its resources, so a lack of them is no objection."""


class Sharing(NamedTuple):
    """Whose pods move a limit that several queues have together."""

    under: QueueState | None
    """Those of this queue's subtree, or with None of the whole cluster."""
    guaranteed: Amounts
    """So much more the limited queue may take whatever the others do."""
    utmost: Amounts = {}
    """The limit would be no higher than this even if all their pods ended."""


class Limit(NamedTuple):
    """The most that a queue may have allocated. What is not listed is not limited."""

    queue: QueueState
    amounts: Amounts
    cause: Cause
    detail: str = ""
    grows_with_cluster: bool = False
    soft: bool = False
    """A fair share, which a job may pass when the resources would otherwise be idle."""
    shared: Sharing | None = None
    """Set if it is what other queues leave, as they stand now."""

    @property
    def counted_under(self) -> QueueState | None:
        """The queue from whose subtree an eviction makes room under this limit. None stands for any."""
        return self.shared.under if self.shared else self.queue


class Standing(NamedTuple):
    """A queue's share is `allocated / divisor` in the resource where that is highest."""

    share: float
    """For people: no decision reads it."""
    resource: str
    divisor: Amounts
    deserved: Amounts
    ceiling: Amounts
    past_share: float = 0.0
    """The same ratio for what it has held on average, if usage is remembered."""


class Preemptor(NamedTuple):
    """A waiting task that wants other pods evicted."""

    kind: EvictionKind
    job: Job
    task: Task

    @property
    def motive(self) -> EvictionKind:
        """The name of `kind` that plugins of earlier releases use."""
        return self.kind


class EvictionRequest(NamedTuple):
    """Stands for every preemptor of this queue and priority that holds, and wants, at least this much."""

    kind: EvictionKind
    queue: QueueState
    priority: int
    allocated: Amounts
    more: Amounts


@dataclass(slots=True)
class Refusal:
    """Nodes that refuse a task for one cause."""

    nodes: Mask
    """True where it is refused. Callers never write to it, so it may be a memo."""
    why: str
    """Reads after a count of nodes, and has no numbers that change: `too few cpu`, `not gpu=h100`."""
    eviction_helps: bool = False
    pod_specific: bool = False
    """It depends on the pod's name, labels or PVCs, so a pod of the same signature may fare otherwise."""
    numbers: Callable[[int], str] | None = None
    """The figures for one node's row. Call it before the session moves on."""
    is_limit: bool = False
    """It is a limit on what a queue may hold of these nodes, so they need not be kept idle for the pod."""
    whatever_the_node: bool = False
    """A new node would refuse too, as when a PVC is missing. Autoscalers are then not asked for one."""
    obstacles: Callable[[int], Iterable[Task]] | None = None
    """For one node's row, the running pods that are in the way, if they may be on other nodes."""
    explains: Callable[[str], bool] | None = None
    """Whether its numbers say more about a lack of this resource, and so are given with it."""
