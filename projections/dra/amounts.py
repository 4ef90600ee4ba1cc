"""What claims count for in queues and on nodes, under Volcano's keys."""

from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce

from msgspec.structs import replace

from ...events.devices import AllocatedDevice, Amount, ClaimSpec, DeviceRequest, capacity_key, count_key
from ...events.pods import Shape, interned
from ...events.quantity import UNIT, from_thousandths
from ...events.resources import Amounts, Resources, add_up, lowest, plus


def of_request(request: DeviceRequest) -> Resources:
    """The least that it can be given."""
    return {} if request.admin else _amounts(request.device_class, request.capacity, request.count or 1)


@lru_cache(maxsize=2**10)
def at_least(spec: ClaimSpec) -> Amounts:
    """What any allocation of this claim counts for, whichever alternatives it takes."""
    return add_up(reduce(lowest, map(of_request, alternatives)) for alternatives in spec.requests if alternatives)


def of_devices(spec: ClaimSpec, devices: Iterable[AllocatedDevice]) -> Resources:
    """A share counts for the capacity that it consumes, and a whole device for what was asked of it."""
    requests = {request.name: request for alternatives in spec.requests for request in alternatives}
    asked = ((each, requests.get(each.request)) for each in devices if not each.admin)
    return add_up(
        _amounts(request.device_class, each.consumed or request.capacity, 1) for each, request in asked if request
    )


def _amounts(device_class: str, capacity: Sequence[Amount], count: int) -> Resources:
    amounts = {count_key(device_class): count * UNIT}
    for each in capacity:
        key = capacity_key(device_class, each.name)
        amounts[key] = count * from_thousandths(key, each.value)
    return amounts


def extended_spec(counts: Amounts) -> ClaimSpec:
    """The claim that serves extended resources: so many devices of each class, in requests named after the classes."""
    requests = (DeviceRequest(name=name, device_class=name, count=count) for name, count in sorted(counts.items()))
    return ClaimSpec(tuple((request,) for request in requests))


_SHAPES: dict[tuple[object, ...], Shape] = {}


def with_devices(shape: Shape, amounts: Amounts, devices: str, unsupported: tuple[str, ...] = ()) -> Shape:
    """The pod's own shape, with what its claims count for among its requests."""
    key = (shape.key, devices, unsupported, *sorted(amounts.items()))
    if key not in _SHAPES:
        if len(_SHAPES) >= 2**12:
            _SHAPES.clear()
        requests = dict(sorted(plus(shape.requests, amounts).items()))
        unsupported = (*shape.unsupported, *unsupported)
        _SHAPES[key] = interned(replace(shape, requests=requests, devices=devices, unsupported=unsupported))
    return _SHAPES[key]
