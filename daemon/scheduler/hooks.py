"""What a plugin can do. A plugin has a hook by having its method; `tiers` says how answers combine.

Hooks read the session and never change it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Protocol, TypeAlias

from ...events.policy import PluginConfig
from ...events.reasons import Cause, Reason
from ...events.resources import Amounts
from ...projections.nodes import Ints, Mask
from ...projections.tasks import Task
from .job import Job
from .ledger import QueueState

if TYPE_CHECKING:
    from .session import Session

POINT = 1000
"""Scores are integers in thousandths of Volcano's points, so a full score at weight 1 is `100 * POINT`."""

Motive: TypeAlias = Literal["preempt", "reclaim"]


class Duration(int):
    """The default of an argument that is written as a duration and read as milliseconds. `never` reads as None."""


class Plugin:
    """Made anew for each session, so it should do its work on first use."""

    name: ClassVar[str]
    defaults: ClassVar[Mapping[str, Any]] = {}
    """Its arguments. The configuration reader converts each to its default's type; a name may end in `*`."""

    def __init__(self, session: "Session", config: PluginConfig) -> None:
        self.session = session
        self.config = config

    def argument(self, name: str) -> Any:
        return self.config.arguments.get(name, self.defaults[name])

    @property
    def hierarchical(self) -> bool:
        return self.config.switches.get("enableHierarchy", False)

    @property
    def timeless(self) -> bool:
        """Whether its refusals depend only on the pod, its queue and the nodes, so that they may be remembered."""
        return False

    @classmethod
    def check(cls, arguments: Mapping[str, Any]) -> Iterable[tuple[str, str]]:
        """Arguments whose type is right and whose value is not, each with the cause."""
        return ()

    @classmethod
    def unsupported(cls, arguments: Mapping[str, Any]) -> Iterable[str]:
        """Arguments that turn on a feature of Volcano's that Tephra lacks."""
        return ()


class QueueOrder(Protocol):
    def queue_rank(self, queue: QueueState) -> Any:
        """A sort key; the lowest goes first."""


class JobOrder(Protocol):
    def job_rank(self, job: Job) -> Any:
        """A sort key. Of two jobs that differ only in name and age, the older must not rank behind."""


class TaskOrder(Protocol):
    def task_rank(self, task: Task) -> Any: ...


class Readiness(Protocol):
    def is_ready(self, job: Job, pipelined: bool, without: Sequence[Task], also: Sequence[Task]) -> bool:
        """Whether its placed tasks, give or take some, may start; with `pipelined`, once their room is released."""


class Starvation(Protocol):
    def is_starving(self, job: Job) -> bool: ...


class PipelineVote(Protocol):
    def may_hold_room(self, job: Job) -> bool | None:
        """Whether a job that cannot start keeps what it was given for this session. None abstains."""


class Application(NamedTuple):
    """A Pending job asks to be admitted."""

    job: Job
    past_stuck: bool = False
    """Leave out what stuck jobs were promised."""
    after_evictions: bool = False
    """Count terminating pods as gone."""
    reserving: bool = False
    """It will wait for its room, so a lack of room is no objection."""


class EnqueueVote(Protocol):
    def vote(self, application: Application) -> Reason | Literal[True] | None:
        """Reject with a reason, permit, or abstain."""


class Limit(NamedTuple):
    """The most that a queue may have allocated. What is not listed is not limited."""

    queue: QueueState
    amounts: Amounts
    cause: Cause
    detail: str = ""
    grows_with_cluster: bool = False
    soft: bool = False
    """A fair share, which a job may pass when the room would otherwise be idle."""


class QueueLimits(Protocol):
    def limits(self, queue: QueueState) -> Sequence[Limit]: ...


class Overuse(Protocol):
    def overused(self, queue: QueueState) -> Limit | None:
        """The limit that the queue has used up in every resource, if any."""


class Standing(NamedTuple):
    """A queue's share is `allocated / divisor` in the resource where that is highest."""

    share: float
    """For people: no decision reads it."""
    resource: str
    divisor: Amounts
    deserved: Amounts
    ceiling: Amounts


class Entitlement(Protocol):
    def standing(self, queue: QueueState) -> Standing: ...

    def deserves(self, queue: QueueState, more: Amounts) -> bool:
        """Whether the queue would be within its deserved amount with this much more."""


class Preemptive(Protocol):
    def may_reclaim(self, queue: QueueState, more: Amounts) -> bool: ...


class Bid(NamedTuple):
    """A waiting task wants others evicted."""

    motive: Motive
    job: Job
    task: Task


class VictimJudge(Protocol):
    """`victims` are of one job: a pod, or a whole gang with the pod that is in the way first."""

    name: ClassVar[str]
    judges: ClassVar[tuple[Motive, ...]]
    judges_gang_actions: ClassVar[bool]
    judges_each_pod: ClassVar[bool]
    """False if it answers alike for like pods of like jobs, which lets the search ask once for them all."""

    def offers(self, bid: Bid, victims: Sequence[Task]) -> bool:
        """Its answer within its tier."""

    def protects(self, bid: Bid, victims: Sequence[Task]) -> bool:
        """Its veto over all tiers."""


class Lender(Protocol):
    def may_lend(self, queue: QueueState) -> bool:
        """False if the plugin's veto protects every pod of the queue from reclaim."""


class Shuffler(Protocol):
    name: ClassVar[str]

    def displaces(self) -> Sequence[Task]:
        """Running tasks that should go, although nobody waits for their room."""


@dataclass(slots=True)
class Refusal:
    """Nodes that refuse a task for one cause."""

    nodes: Mask
    """True where it is refused. Callers never write to it, so it may be a memo."""
    why: str
    """Reads after a count of nodes, and has no numbers that change: `too few cpu`, `not gpu=h100`."""
    eviction_helps: bool = False
    personal: bool = False
    """It depends on the pod's name, labels or claims, so a like pod may fare otherwise."""
    numbers: Callable[[int], str] | None = None
    """The figures for one node's row. Call it before the session moves on."""
    whatever_the_node: bool = False
    """A new node would refuse too, as when a claim is missing. Autoscalers are then not asked for one."""


class NodeFilter(Protocol):
    def refusals(self, task: Task) -> Iterable[Refusal]:
        """Called for every pod, so it must cost next to nothing where it does not apply."""


class NodeScore(Protocol):
    def scores(self, task: Task, rows: Ints) -> Iterable[tuple[str, Ints]]:
        """Named scores for these nodes, which are all that fit the task, weights applied."""


class Provider(Protocol):
    def provide(self, task: Task) -> Task:
        """Add what the task gets on the node that it has just been given: its volumes or its cards."""
