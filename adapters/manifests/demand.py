"""What a pod asks of a node, by kube-scheduler's arithmetic.

Sums are kept in thousandths and rounded at the end: two containers of 1.1Gi hold a byte less than twice one.
"""

from collections.abc import Callable
from functools import reduce
from typing import TypeAlias

from msgspec.structs import asdict

from ...events.cards import USUAL_NAMES
from ...events.pods import CardRequest
from ...events.quantity import from_thousandths, parse_amount, parse_thousandths
from ...events.resources import CPU, MEMORY, Resources, excess, highest
from .wire import pods as wire
from .wire.common import Quantities, Requirements

_Thousandths: TypeAlias = dict[str, int]

ASSUMED = {CPU: "100m", MEMORY: "200Mi"}
"""What scoring takes a container to use of a resource that it does not mention."""

CARD_RESOURCES: dict[str, str] = asdict(USUAL_NAMES)
"""By the field of CardRequest that each fills."""


def is_sidecar(init_container: wire.Container) -> bool:
    return init_container.restart_policy == "Always"


def resize_is_infeasible(status: wire.PodStatus) -> bool:
    for condition in status.conditions:
        if condition.type == "PodResizePending":
            return condition.reason == "Infeasible"
    return status.resize == "Infeasible"  # Where clusters before 1.33 say it.


class Demand:
    """The requests and limits of one pod, as its spec and its containers' statuses give them."""

    def __init__(self, spec: wire.PodSpec, status: wire.PodStatus) -> None:
        self._spec = spec
        self._status = status
        self._infeasible = resize_is_infeasible(status)
        resizable = {each.name for each in (*spec.containers, *filter(is_sidecar, spec.init_containers))}
        self._granted = {
            each.name: (each.resources, each.allocated_resources)
            for each in (*status.container_statuses, *status.init_container_statuses)
            if each.resources is not None and each.name in resizable
        }

    def requests(self) -> Resources:
        requests = _rounded(self._requested(assumed={}))
        requests.pop(CARD_RESOURCES["memory_percent"], None)  # A part of a card, which no node advertises.
        return requests

    def implied(self) -> Resources:
        assumed = _parsed(ASSUMED)
        if self._pod_level_requests():
            mentioned = self._requested(assumed={})
            assumed = {name: amount for name, amount in assumed.items() if name not in mentioned}
        return excess(_rounded(self._requested(assumed)), _rounded(self._requested(assumed={})))

    def limits(self) -> Resources:
        total = self._peak(self._limits_of) | _pod_level(self._spec.resources.limits)
        overhead = {name: amount for name, amount in _parsed(self._spec.overhead).items() if total.get(name)}
        return _rounded(_sum(total, overhead))

    def container_limits(self) -> tuple[Resources, ...] | None:
        """Return what `Shape.container_limits` holds."""
        total = {name: amount for name, amount in self.limits().items() if "/" in name}
        own = tuple(
            {name: from_thousandths(name, self._limits_of(container).get(name, 0)) for name in names}
            for container in self._spec.containers
            if (names := _extended_limits(container))
        )
        mentioned, usual = set(total).union(*own), set(CARD_RESOURCES.values())
        return None if mentioned <= usual or (own == (total,) and mentioned.isdisjoint(usual)) else own

    def _requested(self, assumed: _Thousandths) -> _Thousandths:
        total = self._peak(lambda container: assumed | self._requests_of(container))
        return _sum(total | self._pod_level_requests(), _parsed(self._spec.overhead))

    def _pod_level_requests(self) -> _Thousandths:
        """Beside pod-level limits, the API server fills in the containers' requests, else those limits."""
        resources = self._spec.resources
        defaults = _pod_level(resources.limits)
        if defaults:
            of_containers = self._peak(lambda container: _with_defaults(container.resources))
            defaults |= {name: of_containers[name] for name in (CPU, MEMORY) if name in of_containers}
        wanted = defaults | _pod_level(resources.requests)
        if self._status.resources is None:
            return wanted
        granted = highest(_parsed(self._status.resources.requests), _parsed(self._status.allocated_resources))
        return self._resized(wanted, {name: granted.get(name, amount) for name, amount in wanted.items()})

    def _peak(self, amounts_of: Callable[[wire.Container], _Thousandths]) -> _Thousandths:
        """Return the most that is in use at once: init containers run one by one, and sidecars stay on."""
        peak: _Thousandths = {}
        sidecars: _Thousandths = {}
        for container in self._spec.init_containers:
            running = _sum(sidecars, amounts_of(container))
            peak = highest(peak, running)
            if is_sidecar(container):
                sidecars = running
        return highest(peak, reduce(_sum, map(amounts_of, self._spec.containers), sidecars))

    def _requests_of(self, container: wire.Container) -> _Thousandths:
        wanted = _with_defaults(container.resources)
        if container.name not in self._granted:
            return wanted
        actual, allocated = self._granted[container.name]
        return self._resized(wanted, highest(_parsed(actual.requests), _parsed(allocated)))

    def _limits_of(self, container: wire.Container) -> _Thousandths:
        wanted = _parsed(container.resources.limits)
        if container.name not in self._granted:
            return wanted
        actual, _ = self._granted[container.name]
        return self._resized(wanted, _parsed(actual.limits))

    def _resized(self, wanted: _Thousandths, granted: _Thousandths) -> _Thousandths:
        return granted if self._infeasible else highest(wanted, granted)


def card_requests(spec: wire.PodSpec) -> tuple[CardRequest, ...]:
    """Return a request for each container that has a limit on shared GPUs."""
    return USUAL_NAMES.requests(map(_extended_limits, spec.containers))


def _extended_limits(container: wire.Container) -> Resources:
    return {name: parse_amount(name, each) for name, each in sorted(container.resources.limits.items()) if "/" in name}


def _parsed(quantities: Quantities) -> _Thousandths:
    return {name: parse_thousandths(written) for name, written in quantities.items()}


def _with_defaults(resources: Requirements) -> _Thousandths:
    return _parsed(resources.limits | resources.requests)


def _pod_level(quantities: Quantities) -> _Thousandths:
    return {
        name: amount
        for name, amount in _parsed(quantities).items()
        if name in (CPU, MEMORY) or name.startswith("hugepages-")
    }


def _sum(first: _Thousandths, second: _Thousandths) -> _Thousandths:
    """Add, and unlike `plus` keep zeros: a container that asks for 0 is assumed to use nothing."""
    return {name: first.get(name, 0) + second.get(name, 0) for name in first | second}


def _rounded(total: _Thousandths) -> Resources:
    return {name: from_thousandths(name, amount) for name, amount in sorted(total.items()) if amount}
