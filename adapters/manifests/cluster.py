"""Slims nodes, namespaces, priority classes, budgets and quotas."""

from contextlib import suppress

from ...events.cluster import NODE_FEATURES, Budget, Namespace, Node, NodeUsage, PriorityClass, Quota
from ...events.resources import CPU, MEMORY, Resources
from ...events.selectors import Taint
from . import parts
from .wire import cluster as wire
from .wire.common import ApiObject

NAMESPACE_NAME = "kubernetes.io/metadata.name"
_OVERSUBSCRIPTION = {CPU: "volcano.sh/oversubscription-cpu", MEMORY: "volcano.sh/oversubscription-memory"}


def slim_node(node: wire.Node) -> Node:
    status = node.status
    taints = {(taint.key, taint.effect, taint.value) for taint in node.spec.taints}
    images = {parts.shared(name): image.size_bytes for image in status.images for name in image.names or ()}
    return Node(
        **parts.identity(node.metadata),
        allocatable=_allocatable(node),
        labels=parts.shared_mapping(node.metadata.labels),
        annotations=parts.kept_annotations("node", node.metadata.annotations),
        taints=tuple(Taint(*taint) for taint in sorted(taints)),
        cordoned=node.spec.unschedulable,
        ready=all(each.status.lower() == "true" for each in status.conditions if each.type == "Ready"),
        images=dict(sorted(images.items())),
        features=tuple(feature for feature in NODE_FEATURES if feature in status.declared_features),
    )


def _allocatable(node: wire.Node) -> Resources:
    allocatable = parts.amounts(node.status.allocatable or node.status.capacity)
    for resource, annotation in _OVERSUBSCRIPTION.items():
        # Volcano's agent writes plain millicores and bytes. Anything else adds nothing, and costs us no node.
        with suppress(KeyError, ValueError, OverflowError):
            if (extra := int(float(node.metadata.annotations[annotation]))) > 0:
                allocatable[resource] = min(allocatable.get(resource, 0) + extra, 2**63 - 1)
    return allocatable


def slim_node_usage(usage: wire.NodeUsage) -> NodeUsage:
    return NodeUsage(**parts.identity(usage.metadata), cpu=usage.cpu, memory=usage.memory)


def slim_namespace(namespace: ApiObject) -> Namespace:
    metadata = namespace.metadata
    labels = metadata.labels | {NAMESPACE_NAME: metadata.name}
    return Namespace(**parts.identity(metadata), labels=parts.shared_mapping(labels))


def slim_priority_class(priority: wire.PriorityClass) -> PriorityClass:
    return PriorityClass(
        **parts.identity(priority.metadata),
        value=priority.value,
        global_default=priority.global_default,
        may_preempt=priority.preemption_policy != "Never",
    )


def slim_budget(budget: wire.Budget) -> Budget:
    return Budget(
        **parts.identity(budget.metadata, namespaced=True),
        selector=parts.selector(budget.spec.selector),
        min_available=budget.spec.min_available,
        max_unavailable=budget.spec.max_unavailable,
        allowed=budget.status.disruptions_allowed,
        disrupted=tuple(sorted(budget.status.disrupted_pods)),
    )


def slim_quota(quota: wire.Quota) -> Quota:
    return Quota(
        **parts.identity(quota.metadata, namespaced=True),
        hard=parts.amounts(quota.spec.hard or quota.status.hard),
        used=parts.amounts(quota.status.used),
    )
