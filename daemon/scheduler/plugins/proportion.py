"""Queues divide the cluster by weight, and what one does not ask for goes to the others."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from ....events.reasons import Cause
from ....events.resources import PODS, Amounts, Resources
from ....projections.tasks import Task
from ..hooks import Bid, Limit
from ..job import Job
from ..ledger import QueueState
from ..shares import Shares, limiting

_PRECISION = 24
"""Binary places kept while dividing, so that the rounds' remainders do not add up to a visible error."""


class Proportion(Shares):
    name = "proportion"
    judges_gang_actions = False

    @cached_property
    def _active(self) -> list[QueueState]:
        return [queue for queue in self.session.ledger.queues.values() if queue.load.unfinished and queue.sound]

    @cached_property
    def _requests(self) -> dict[QueueState, Resources]:
        return {queue: self.session.ledger.request(queue) for queue in self._active}

    @cached_property
    def _divided(self) -> dict[QueueState, Resources]:
        requests = self._requests
        deserved: dict[QueueState, Resources] = {queue: {} for queue in requests}
        for resource in sorted(self.session.cache.nodes.total):
            for queue, amount in self._divide(resource, requests).items():
                if amount:
                    deserved[queue][resource] = amount
        return {queue: self.counted(queue, amounts) for queue, amounts in deserved.items()}

    def _divide(self, resource: str, requests: Mapping[QueueState, Amounts]) -> dict[QueueState, int]:
        """Hand out what remains by weight, round after round, until it is gone or nobody wants more."""
        floors = {queue: self.guarantee(queue).get(resource, 0) for queue in requests}
        wants = {
            queue: max(min(request.get(resource, 0), self.ceiling(queue)[resource]), floors[queue])
            for queue, request in requests.items()
        }
        total = self.session.cache.nodes.total[resource]
        if sum(wants.values()) <= total:
            return wants
        remaining, unmet = total << _PRECISION, list(requests)
        given = dict.fromkeys(requests, 0)
        while unmet and remaining > len(given) << 8:
            weights = sum(_weight(queue) for queue in unmet)
            round_total = remaining
            for queue in unmet:
                grown = given[queue] + round_total * _weight(queue) // weights
                grown = max(min(grown, wants[queue] << _PRECISION), floors[queue] << _PRECISION)
                remaining -= grown - given[queue]
                given[queue] = grown
            unmet = [queue for queue in unmet if given[queue] < wants[queue] << _PRECISION]
        return {queue: (amount + (1 << _PRECISION - 8)) >> _PRECISION for queue, amount in given.items()}

    @cached_property
    def _supposed(self) -> dict[Job, dict[QueueState, Resources]]:
        return {}

    def _divided_with(self, job: Job) -> dict[QueueState, Resources]:
        """The division if this job's minResources were asked for."""
        if job not in self._supposed:
            requests = self._requests | {job.queue: self.session.ledger.request(job.queue, supposing=job)}
            deserved = {queue: dict(amounts) for queue, amounts in self._divided.items()}
            for resource in self.counted(job.queue, job.unused_minimum).keys() & self.session.cache.nodes.total.keys():
                for queue, amount in self._divide(resource, requests).items():
                    if resource != PODS or self.counted(queue, {PODS: 1}):
                        deserved[queue][resource] = amount
            self._supposed.clear()
            self._supposed[job] = deserved
        return self._supposed[job]

    def deserved(self, queue: QueueState) -> Amounts:
        job = self.session.ledger.supposed
        return (self._divided_with(job) if job else self._divided).get(queue, {})

    @cached_property
    def _weights(self) -> int:
        return sum(_weight(queue) for queue in self._active)

    def divisor(self, queue: QueueState) -> Amounts:
        """What the queue is entitled to, which is more than it deserves while it asks for less."""
        deserved = self._divided.get(queue)
        if deserved is None or not self.session.switches.entitlement_share:
            return deserved or {}
        ceiling, total, weight = self.ceiling(queue), self.session.cache.nodes.total, _weight(queue)
        by_weight = {name: min(ceiling[name], n * weight // self._weights) for name, n in total.items()}
        return {name: max(deserved.get(name, 0), n) for name, n in self.counted(queue, by_weight).items()}

    def queue_rank(self, queue: QueueState) -> Any:
        return (-queue.spec.priority, self.share(queue)[0])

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
        for name, total in self.session.cache.nodes.total.items():
            amount, weight = 0, 1
            for queue, deserved in self._divided.items():
                if deserved.get(name, 0) * weight > amount * _weight(queue):
                    amount, weight = deserved[name], _weight(queue)
            best[name] = (amount, weight, total - sum(deserved.get(name, 0) for deserved in self._divided.values()))
        return best

    def deserves(self, queue: QueueState, more: Amounts) -> bool:
        wanted = {name: queue.allocated.get(name, 0) + amount for name, amount in limiting(more).items()}
        if self.session.ledger.supposed:
            # Dividing again is costly, and no request lifts a queue past the best off by more than is left over.
            for name, amount in wanted.items():
                most, weight, left = self._best_off.get(name, (0, 1, 0))
                if (amount - max(left, 0) - 1) * weight > most * _weight(queue):
                    return False
        deserved = self.deserved(queue)
        return all(amount <= deserved.get(name, 0) for name, amount in wanted.items())

    def may_reclaim(self, queue: QueueState, more: Amounts) -> bool:
        return self.deserves(queue, more)

    def may_lend(self, queue: QueueState) -> bool:
        deserved = self.deserved(queue)
        return any(amount > deserved.get(name, 0) for name, amount in self.counted(queue, queue.allocated).items())

    def offers(self, bid: Bid, victims: Sequence[Task]) -> bool:
        queue = self.session.job(victims[0].job).queue
        return self.may_lend(queue) and (len(victims) == 1 or self.keeps_guarantee(queue, victims))


def _weight(queue: QueueState) -> int:
    return max(queue.spec.weight, 1)
