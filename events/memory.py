"""What the projections remember beside the objects, in the form that a snapshot stores."""

from msgspec import field
from msgspec.structs import replace

from .base import Owner, Value
from .commands import Command, RevertCause
from .job_state import JobState, Placement
from .pods import CardRequest
from .resources import Resources
from .storage import ClaimRef
from .time import Millis


class Issued(Value, frozen=True, kw_only=True):
    """A command whose effect is assumed, or whose outcome is still unknown."""

    command: Command
    at: Millis
    answered: bool = False
    failure: RevertCause | None = None
    """For a held node: the revert cause that the events since have shown."""


class Backoff(Value, frozen=True, kw_only=True):
    """A pod or group whose last command was reverted or refused."""

    uid: str
    attempts: int
    retry_at: Millis
    detail: str = ""
    nodes: tuple[str, ...] = ()
    claims: tuple[ClaimRef, ...] = ()
    bind_refused: bool = False
    """Whether a bind was among the commands, so that the rest of its gang may have been bound without it."""


class Demand(Value, frozen=True, kw_only=True):
    """A size of GPU pod that the cluster has been asked for, and how often of late."""

    weight: int
    cpu: int = 0
    memory: int = 0
    gpus: int = 0
    cards: tuple[CardRequest, ...] = ()

    def weighing(self, weight: int) -> "Demand":
        return replace(self, weight=weight)


class JobProfile(Value, frozen=True):
    """What a set of like jobs has in common. A field that is left empty may differ among them."""

    namespace: str = ""
    family: str = ""
    """The kind of their owners and the pattern of their names."""
    images: tuple[str, ...] = ()
    pods: int = 0
    resources: tuple[tuple[str, int], ...] = ()
    """With `pods`, their size."""
    declared: Millis | None = None


class PastRuns(Value, frozen=True):
    like: JobProfile
    seconds: tuple[int, ...]
    """The latest first."""


class OpenRun(Value, frozen=True):
    job: str
    since: Millis
    like: JobProfile
    lost_node: bool = False


class RunTimeMemory(Value, frozen=True, kw_only=True):
    past: tuple[PastRuns, ...] = ()
    running: tuple[OpenRun, ...] = ()


class Recovery(Value, frozen=True, kw_only=True):
    """A gang that has lost a node."""

    job: str
    owner: Owner | None = None
    """A new PodGroup of this owner is the same gang."""
    queue: str
    priority_class: str = ""
    since: Millis
    node: str
    placements: tuple[Placement, ...]
    """Where its pods ran, the lost node included."""


class Average(Value, frozen=True):
    """What a queue, or one namespace in it, had held on average at a time. Old use fades from it."""

    queue: str
    namespace: str
    at: Millis
    amounts: Resources


class Spending(Value, frozen=True):
    """What a queue that has a budget used between two times, as amounts times milliseconds."""

    queue: str
    since: Millis
    at: Millis
    spent: Resources


class UseMemory(Value, frozen=True):
    averages: tuple[Average, ...] = ()
    spendings: tuple[Spending, ...] = ()


class SavedProjection(Value, frozen=True):
    """The state of a plugin's own projection, or why it has none."""

    state: bytes = b""
    fault: str = ""


class PastEvictions(Value, frozen=True, kw_only=True):
    """What has been taken from one job, through all its restarts."""

    job: str
    workload: str
    """The UID of its owner or, if it has none, of its PodGroup."""
    at: Millis
    """The time of the last eviction."""
    times: int = 0
    run: Millis | None = None
    """How often it has lost its minimum, and the start of the last run that ended so."""
    moved: Millis | None = None
    """When one of its pods was first moved."""


class MovedPods(Value, frozen=True, kw_only=True):
    """A job's moved pods whose successors have no nodes yet."""

    job: str
    queue: str
    since: Millis
    placements: tuple[Placement, ...]
    """Each pod's UID, with the place that is held for its successor."""
    gone: Millis | None = None
    """When the last of them left its node."""


class Memory(Value, frozen=True, kw_only=True):
    issued: tuple[Issued, ...] = ()
    backoffs: tuple[Backoff, ...] = field(default=(), name="setbacks")
    job_states: tuple[JobState, ...] = field(default=(), name="marks")
    admitted: dict[str, Millis] = {}
    """When each Inqueue job became so."""
    skipped: tuple[str, ...] = ()
    """Jobs whose commands a shadow skipped, and that have not changed since."""
    evictions: tuple[Millis, ...] = ()
    """The last minute's, for the eviction rate limit."""
    reviewed: tuple[str, ...] = ()
    """Waiting jobs that have not changed since a session looked at them."""
    changed_at: Millis = 0
    swept_at: Millis = 0
    upset_at: Millis = 0
    upset_answered: bool = False
    shuffled_at: Millis | None = None
    unlisted: tuple[str, ...] = ()
    """Kinds that the writer had not listed yet."""
    demand: tuple[Demand, ...] = ()
    had_groups: bool = False
    """Whether PodGroups were served earlier, although they are absent or not listed now."""
    run_times: RunTimeMemory | None = None
    """None from a version that learned none."""
    recoveries: tuple[Recovery, ...] = ()
    past_evictions: tuple[PastEvictions, ...] = ()
    moves: tuple[MovedPods, ...] = ()
    broken_since: dict[str, Millis] = {}
    """When each gang that runs below its minimum began to."""
    finishing: tuple[str, ...] = ()
    """The running jobs of which a pod has succeeded."""
    projections: dict[str, SavedProjection] = {}
    """By plugin."""
    past_use: UseMemory = UseMemory()
