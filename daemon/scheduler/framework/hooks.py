"""The hooks that a plugin can have: a protocol for each, and one table of their methods and Volcano's switches.

`tiers` says how the answers of several plugins combine.
"""

import inspect
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType
from typing import Any, ClassVar, Concatenate, Generic, Literal, Protocol, TypeVar

from ....events.pods import Shape
from ....events.reasons import Reason
from ....events.resources import Amounts
from ....events.time import Millis
from ....projections.evictable import RunningPods
from ....projections.nodes import Ints, Mask
from ....projections.tasks import Task
from .job import Job
from .plugin import Plugin
from .queues import QueueState
from .ranking import LoadScore
from .verdicts import Application, EvictionKind, EvictionRequest, Limit, Preemptor, Refusal, Standing


class QueueOrder(Protocol):
    def queue_rank(self, queue: QueueState) -> Any:
        """A sort key; the lowest goes first."""


class JobOrder(Protocol):
    def job_rank(self, job: Job) -> Any:
        """A sort key; the lowest goes first."""


class TaskOrder(Protocol):
    def task_rank(self, task: Task) -> Any:
        """A sort key; the lowest goes first."""


class Readiness(Protocol):
    def is_ready(self, job: Job, pipelined: bool, without: Sequence[Task], also: Sequence[Task]) -> bool:
        """Whether its placed tasks, give or take some, may start. With `pipelined`, those tasks count too."""


class Starvation(Protocol):
    def is_starving(self, job: Job) -> bool:
        """Whether the job may have pods evicted."""


class PipelineVote(Protocol):
    def may_hold_room(self, job: Job) -> bool | None:
        """Whether a job that cannot start keeps what it was given for this session. None abstains."""


class Deadline(Protocol):
    def start_deadline(self, job: Job) -> Millis | None:
        """When the job should have started. From then on it may reserve."""


class EnqueueVote(Protocol):
    def vote(self, application: Application) -> Reason | Literal[True] | None:
        """Reject with a reason, permit, or abstain."""


class AdmissionLimits(Protocol):
    def headroom(self, queue: QueueState, past_stuck: bool) -> Iterable[Amounts]:
        """Its `vote` rejects every job whose unused minResources exceed what any of these lists."""


class QueueLimits(Protocol):
    def limits(self, queue: QueueState) -> Sequence[Limit]:
        """The limits on the queue's pods, its ancestors' included. They do not change during a session."""


class SharedLimits(Protocol):
    def shared_limits(self, queue: QueueState, promised_to: Job | None) -> Sequence[Limit]:
        """The limits that hold for several queues together, on a pod that its group was admitted for or on any."""


class NodeLimits(Protocol):
    def over_limit(self, job: Job, footprints: Sequence[Amounts], count: int) -> Reason | None:
        """Why `count` of the job's pods, which have these footprints, could not run however many nodes were added."""


class Overuse(Protocol):
    def overused(self, queue: QueueState) -> Limit | None:
        """The limit that the queue has used up in every resource, if any."""


class Entitlement(Protocol):
    def standing(self, queue: QueueState) -> Standing: ...

    def deserved(self, queue: QueueState) -> Amounts:
        """That part of its standing, which is quicker to tell."""

    def deserves(self, queue: QueueState, more: Amounts) -> bool:
        """Whether the queue would be within its deserved amount with this much more."""


class Preemptive(Protocol):
    def may_reclaim(self, queue: QueueState, more: Amounts) -> bool:
        """Whether the queue may take this much back from others."""


class VictimFilter(Protocol):
    """`victims` are of one job: a pod, or a whole gang with the pod that is in the way first."""

    name: ClassVar[str]
    filters_gang_actions: ClassVar[bool]
    grants: ClassVar[EvictionKind | None]

    @property
    def filters_victims_of(self) -> tuple[EvictionKind, ...]: ...

    @property
    def reads_each_victim(self) -> bool: ...

    def offers(self, preemptor: Preemptor, victims: Sequence[Task]) -> bool:
        """Its answer within its tier."""

    def protects(self, preemptor: Preemptor, victims: Sequence[Task]) -> bool:
        """Its veto over all tiers."""


class BulkVictimFilter(Protocol):
    name: ClassVar[str]

    def might_offer(self, request: EvictionRequest, pods: RunningPods) -> Mask:
        """All of these pods that `offers` could accept, and perhaps more. The others are not looked at.

        For reclaim it must not read the request, as one answer serves all.
        """


class Lender(Protocol):
    def may_lend(self, queue: QueueState) -> bool:
        """False if the plugin's veto protects every pod of the queue from reclaim."""


class Shuffler(Protocol):
    name: ClassVar[str]

    def displaces(self) -> Sequence[Task]:
        """Running tasks that should go, although nobody waits for their nodes."""


class NodeFilter(Protocol):
    def refusals(self, task: Task) -> Iterable[Refusal]:
        """Called for every pod, so it must cost next to nothing where it does not apply."""


class EligibilityFilter(Protocol):
    @property
    def enforces_anti_affinity(self) -> bool: ...

    def fixed_refusals(self, shape: Shape) -> Iterable[Refusal]:
        """Those of its refusals that follow from Node objects and a pod's node selector, affinity and tolerations."""


