"""What the cluster's users are told. These follow from the log and are not in it; the latest one wins."""

from typing import TypeAlias

from .base import Value
from .batch import GroupPhase
from .resources import Resources
from .time import Millis


class PodStatus(Value, frozen=True, kw_only=True):
    """The `PodScheduled=False` condition of a waiting pod, and its FailedScheduling Event when that changes."""

    key: str
    uid: str
    reason: str
    message: str
    nominated_node: str = ""


class GroupStatus(Value, frozen=True, kw_only=True):
    """A PodGroup's phase and counts, and one of Volcano's two conditions with its Event."""

    key: str
    uid: str
    phase: GroupPhase
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    scheduled: bool = False
    """The gang has its minimum: the `Scheduled` condition."""
    waiting: str = ""
    """The message of the `Unschedulable` condition, while there is one."""


class GroupForecast(Value, frozen=True, kw_only=True):
    """When a waiting PodGroup is expected to start. With no `start` and not `never`, nothing is known."""

    key: str
    uid: str
    start: Millis | None = None
    latest: Millis | None = None
    never: bool = False


class QueueStatus(Value, frozen=True, kw_only=True):
    key: str
    uid: str
    allocated: Resources = {}


class Notice(Value, frozen=True, kw_only=True):
    """A Kubernetes Event about an object."""

    kind: str
    key: str
    uid: str
    reason: str
    message: str
    warning: bool = False


Status: TypeAlias = PodStatus | GroupStatus | GroupForecast | QueueStatus | Notice
