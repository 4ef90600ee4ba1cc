"""Dynamic Resource Allocation: the devices that drivers publish, and the claims that ask for them.

Quantities here are in thousandths. Opaque configuration is never kept, since it may hold secrets.
"""

from typing import ClassVar, TypeAlias

from .base import Object, Owner, Value
from .selectors import NodeTerm, Taint, Toleration
from .time import Millis

DeviceId: TypeAlias = tuple[str, str, str]
"""The driver, the pool and the device's name."""

MOST_DEVICES = 32
MOST_CONSUMERS = 256
"""The API server's limits for one claim."""

DRA = "DRA resource claims"
"""What Tephra is said to lack where the cluster does not serve these kinds, or its role may not read them."""

CLASS_RESOURCE = "deviceclass.resource.kubernetes.io/"
"""Followed by a class's name, it is an extended resource that the class serves."""


class Attribute(Value, frozen=True, array_like=True):
    name: str
    """As written. Without a domain, it belongs to the driver."""
    value: int | bool | str
    is_version: bool = False


class Amount(Value, frozen=True, array_like=True):
    """So much of one of a device's capacities."""

    name: str
    value: int


class CapacityPolicy(Value, frozen=True, kw_only=True):
    """How a request for part of a shared device is rounded up: to one of `values`, or to a step of a range."""

    default: int | None = None
    values: tuple[int, ...] = ()
    least: int | None = None
    most: int | None = None
    step: int | None = None


class Capacity(Value, frozen=True, array_like=True):
    name: str
    value: int
    policy: CapacityPolicy | None = None


class Counter(Value, frozen=True, array_like=True):
    """Part of a card that its partitions draw on: what the pool has, or what one device takes."""

    counter_set: str
    name: str
    value: int


class Reach(Value, frozen=True):
    """The nodes that can use a device: one by name, those that match a term, or with neither, all."""

    node: str = ""
    terms: tuple[NodeTerm, ...] | None = None


class Device(Value, frozen=True, kw_only=True):
    name: str
    attributes: tuple[Attribute, ...] = ()
    capacity: tuple[Capacity, ...] = ()
    shareable: bool = False
    taints: tuple[Taint, ...] = ()
    consumes: tuple[Counter, ...] = ()
    reach: Reach | None = None
    """It counts only if its slice has none."""
    binds_to_node: bool = False
    conditions: tuple[str, ...] = ()
    """What the driver must report as true before a pod that uses the device is bound."""
    failure_conditions: tuple[str, ...] = ()


class ResourceSlice(Object, frozen=True, kw_only=True, tag="resourceslice"):
    kind: ClassVar[str] = "resourceslice"

    driver: str = ""
    pool: str = ""
    generation: int = 0
    slice_count: int = 1
    """How many slices this generation of the pool has."""
    reach: Reach | None = None
    """None leaves it to each device."""
    devices: tuple[Device, ...] = ()
    counters: tuple[Counter, ...] = ()


class DeviceClass(Object, frozen=True, kw_only=True, tag="deviceclass"):
    kind: ClassVar[str] = "deviceclass"

    selectors: tuple[str, ...] = ()
    """CEL expressions, which must all hold."""
    extended_resource: str = ""


class DeviceRequest(Value, frozen=True, kw_only=True):
    name: str
    """`request`, or `request/alternative` for one of `firstAvailable`."""
    device_class: str
    selectors: tuple[str, ...] = ()
    count: int | None = 1
    """None asks for all the devices that match."""
    admin: bool = False
    tolerations: tuple[Toleration, ...] = ()
    capacity: tuple[Amount, ...] = ()


class Constraint(Value, frozen=True):
    """The devices of these requests, or of all, must have the same value of an attribute, or each another."""

    attribute: str
    distinct: bool = False
    requests: tuple[str, ...] = ()


class ClaimSpec(Value, frozen=True, cache_hash=True):
    requests: tuple[tuple[DeviceRequest, ...], ...] = ()
    """For each request, its alternatives in order of preference."""
    constraints: tuple[Constraint, ...] = ()


class AllocatedDevice(Value, frozen=True, kw_only=True):
    request: str
    driver: str
    pool: str
    device: str
    admin: bool = False
    shared: bool = False
    """The claim has only part of the device: what `consumed` says."""
    consumed: tuple[Amount, ...] = ()
    conditions: tuple[str, ...] = ()
    failure_conditions: tuple[str, ...] = ()

    @property
    def id(self) -> DeviceId:
        return self.driver, self.pool, self.device


class Allocation(Value, frozen=True):
    devices: tuple[AllocatedDevice, ...] = ()
    nodes: tuple[NodeTerm, ...] | None = None
    """Where the devices can be used. None is anywhere."""
    at: Millis | None = None

    def has_devices_of(self, other: "Allocation") -> bool:
        return sorted(each.id for each in self.devices) == sorted(each.id for each in other.devices)


class Consumer(Value, frozen=True):
    """What a claim is reserved for, in the claim's namespace."""

    name: str
    uid: str
    resource: str = "pods"


class DeviceStatus(Value, frozen=True, kw_only=True):
    """The binding conditions of an allocated device that its driver reports as true."""

    driver: str
    pool: str
    device: str
    conditions: tuple[str, ...] = ()


class ResourceClaim(Object, frozen=True, kw_only=True, tag="resourceclaim"):
    kind: ClassVar[str] = "resourceclaim"

    spec: ClaimSpec = ClaimSpec()
    allocation: Allocation | None = None
    consumers: tuple[Consumer, ...] = ()
    statuses: tuple[DeviceStatus, ...] = ()
    owner: Owner | None = None
    extended: bool = False
    """A scheduler made it, for the extended resources that its owner asks for."""
    terminating: bool = False

    def is_owned_by(self, pod: str, uid: str) -> bool:
        """A manifest that is written by hand may leave the owner's UID out."""
        return self.owner is not None and (self.owner.uid == uid if self.owner.uid else self.owner.name == pod)

    def reserved_for(self, uid: str) -> bool:
        return any(consumer.uid == uid for consumer in self.consumers)


class ResourceClaimTemplate(Object, frozen=True, kw_only=True, tag="resourceclaimtemplate"):
    """Only the claim controller reads it, so it matters to scenarios and not to sessions."""

    kind: ClassVar[str] = "resourceclaimtemplate"

    spec: ClaimSpec = ClaimSpec()


class PodResourceClaim(Value, frozen=True):
    """An entry of a pod's `resourceClaims`. A claim made from a template counts only if the pod owns it."""

    name: str
    claim: str = ""
    """In the pod's namespace. It is empty until the controller has made the template's claim."""
    template: str = ""


def is_extended_resource(resource: str) -> bool:
    """Whether a DeviceClass could serve this resource."""
    return resource.startswith(CLASS_RESOURCE) or ("/" in resource and "kubernetes.io/" not in resource)


def count_key(device_class: str) -> str:
    """The resource under which queues count a class's devices."""
    return f"deviceclass/{device_class}"


def capacity_key(device_class: str, capacity: str) -> str:
    """The resource under which queues count one capacity of a class's devices, such as their memory."""
    return f"{capacity}.deviceclass/{device_class}"


def is_count_key(resource: str) -> bool:
    return resource.startswith("deviceclass/")


def is_device_key(resource: str) -> bool:
    return is_count_key(resource) or ".deviceclass/" in resource
