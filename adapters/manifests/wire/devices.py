"""Device classes, resource slices and resource claims on the wire."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, field

from .common import ApiObject, Count, Instant, Int64, NodeSelector, Quantity, Wire

_SignedInt64: TypeAlias = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]


class Cel(Wire, frozen=True):
    expression: str


class DeviceSelector(Wire, frozen=True):
    cel: Cel


class DeviceClassSpec(Wire, frozen=True):
    selectors: tuple[DeviceSelector, ...] = ()
    extended_resource_name: str = ""


class DeviceClass(ApiObject, frozen=True):
    spec: DeviceClassSpec = DeviceClassSpec()


class Attribute(Wire, frozen=True):
    integer: _SignedInt64 | None = field(default=None, name="int")
    boolean: bool | None = field(default=None, name="bool")
    string: str | None = None
    version: str | None = None


class ValidRange(Wire, frozen=True):
    min: Quantity
    max: Quantity | None = None
    step: Quantity | None = None


class RequestPolicy(Wire, frozen=True):
    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] = ()
    valid_range: ValidRange | None = None


class Capacity(Wire, frozen=True):
    value: Quantity
    request_policy: RequestPolicy | None = None


class Counter(Wire, frozen=True):
    value: Quantity


class CounterSet(Wire, frozen=True):
    name: str
    counters: dict[str, Counter] = {}


class CounterConsumption(Wire, frozen=True):
    counter_set: str
    counters: dict[str, Counter] = {}


class DeviceTaint(Wire, frozen=True):
    key: str
    effect: str
    value: str = ""


class Reachable(Wire, frozen=True, kw_only=True):
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False


class Device(Reachable, frozen=True, kw_only=True):
    name: str
    attributes: dict[str, Attribute] = {}
    capacity: dict[str, Capacity] = {}
    allow_multiple_allocations: bool = False
    taints: tuple[DeviceTaint, ...] = ()
    consumes_counters: tuple[CounterConsumption, ...] = ()
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()


class Pool(Wire, frozen=True):
    name: str = ""
    generation: Int64 = 0
    resource_slice_count: Int64 = 1


class ResourceSliceSpec(Reachable, frozen=True, kw_only=True):
    driver: str = ""
    pool: Pool = Pool()
    per_device_node_selection: bool = False
    devices: tuple[Device, ...] = ()
    shared_counters: tuple[CounterSet, ...] = ()


class ResourceSlice(ApiObject, frozen=True):
    spec: ResourceSliceSpec = ResourceSliceSpec()


class DeviceToleration(Wire, frozen=True):
    key: str = ""
    operator: Literal["Equal", "Exists"] = "Equal"
    value: str = ""
    effect: str = ""


class CapacityRequirements(Wire, frozen=True):
    entries = "requests"

    requests: dict[str, Quantity] = {}


class Request(Wire, frozen=True, kw_only=True):
    """A request's `exactly`, or one of its `firstAvailable`, which alone has a name."""

    name: str = ""
    device_class_name: str
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: Literal["ExactCount", "All"] = "ExactCount"
    count: Count = 1
    admin_access: bool = False
    tolerations: tuple[DeviceToleration, ...] = ()
    capacity: CapacityRequirements = CapacityRequirements()


class DeviceRequest(Wire, frozen=True):
    name: str
    exactly: Request | None = None
    first_available: tuple[Request, ...] = ()


class Constraint(Wire, frozen=True):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class DeviceClaim(Wire, frozen=True):
    requests: tuple[DeviceRequest, ...] = ()
    constraints: tuple[Constraint, ...] = ()


class ResourceClaimSpec(Wire, frozen=True):
    devices: DeviceClaim = DeviceClaim()


class AllocationResult(Wire, frozen=True):
    request: str
    driver: str
    pool: str
    device: str
    admin_access: bool = False
    share_id: str = field(default="", name="shareID")
    consumed_capacity: dict[str, Quantity] = {}
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()


class AllocatedDevices(Wire, frozen=True):
    results: tuple[AllocationResult, ...] = ()


class Allocation(Wire, frozen=True):
    devices: AllocatedDevices = AllocatedDevices()
    node_selector: NodeSelector | None = None
    allocation_timestamp: Instant | None = None


class Consumer(Wire, frozen=True):
    resource: str
    name: str
    uid: str = ""


class Condition(Wire, frozen=True):
    type: str
    status: str = ""


class DeviceStatus(Wire, frozen=True):
    driver: str
    pool: str
    device: str
    conditions: tuple[Condition, ...] | None = None


class ResourceClaimStatus(Wire, frozen=True):
    allocation: Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()
    devices: tuple[DeviceStatus, ...] = ()


class ResourceClaim(ApiObject, frozen=True):
    spec: ResourceClaimSpec = ResourceClaimSpec()
    status: ResourceClaimStatus = ResourceClaimStatus()


class ResourceClaimTemplateSpec(Wire, frozen=True):
    spec: ResourceClaimSpec = ResourceClaimSpec()


class ResourceClaimTemplate(ApiObject, frozen=True):
    spec: ResourceClaimTemplateSpec = ResourceClaimTemplateSpec()
