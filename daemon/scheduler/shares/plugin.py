"""What the proportion and capacity plugins have in common: ceilings, the enqueue vote, and shares."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Literal

from msgspec.structs import replace

from ....events.reasons import Cause, Reason
from ....events.resources import PODS, Amounts, Resources, add_up, base_of, excess, plus
from ....projections.nodes import Ints
from ....projections.past_use import PARTS
from ....projections.tasks import Task
from ..framework.backlog import Backlog
from ..framework.job import Job
from ..framework.limits import Breach, shortfall
from ..framework.plugin import Plugin
from ..framework.queues import QueueState
from ..framework.verdicts import POINT, Application, Limit, Preemptor, Refusal, Standing
from .kept import GUARANTEED, KeptCapacity
from .models import ModelLimits

WHOLE = 1 << 192
"""A share of 1. At this scale two different ratios of amounts never round to one integer, so they compare exactly."""

_ABSURD = 10
"""A guarantee of over this many times all that there is counts as a slip, and takes nothing from other queues."""

_DECISIVE = 10_000 * POINT
"""A score that outweighs the others at any usual weights."""


def limiting(amounts: Amounts) -> Resources:
    """As in Volcano, a queue never limits the number of pods."""
    kept = dict(amounts)
    kept.pop(PODS, None)
    return kept


def weight_of(queue: QueueState) -> int:
    return max(queue.spec.weight, 1)


def _largest_ratio(amounts: Amounts, divisor: Amounts) -> int:
    return max((amounts.get(name, 0) * WHOLE // n for name, n in divisor.items() if n), default=0)


def _taken(queue: QueueState, past_stuck: bool) -> tuple[Amounts, Amounts]:
    """For admission: what the queue's jobs hold and could not give up, and what they were promised."""
    promised = excess(queue.promised, queue.promised_to_stuck) if past_stuck else queue.promised
    return excess(queue.allocated, queue.elastic), promised


