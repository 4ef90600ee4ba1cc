"""Arithmetic on sets of resources. Amounts are in the units of `quantity`; an absent one is zero."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from .quantity import format_amount

Resources: TypeAlias = dict[str, int]
Amounts: TypeAlias = Mapping[str, int]
"""Resources that the receiver only reads."""

CPU = "cpu"
MEMORY = "memory"
PODS = "pods"
GPU = "nvidia.com/gpu"
VGPU_MEMORY_PERCENTAGE = "volcano.sh/vgpu-memory-percentage"


def accumulate(total: Resources, amounts: Amounts, times: int = 1) -> None:
    """Add in place. Zeros are dropped, so that equal totals are equal whatever their history."""
    for resource, amount in amounts.items():
        if result := total.get(resource, 0) + amount * times:
            total[resource] = result
        else:
            total.pop(resource, None)


def add_up(parts: Iterable[Amounts]) -> Resources:
    total: Resources = {}
    for part in parts:
        accumulate(total, part)
    return total


def plus(first: Amounts, second: Amounts) -> Resources:
    total = dict(first)
    accumulate(total, second)
    return total


def excess(amounts: Amounts, over: Amounts) -> Resources:
    """What is left of `amounts` once `over` is taken away, never below zero."""
    return {name: left for name, amount in amounts.items() if (left := amount - over.get(name, 0)) > 0}


def highest(first: Amounts, second: Amounts) -> Resources:
    """The larger amount of each resource."""
    return {name: max(first.get(name, 0), second.get(name, 0)) for name in {**first, **second}}


def lowest(first: Amounts, second: Amounts) -> Resources:
    """The smaller amount of each resource that both have."""
    return {name: min(amount, second[name]) for name, amount in first.items() if name in second}


def flavor_of(resource: str, model: str) -> str:
    """The name under which queues count one model of a resource, such as `nvidia.com/gpu.h100`."""
    return f"{resource}.{model}"


def with_flavors(amounts: Amounts, flavors: Mapping[str, str], labels: Mapping[str, str]) -> Amounts:
    """The amounts, with each resource of `flavors` counted once more under the model that its label names."""
    models = {flavor_of(r, labels[key]): amounts[r] for r, key in flavors.items() if r in amounts and labels.get(key)}
    return {**amounts, **models} if models else amounts


def base_of(name: str, flavors: Iterable[str]) -> str | None:
    """The resource of which this is a model, if it is one."""
    return next((resource for resource in flavors if name.startswith(flavor_of(resource, ""))), None)


def is_quota_key(name: str) -> bool:
    """Whether this key of a group's minResources is meant for ResourceQuotas alone."""
    return name.startswith(("count/", "requests.", "limits."))


def is_node_resource(name: str) -> bool:
    """Whether a node could advertise this key of a group's minResources. Admission ignores the other keys."""
    if is_quota_key(name) or name == VGPU_MEMORY_PERCENTAGE:
        return False
    return "/" in name or name in (CPU, MEMORY, PODS, "ephemeral-storage") or name.startswith("hugepages-")


def format_resources(amounts: Amounts) -> str:
    return ", ".join(f"{name} {format_amount(name, amounts[name])}" for name in sorted(amounts))
