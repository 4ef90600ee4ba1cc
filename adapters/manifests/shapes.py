"""Works out a pod's Shape, once for all the pods of a template."""

from collections.abc import Iterator
from functools import lru_cache

import msgspec
from msgspec.structs import astuple, replace

from ...events.cluster import RESTART_ALL_CONTAINERS, USER_NAMESPACE_ON_HOST_NETWORK
from ...events.pods import HostPort, InlineVolume, PodTerm, PreferredNodes, Shape, Spread, interned
from ...events.selectors import Labels, Requirement, Selector, Toleration
from ...events.time import SECOND
from . import parts
from .demand import Demand, card_requests, is_sidecar, resize_is_infeasible
from .wire import pods as wire
from .wire.common import LabelSelector, Wire

DEFAULT_SCHEDULER = "default-scheduler"
NATIVE_GROUPS = "Kubernetes' own PodGroups"
RESTART_ALL = wire.RestartRule("RestartAllContainers")


class _Template(Wire, frozen=True):
    """All that a shape depends on, and nothing that tells one pod of a template from the next."""

    spec: wire.PodSpec
    status: wire.PodStatus
    labels: Labels
    disks: tuple[InlineVolume, ...]


_ENCODER = msgspec.msgpack.Encoder()
_DECODER = msgspec.msgpack.Decoder(_Template)


def shape_of(pod: wire.Pod, disks: tuple[InlineVolume, ...]) -> Shape:
    spec, status, labels = pod.spec, pod.status, pod.metadata.labels
    template = _Template(
        replace(
            spec,
            volumes=(),
            scheduling_gates=(),
            node_name="",
            resource_claims=(),
        ),
        wire.PodStatus(
            container_statuses=status.container_statuses,
            init_container_statuses=status.init_container_statuses,
            resources=status.resources,
            allocated_resources=status.allocated_resources,
            resize="Infeasible" if resize_is_infeasible(status) else "",
        ),
        {key: labels[key] for key in _label_keys(spec) if key in labels},
        disks,
    )
    return _shape(_ENCODER.encode(template))


def _label_keys(spec: wire.PodSpec) -> Iterator[str]:
    """Yield the keys of the pod's own labels that its selectors take values from."""
    for constraint in spec.topology_spread_constraints:
        yield from constraint.match_label_keys
    if spec.affinity:
        for rules in (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity):
            for term in (*rules.required, *(each.pod_affinity_term for each in rules.preferred)):
                yield from term.match_label_keys + term.mismatch_label_keys


@lru_cache(maxsize=2**12)
def _shape(encoded_template: bytes) -> Shape:
    template = _DECODER.decode(encoded_template)
    spec, labels = template.spec, template.labels
    demand = Demand(spec, template.status)
    affinity = spec.affinity or wire.Affinity()
    shape = Shape(
        scheduler=spec.scheduler_name or DEFAULT_SCHEDULER,
        requests=demand.requests(),
        implied=demand.implied(),
        limits=demand.limits(),
        priority=spec.priority,
        priority_class=spec.priority_class_name,
        may_preempt=spec.preemption_policy != "Never",
        deadline=None if spec.active_deadline_seconds is None else spec.active_deadline_seconds * SECOND,
        node_selector=parts.shared_mapping(spec.node_selector),
        required_nodes=parts.node_terms(affinity.node_affinity.required),
        preferred_nodes=tuple(
            PreferredNodes(each.weight, parts.node_term(each.preference)) for each in affinity.node_affinity.preferred
        ),
        tolerations=tuple(Toleration(*fields) for fields in sorted(set(map(astuple, spec.tolerations)))),
        affinity=_pod_terms(affinity.pod_affinity, labels),
        anti_affinity=_pod_terms(affinity.pod_anti_affinity, labels),
        spread=tuple(_spread(constraint, labels) for constraint in spec.topology_spread_constraints),
        ports=tuple(sorted(set(_host_ports(spec)), key=astuple)),
        images=tuple(sorted(_tagged(each.image) for each in spec.init_containers + spec.containers if each.image)),
        inline_volumes=template.disks,
        cards=card_requests(spec),
        container_limits=demand.container_limits(),
        node_features=tuple(_node_features(spec)),
        unsupported=() if spec.scheduling_group is None and spec.workload_ref is None else (NATIVE_GROUPS,),
    )
    return interned(shape)


def _pod_terms(rules: wire.PodAffinity, labels: Labels) -> tuple[PodTerm, ...]:
    weighted = [(0, term) for term in rules.required]
    weighted += [(each.weight, each.pod_affinity_term) for each in rules.preferred if each.weight]
    return tuple(
        PodTerm(
            topology_key=term.topology_key,
            selector=_merged(term.label_selector, labels, term.match_label_keys, term.mismatch_label_keys),
            namespaces=tuple(sorted(set(term.namespaces))),
            namespace_selector=parts.selector(term.namespace_selector),
            weight=weight,
        )
        for weight, term in weighted
    )


def _spread(constraint: wire.SpreadConstraint, labels: Labels) -> Spread:
    return Spread(
        topology_key=constraint.topology_key,
        max_skew=constraint.max_skew,
        selector=_merged(constraint.label_selector, labels, constraint.match_label_keys),
        required=constraint.when_unsatisfiable == "DoNotSchedule",
        min_domains=constraint.min_domains,
        honor_affinity=constraint.node_affinity_policy == "Honor",
        honor_taints=constraint.node_taints_policy == "Honor",
    )


def _merged(
    written: LabelSelector | None, labels: Labels, same: tuple[str, ...], different: tuple[str, ...] = ()
) -> Selector | None:
    """Return the selector with the pod's own values added, unless the API server did so at the pod's creation."""
    selector = parts.selector(written)
    if selector is None:
        return None
    pinned = {rule.key for rule in selector if rule.operator == "In" and len(rule.values) == 1}
    added = [Requirement(key, "In", (labels[key],)) for key in same if key in labels and key not in pinned]
    added += [Requirement(key, "NotIn", (labels[key],)) for key in different if key in labels]
    return parts.in_order([*selector, *added])


def _host_ports(spec: wire.PodSpec) -> Iterator[HostPort]:
    for container in (*filter(is_sidecar, spec.init_containers), *spec.containers):
        for port in container.ports:
            if number := port.host_port or (port.container_port if spec.host_network else 0):
                yield HostPort(number, port.protocol, port.host_ip or "0.0.0.0")


def _node_features(spec: wire.PodSpec) -> Iterator[str]:
    if any(RESTART_ALL in each.restart_policy_rules for each in spec.init_containers + spec.containers):
        yield RESTART_ALL_CONTAINERS
    if spec.host_network and not spec.host_users:
        yield USER_NAMESPACE_ON_HOST_NETWORK


def _tagged(image: str) -> str:
    """Return an image's name as nodes list it. A colon before the last slash is a registry's port, not a tag."""
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"
