"""Nodes, priority classes, budgets and quotas on the wire."""

from typing import Annotated, Literal

from msgspec import Meta

from .common import ApiObject, Int32, Int64, LabelSelector, PreemptionPolicy, Quantities, Wire


class Taint(Wire, frozen=True):
    key: str
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    value: str = ""


class NodeSpec(Wire, frozen=True):
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False


class NodeCondition(Wire, frozen=True):
    type: str = ""
    status: str = ""


class Image(Wire, frozen=True):
    names: tuple[str, ...] | None = None
    size_bytes: Int64 = 0


class NodeStatus(Wire, frozen=True):
    capacity: Quantities = {}
    allocatable: Quantities = {}
    conditions: tuple[NodeCondition, ...] = ()
    images: tuple[Image, ...] = ()
    declared_features: tuple[str, ...] = ()


class Node(ApiObject, frozen=True):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()


class NodeUsage(ApiObject, frozen=True):
    """No cluster serves this kind. Scenarios give measured load with it."""

    cpu: Annotated[int, Meta(ge=0, le=100)] = 0
    memory: Annotated[int, Meta(ge=0, le=100)] = 0


class PriorityClass(ApiObject, frozen=True):
    value: Int32 = 0
    global_default: bool = False
    preemption_policy: PreemptionPolicy = "PreemptLowerPriority"


class BudgetSpec(Wire, frozen=True):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None


class BudgetStatus(Wire, frozen=True):
    disruptions_allowed: Int32 = 0
    disrupted_pods: dict[str, str] = {}


class Budget(ApiObject, frozen=True):
    spec: BudgetSpec = BudgetSpec()
    status: BudgetStatus = BudgetStatus()


class QuotaAmounts(Wire, frozen=True):
    hard: Quantities = {}
    used: Quantities = {}


class Quota(ApiObject, frozen=True):
    spec: QuotaAmounts = QuotaAmounts()
    status: QuotaAmounts = QuotaAmounts()