class QueueEligibility(Protocol):
    def open_to(self, queue: str) -> Mask:
        """The nodes that a queue's jobs may use, going by Node and Queue objects alone."""


class Rationer(Protocol):
    def closed_by_holds(self, task: Task) -> Iterable[Mask]:
        """The nodes where the task would take something of this filter's that the holds against it need."""


class Crowding(Protocol):
    def crowding_keys(self, task: Task) -> Iterable[str]:
        """The labels by which a node shares a domain with those whose pods can keep the task off it."""


class NodeScore(Protocol):
    def scores(self, task: Task, rows: Ints) -> Iterable[tuple[str, Ints]]:
        """Named scores for these nodes, which are all that fit the task, weights applied."""


class SparseScore(Protocol):
    def has_scores(self, task: Task) -> bool:
        """False where `scores` would give nothing, which spares listing the nodes that fit."""


class LoadScorer(Protocol):
    def load_scores(self, task: Task) -> Iterable[LoadScore]:
        """Scores that are worked out again only for nodes that change.

        They are never negative, and depend only on the pod's shape, annotations and PVCs.
        """


class Provider(Protocol):
    def provide(self, task: Task) -> Task:
        """Add what the task gets on the node that it has just been given."""


_P = TypeVar("_P")


class Hook(Generic[_P]):
    """A method that plugins may have, and the switch of Volcano's that turns it off. Making one adds it to `TABLE`."""

    def __init__(self, method: Callable[Concatenate[_P, ...], object], switch: str = "") -> None:
        self.method = method.__name__
        self.parameters = list(inspect.signature(method).parameters)
        self.switch = switch
        TABLE.append(self)


TABLE: list[Hook[Any]] = []

QUEUE_ORDER = Hook(QueueOrder.queue_rank, "enableQueueOrder")
JOB_ORDER = Hook(JobOrder.job_rank, "enableJobOrder")
TASK_ORDER = Hook(TaskOrder.task_rank, "enableTaskOrder")
SUBGROUP_ORDER = Hook(TaskOrder.task_rank, "enabledSubJobOrder")
READINESS = Hook(Readiness.is_ready, "enableJobReady")
SUBGROUP_READINESS = Hook(Readiness.is_ready, "enabledSubJobReady")
STARVATION = Hook(Starvation.is_starving, "enableJobStarving")
PIPELINE_VOTE = Hook(PipelineVote.may_hold_room, "enableJobPipelined")
DEADLINE = Hook(Deadline.start_deadline, "enableJobPipelined")
ENQUEUE_VOTE = Hook(EnqueueVote.vote, "enableJobEnqueued")
ADMISSION_LIMITS = Hook(AdmissionLimits.headroom, "enableJobEnqueued")
LIMITS = Hook(QueueLimits.limits, "enabledAllocatable")
SHARED_LIMITS = Hook(SharedLimits.shared_limits, "enabledAllocatable")
NODE_LIMITS = Hook(NodeLimits.over_limit, "enablePredicate")
OVERUSE = Hook(Overuse.overused, "enabledOverused")
ENTITLEMENT = Hook(Entitlement.deserves)
PREEMPTIVE = Hook(Preemptive.may_reclaim, "enablePreemptive")
OFFERS = {
    "preempt": Hook(VictimFilter.offers, "enablePreemptable"),
    "reclaim": Hook(VictimFilter.offers, "enableReclaimable"),
}
GANG_ACTION_OFFERS = Hook(VictimFilter.offers)
VETOES = {kind: Hook(VictimFilter.protects, offers.switch) for kind, offers in OFFERS.items()}
BULK_OFFERS = Hook(BulkVictimFilter.might_offer)
LENDING = Hook(Lender.may_lend, "enableReclaimable")
DISPLACEMENT = Hook(Shuffler.displaces, "enabledVictim")
FILTER = Hook(NodeFilter.refusals, "enablePredicate")
ELIGIBILITY = Hook(EligibilityFilter.fixed_refusals, "enablePredicate")
QUEUE_ELIGIBILITY = Hook(QueueEligibility.open_to, "enablePredicate")
RATIONING = Hook(Rationer.closed_by_holds, "enablePredicate")
CROWDING = Hook(Crowding.crowding_keys, "enablePredicate")
PROVISION = Hook(Provider.provide, "enablePredicate")
SCORE = Hook(NodeScore.scores, "enableNodeOrder")
SPARSE_SCORE = Hook(SparseScore.has_scores, "enableNodeOrder")
LOAD_SCORE = Hook(LoadScorer.load_scores, "enableNodeOrder")


def check(plugin: type[Plugin]) -> None:
    """Raise `TypeError` if a method that has a hook's name cannot be called as that hook."""
    for hook in TABLE:
        if method := getattr(plugin, hook.method, None):
            bound = not isinstance(inspect.getattr_static(plugin, hook.method), FunctionType)
            try:
                inspect.signature(method).bind(*hook.parameters[bound:])
            except TypeError as error:
                raise TypeError(f"{hook.method} must take ({', '.join(hook.parameters)}): {error}") from None
