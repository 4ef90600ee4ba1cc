"""Volcano's objects: queues, pod groups and the network tree."""

from typing import ClassVar, Literal, TypeAlias

from .base import Object, Owner, Value
from .resources import Resources
from .selectors import Selector

GroupPhase: TypeAlias = Literal["Pending", "Inqueue", "Running", "Unknown", "Completed"]

NAMESPACE_QUEUE = "namespace/"
"""Begins a job's `queue` where that names a NamespaceQueue."""
ROOT_QUEUE = "root"


class NodeGroups(Value, frozen=True):
    required: tuple[str, ...] = ()
    preferred: tuple[str, ...] = ()


class Queue(Object, frozen=True, kw_only=True, tag="queue"):
    """Explicit zeros are kept in the three sets of resources: a listed 0 differs from no entry."""

    kind: ClassVar[str] = "queue"

    parent: str = ""
    weight: int = 1
    priority: int = 0
    capability: Resources = {}
    deserved: Resources = {}
    guarantee: Resources = {}
    reclaimable: bool = True
    state: str = "Open"
    affinity: NodeGroups | None = None
    anti_affinity: NodeGroups | None = None
    annotations: dict[str, str] = {}


class Topology(Value, frozen=True):
    """How far apart in the network a job's or a sub-group's pods may be."""

    hard: bool = True
    highest_tier: int | None = None
    highest_tier_name: str = ""


class SubGroupPolicy(Value, frozen=True):
    name: str
    size: int = 1
    min_groups: int = 0
    selector: Selector | None = None
    label_keys: tuple[str, ...] = ()
    topology: Topology | None = None


class PodGroup(Object, frozen=True, kw_only=True, tag="group"):
    """A PodGroup. An empty queue means the default one; no phase reads as Pending."""

    kind: ClassVar[str] = "group"

    queue: str = ""
    priority_class: str = ""
    min_member: int = 1
    min_roles: dict[str, int] = {}
    min_resources: Resources | None = None
    topology: Topology | None = None
    subgroups: tuple[SubGroupPolicy, ...] = ()
    annotations: dict[str, str] = {}
    """With the `volcano.sh/preemptable` label, where there is no such annotation."""
    owner: Owner | None = None
    phase: GroupPhase = "Pending"
    family: str = ""
    """Stands in for the pattern of its name in an anonymized log, whose names have no patterns."""


class Member(Value, frozen=True):
    """Nodes or a HyperNode, by exactly one of name, pattern and labels."""

    is_node: bool = True
    name: str = ""
    pattern: str = ""
    selector: Selector | None = None


class HyperNode(Object, frozen=True, kw_only=True, tag="hypernode"):
    kind: ClassVar[str] = "hypernode"

    tier: int = 1
    tier_name: str = ""
    members: tuple[Member, ...] = ()


Group = PodGroup
"""Its name in the first release, which backends and plugins of other packages may import."""
