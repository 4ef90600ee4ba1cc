"""Queues divide the cluster by weight, and what one does not ask for goes to the others."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

from ....events.reasons import Cause
from ....events.resources import PODS, Amounts, Resources, excess
from ....projections.tasks import Task
from ..framework.job import Job
from ..framework.plugin import Reads
from ..framework.queues import QueueState
from ..framework.verdicts import Limit, Preemptor
from ..shares.plugin import Shares, limiting, weight_of
from ..shares.usable import UsableCapacity

_PRECISION = 24
"""Binary places kept while dividing, so that the rounds' remainders do not add up to a visible error."""


class _Claim(NamedTuple):
    weight: int
    request: Amounts
    guarantee: Amounts
    ceiling: Amounts
    over_budget: bool


class Proportion(Shares):
    name = "proportion"
    reads = Reads.SIGNATURES

    @cached_property
    def _claims(self) -> dict[QueueState, _Claim]:
        ledger = self.session.ledger
        active = (queue for queue in ledger.queues.values() if queue.load.unfinished and queue.sound)
        return {
            q: _Claim(weight_of(q), ledger.request(q), self.guarantee(q), self.ceiling(q), q.over_budget)
            for q in active
        }

    @cached_property
    def _total(self) -> Amounts:
        return UsableCapacity.of(self.session).usable

    @cached_property
    def _divided(self) -> dict[QueueState, Resources]:
        deserved: dict[QueueState, Resources] = {queue: {} for queue in self._claims}
        for resource in sorted(self._total):
            for queue, amount in self._parts(resource, self._claims):
                if amount:
                    deserved[queue][resource] = amount
        return deserved

    def _parts(self, resource: str, claims: Mapping[QueueState, _Claim]) -> Iterable[tuple[QueueState, int]]:
        """What each queue that counts this resource deserves of it."""
        if resource == PODS and not any(map(self.counts_pods, claims)):
            return ()
        parts = zip(claims, _divide(resource, self._total[resource], claims.values()), strict=True)
        return parts if resource != PODS else [(queue, amount) for queue, amount in parts if self.counts_pods(queue)]

    @cached_property
    def _supposed(self) -> dict[Job, dict[QueueState, Resources]]:
        return {}

    def _divided_with(self, job: Job) -> dict[QueueState, Resources]:
        """The division if this job's minResources were asked for."""
        if job not in self._supposed:
            queue, request = job.queue, self.session.ledger.request(job.queue, supposing=job)
            claims = self._claims | {queue: self._claims[queue]._replace(request=request)}
            deserved = {each: dict(amounts) for each, amounts in self._divided.items()}
            for resource in self.counted(queue, job.unused_minimum).keys() & self._total.keys():
                for each, amount in self._parts(resource, claims):
                    deserved[each][resource] = amount
            self._supposed.clear()
            self._supposed[job] = deserved
        return self._supposed[job]

    def deserved(self, queue: QueueState) -> Amounts:
        """A queue that has spent its budget may use its part, and deserves only its guarantee."""
        job = self.session.ledger.supposed
        if queue.over_budget:
            return dict.fromkeys(self._divided.get(queue, ()), 0) | self.guarantee(queue)
        return (self._divided_with(job) if job else self._divided).get(queue, {})

    @cached_property
    def _weights(self) -> int:
        return sum(claim.weight for claim in self._claims.values())

    def divisor(self, queue: QueueState) -> Amounts:
        """What the queue is entitled to, which is more than it deserves while it asks for less."""
        deserved = self._divided.get(queue)
        if deserved is None or not self.session.switches.entitlement_share:
            return deserved or {}
        weight, ceiling = self._claims[queue].weight, self._claims[queue].ceiling
        total, weights = self.counted(queue, self._total), self._weights
        return {r: max(deserved.get(r, 0), min(ceiling[r], n * weight // weights)) for r, n in total.items()}

    def queue_rank(self, queue: QueueState) -> Any:
        remembers = self.session.switches.usage_half_life
        return (-queue.spec.priority, self.rank_with_memory(queue, queue) if remembers else self.share(queue)[0])

    @cached_property
    def _fair_limits(self) -> dict[QueueState, Limit]:
        return {}

    def _fair_limit(self, queue: QueueState) -> Limit:
        if queue not in self._fair_limits:
            nothing = dict.fromkeys(self.session.cache.nodes.total, 0)
            amounts = limiting(nothing | self._divided.get(queue, {}))
            self._fair_limits[queue] = Limit(queue, amounts, Cause.SHARE, grows_with_cluster=True, soft=True)
        return self._fair_limits[queue]

    def limits(self, queue: QueueState) -> Sequence[Limit]:
        return [*self.hard_limits(queue), self._fair_limit(queue)]

    def overused(self, queue: QueueState) -> Limit | None:
        limit = self._fair_limit(queue)
        used_up = all(amount <= queue.allocated.get(name, 0) for name, amount in limit.amounts.items())
        return limit if used_up and queue.allocated else None

    @cached_property
    def _best_off(self) -> dict[str, tuple[int, int, int]]:
        """For each resource: the amount and weight of the queue with the most for its weight, and what is left over."""
        best = {}
        for name, left in self._total.items():
            amount, weight = 0, 1
            for claim, deserved in zip(self._claims.values(), self._divided.values(), strict=True):
                part = deserved.get(name, 0)
                left -= part
                if part * weight > amount * claim.weight:
                    amount, weight = part, claim.weight
            best[name] = (amount, weight, left)
        return best

    def deserves(self, queue: QueueState, more: Amounts) -> bool:
        wanted = {name: queue.allocated.get(name, 0) + amount for name, amount in limiting(more).items()}
        if self.session.ledger.supposed:
            # Dividing again is costly, and no request lifts a queue past the best off by more than is left over.
            for name, amount in wanted.items():
                most, weight, left = self._best_off.get(name, (0, 1, 0))
                if (amount - max(left, 0) - 1) * weight > most * weight_of(queue):
                    return False
        deserved = self.deserved(queue)
        return all(amount <= deserved.get(name, 0) for name, amount in wanted.items())

    def may_reclaim(self, queue: QueueState, more: Amounts) -> bool:
        return self.deserves(queue, more)

    def may_lend(self, queue: QueueState) -> bool:
        return bool(self._borrowed(queue))

    def _borrowed(self, queue: QueueState) -> Resources:
        return excess(self.counted(queue, queue.allocated), self.deserved(queue))

    def offers(self, preemptor: Preemptor, victims: Sequence[Task]) -> bool:
        """Too much of a model counts only where the victim has that model, and the preemptor asks for it."""
        queue, contested = self.session.job(victims[0].job).queue, victims[0].charge.keys() & preemptor.task.charge
        borrows = any(name in contested or not self.base_of(name) for name in self._borrowed(queue))
        return borrows and (len(victims) == 1 or self.keeps_guarantee(queue, victims))


def _divide(resource: str, total: int, claims: Iterable[_Claim]) -> list[int]:
    """Queues that have spent their budgets get their guarantees, and divide what the others do not want."""
    asks, spent = [], []
    for weight, request, guarantee, ceiling, over_budget in claims:
        floor = guarantee.get(resource, 0)
        asks.append((weight, floor, max(min(request.get(resource, 0), ceiling[resource]), floor)))
        spent.append(over_budget)
    if not any(spent):
        return _fill(total, asks)
    first = _fill(
        total, [(w, floor, floor if last else want) for (w, floor, want), last in zip(asks, spent, strict=True)]
    )
    left = total - sum(part for part, last in zip(first, spent, strict=True) if not last)
    rest = iter(_fill(max(left, 0), list(compress(asks, spent))))
    return [next(rest) if last else part for part, last in zip(first, spent, strict=True)]


def _fill(total: int, asks: Sequence[tuple[int, int, int]]) -> list[int]:
    """Hand out what remains by weight, round after round, until it is gone or nobody wants more.

    Each ask is a weight, the least that it gets and the most that it wants.
    """
    if sum(want for _, _, want in asks) <= total:
        return [want for _, _, want in asks]
    remaining = total << _PRECISION
    unmet = dict(Counter(asks))  # Equal asks fare equally, so each is worked out once.
    given = dict.fromkeys(unmet, 0)
    while unmet and remaining > len(asks) << 8:
        round_total, weights = remaining, sum(weight * count for (weight, _, _), count in unmet.items())
        for ask, count in list(unmet.items()):
            weight, floor, want = ask
            grown = max(min(given[ask] + round_total * weight // weights, want << _PRECISION), floor << _PRECISION)
            remaining -= (grown - given[ask]) * count
            given[ask] = grown
            if grown >= want << _PRECISION:
                del unmet[ask]
    return [(given[ask] + (1 << _PRECISION - 8)) >> _PRECISION for ask in asks]
