"""Writes device classes, resource slices and resource claims."""

from collections.abc import Iterable
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from ....events.devices import (
    Allocation,
    Amount,
    Attribute,
    Capacity,
    ClaimSpec,
    Counter,
    Device,
    DeviceClass,
    DeviceRequest,
    Reach,
    ResourceClaim,
    ResourceClaimTemplate,
    ResourceSlice,
)
from ....events.quantity import UNIT, to_quantity
from ....events.resources import MEMORY
from ..devices import EXTENDED_CLAIM
from ..wire import devices as wire
from . import parts


def write_device_class(device_class: DeviceClass) -> wire.DeviceClass:
    spec = wire.DeviceClassSpec(_selectors(device_class.selectors), device_class.extended_resource)
    return wire.DeviceClass(parts.metadata(device_class), spec)


def write_slice(resource_slice: ResourceSlice) -> wire.ResourceSlice:
    spec = wire.ResourceSliceSpec(
        **_reach(resource_slice.reach),
        driver=resource_slice.driver,
        pool=wire.Pool(resource_slice.pool, resource_slice.generation, resource_slice.slice_count),
        per_device_node_selection=resource_slice.reach is None,
        devices=tuple(map(_device, resource_slice.devices)),
        shared_counters=tuple(wire.CounterSet(*each) for each in _counter_sets(resource_slice.counters)),
    )
    return wire.ResourceSlice(parts.metadata(resource_slice), spec)


def _reach(reach: Reach | None) -> dict[str, Any]:
    if reach is None:
        return {}
    return {"node_name": reach.node, "node_selector": parts.node_selector(reach.terms), "all_nodes": reach == Reach()}


def _device(device: Device) -> wire.Device:
    return wire.Device(
        **_reach(device.reach),
        name=device.name,
        attributes={each.name: _attribute(each) for each in device.attributes},
        capacity={each.name: _capacity(each) for each in device.capacity},
        allow_multiple_allocations=device.shareable,
        taints=tuple(wire.DeviceTaint(each.key, each.effect, each.value) for each in device.taints),
        consumes_counters=tuple(wire.CounterConsumption(*each) for each in _counter_sets(device.consumes)),
        binds_to_node=device.binds_to_node,
        binding_conditions=device.conditions,
        binding_failure_conditions=device.failure_conditions,
    )


def _attribute(attribute: Attribute) -> wire.Attribute:
    match attribute.value:
        case bool(value):
            return wire.Attribute(boolean=value)
        case int(value):
            return wire.Attribute(integer=value)
        case text:
            return wire.Attribute(version=text) if attribute.is_version else wire.Attribute(string=text)


def _capacity(capacity: Capacity) -> wire.Capacity:
    if (policy := capacity.policy) is None:
        return wire.Capacity(_quantity(capacity.value))
    default, least, most, step = (
        None if each is None else _quantity(each) for each in (policy.default, policy.least, policy.most, policy.step)
    )
    bounds = None if least is None else wire.ValidRange(least, most, step)
    values = tuple(map(_quantity, policy.values))
    return wire.Capacity(_quantity(capacity.value), wire.RequestPolicy(default, values, bounds))


def _counter_sets(counters: Iterable[Counter]) -> Iterable[tuple[str, dict[str, wire.Counter]]]:
    sets: dict[str, dict[str, wire.Counter]] = {}
    for counter in counters:
        sets.setdefault(counter.counter_set, {})[counter.name] = wire.Counter(_quantity(counter.value))
    return sets.items()


def write_template(template: ResourceClaimTemplate) -> wire.ResourceClaimTemplate:
    spec = wire.ResourceClaimTemplateSpec(_spec(template.spec))
    return wire.ResourceClaimTemplate(parts.metadata(template), spec)


def write_resource_claim(claim: ResourceClaim) -> wire.ResourceClaim:
    annotations = {EXTENDED_CLAIM: "true"} if claim.extended else {}
    metadata = parts.metadata(claim, annotations=annotations, owner=claim.owner, terminating=claim.terminating)
    status = wire.ResourceClaimStatus(
        None if claim.allocation is None else write_allocation(claim.allocation, claim.uid),
        tuple(wire.Consumer(each.resource, each.name, each.uid) for each in claim.consumers),
        tuple(
            wire.DeviceStatus(
                each.driver, each.pool, each.device, tuple(wire.Condition(name, "True") for name in each.conditions)
            )
            for each in claim.statuses
        ),
    )
    return wire.ResourceClaim(metadata, _spec(claim.spec), status)


def _spec(spec: ClaimSpec) -> wire.ResourceClaimSpec:
    constraints = tuple(
        wire.Constraint(each.requests, *(("", each.attribute) if each.distinct else (each.attribute, "")))
        for each in spec.constraints
    )
    return wire.ResourceClaimSpec(wire.DeviceClaim(tuple(map(_alternatives, spec.requests)), constraints))


def _alternatives(alternatives: tuple[DeviceRequest, ...]) -> wire.DeviceRequest:
    if not alternatives:
        return wire.DeviceRequest("unknown")
    name, slash, _ = alternatives[0].name.partition("/")
    requests = tuple(map(_request, alternatives))
    return wire.DeviceRequest(name, first_available=requests) if slash else wire.DeviceRequest(name, requests[0])


def _request(request: DeviceRequest) -> wire.Request:
    return wire.Request(
        name=request.name.partition("/")[2],
        device_class_name=request.device_class,
        selectors=_selectors(request.selectors),
        allocation_mode="All" if request.count is None else "ExactCount",
        count=request.count or 1,
        admin_access=request.admin,
        tolerations=tuple(
            wire.DeviceToleration(each.key, parts.choice(each.operator), each.value, each.effect)
            for each in request.tolerations
        ),
        capacity=wire.CapacityRequirements(_amounts(request.capacity)),
    )


def write_allocation(allocation: Allocation, claim_uid: str) -> wire.Allocation:
    """The ID of a share is derived, so that writing an allocation twice writes the same."""
    results = tuple(
        wire.AllocationResult(
            each.request,
            *each.id,
            admin_access=each.admin,
            share_id=str(uuid5(NAMESPACE_OID, f"{claim_uid}/{index}")) if each.shared else "",
            consumed_capacity=_amounts(each.consumed),
            binding_conditions=each.conditions,
            binding_failure_conditions=each.failure_conditions,
        )
        for index, each in enumerate(allocation.devices)
    )
    at = None if allocation.at is None else parts.instant(allocation.at)
    return wire.Allocation(wire.AllocatedDevices(results), parts.node_selector(allocation.nodes), at)


def _selectors(expressions: Iterable[str]) -> tuple[wire.DeviceSelector, ...]:
    return tuple(wire.DeviceSelector(wire.Cel(expression)) for expression in expressions)


def _amounts(amounts: Iterable[Amount]) -> dict[str, str]:
    return {each.name: _quantity(each.value) for each in amounts}


def _quantity(thousandths: int) -> str:
    return f"{thousandths}m" if thousandths % UNIT else to_quantity(MEMORY, thousandths // UNIT)
