"""A hold: resources that are kept for one owner, and who may use them all the same."""

from collections.abc import Container, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Protocol

from msgspec.structs import replace

from ....events.job_state import Placement
from ....events.pods import Pod
from ....events.reasons import Cause, HoldCause, Reason
from ....events.resources import Amounts, Resources
from ....events.time import Millis
from ....projections.nodes import Mask
from ....projections.run_times import traits_of
from ....projections.tasks import Task
from .job import Job
from .node_amounts import NOWHERE, NodeAmounts
from .queues import QueueState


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
