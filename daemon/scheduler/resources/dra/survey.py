"""What the allocator says of a pod's claims on every node. Only nodes whose devices have changed are asked again."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from .....events.devices import ClaimSpec, DeviceRequest
from .....events.resources import Amounts, add_up
from .....projections.dra.amounts import of_devices
from .....projections.dra.inventory import Inventory, Stock
from .....projections.dra.pools import Usage
from .....projections.nodes import Ints, Mask, NodeTable
from ...framework.verdicts import Refusal
from .allocator import Outcome, allocate, allocation_of, consumption, counters_left, selection, tolerated

MOST_EXTRA_STEPS = 100_000
"""What one pod may spend on all nodes together, beyond the allowance that each node has for a plain search."""

_ALLOWANCE = 100
_ALLOWANCE_PER_DEVICE = 10
_MOST_SURVEYS = 64
_UNKNOWN = -1
_NO_USAGE = Usage()


class _Cause(NamedTuple):
    why: str
    eviction_helps: bool = False
    is_error: bool = False


_FITS = _Cause("")
_TOO_LONG = _Cause("the search for its devices takes too long")


class Survey:
    """It is kept from session to session. Its answers depend on the usage that it was last given, and on no history."""

    def __init__(self, specs: Sequence[ClaimSpec], inventory: Inventory, table: NodeTable, usage: Usage) -> None:
        self.specs = specs
        self._inventory = inventory
        self.stocks = _stocks(specs, inventory, table)
        self._outcomes = [Outcome()] * len(table)
        self.scores: Ints = np.zeros(len(table), np.int64)
        self._amounts: dict[tuple[tuple[str, int], ...], int] = {}
        self._amounts_of: Ints = np.full(len(table), _UNKNOWN, np.int64)
        self._extra_steps: Ints = np.zeros(len(table), np.int64)
        self._causes = {_FITS: 0, _TOO_LONG: 1}
        self._codes: Ints = np.zeros(len(table), np.int64)
        self._unused: dict[Stock, Outcome] = {}
        self._rows_of: dict[int, list[int]] = {}
        for row, stock in enumerate(self.stocks):
            for pool in {offer.pool.id for offer in stock.offers}:
                self._rows_of.setdefault(usage.place(pool), []).append(row)
        self._places: Ints = np.array(sorted(self._rows_of), np.int64)
        self._stamps = usage.stamps_at(self._places)
        self._stale = set(range(len(table)))
        self._masks: list[tuple[_Cause, Mask]] | None = None

    @staticmethod
    def of(specs: tuple[ClaimSpec, ...], inventory: Inventory, table: NodeTable, usage: Usage) -> "Survey":
        surveys: dict[tuple[int, tuple[ClaimSpec, ...]], Survey] = table.memo("device surveys", dict)
        key = (inventory.version, specs)
        survey = surveys.pop(key) if key in surveys else Survey(specs, inventory, table, usage)
        surveys[key] = survey
        if len(surveys) > _MOST_SURVEYS:
            del surveys[next(iter(surveys))]
        survey._catch_up(usage)
        return survey

    def solve(self, row: int, usage: Usage) -> Outcome:
        return allocate(self.specs, self._inventory.classes, self.stocks[row], usage)

    def outcome_on(self, row: int) -> Outcome:
        return Outcome() if self._is_beyond_budget(row) else self._outcomes[row]

    def by_amounts(self) -> Iterator[tuple[Amounts, Mask]]:
        """The nodes, by what the devices that the pod would get there count for."""
        for row in np.flatnonzero(self._amounts_of == _UNKNOWN).tolist():
            solved = zip(self.specs, self._outcomes[row].picks or (), strict=False)
            total = add_up(of_devices(spec, allocation_of(picks, "").devices) for spec, picks in solved)
            self._amounts_of[row] = self._amounts.setdefault(tuple(sorted(total.items())), len(self._amounts))
        for amounts, code in self._amounts.items():
            if (nodes := (self._amounts_of == code) & self._within_budget()).any():
                yield dict(amounts), nodes

    def _is_beyond_budget(self, row: int) -> bool:
        """Nodes are searched in order of name, until the pod has spent its steps."""
        return bool(self._extra_steps[:row].sum() > MOST_EXTRA_STEPS)

    def _within_budget(self) -> Mask:
        within: Mask = np.cumsum(self._extra_steps) - self._extra_steps <= MOST_EXTRA_STEPS
        return within

    def _catch_up(self, usage: Usage) -> None:
        stamps = usage.stamps_at(self._places)
        for place in self._places[stamps != self._stamps].tolist():
            self._stale.update(self._rows_of[place])
        self._stamps = stamps
        solved: dict[Stock, tuple[Outcome, _Cause, int]] = {}
        for row in sorted(self._stale):
            if self._is_beyond_budget(row):
                break
            stock = self.stocks[row]
            outcome, cause, steps = solved.get(stock) or solved.setdefault(stock, self._evaluate(row, usage))
            self._outcomes[row], self.scores[row] = outcome, outcome.score
            self._amounts_of[row] = _UNKNOWN
            self._codes[row] = self._causes.setdefault(cause, len(self._causes))
            self._extra_steps[row] = max(steps - _ALLOWANCE - _ALLOWANCE_PER_DEVICE * len(stock.offers), 0)
            self._stale.remove(row)
            self._masks = None

    def _evaluate(self, row: int, usage: Usage) -> tuple[Outcome, _Cause, int]:
        outcome, stock = self.solve(row, usage), self.stocks[row]
        if outcome.picks is not None:
            return outcome, _FITS, outcome.steps
        if outcome.error:
            return outcome, _Cause(outcome.error, is_error=True), outcome.steps
        if stock not in self._unused:
            self._unused[stock] = self.solve(row, _NO_USAGE)
        unused = self._unused[stock]
        if outcome.gave_up:
            cause = _TOO_LONG._replace(eviction_helps=unused.picks is not None)
        elif unused.picks is not None or unused.error:
            cause = _Cause(f"too few free {_devices_for(outcome.unmet)}", eviction_helps=True)
        else:
            cause = _Cause(f"{'too few matching' if stock.offers else 'no'} {_devices_for(unused.unmet)}")
        return outcome, cause, outcome.steps + unused.steps

    def refusals(self, usage: Usage) -> Iterator[tuple[Refusal, bool]]:
        """Each with whether it is an error, which Kubernetes holds against the pod and not against the node."""
        if self._masks is None:
            codes = np.where(self._within_budget(), self._codes, self._causes[_TOO_LONG])
            masks = ((cause, codes == code) for cause, code in sorted(self._causes.items()) if code)
            self._masks = [(cause, nodes) for cause, nodes in masks if nodes.any()]
        for cause, nodes in self._masks:
            numbers = None if cause.is_error or cause.why == _TOO_LONG.why else partial(self._numbers, usage)
            yield Refusal(nodes, cause.why, cause.eviction_helps, numbers=numbers), cause.is_error

    def _numbers(self, usage: Usage, row: int) -> str:
        stock = self.stocks[row]
        unmet = self.solve(row, usage).unmet
        parts = [self._account(request, stock, usage) for request in unmet]
        if sum(len(spec.requests) for spec in self.specs) > 1:
            parts.append("the pod's other requests need devices too")
        if constrained := sorted({each.attribute for spec in self.specs for each in spec.constraints}):
            parts.append(f"the claim constrains {' and '.join(constrained)}")
        return "; ".join([*parts, *(f"the pool {pool} is {pool.fault}" for pool in stock.faulty)])

    def _account(self, request: DeviceRequest, stock: Stock, usage: Usage) -> str:
        """What becomes of the node's devices of the request's class."""
        tally = dict.fromkeys(("free", "in use", "not selected", "too small", "tainted", "blocked by partitions"), 0)
        left = {pool: counters_left(pool, usage) for pool in {offer.pool for offer in stock.offers}}
        for offer in (offer for offer in stock.offers if self._inventory.belongs(offer, request.device_class)):
            device, consumed = offer.device, consumption(request, offer)
            taken = (usage.consumed[offer.id, each.name] + each.value for each in consumed or ())
            full = any(amount > each.value for amount, each in zip(taken, device.capacity, strict=False))
            draws = () if usage.uses(offer.id) else device.consumes
            findings = {
                "not selected": not selection(request, self._inventory.classes, offer).matches,
                "too small": consumed is None,
                "tainted": not tolerated(request, offer),
                "in use": not request.admin and (offer.id in usage.whole or full),
                "blocked by partitions": any(it.value > left[offer.pool][it.counter_set, it.name] for it in draws),
            }
            tally[next((finding for finding, holds in findings.items() if holds), "free")] += 1
        counts = ", ".join(f"{count} {finding}" for finding, count in tally.items() if count or finding == "free")
        return f"request {request.name} wants {request.count or 'all'}; of {sum(tally.values())} in its class, {counts}"


def _stocks(specs: Sequence[ClaimSpec], inventory: Inventory, table: NodeTable) -> list[Stock]:
    """Only the devices of the classes that are asked for, so that no other device's use is news."""
    classes = tuple(sorted({each.device_class for spec in specs for request in spec.requests for each in request}))

    def narrowed(stock: Stock) -> Stock:
        wanted = (each for each in stock.offers if any(inventory.belongs(each, name) for name in classes))
        return Stock(tuple(wanted), stock.faulty)

    key = ("device stocks", inventory.version, classes)
    return table.memo(key, lambda: [narrowed(inventory.stock(node)) for node in table.nodes])


def _devices_for(alternatives: Sequence[DeviceRequest]) -> str:
    classes = " or ".join(dict.fromkeys(each.device_class for each in alternatives))
    name = alternatives[0].name.partition("/")[0]
    return f"devices of class {classes}" + ("" if name == classes else f" for request {name}")
