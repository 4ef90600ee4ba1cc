"""What queues and namespaces have held over time: averages that fade, and what each budget has paid for.

Nothing here ticks. An account is brought forward when what it holds changes, and is worked out when it is read.
"""

from collections.abc import Iterable
from copy import copy
from typing import NamedTuple, TypeAlias

from msgspec.structs import replace

from ..events.annotations import BUDGET
from ..events.budgets import Budget, parse_budget
from ..events.memory import Average, Spending, UseMemory
from ..events.policy import Policy
from ..events.resources import Amounts, Resources, accumulate, excess, highest, plus
from ..events.time import DAY, HOUR, MINUTE, Millis
from .jobs import JobRecord
from .queue_tree import QueueTree

FAIRSHARE = "fairshare"
HALF_LIFE_MINUTES = "fairshare.halfLifeMinutes"
DEFAULT_HALF_LIFE_MINUTES = 240

PARTS = 1 << 20
"""An average counts in this many parts of an amount, so that a short time still moves it."""

_BITS = 64
_LN2 = 0xB17217F7D1CF79AB
"""The natural logarithm of 2, with `_BITS` binary places."""
_SPENDING_KEPT = 366 * DAY
"""After a budget was taken off, so that a slip in the annotation does not wipe out what was spent."""

_Holder: TypeAlias = tuple[str, str]
"""A queue and one of its namespaces, or with no namespace the queue and all beneath it."""


class _Holding(NamedTuple):
    queue: str
    namespace: str
    allocated: Amounts
    demand: Amounts


class Term(NamedTuple):
    """A budget's present period, and when it is spent if the queue goes on holding what it does."""

    start: Millis
    end: Millis
    spent_at: Millis


