"""Nodes, and the built-in objects that set terms for pods."""

from typing import ClassVar

from .base import Object
from .resources import Resources
from .selectors import Labels, Selector, Taint

RESTART_ALL_CONTAINERS = "RestartAllContainersOnContainerExits"
USER_NAMESPACE_ON_HOST_NETWORK = "UserNamespacesHostNetworkSupport"
NODE_FEATURES = (RESTART_ALL_CONTAINERS, USER_NAMESPACE_ON_HOST_NETWORK)


class Node(Object, frozen=True, kw_only=True, tag="node"):
    kind: ClassVar[str] = "node"

    allocatable: Resources = {}
    """With Volcano's oversubscription annotations added."""
    labels: Labels = {}
    annotations: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    cordoned: bool = False
    ready: bool = True
    images: dict[str, int] = {}
    """Size in bytes, under each name of an image."""
    features: tuple[str, ...] = ()
    """What its kubelet declares, of the features that decide where a pod may run."""


class NodeUsage(Object, frozen=True, kw_only=True, tag="nodeusage"):
    """The measured load of the node of this name, in whole percent."""

    kind: ClassVar[str] = "nodeusage"

    cpu: int = 0
    memory: int = 0


class Namespace(Object, frozen=True, kw_only=True, tag="namespace"):
    kind: ClassVar[str] = "namespace"

    labels: Labels = {}


class PriorityClass(Object, frozen=True, kw_only=True, tag="priorityclass"):
    kind: ClassVar[str] = "priorityclass"

    value: int = 0
    global_default: bool = False
    may_preempt: bool = True


class Budget(Object, frozen=True, kw_only=True, tag="budget"):
    """A PodDisruptionBudget. The two bounds are a count, or a percentage such as `25%`."""

    kind: ClassVar[str] = "budget"

    selector: Selector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    allowed: int = 0
    disrupted: tuple[str, ...] = ()


class Quota(Object, frozen=True, kw_only=True, tag="quota"):
    """A ResourceQuota."""

    kind: ClassVar[str] = "quota"

    hard: Resources = {}
    used: Resources = {}
