"""Volcano's objects on the wire."""

from typing import Literal

from msgspec import field
from msgspec.structs import force_setattr

from ....events.batch import GroupPhase
from .common import ApiObject, Count, Int32, LabelSelector, Named, Quantities, Wire
from .pods import PREFERRED, REQUIRED


class Guarantee(Wire, frozen=True):
    entries = "resource"

    resource: Quantities = {}


class NodeGroups(Wire, frozen=True):
    required: tuple[str, ...] = field(default=(), name=REQUIRED)
    preferred: tuple[str, ...] = field(default=(), name=PREFERRED)


class QueueAffinity(Wire, frozen=True):
    node_group_affinity: NodeGroups | None = None
    node_group_anti_affinity: NodeGroups | None = None


class QueueSpec(Wire, frozen=True):
    parent: str = ""
    weight: Int32 = 1
    priority: Int32 = 0
    capability: Quantities = {}
    deserved: Quantities = {}
    guarantee: Guarantee = Guarantee()
    reclaimable: bool = True
    affinity: QueueAffinity = QueueAffinity()

    def __post_init__(self) -> None:
        """Only Volcano's webhook refuses a weight below 1, and a queue that got past it must still work."""
        force_setattr(self, "weight", max(self.weight, 1))


class QueueStatus(Wire, frozen=True):
    state: str = ""


class Queue(ApiObject, frozen=True):
    spec: QueueSpec = QueueSpec()
    status: QueueStatus = QueueStatus()


class NetworkTopology(Wire, frozen=True):
    mode: Literal["hard", "soft"] = "hard"
    highest_tier_allowed: Count | None = None
    highest_tier_name: str = ""


class SubGroupPolicy(Wire, frozen=True):
    name: str = ""
    sub_group_size: Count = 1
    min_sub_groups: Count = 0
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    network_topology: NetworkTopology | None = None


class GroupSpec(Wire, frozen=True):
    queue: str = ""
    priority_class_name: str = ""
    min_member: Count = 0
    min_task_member: dict[str, Count] = {}
    min_resources: Quantities | None = None
    network_topology: NetworkTopology | None = None
    sub_group_policy: tuple[SubGroupPolicy, ...] = ()


class GroupStatus(Wire, frozen=True):
    phase: GroupPhase = "Pending"


class PodGroup(ApiObject, frozen=True):
    spec: GroupSpec = GroupSpec()
    status: GroupStatus = GroupStatus()


class Pattern(Wire, frozen=True):
    pattern: str = ""


class MemberSelector(Wire, frozen=True):
    exact_match: Named = Named()
    regex_match: Pattern = Pattern()
    label_match: LabelSelector | None = None


class Member(Wire, frozen=True):
    type: Literal["Node", "HyperNode"]
    selector: MemberSelector = MemberSelector()


class HyperNodeSpec(Wire, frozen=True):
    tier: Count = 1
    tier_name: str = ""
    members: tuple[Member, ...] = ()


class HyperNode(ApiObject, frozen=True):
    spec: HyperNodeSpec = HyperNodeSpec()