class Shares(Plugin):
    filters_victims_of = ("reclaim",)
    grants = "reclaim"

    def deserved(self, queue: QueueState) -> Amounts:
        raise NotImplementedError

    def divisor(self, queue: QueueState) -> Amounts:
        """What the queue's use is measured against."""
        return self.deserved(queue)

    def offers(self, preemptor: Preemptor, victims: Sequence[Task]) -> bool:
        raise NotImplementedError

    def protects(self, preemptor: Preemptor, victims: Sequence[Task]) -> bool:
        return not self.offers(preemptor, victims)

    @cached_property
    def _ceilings(self) -> dict[QueueState, Resources]:
        return {}

    @cached_property
    def _guaranteed(self) -> dict[QueueState | None, Resources]:
        return {}

    @cached_property
    def _unguaranteed(self) -> dict[QueueState | None, Resources]:
        """By parent: what the guarantees of its children leave."""
        return {}

    @cached_property
    def _shares(self) -> dict[QueueState, tuple[int, tuple[int, str]]]:
        return {}

    @cached_property
    def _limits(self) -> dict[QueueState, list[Limit]]:
        return {}

    def _whole(self, queue: QueueState) -> Amounts:
        """What the queue and its siblings divide. The root of a tree has no bound but its capability."""
        if not self.session.ledger.hierarchical:
            return self.session.cache.nodes.total
        return self.ceiling(queue.parent) if queue.parent else {}

    def guarantee(self, queue: QueueState) -> Resources:
        if not queue.spec.guarantee or not queue.sound:
            return {}
        whole = self._whole(queue)
        return {r: n for r, n in queue.spec.guarantee.items() if n and n <= _ABSURD * whole.get(r, n)}

    def ceiling(self, queue: QueueState) -> Resources:
        """The most that the queue can have: its capability, and what its siblings' guarantees leave."""
        if queue not in self._ceilings:
            most = self._left_by_guarantees(queue)
            if own := self.guarantee(queue):
                most = {r: n + own.get(r, 0) for r, n in most.items()}
            if queue.spec.capability:
                most = most | {r: min(n, most.get(r, n)) for r, n in queue.capability.items()}
            self._ceilings[queue] = most
        return self._ceilings[queue]

    def _left_by_guarantees(self, queue: QueueState) -> Resources:
        parent = queue.parent
        if parent not in self._unguaranteed:
            queues = self.session.ledger.queues
            siblings = (queues[name] for name in queues.tree.guaranteed)
            taken = self._guaranteed[parent] = add_up(self.guarantee(q) for q in siblings if q.parent is parent)
            self._unguaranteed[parent] = {r: max(n - taken.get(r, 0), 0) for r, n in self._whole(queue).items()}
        return self._unguaranteed[parent]

    def hard_limits(self, queue: QueueState) -> list[Limit]:
        """Capabilities come first, so that a wait is put down to the setting that causes it."""
        if queue not in self._limits:
            limits = [Limit(q, limiting(q.capability), Cause.CAPABILITY) for q in queue.lineage if q.capability]
            for level in queue.lineage:
                ceiling = limiting(self.ceiling(level))
                guarantees = GUARANTEED if self._guaranteed[level.parent] else ""
                if not self.session.ledger.hierarchical:
                    limits.append(
                        Limit(level, ceiling, Cause.SHARE, guarantees or "all of it", grows_with_cluster=True)
                    )
                elif guarantees and ceiling:
                    limits.append(Limit(level, ceiling, Cause.CAPABILITY, guarantees))
            self._limits[queue] = limits
        return self._limits[queue]

    @cached_property
    def _kept(self) -> KeptCapacity:
        return KeptCapacity(self.session, self._guarantee_in_cluster, self.ceiling)

    def _guarantee_in_cluster(self, queue: QueueState) -> Resources:
        """The root of a tree may have no bound that would show a slip, and the cluster has."""
        total = self.session.cache.nodes.total
        return {r: n for r, n in self.guarantee(queue).items() if n <= _ABSURD * total.get(r, n)}

    def has_scores(self, task: Task) -> bool:
        return bool(task.job) and self._kept.promises_to_others(self.session.job(task.job).queue)

    def scores(self, task: Task, rows: Ints) -> Iterator[tuple[str, Ints]]:
        """A pod goes where it leaves room for what running groups were promised, if it can."""
        if self.has_scores(task):
            capacity = self.session.capacity
            clear = capacity.fits(task.pod.shape, capacity.future - self._kept.likely_nodes())[rows]
            yield "clear of promised room", clear * _DECISIVE

    def shared_limits(self, queue: QueueState, promised_to: Job | None) -> Sequence[Limit]:
        return self._kept.limits_on_promise(promised_to) if promised_to else self._kept.limits(queue)

    def refusals(self, task: Task) -> Iterable[Refusal]:
        shape, flavors = task.pod.shape, self.session.switches.resource_flavors
        if task.job and (shape.cards or (flavors and not flavors.keys().isdisjoint(shape.requests))):
            return ModelLimits.of(self.session).refusals(task)
        return ()

    def base_of(self, resource: str) -> str | None:
        """The resource of which this is a model, if it is one."""
        return base_of(resource, self.session.switches.resource_flavors)

    def vote(self, application: Application) -> Reason | Literal[True] | None:
        session, job = self.session, application.job
        if application.reserving:
            return None
        session.ledger.post_promises()
        wanted = job.unused_minimum
        for limit in self.hard_limits(job.queue):
            queue, amounts = limit.queue, limit.amounts
            if limit.grows_with_cluster:
                if session.switches.elastic_cluster:
                    continue
                amounts = dict.fromkeys(wanted.keys() - {PODS}, 0) | dict(amounts)
            if short := shortfall(wanted, amounts, *_taken(queue, application.past_stuck)):
                return replace(Breach(limit, short).reason, more_nodes_help=limit.grows_with_cluster)
        return True

    def headroom(self, queue: QueueState, past_stuck: bool) -> Iterator[Amounts]:
        self.session.ledger.post_promises()
        for limit in self.hard_limits(queue):
            if not (limit.grows_with_cluster and self.session.switches.elastic_cluster):
                taken = plus(*_taken(limit.queue, past_stuck))
                yield {name: most - taken.get(name, 0) for name, most in limit.amounts.items()}

    def counts_pods(self, queue: QueueState) -> bool:
        """`pods` is no part of a share unless the queue names it: else every busy queue would seem full."""
        spec = queue.spec
        named = PODS in spec.capability or PODS in spec.deserved or PODS in spec.guarantee
        return named or not self.session.switches.entitlement_share

    def counted(self, queue: QueueState, amounts: Amounts) -> Resources:
        return dict(amounts) if self.counts_pods(queue) else limiting(amounts)

    def share(self, queue: QueueState) -> tuple[int, str]:
        """The queue's share in units of `WHOLE`, and the resource that sets it."""
        known = self._shares.get(queue)
        if known is None or known[0] != queue.version:
            allocated = queue.allocated
            shares = [(allocated.get(name, 0) * WHOLE // n, name) for name, n in self.divisor(queue).items() if n]
            known = self._shares[queue] = (queue.version, max(shares, default=(0, "")))
        return known[1]

    def rank_with_memory(self, level: QueueState, leaf: QueueState) -> tuple[bool, int]:
        """Those that can start a job within what they deserve go first. Then a past share counts as a present one."""
        present = _largest_ratio(level.allocated, self._measure(level))
        return (not self._is_owed(level, leaf), present + self._past_share(level))

    def _is_owed(self, level: QueueState, leaf: QueueState) -> bool:
        share, resource = self.share(level)
        if share >= WHOLE or not resource:
            return False
        backlog, deserved = Backlog.of(self.session), limiting(self.deserved(level))
        entries = (backlog.table.sheet.items[slot] for slot in backlog.slots_of(backlog.live, leaf))
        wishes = (entry.least or entry.record.min_resources or {} for entry in entries)
        return any(not shortfall(wanted, deserved, level.allocated) for wanted in wishes)

    @cached_property
    def _past_shares(self) -> dict[QueueState, int]:
        return {}

    def _past_share(self, queue: QueueState) -> int:
        if queue not in self._past_shares:
            average = self.session.cache.past_use.average(queue.name, self.session.now)
            self._past_shares[queue] = _largest_ratio(average, self._measure(queue)) // PARTS if average else 0
        return self._past_shares[queue]

    @cached_property
    def _measures(self) -> dict[QueueState, Amounts]:
        return {}

    def _measure(self, queue: QueueState) -> Amounts:
        """Its divisor or, if it deserves nothing, its part by weight among its siblings."""
        if queue not in self._measures:
            measure = self.divisor(queue)
            if not any(measure.values()):
                whole = self._measure(queue.parent) if queue.parent else limiting(self.session.cache.nodes.total)
                weights = self.session.ledger.queues.tree.weights_under.get(
                    queue.parent.name if queue.parent else None, 1
                )
                measure = {name: amount * weight_of(queue) // weights for name, amount in whole.items()}
            self._measures[queue] = measure
        return self._measures[queue]

    def standing(self, queue: QueueState) -> Standing:
        share, resource = self.share(queue)
        past = self._past_share(queue) / WHOLE if self.session.switches.usage_half_life else 0.0
        return Standing(share / WHOLE, resource, self.divisor(queue), self.deserved(queue), self.ceiling(queue), past)

    def keeps_guarantee(self, queue: QueueState, victims: Sequence[Task]) -> bool:
        guarantee = self.guarantee(queue)
        if not guarantee:
            return True
        taken = add_up(task.charge for task in victims)
        lacking = excess(guarantee, excess(queue.allocated, taken))
        return all(name not in taken and self.base_of(name) for name in lacking)
