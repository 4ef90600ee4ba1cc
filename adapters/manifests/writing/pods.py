"""Writes pods."""

from msgspec.structs import replace

from ....events.annotations import GROUP_NAME, ROLE
from ....events.cluster import RESTART_ALL_CONTAINERS, USER_NAMESPACE_ON_HOST_NETWORK
from ....events.pods import Pod, PodClaim, PodTerm, Shape, Spread
from ....events.time import SECOND
from ..shapes import NATIVE_GROUPS, RESTART_ALL
from ..wire import pods as wire
from ..wire.common import Named
from . import parts
from .containers import write_containers
from .storage import disk_source


def write_pod(pod: Pod) -> wire.Pod:
    annotations = pod.annotations | parts.given({GROUP_NAME: pod.group, ROLE: pod.role})
    metadata = parts.metadata(
        pod, labels=pod.labels, annotations=annotations, owner=pod.owner, terminating=pod.terminating
    )
    started = None if pod.scheduled is None else parts.instant(pod.scheduled)
    status = wire.PodStatus(
        pod.phase,
        start_time=started,
        nominated_node_name=pod.nominated_node,
        resource_claim_statuses=tuple(
            wire.PodResourceClaim(each.name, each.claim) for each in pod.resource_claims if each.template and each.claim
        ),
        extended_resource_claim_status=wire.PodResourceClaim(resource_claim_name=pod.extended_claim),
    )
    return wire.Pod(metadata, _spec(pod), status)


def _spec(pod: Pod) -> wire.PodSpec:
    shape = pod.shape
    containers, init_containers = write_containers(shape)
    if RESTART_ALL_CONTAINERS in shape.node_features:
        containers = (replace(containers[0], restart_policy_rules=(RESTART_ALL,)), *containers[1:])
    user_namespace = USER_NAMESPACE_ON_HOST_NETWORK in shape.node_features
    claims = [_claim(pod, claim, index) for index, claim in enumerate(pod.claims)]
    disks = [
        wire.PodVolume(name=f"disk-{index}", **disk_source(disk)) for index, disk in enumerate(shape.inline_volumes)
    ]
    return wire.PodSpec(
        containers=containers,
        init_containers=init_containers,
        scheduler_name=shape.scheduler,
        priority=shape.priority,
        priority_class_name=shape.priority_class,
        preemption_policy=parts.preemption_policy(shape.may_preempt),
        active_deadline_seconds=None if shape.deadline is None else shape.deadline // SECOND,
        host_network=user_namespace,
        host_users=not user_namespace,
        node_selector=shape.node_selector,
        affinity=_affinity(shape),
        tolerations=tuple(
            wire.Toleration(each.key, parts.choice(each.operator), each.value, parts.choice(each.effect))
            for each in shape.tolerations
        ),
        topology_spread_constraints=tuple(map(_spread, shape.spread)),
        resource_claims=tuple(
            wire.PodResourceClaim(each.name, "" if each.template else each.claim, each.template)
            for each in pod.resource_claims
        ),
        volumes=(*claims, *disks),
        scheduling_group=wire.NativeGroup() if NATIVE_GROUPS in pod.shape.unsupported else None,
        scheduling_gates=tuple(map(Named, pod.gates)),
        node_name=pod.node,
    )


def _claim(pod: Pod, claim: PodClaim, index: int) -> wire.PodVolume:
    if claim.ephemeral:
        return wire.PodVolume(name=claim.name.removeprefix(f"{pod.name}-"), ephemeral=wire.EphemeralSource())
    return wire.PodVolume(name=f"claim-{index}", persistent_volume_claim=wire.ClaimSource(claim.name))


def _affinity(shape: Shape) -> wire.Affinity | None:
    preferred = tuple(wire.PreferredNodeTerm(each.weight, parts.node_term(each.term)) for each in shape.preferred_nodes)
    affinity = wire.Affinity(
        wire.NodeAffinity(parts.node_selector(shape.required_nodes), preferred),
        _pod_affinity(shape.affinity),
        _pod_affinity(shape.anti_affinity),
    )
    return None if affinity == wire.Affinity() else affinity


def _pod_affinity(terms: tuple[PodTerm, ...]) -> wire.PodAffinity:
    return wire.PodAffinity(
        required=tuple(_pod_term(term) for term in terms if not term.weight),
        preferred=tuple(wire.PreferredPodTerm(term.weight, _pod_term(term)) for term in terms if term.weight),
    )


def _pod_term(term: PodTerm) -> wire.PodAffinityTerm:
    return wire.PodAffinityTerm(
        topology_key=term.topology_key,
        label_selector=parts.label_selector(term.selector),
        namespaces=term.namespaces,
        namespace_selector=parts.label_selector(term.namespace_selector),
    )


def _spread(spread: Spread) -> wire.SpreadConstraint:
    return wire.SpreadConstraint(
        topology_key=spread.topology_key,
        max_skew=spread.max_skew,
        when_unsatisfiable="DoNotSchedule" if spread.required else "ScheduleAnyway",
        label_selector=parts.label_selector(spread.selector),
        min_domains=spread.min_domains,
        node_affinity_policy="Honor" if spread.honor_affinity else "Ignore",
        node_taints_policy="Honor" if spread.honor_taints else "Ignore",
    )
