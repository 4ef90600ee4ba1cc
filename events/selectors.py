"""Label selectors, node selectors, taints and tolerations, with Kubernetes' matching rules."""

import re
from collections.abc import Mapping
from typing import Literal, TypeAlias

from .base import Value

Labels: TypeAlias = dict[str, str]
Operator: TypeAlias = Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
POOL_LABELS = (
    "volcano.sh/nodegroup-name",
    "karpenter.sh/nodepool",
    "eks.amazonaws.com/nodegroup",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "pool",
    "nvidia.com/gpu.product",
    "node.kubernetes.io/instance-type",
)
"""The labels by which clusters usually name a pool of like nodes, the most telling first."""

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


class Requirement(Value, frozen=True):
    key: str
    operator: Operator
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Whether a label's value, or its absence, meets the requirement."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        return value is not None and len(self.values) == 1 and _compares(value, self.operator, self.values[0])

    def __str__(self) -> str:
        if self.operator in ("Exists", "DoesNotExist"):
            return self.key if self.operator == "Exists" else f"!{self.key}"
        if len(self.values) == 1:
            sign = {"In": "=", "NotIn": "!=", "Gt": ">", "Lt": "<"}[self.operator]
            return f"{self.key}{sign}{self.values[0]}"
        return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"


Selector: TypeAlias = tuple[Requirement, ...]
"""All must hold, so an empty selector matches everything. Where a selector may be None, None matches nothing."""


def selects(selector: Selector | None, labels: Mapping[str, str]) -> bool:
    return selector is not None and all(rule.accepts(labels.get(rule.key)) for rule in selector)


def selector_of(labels: Mapping[str, str]) -> Selector:
    """The selector that `matchLabels` stands for."""
    return tuple(Requirement(key, "In", (value,)) for key, value in sorted(labels.items()))


class NodeTerm(Value, frozen=True):
    """One alternative of a node affinity. `fields` select on `metadata.name`; an empty term matches nothing."""

    labels: Selector = ()
    fields: Selector = ()

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        if not (self.labels or self.fields):
            return False
        return selects(self.labels, labels) and selects(self.fields, {"metadata.name": name})


class Taint(Value, frozen=True):
    key: str
    effect: str
    value: str = ""

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


class Toleration(Value, frozen=True):
    """An empty key or effect stands for any."""

    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("Gt", "Lt"):
            return _compares(taint.value, self.operator, self.value)
        return self.operator == "Exists" or (self.operator == "Equal" and self.value == taint.value)


def _compares(value: str, operator: str, bound: str) -> bool:
    """Whether `value` is above (`Gt`) or below (`Lt`) the bound. Text that is no integer is neither."""
    if not (_INTEGER.fullmatch(value) and _INTEGER.fullmatch(bound)):
        return False
    return int(value) > int(bound) if operator == "Gt" else int(value) < int(bound)