class PastUse:
    def __init__(self) -> None:
        self.budgets: dict[str, Budget] = {}
        self.faults: dict[str, str] = {}
        """By queue, why its budget cannot be read."""
        self.demands: dict[str, dict[str, Resources]] = {}
        """Under fairshare, what each namespace of each queue holds and waits for."""
        self.half_life: Millis | None = None
        self.namespace_half_life: Millis | None = None
        self.stale = True
        """Whether the policy or a queue has changed since `configure`."""
        self._lineages: dict[str, list[str]] = {}
        self._holdings: dict[str, _Holding] = {}
        self._held: dict[_Holder, Resources] = {}
        self._averages: dict[_Holder, Average] = {}
        self._spendings: dict[str, Spending] = {}
        self._terms: dict[str, Term] = {}

    @property
    def is_on(self) -> bool:
        return bool(self.half_life or self.namespace_half_life or self.budgets)

    def configure(self, policy: Policy, tree: QueueTree, jobs: Iterable[JobRecord], now: Millis) -> None:
        """Close the accounts under the old settings, and go on under the new."""
        self.load(self.save_as_of(now))
        self._holdings, self._held, self.demands, self.stale = {}, {}, {}, False
        self.half_life, self.namespace_half_life = policy.switches.usage_half_life, _namespace_half_life(policy)
        self._read_budgets(tree)
        kept = (each for each in self._spendings.values() if now - each.at < _SPENDING_KEPT)
        self._spendings = {each.queue: each for each in kept}
        if self.is_on:
            self._lineages = {name: [name, *each.ancestors] for name, each in tree.branches.items() if each.linked}
            for job in jobs:
                self.see(job, now)

    def _read_budgets(self, tree: QueueTree) -> None:
        self.budgets, self.faults = {}, {}
        for name, branch in tree.branches.items():
            try:
                if written := branch.spec.annotations.get(BUDGET):
                    self.budgets[name] = parse_budget(written)
            except ValueError as error:
                self.faults[name] = str(error)

    def see(self, job: JobRecord, now: Millis) -> None:
        """Follow a job that has changed, or has gone and is empty."""
        old, new = self._holdings.pop(job.key, None), self._holding_of(job)
        if new:
            self._holdings[job.key] = new
        for holding, sign in ((old, -1), (new, +1)) if old != new else ():
            if holding:
                self._post(holding, sign, now)

    def _holding_of(self, job: JobRecord) -> _Holding | None:
        demand: Amounts = {}
        if self.namespace_half_life:
            minimum = excess(job.min_resources or {}, job.allocated) if job.waits else {}
            demand = plus(job.allocated, highest(job.requested, minimum))
        if job.group is None or not (job.allocated or demand):
            return None
        return _Holding(job.queue, job.group.namespace, dict(job.allocated), demand)

    def _post(self, holding: _Holding, sign: int, now: Millis) -> None:
        queue, namespace, allocated, demand = holding
        holders = [(name, "") for name in self._lineages.get(queue, (queue,))]
        if self.namespace_half_life:
            holders.append((queue, namespace))
            demands = self.demands.setdefault(queue, {})
            accumulate(demands.setdefault(namespace, {}), demand, sign)
            if not demands[namespace]:
                del demands[namespace]
        for holder in holders if allocated else ():
            self._bring_forward(holder, now)
            accumulate(self._held.setdefault(holder, {}), allocated, sign)
            if not self._held[holder]:
                del self._held[holder]

    def _bring_forward(self, holder: _Holder, now: Millis) -> None:
        queue, namespace = holder
        if self._half_life_of(holder):
            self._averages[holder] = Average(queue, namespace, now, self.average(queue, now, namespace))
        if not namespace and queue in self.budgets:
            self._spendings[queue] = self.spending(queue, now)
            self._terms.pop(queue, None)

    def _half_life_of(self, holder: _Holder) -> Millis | None:
        return self.namespace_half_life if holder[1] else self.half_life

    def held(self, queue: str, namespace: str = "") -> Amounts:
        return self._held.get((queue, namespace), {})

    def namespaces(self, queue: str) -> list[str]:
        """Those that have used the queue or wait in it."""
        past = {namespace for name, namespace in self._averages if name == queue and namespace}
        return sorted(past.union(self.demands.get(queue, ())))

    def average(self, queue: str, now: Millis, namespace: str = "") -> Resources:
        """What it has held on average, in `PARTS`, where a moment counts half for each half-life that has passed."""
        known, half_life = self._averages.get((queue, namespace)), self._half_life_of((queue, namespace))
        if known is None or not half_life:
            return {}
        if now <= known.at:
            return known.amounts
        held, left = self.held(queue, namespace), _left_after(now - known.at, half_life)
        amounts = {name: n for name, amount in known.amounts.items() if (n := amount * left >> _BITS)}
        accumulate(amounts, {name: amount * PARTS * ((1 << _BITS) - left) >> _BITS for name, amount in held.items()})
        return amounts

    def spending(self, queue: str, now: Millis) -> Spending:
        """What a queue that has a budget has used in the present period."""
        start, _ = self.budgets[queue].period_around(now)
        known = self._spendings.get(queue) or Spending(queue, now, now, {})
        if known.since < start:
            known = Spending(queue, max(start, known.at), max(start, known.at), {})
        spent = dict(known.spent)
        accumulate(spent, self.held(queue), max(now - known.at, 0))
        return replace(known, at=max(now, known.at), spent=spent)

    def term(self, queue: str, now: Millis) -> Term:
        """Its `spent_at` is not after `now` if the budget is spent, and is `end` if the budget will last."""
        term = self._terms.get(queue)
        if term is None or not term.start <= now < term.end:
            budget, held = self.budgets[queue], self.held(queue)
            start, end = budget.period_around(now)
            known = self._spendings.get(queue)
            spending, times = self.spending(queue, max(start, known.at) if known else start), [end]
            for name, hours in budget.hours.items():
                if (left := hours * HOUR - spending.spent.get(name, 0)) <= 0:
                    times.append(start)
                elif name in held:
                    times.append(spending.at - -left // held[name])
            term = self._terms[queue] = Term(start, end, min(times))
        return term

    def save(self, now: Millis) -> UseMemory:
        """The accounts as they were last written, without those that have faded to nothing."""
        live = (
            average
            for holder, average in sorted(self._averages.items())
            if holder in self._held or not self._half_life_of(holder) or self.average(holder[0], now, holder[1])
        )
        return UseMemory(tuple(live), tuple(spending for _, spending in sorted(self._spendings.items())))

    def save_as_of(self, now: Millis) -> UseMemory:
        """The same with all brought forward, for a reader who will not know what is held."""
        later = copy(self)
        later._averages, later._spendings, later._terms = dict(self._averages), dict(self._spendings), {}
        later._held = {holder: dict(amounts) for holder, amounts in dict(self._held).items()}
        for holder in later._held:
            later._bring_forward(holder, now)
        return later.save(now)

    def load(self, memory: UseMemory) -> None:
        self._averages = {(each.queue, each.namespace): each for each in memory.averages}
        self._spendings = {each.queue: each for each in memory.spendings}
        self._terms = {}


def _namespace_half_life(policy: Policy) -> Millis | None:
    if (arguments := policy.arguments_of(FAIRSHARE)) is None:
        return None
    return max(int(arguments.get(HALF_LIFE_MINUTES, DEFAULT_HALF_LIFE_MINUTES) * MINUTE), 1)


def _left_after(elapsed: Millis, half_life: Millis) -> int:
    """2 to the power of -elapsed / half_life, with `_BITS` binary places. Floats could differ between machines."""
    halvings, rest = divmod(elapsed, half_life)
    exponent = _LN2 * rest // half_life
    growth, term, order = 0, 1 << _BITS, 0
    while term:
        growth, order = growth + term, order + 1
        term = (term * exponent >> _BITS) // order
    return (1 << 2 * _BITS) // growth >> halvings


def use_of(average: Amounts, half_life: Millis, unit: Millis) -> Resources:
    """The faded use that an average stands for, as amounts times this unit of time."""
    return {name: (amount * half_life << _BITS) // (_LN2 * PARTS * unit) for name, amount in average.items()}
