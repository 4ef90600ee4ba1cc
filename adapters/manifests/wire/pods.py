"""Pods on the wire."""

from typing import Literal

from msgspec import field

from ....events.pods import PodPhase
from .common import (
    ApiObject,
    Count,
    Instant,
    Int32,
    LabelSelector,
    Named,
    NodeSelector,
    NodeSelectorTerm,
    PreemptionPolicy,
    Quantities,
    Requirements,
    Wire,
)
from .storage import DiskSource

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class Port(Wire, frozen=True):
    container_port: Count = 0
    host_port: Count = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: Literal["TCP", "UDP", "SCTP"] = "TCP"


class RestartRule(Wire, frozen=True):
    action: str = ""


class Container(Wire, frozen=True):
    name: str = ""
    image: str = ""
    resources: Requirements = Requirements()
    ports: tuple[Port, ...] = ()
    restart_policy: str = ""
    restart_policy_rules: tuple[RestartRule, ...] = ()


class PreferredNodeTerm(Wire, frozen=True):
    weight: Count
    preference: NodeSelectorTerm = NodeSelectorTerm()


class NodeAffinity(Wire, frozen=True):
    required: NodeSelector | None = field(default=None, name=REQUIRED)
    preferred: tuple[PreferredNodeTerm, ...] = field(default=(), name=PREFERRED)


class PodAffinityTerm(Wire, frozen=True):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class PreferredPodTerm(Wire, frozen=True):
    weight: Count
    pod_affinity_term: PodAffinityTerm


class PodAffinity(Wire, frozen=True):
    required: tuple[PodAffinityTerm, ...] = field(default=(), name=REQUIRED)
    preferred: tuple[PreferredPodTerm, ...] = field(default=(), name=PREFERRED)


class Affinity(Wire, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()


class SpreadConstraint(Wire, frozen=True):
    topology_key: str
    max_skew: Count = 1
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"] = "DoNotSchedule"
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    min_domains: Count = 1
    node_affinity_policy: Literal["Honor", "Ignore"] = "Honor"
    node_taints_policy: Literal["Honor", "Ignore"] = "Ignore"


class Toleration(Wire, frozen=True):
    key: str = ""
    operator: Literal["Equal", "Exists", "Gt", "Lt"] = "Equal"
    value: str = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""


class ClaimSource(Wire, frozen=True):
    claim_name: str


class EphemeralSource(Wire, frozen=True):
    """Its claim template is the controller's business."""


class PodVolume(DiskSource, frozen=True):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: EphemeralSource | None = None


class PodResourceClaim(Wire, frozen=True):
    """An entry of the spec's `resourceClaims`, or of the status that names the claim made for one."""

    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class NativeGroup(Wire, frozen=True):
    """A pod's place in a PodGroup of Kubernetes' own: `schedulingGroup` from 1.36, and `workloadRef` in 1.35."""


class PodSpec(Wire, frozen=True):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Requirements = Requirements()
    overhead: Quantities = {}
    scheduler_name: str = ""
    priority: Int32 | None = None
    priority_class_name: str = ""
    preemption_policy: PreemptionPolicy = "PreemptLowerPriority"
    active_deadline_seconds: Count | None = None
    host_network: bool = False
    host_users: bool = True
    node_selector: dict[str, str] = {}
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    resource_claims: tuple[PodResourceClaim, ...] = ()
    volumes: tuple[PodVolume, ...] = ()
    scheduling_gates: tuple[Named, ...] = ()
    node_name: str = ""
    scheduling_group: NativeGroup | None = None
    workload_ref: NativeGroup | None = None


class PodCondition(Wire, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    last_transition_time: Instant | None = None


class ContainerStatus(Wire, frozen=True):
    name: str = ""
    resources: Requirements | None = None
    allocated_resources: Quantities = {}


class PodStatus(Wire, frozen=True):
    phase: PodPhase = "Pending"
    conditions: tuple[PodCondition, ...] = ()
    start_time: Instant | None = None
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resources: Requirements | None = None
    allocated_resources: Quantities = {}
    nominated_node_name: str = ""
    resize: str = ""
    resource_claim_statuses: tuple[PodResourceClaim, ...] = ()
    extended_resource_claim_status: PodResourceClaim = PodResourceClaim()


class Pod(ApiObject, frozen=True):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()
