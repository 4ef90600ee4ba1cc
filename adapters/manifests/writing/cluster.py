"""Writes nodes, namespaces, priority classes, budgets and quotas."""

from ....events.cluster import Budget, Namespace, Node, NodeUsage, PriorityClass, Quota
from ..wire import cluster as wire
from ..wire.common import ApiObject
from . import parts


def write_node(node: Node) -> wire.Node:
    return wire.Node(
        parts.metadata(node, labels=node.labels, annotations=node.annotations),
        wire.NodeSpec(
            taints=tuple(wire.Taint(each.key, parts.choice(each.effect), each.value) for each in node.taints),
            unschedulable=node.cordoned,
        ),
        wire.NodeStatus(
            allocatable=parts.quantities(node.allocatable),
            conditions=(wire.NodeCondition("Ready", str(node.ready)),),
            images=tuple(wire.Image((name,), size) for name, size in node.images.items()),
            declared_features=node.features,
        ),
    )


def write_node_usage(usage: NodeUsage) -> wire.NodeUsage:
    return wire.NodeUsage(parts.metadata(usage), usage.cpu, usage.memory)


def write_namespace(namespace: Namespace) -> ApiObject:
    return ApiObject(parts.metadata(namespace, labels=namespace.labels))


def write_priority_class(priority: PriorityClass) -> wire.PriorityClass:
    policy = parts.preemption_policy(priority.may_preempt)
    return wire.PriorityClass(parts.metadata(priority), priority.value, priority.global_default, policy)


def write_budget(budget: Budget) -> wire.Budget:
    return wire.Budget(
        parts.metadata(budget),
        wire.BudgetSpec(parts.label_selector(budget.selector), budget.min_available, budget.max_unavailable),
        wire.BudgetStatus(budget.allowed, dict.fromkeys(budget.disrupted, parts.instant(budget.created))),
    )


def write_quota(quota: Quota) -> wire.Quota:
    return wire.Quota(
        parts.metadata(quota),
        spec=wire.QuotaAmounts(hard=parts.quantities(quota.hard)),
        status=wire.QuotaAmounts(used=parts.quantities(quota.used)),
    )
