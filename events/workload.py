"""What the fake backend plays: slim objects, when they come and go, and how they behave."""

from typing import ClassVar, Literal, TypeAlias

from msgspec.structs import replace

from .base import Value
from .batch import PodGroup
from .objects import AnyObject
from .pods import Pod
from .policy import Policy
from .resources import Resources
from .storage import PVC
from .time import SECOND, Millis

EPOCH: Millis = 1_767_225_600_000
"""2026-01-01T00:00:00Z, where virtual time starts."""

BEFOREHAND: Millis = -1
"""The `at` of what stands from the start, even if it is deleted or replaced at once."""

JOB = "job"
"""The kind under which a Volcano Job is deleted. The scheduler never sees one."""


class Behaviour(Value, frozen=True, kw_only=True):
    """What the rest of the cluster must know of an object, beyond what the scheduler reads."""

    runtime: Millis | None = None
    exit_code: int = 0
    stop_time: Millis = SECOND
    controller_delay: Millis = 0
    """How long Volcano's controllers take to create each pod of a Job, or the group of a bare pod."""
    queue: str = "default"
    min_member: int = 1
    """With `queue`, for the group that a bare pod gets."""
    ephemeral_claims: tuple[PVC, ...] = ()
    """Made for each pod as `<pod>-<name>`, unless it mounts the name as it is, and deleted with it."""
    provision_time: Millis | Literal["never"] | None = None
    fails_on: tuple[str, ...] | None = None
    """With `provision_time`: where a claim says None, its class decides."""


USUAL = Behaviour()


class Rule(Value, frozen=True, kw_only=True):
    """One of a Job's or a task's `policies`, in Volcano's words."""

    action: str
    events: tuple[str, ...] = ()
    exit_code: int | None = None
    timeout: Millis | None = None


class Task(Value, frozen=True, kw_only=True):
    name: str
    template: Pod
    replicas: int = 1
    min_available: int = 1
    counted: Resources | None = None
    """The requests that each pod adds to the group's minResources, where they are not the template's own."""
    behaviour: Behaviour = USUAL
    partition_size: int = 0
    depends_on: tuple[str, ...] = ()
    depends_on_any: bool = False
    rules: tuple[Rule, ...] = ()


class Job(Value, frozen=True, kw_only=True):
    """A Volcano Job, with its defaults filled in."""

    kind: ClassVar[str] = JOB

    group: PodGroup
    """Its PodGroup, less minResources, under the Job's own name, UID and creation time."""
    tasks: tuple[Task, ...]
    rules: tuple[Rule, ...] = ()
    claims: tuple[PVC, ...] = ()
    """Made as `<job>-<name>`, and mounted by every pod."""
    max_retry: int = 3
    min_success: int | None = None
    time_to_live: Millis | None = None
    retries: int = 0
    outcome: str = ""
    """Completed, Failed, Aborted or Terminated, for a Job that arrives already finished."""


PodSetKind: TypeAlias = Literal["Job", "Deployment", "ReplicaSet", "StatefulSet"]


class Completion(Value, frozen=True, kw_only=True):
    """When a batch/v1 Job is over."""

    successes: int | None = None
    """With None, one success is enough once the other pods have ended."""
    indexed: bool = False
    backoff_limit: int = 6
    deadline: Millis | None = None
    time_to_live: Millis | None = None


class PodSet(Value, frozen=True, kw_only=True):
    """One of Kubernetes' own controllers, which makes pods from one template. It is deleted under its `kind`."""

    kind: PodSetKind
    group: PodGroup
    """The PodGroup of its pods, less minResources, under its own name, UID and creation time."""
    template: Pod
    replicas: int = 1
    """For a Job, its parallelism, or 0 while it is suspended."""
    behaviour: Behaviour = USUAL
    completion: Completion | None = None
    ordered: bool = False
    """Whether a pod is made only once those before it run."""
    claims: tuple[PVC, ...] = ()
    """Made for each pod as `<name>-<pod>`, and never deleted."""


class Apply(Value, frozen=True, kw_only=True):
    """Create an object, or replace its namesake and keep that one's status.

    A given UID or creation time is kept. An empty UID, or a creation time of 0, is filled in.
    """

    at: Millis = 0
    object: AnyObject
    behaviour: Behaviour = USUAL
    with_status: bool = False
    """For a queue: its state is replaced too, as when it is opened or closed."""


class Submit(Value, frozen=True, kw_only=True):
    at: Millis = 0
    job: Job | PodSet


class Delete(Value, frozen=True, kw_only=True):
    at: Millis = 0
    kind: str
    key: str


class Configure(Value, frozen=True, kw_only=True):
    at: Millis = 0
    policy: Policy


Milestone: TypeAlias = Literal["arrived", "admitted", "started", "ended", "emptied"]
"""Of a job: `started` once its minimum is bound, `ended` once no pod has more to do, `emptied` once all are gone."""


class Trigger(Value, frozen=True):
    """The moment that comes `delay` after a job first reaches a milestone."""

    after: Milestone = "arrived"
    delay: Millis = 0


class RecordedPod(Value, frozen=True, kw_only=True):
    """One pod of a recorded job."""

    pod: Pod
    behaviour: Behaviour = USUAL
    creation: Trigger = Trigger()
    managed: bool = False
    """Like a Volcano Job's, it is created only while its group is admitted."""
    returns: bool = False
    pause: Millis = 0
    """Whether it is created again when it is evicted or loses its node, and how long after it has gone."""
    revisions: tuple[tuple[Millis, Pod], ...] = ()
    """Later specs, each so long after its creation. One with a node binds it, as another scheduler would."""
    lifetime: Millis | None = None
    """It is deleted for good so long after its bind."""
    deletion: Trigger | None = None


class RecordedJob(Value, frozen=True, kw_only=True):
    """A recorded job, or a pod with no group: what its controller and its owner did, and on which triggers."""

    at: Millis = 0
    group: PodGroup | None = None
    group_creation: Trigger = Trigger()
    group_deletion: Trigger | None = None
    revisions: tuple[tuple[Trigger, PodGroup], ...] = ()
    pods: tuple[RecordedPod, ...] = ()
    follow_ups: tuple[tuple[Trigger, Apply | Delete], ...] = ()
    """Steps that come with the job's progress, such as making and deleting its claims."""
    restarts: int | None = None
    """If set, one lost pod takes the whole job down, and it begins again at most so often."""


Step: TypeAlias = Apply | Submit | RecordedJob | Delete | Configure


class Workload(Value, frozen=True, kw_only=True):
    """Steps may be in any order, and their `at` counts from `start`.

    At one instant deletions come first, then objects in the order of `KINDS`, then Jobs of any kind.
    """

    steps: tuple[Step, ...] = ()
    start: Millis = EPOCH

    def without_policies(self) -> "Workload":
        """The same workload, for a run whose configuration comes from elsewhere."""
        return replace(self, steps=tuple(step for step in self.steps if not isinstance(step, Configure)))
