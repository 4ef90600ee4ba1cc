"""What the fake backend plays: slim objects, when they come and go, and how they behave."""

from typing import Literal, TypeAlias

from msgspec.structs import replace

from .base import Value
from .batch import Group
from .objects import AnyObject
from .pods import Pod
from .policy import Policy
from .storage import Claim
from .time import SECOND, Millis

EPOCH: Millis = 1_767_225_600_000
"""2026-01-01T00:00:00Z, where virtual time starts."""

JOB = "job"
"""The kind under which a Volcano Job is deleted. The scheduler never sees one."""


class Behaviour(Value, frozen=True, kw_only=True):
    """What the rest of the cluster must know of an object, beyond what the scheduler reads."""

    runtime: Millis | None = None
    exit_code: int = 0
    stop_time: Millis = SECOND
    queue: str = "default"
    min_member: int = 1
    """With `queue`, for the group that a bare pod gets."""
    ephemeral_claims: tuple[Claim, ...] = ()
    """Made for each pod as `<pod>-<name>`, and deleted with it."""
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
    behaviour: Behaviour = USUAL
    partition_size: int = 0
    depends_on: tuple[str, ...] = ()
    depends_on_any: bool = False
    rules: tuple[Rule, ...] = ()


class Job(Value, frozen=True, kw_only=True):
    """A Volcano Job, with its defaults filled in."""

    group: Group
    """Its PodGroup, less minResources, under the Job's own name, UID and creation time."""
    tasks: tuple[Task, ...]
    rules: tuple[Rule, ...] = ()
    claims: tuple[Claim, ...] = ()
    """Made as `<job>-<name>`, and mounted by every pod."""
    max_retry: int = 3
    min_success: int | None = None
    time_to_live: Millis | None = None
    retries: int = 0
    outcome: str = ""
    """Completed, Failed, Aborted or Terminated, for a Job that arrives already finished."""


class Apply(Value, frozen=True, kw_only=True):
    """Create an object, or replace its namesake and keep that one's status.

    A given UID or creation time is kept. An empty UID, or a creation time of 0, is filled in.
    """

    at: Millis = 0
    object: AnyObject
    behaviour: Behaviour = USUAL
    managed: bool = False
    """For a pod: like a Job's, it is created only while its group is admitted, and returns after eviction."""


class Submit(Value, frozen=True, kw_only=True):
    at: Millis = 0
    job: Job


class Delete(Value, frozen=True, kw_only=True):
    at: Millis = 0
    kind: str
    key: str


class Configure(Value, frozen=True, kw_only=True):
    at: Millis = 0
    policy: Policy


Step: TypeAlias = Apply | Submit | Delete | Configure


class Workload(Value, frozen=True, kw_only=True):
    """Steps may be in any order, and their `at` counts from `start`.

    At one instant deletions come first, then objects in the order of `KINDS`, then Jobs.
    """

    steps: tuple[Step, ...] = ()
    start: Millis = EPOCH

    def without_policies(self) -> "Workload":
        """The same workload, for a run whose configuration comes from elsewhere."""
        return replace(self, steps=tuple(step for step in self.steps if not isinstance(step, Configure)))
