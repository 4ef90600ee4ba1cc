"""Makes up containers that add up to a shape, which keeps only the sums of the real ones."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from ....events.pods import CardRequest, Shape
from ....events.quantity import UNIT, parse_amount
from ....events.resources import Resources, add_up
from ..demand import ASSUMED, CARD_RESOURCES
from ..wire import pods as wire
from ..wire.common import Requirements
from . import parts

_ASSUMED = {name: parse_amount(name, written) for name, written in ASSUMED.items()}
_CARD_COUNT, _CARD_MEMORY = CARD_RESOURCES["cards"], CARD_RESOURCES["memory"]


class _Share(NamedTuple):
    """One container's part of the pod's resources."""

    requests: Resources
    limits: Resources

    def written(self) -> Requirements:
        # A request that is left out would default to its limit.
        requests = dict.fromkeys(self.limits, 0) | self.requests
        return Requirements(parts.quantities(requests), parts.quantities(self.limits))


def write_containers(shape: Shape) -> tuple[tuple[wire.Container, ...], tuple[wire.Container, ...]]:
    """Return the containers, and an init container where they alone cannot come to the pod's requests."""
    shares = [_Share({}, {}) for _ in range(_containers_needed(shape))]
    init = _Share({}, {})
    names, own_limits = {*shape.requests, *shape.limits, *_ASSUMED}, _own_limits(shape)
    extended = set(CARD_RESOURCES.values()) if shape.container_limits is None else {n for n in names if "/" in n}
    for name in sorted(names - extended):
        _share_out(name, shape, shares, init)
    for share, limits in zip(shares, own_limits, strict=False):
        share.limits.update(limits)
    _share_out_extended(sorted(extended), shape, shares, init)

    ports = tuple(wire.Port(each.port, each.port, each.ip, parts.choice(each.protocol)) for each in shape.ports)
    containers = tuple(
        wire.Container(f"c{index}", image or "", share.written(), ports if index == 0 else ())
        for index, (share, image) in enumerate(zip_longest(shares, shape.images))
    )
    if not (init.requests or init.limits):
        return containers, ()
    init = init._replace(requests=dict.fromkeys(_ASSUMED, 0) | init.requests)
    return containers, (wire.Container("init", resources=init.written()),)


def _silent(name: str, shape: Shape) -> tuple[int, int]:
    """Return how many containers must leave the resource out for `implied` to result, and what the first then asks."""
    request, implied = shape.requests.get(name, 0), shape.implied.get(name, 0)
    if not implied:
        return 0, request
    count = -(-implied // _ASSUMED[name])
    return count, max(0, request + implied - count * _ASSUMED[name])


def _containers_needed(shape: Shape) -> int:
    needed = max(1, len(shape.images), len(_own_limits(shape)))
    for name in _ASSUMED:
        silent, asked = _silent(name, shape)
        needed = max(needed, silent + bool(asked or name in shape.limits))
    return needed


def _share_out(name: str, shape: Shape, shares: list[_Share], init: _Share) -> None:
    silent, asked = _silent(name, shape)
    if name in _ASSUMED:
        for share in shares[: len(shares) - silent]:
            share.requests[name] = 0
    if asked:
        shares[0].requests[name] = asked
    if asked < shape.requests.get(name, 0):
        init.requests[name] = shape.requests[name]
    if name in shape.limits:
        shares[0].limits[name] = shape.limits[name]


def _own_limits(shape: Shape) -> Sequence[Resources]:
    """Return the limits that must stand on separate containers."""
    if shape.container_limits is not None:
        return shape.container_limits
    all_counted = sum(card.cards for card in shape.cards) * UNIT <= shape.limits.get(_CARD_COUNT, 0)
    return [_card_limits(card, all_counted) for card in shape.cards]


def _share_out_extended(names: Sequence[str], shape: Shape, shares: list[_Share], init: _Share) -> None:
    in_containers = add_up(share.limits for share in shares)
    for name in names:
        request, limit = shape.requests.get(name, 0), shape.limits.get(name, 0)
        if request == limit == in_containers.get(name, 0):
            for share in shares:
                if name in share.limits:
                    share.requests[name] = share.limits[name]
        else:
            init.requests[name], init.limits[name] = request, limit


def _card_limits(card: CardRequest, counted: bool) -> Resources:
    limits = {name: getattr(card, field) * UNIT for field, name in CARD_RESOURCES.items() if getattr(card, field)}
    if card.cards == 1 and not counted:  # One card is what a limit on memory alone asks for.
        del limits[_CARD_COUNT]
        limits.setdefault(_CARD_MEMORY, 0)
    return limits
