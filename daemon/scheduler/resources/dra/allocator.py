"""Chooses devices for a pod's claims on one node, in the order in which kube-scheduler does.

The search is depth first, over combinations of devices, and the first solution wins. It counts its steps, whatever
the memos already hold, so that it gives up at the same point in every replay.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from .....events.devices import (
    MOST_DEVICES,
    AllocatedDevice,
    Allocation,
    Amount,
    Capacity,
    ClaimSpec,
    Constraint,
    DeviceClass,
    DeviceId,
    DeviceRequest,
)
from .....events.selectors import NodeTerm, Requirement
from .....projections.dra.inventory import Stock
from .....projections.dra.pools import Offer, Pool, Usage, Verdict

MOST_STEPS = 20_000
"""For one pod on one node. A step is about one look at one device."""

_MOST_ALTERNATIVES = 8
_BLOCKING_TAINTS = ("NoSchedule", "NoExecute")


class Pick(NamedTuple):
    request: DeviceRequest
    offer: Offer
    consumed: tuple[Amount, ...]


class Outcome(NamedTuple):
    """A solution has `picks`. An `error` stops the pod on every node. Otherwise the node refuses the pod."""

    picks: tuple[tuple[Pick, ...], ...] | None = None
    """For each claim."""
    score: int = 0
    """Higher for earlier alternatives."""
    steps: int = 0
    unmet: tuple[DeviceRequest, ...] = ()
    """The alternatives of the furthest request that the search came to."""
    error: str = ""

    @property
    def gave_up(self) -> bool:
        return self.steps > MOST_STEPS


class _Stop(Exception):
    """The search ends, with an error or for want of steps."""


def allocate(specs: Sequence[ClaimSpec], classes: Mapping[str, DeviceClass], stock: Stock, usage: Usage) -> Outcome:
    """`classes` holds every class that the claims name. Nothing that is passed in changes."""
    search = _Search(specs, classes, stock, usage)
    try:
        return search.run()
    except _Stop as stop:
        return Outcome(steps=search.steps, unmet=search.unmet, error=str(stop))


def allocation_of(picks: Sequence[Pick], node: str) -> Allocation:
    devices = tuple(
        AllocatedDevice(
            request=request.name,
            driver=offer.id[0],
            pool=offer.id[1],
            device=offer.id[2],
            admin=request.admin,
            shared=offer.device.shareable,
            consumed=consumed,
            conditions=offer.device.conditions,
            failure_conditions=offer.device.failure_conditions,
        )
        for request, offer, consumed in picks
    )
    offers = [pick.offer for pick in picks]
    if any(offer.device.binds_to_node or (offer.reach and offer.reach.node) for offer in offers):
        return Allocation(devices, (NodeTerm(fields=(Requirement("metadata.name", "In", (node,)),)),))
    # The API server allows a slice or a device only one term.
    terms = [term for offer in offers if offer.reach for term in offer.reach.terms or ()]
    labels = tuple(dict.fromkeys(rule for term in terms for rule in term.labels))
    fields = tuple(dict.fromkeys(rule for term in terms for rule in term.fields))
    return Allocation(devices, (NodeTerm(labels, fields),) if terms else None)


def selection(request: DeviceRequest, classes: Mapping[str, DeviceClass], offer: Offer) -> Verdict:
    """The class's selectors and then the request's, as far as the first that does not hold."""
    of_class, steps = classes[request.device_class].selectors, 0
    for index, expression in enumerate((*of_class, *request.selectors)):
        verdict = offer.verdict(expression)
        steps += verdict.steps
        if not verdict.matches:
            owner = f"class {request.device_class}" if index < len(of_class) else f"request {request.name}"
            return Verdict(False, steps, verdict.error and f"a selector of {owner} fails: {verdict.error}")
    return Verdict(True, steps)


def tolerated(request: DeviceRequest, offer: Offer) -> bool:
    blocking = (taint for taint in offer.device.taints if taint.effect in _BLOCKING_TAINTS)
    return all(any(each.tolerates(taint) for each in request.tolerations) for taint in blocking)


def consumption(request: DeviceRequest, offer: Offer) -> tuple[Amount, ...] | None:
    """What a request takes of a shareable device, or None if even the unused device is too small for it."""
    device = offer.device
    if not (request.capacity or device.shareable):
        return ()
    wanted = {each.name: each.value for each in request.capacity}
    if not wanted.keys() <= {each.name for each in device.capacity}:
        return None
    taken = []
    for capacity in device.capacity:
        amount = _rounded_up(wanted.get(capacity.name), capacity)
        if amount is None or amount > capacity.value:
            return None
        taken.append(Amount(capacity.name, amount))
    return tuple(taken) if device.shareable else ()


def _rounded_up(wanted: int | None, capacity: Capacity) -> int | None:
    policy = capacity.policy
    if wanted is None:
        return capacity.value if policy is None or policy.default is None else policy.default
    if policy is None:
        return wanted
    if policy.values:
        return next((value for value in policy.values if value >= wanted), None)
    least = policy.least or 0
    amount = max(wanted, least)
    if policy.step:
        amount += (least - amount) % policy.step
    return amount if policy.most is None or amount <= policy.most else None


class _Candidate(NamedTuple):
    """A device that no other pod keeps from a request. An `error` counts only if the search gets as far as it."""

    offer: Offer
    consumed: tuple[Amount, ...]
    error: str = ""


class _Claim:
    def __init__(self, spec: ClaimSpec) -> None:
        self.picks: list[Pick] = []
        self._constraints: list[tuple[Constraint, list[Hashable]]] = [(each, []) for each in spec.constraints]

    def constraints_on(self, request: DeviceRequest) -> list[tuple[Constraint, list[Hashable]]]:
        """Each with the values of the devices chosen so far."""
        names = (request.name, request.name.partition("/")[0])
        return [
            (constraint, values)
            for constraint, values in self._constraints
            if not constraint.requests or any(name in constraint.requests for name in names)
        ]


class _Search:
    def __init__(
        self, specs: Sequence[ClaimSpec], classes: Mapping[str, DeviceClass], stock: Stock, usage: Usage
    ) -> None:
        self.steps = 0
        self.unmet: tuple[DeviceRequest, ...] = ()
        self._specs = specs
        self._classes = classes
        self._stock = stock
        self._usage = usage
        self._claims = [_Claim(spec) for spec in specs]
        self._requests = [
            (claim, each) for claim, spec in zip(self._claims, specs, strict=True) for each in spec.requests
        ]
        self._candidates: dict[DeviceRequest, list[_Candidate]] = {}
        self._signatures: dict[DeviceId, Hashable] = {}
        self._chosen: Counter[DeviceId] = Counter()
        self._consumed: Counter[tuple[DeviceId, str]] = Counter()
        self._counters: dict[Pool, dict[tuple[str, str], int]] = {}

    def run(self) -> Outcome:
        """Each request has a generator of its solutions, which holds one solution's devices while it is suspended."""
        for _, alternatives in self._requests:
            for request in alternatives:
                if request.count is None:
                    self._candidates_for(request)  # Its errors count whether or not the search gets to it.
        solving: list[Iterator[int]] = []
        scores: list[int] = []
        furthest = -1
        while (depth := len(scores)) < len(self._requests):
            if depth == len(solving):
                solving.append(self._solutions(*self._requests[depth]))
            if depth > furthest:
                furthest, self.unmet = depth, self._requests[depth][1]
            if (score := next(solving[depth], None)) is not None:
                scores.append(score)
            elif depth:
                solving.pop()
                scores.pop()
            else:
                return Outcome(steps=self.steps, unmet=self.unmet)
        return Outcome(tuple(tuple(claim.picks) for claim in self._claims), sum(scores), self.steps)

    def _step(self, steps: int = 1) -> None:
        self.steps += steps
        if self.steps > MOST_STEPS:
            raise _Stop

    def _solutions(self, claim: _Claim, alternatives: Sequence[DeviceRequest]) -> Iterator[int]:
        """Yields the score of each."""
        for index, request in enumerate(alternatives):
            self._step()
            if len(claim.picks) + (request.count or 0) > MOST_DEVICES:
                continue
            candidates = self._candidates_for(request)
            count = request.count or len(candidates)
            if count and len(claim.picks) + count <= MOST_DEVICES:
                for _ in self._combinations(claim, request, candidates, count):
                    yield _MOST_ALTERNATIVES - index if "/" in request.name else 0

    def _combinations(
        self, claim: _Claim, request: DeviceRequest, candidates: Sequence[_Candidate], count: int
    ) -> Iterator[None]:
        if not count:
            yield
            return
        constraints = claim.constraints_on(request)
        tried: set[Hashable] = set()
        for index, (offer, consumed, error) in enumerate(candidates):
            self._step()
            if offer.id in self._chosen and not offer.device.shareable and not request.admin:
                continue
            if error:
                raise _Stop(error)
            if len(candidates) - index < count or (tried and self._signature(offer) in tried):
                continue
            pick = Pick(request, offer, consumed)
            if self._is_available(claim, pick) and _keeps(constraints, offer):
                self._take(claim, pick, constraints)
                yield from self._combinations(claim, request, candidates[index + 1 :], count - 1)
                self._give_back(claim, pick, constraints)
                tried.add(self._signature(offer))

    def _candidates_for(self, request: DeviceRequest) -> list[_Candidate]:
        """For a request of all that match, they include the devices that are taken."""
        if (known := self._candidates.get(request)) is not None:
            return known
        wants_all = request.count is None
        if wants_all and self._stock.faulty:
            pool = self._stock.faulty[0]
            raise _Stop(f"request {request.name} asks for all devices, but the pool {pool} is {pool.fault}")
        candidates = self._candidates[request] = []
        for offer in self._stock.offers:
            self._step()
            if offer.id in self._usage.whole and not (wants_all or request.admin):
                continue
            matches, error = self._select(request, offer)
            if error and wants_all:
                raise _Stop(error)
            consumed = consumption(request, offer) if matches else None
            if error or consumed is not None:
                candidates.append(_Candidate(offer, consumed or (), error))
        return candidates

    def _select(self, request: DeviceRequest, offer: Offer) -> tuple[bool, str]:
        matches, steps, error = selection(request, self._classes, offer)
        self._step(steps)
        return matches, error

    def _signature(self, offer: Offer) -> Hashable:
        """Devices that are alike can stand in for each other, so where one led nowhere the others are skipped."""
        if offer.device.shareable or offer.device.consumes or offer.id in self._chosen:
            return offer.id
        if offer.id not in self._signatures:
            requests = [request for _, alternatives in self._requests for request in alternatives]
            self._step(len(requests))
            self._signatures[offer.id] = (
                self._usage.uses(offer.id),
                *((self._select(each, offer), consumption(each, offer), tolerated(each, offer)) for each in requests),
                *(offer.attribute(each.attribute) for spec in self._specs for each in spec.constraints),
            )
        return self._signatures[offer.id]

    def _is_available(self, claim: _Claim, pick: Pick) -> bool:
        request, offer, consumed = pick
        usage, device = self._usage, offer.device
        if device.taints and not tolerated(request, offer):
            return False
        if request.admin:
            if not device.shareable and any(each.offer is offer for each in claim.picks):
                return False
        elif offer.id in usage.whole or (offer.id in usage.shares and not device.shareable):
            return False
        for amount, capacity in zip(consumed, device.capacity, strict=False):
            key = (offer.id, amount.name)
            if amount.value + self._consumed[key] + (0 if request.admin else usage.consumed[key]) > capacity.value:
                return False
        if not self._draws_counters(offer):
            return True
        left = self._counters_left(offer.pool)
        return all(each.value <= left[each.counter_set, each.name] for each in device.consumes)

    def _draws_counters(self, offer: Offer) -> bool:
        """A device draws on its counters once, however many use it."""
        return bool(offer.device.consumes) and offer.id not in self._chosen and not self._usage.uses(offer.id)

    def _counters_left(self, pool: Pool) -> dict[tuple[str, str], int]:
        if pool not in self._counters:
            self._step(len(pool.offers))
            self._counters[pool] = counters_left(pool, self._usage)
        return self._counters[pool]

    def _take(self, claim: _Claim, pick: Pick, constraints: list[tuple[Constraint, list[Hashable]]]) -> None:
        self._charge(pick, +1)
        self._chosen[pick.offer.id] += 1
        claim.picks.append(pick)
        for constraint, values in constraints:
            values.append(pick.offer.attribute(constraint.attribute))

    def _give_back(self, claim: _Claim, pick: Pick, constraints: list[tuple[Constraint, list[Hashable]]]) -> None:
        for _, values in constraints:
            values.pop()
        claim.picks.pop()
        self._chosen[pick.offer.id] -= 1
        if not self._chosen[pick.offer.id]:
            del self._chosen[pick.offer.id]
        self._charge(pick, -1)

    def _charge(self, pick: Pick, sign: int) -> None:
        offer = pick.offer
        for amount in pick.consumed:
            self._consumed[offer.id, amount.name] += sign * amount.value
        for each in offer.device.consumes if self._draws_counters(offer) else ():
            self._counters_left(offer.pool)[each.counter_set, each.name] -= sign * each.value


def counters_left(pool: Pool, usage: Usage) -> dict[tuple[str, str], int]:
    left = dict(pool.counters)
    for offer in pool.offers:
        for each in offer.device.consumes if usage.uses(offer.id) else ():
            left[each.counter_set, each.name] -= each.value
    return left


def _keeps(constraints: list[tuple[Constraint, list[Hashable]]], offer: Offer) -> bool:
    for constraint, values in constraints:
        value = offer.attribute(constraint.attribute)
        if value is None or (value in values if constraint.distinct else values and value != values[0]):
            return False
    return True
