"""Slims device classes, resource slices and resource claims."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

from msgspec.structs import astuple

from ...events.devices import (
    AllocatedDevice,
    Allocation,
    Amount,
    Attribute,
    Capacity,
    CapacityPolicy,
    ClaimSpec,
    Constraint,
    Consumer,
    Counter,
    Device,
    DeviceClass,
    DeviceRequest,
    DeviceStatus,
    Reach,
    ResourceClaim,
    ResourceClaimTemplate,
    ResourceSlice,
)
from ...events.quantity import parse_thousandths
from ...events.selectors import Taint, Toleration
from . import parts
from .wire import devices as wire

EXTENDED_CLAIM = "resource.kubernetes.io/extended-resource-claim"


def slim_device_class(device_class: wire.DeviceClass) -> DeviceClass:
    return DeviceClass(
        **parts.identity(device_class.metadata),
        selectors=_expressions(device_class.spec.selectors),
        extended_resource=device_class.spec.extended_resource_name,
    )


def slim_slice(resource_slice: wire.ResourceSlice) -> ResourceSlice:
    spec = resource_slice.spec
    return ResourceSlice(
        **parts.identity(resource_slice.metadata),
        driver=parts.shared(spec.driver),
        pool=parts.shared(spec.pool.name),
        generation=spec.pool.generation,
        slice_count=spec.pool.resource_slice_count,
        reach=_reach(spec),
        devices=tuple(map(_device, spec.devices)),
        counters=_counters((each.name, each.counters) for each in spec.shared_counters),
    )


def _reach(reachable: wire.Reachable) -> Reach | None:
    if reachable.node_name:
        return Reach(node=parts.shared(reachable.node_name))
    if reachable.node_selector is not None:
        return Reach(terms=parts.node_terms(reachable.node_selector))
    return Reach() if reachable.all_nodes else None


def _device(device: wire.Device) -> Device:
    return Device(
        name=parts.shared(device.name),
        attributes=tuple(_attribute(name, value) for name, value in sorted(device.attributes.items())),
        capacity=tuple(_capacity(name, value) for name, value in sorted(device.capacity.items())),
        shareable=device.allow_multiple_allocations,
        taints=tuple(Taint(each.key, each.effect, each.value) for each in device.taints),
        consumes=_counters((each.counter_set, each.counters) for each in device.consumes_counters),
        reach=_reach(device),
        binds_to_node=device.binds_to_node,
        conditions=device.binding_conditions,
        failure_conditions=device.binding_failure_conditions,
    )


@lru_cache(maxsize=2**12)
def _attribute(name: str, written: wire.Attribute) -> Attribute:
    for value in (written.integer, written.boolean):
        if value is not None:
            return Attribute(name, value)
    return Attribute(name, written.version or written.string or "", is_version=bool(written.version))


@lru_cache(maxsize=2**12)
def _capacity(name: str, written: wire.Capacity) -> Capacity:
    policy = written.request_policy
    return Capacity(name, parse_thousandths(written.value), None if policy is None else _policy(policy))


def _policy(policy: wire.RequestPolicy) -> CapacityPolicy:
    bounds = policy.valid_range
    return CapacityPolicy(
        default=_thousandths(policy.default),
        values=tuple(sorted(map(parse_thousandths, policy.valid_values))),
        least=_thousandths(bounds.min) if bounds else None,
        most=_thousandths(bounds.max) if bounds else None,
        step=_thousandths(bounds.step) if bounds else None,
    )


def _thousandths(quantity: str | None) -> int | None:
    return None if quantity is None else parse_thousandths(quantity)


def _counters(sets: Iterable[tuple[str, Mapping[str, wire.Counter]]]) -> tuple[Counter, ...]:
    values = {(owner, name): each.value for owner, counters in sets for name, each in counters.items()}
    return tuple(Counter(owner, name, parse_thousandths(value)) for (owner, name), value in sorted(values.items()))


def slim_template(template: wire.ResourceClaimTemplate) -> ResourceClaimTemplate:
    return ResourceClaimTemplate(**parts.identity(template.metadata, namespaced=True), spec=_spec(template.spec.spec))


def slim_resource_claim(claim: wire.ResourceClaim) -> ResourceClaim:
    metadata, status = claim.metadata, claim.status
    allocation = None if status.allocation is None else _allocation(status.allocation)
    return ResourceClaim(
        **parts.identity(metadata, namespaced=True),
        spec=_spec(claim.spec),
        allocation=allocation,
        consumers=tuple(Consumer(each.name, each.uid, parts.shared(each.resource)) for each in status.reserved_for),
        statuses=_statuses(status.devices, allocation) if allocation else (),
        owner=parts.controller(metadata),
        extended=metadata.annotations.get(EXTENDED_CLAIM) == "true",
        terminating=metadata.deletion_timestamp is not None,
    )


def _spec(spec: wire.ResourceClaimSpec) -> ClaimSpec:
    constraints = (
        Constraint(each.match_attribute or each.distinct_attribute, not each.match_attribute, each.requests)
        for each in spec.devices.constraints
        if each.match_attribute or each.distinct_attribute
    )
    return _shared_spec(ClaimSpec(tuple(map(_alternatives, spec.devices.requests)), tuple(constraints)))


@lru_cache(maxsize=2**12)
def _shared_spec(spec: ClaimSpec) -> ClaimSpec:
    """Return the one copy that all the claims of a template share."""
    return spec


def _alternatives(request: wire.DeviceRequest) -> tuple[DeviceRequest, ...]:
    """A request of a form that is not known has none, so nothing satisfies it."""
    if request.exactly:
        return (_request(request.name, request.exactly),)
    return tuple(_request(f"{request.name}/{each.name}", each) for each in request.first_available)


def _request(name: str, request: wire.Request) -> DeviceRequest:
    return DeviceRequest(
        name=name,
        device_class=request.device_class_name,
        selectors=_expressions(request.selectors),
        count=None if request.allocation_mode == "All" else request.count or 1,
        admin=request.admin_access,
        tolerations=tuple(Toleration(*astuple(each)) for each in request.tolerations),
        capacity=_amounts(request.capacity.requests),
    )


def _allocation(allocation: wire.Allocation) -> Allocation:
    devices = tuple(
        AllocatedDevice(
            request=parts.shared(each.request),
            driver=parts.shared(each.driver),
            pool=parts.shared(each.pool),
            device=parts.shared(each.device),
            admin=each.admin_access,
            shared=bool(each.share_id),
            consumed=_amounts(each.consumed_capacity),
            conditions=each.binding_conditions,
            failure_conditions=each.binding_failure_conditions,
        )
        for each in allocation.devices.results
    )
    at = parts.instant(allocation.allocation_timestamp) if allocation.allocation_timestamp else None
    return Allocation(devices, parts.node_terms(allocation.node_selector), at)


def _statuses(reported: Iterable[wire.DeviceStatus], allocation: Allocation) -> tuple[DeviceStatus, ...]:
    """Return only the conditions that a bind waits for, so that a driver's other reports make no events."""
    awaited = {name for each in allocation.devices for name in (*each.conditions, *each.failure_conditions)}
    statuses = []
    for each in reported:
        if met := sorted(awaited & {it.type for it in each.conditions or () if it.status == "True"}):
            statuses.append(DeviceStatus(driver=each.driver, pool=each.pool, device=each.device, conditions=tuple(met)))
    return tuple(statuses)


def _expressions(selectors: Iterable[wire.DeviceSelector]) -> tuple[str, ...]:
    return tuple(parts.shared(selector.cel.expression) for selector in selectors)


def _amounts(quantities: Mapping[str, str]) -> tuple[Amount, ...]:
    return tuple(Amount(name, parse_thousandths(written)) for name, written in sorted(quantities.items()))
