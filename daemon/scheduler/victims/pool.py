"""The running pods that one waiting task might evict, and the order in which it takes them."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from ....events.resources import PODS, Amounts, flavor_of, plus
from ....events.time import Millis
from ....projections.evictable import RunningPods
from ....projections.nodes import LARGEST, Ints, Mask
from ....projections.tasks import Task
from ..fit.labels import domains
from ..framework.backlog import Backlog
from ..framework.hooks import VictimFilter
from ..framework.job import Job
from ..framework.queues import QueueState
from ..framework.session import Session, View
from ..framework.verdicts import EvictionRequest, Preemptor
from ..shares.models import loan_on
from .lost_work import LostWorkLimit
from .rules import Bundle, Rules

_T = TypeVar("_T")

_MOST_TIED = 64
"""Of victims that are equal in harm, plugins rank this many at a time."""


class Source(NamedTuple):
    """Where victims come from: an action's rules, and one of their tiers or with None any of them."""

    rules: Rules
    tier: int | None = None
    own: bool = False
    """They are the waiting job's own pods of lower priority."""


class Candidates(View):
    """The pods that each action might take, worked out once for all the jobs that ask between two decisions."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._as_of: object = None
        self._known: dict[Hashable, Any] = {}

    def for_request(self, rules: Rules, request: EvictionRequest, tier: int | None = None) -> RunningPods:
        """Every pod that the rules might give up for the request, and perhaps more."""
        session, queue = self.session, request.queue
        if rules.kind == "preempt":
            pods = self._once(queue, partial(session.cache.evictable.of_queues, [queue.name], session.evicted))
            key = (rules.action, tier, queue, request.priority, *plus(request.allocated, request.more).items())
            return self._once(key, lambda: pods.only(rules.candidates(request, pods, tier))) if len(pods.slot) else pods
        borrows = would_borrow(session, queue, request.more)
        return self._once((rules.action, tier, borrows, queue), partial(self._lent, rules, request, tier, borrows))

    def _lent(self, rules: Rules, request: EvictionRequest, tier: int | None, borrows: bool) -> RunningPods:
        session, table = self.session, self.session.cache.evictable
        pods = self._once("lent", lambda: table.of_queues((queue.name for queue in rules.lenders()), session.evicted))
        chosen = self._once((rules.action, tier), partial(rules.candidates, request, pods, tier))
        if borrows:
            chosen = chosen & ~self._once(
                rules.action, partial(_could_reclaim, session, pods, whole=rules.keeps_gangs_whole)
            )
        return pods.only(chosen & (pods.queue != table.queues.get(request.queue.name, 0)))

    def _once(self, key: Hashable, compute: Callable[[], _T]) -> _T:
        session = self.session
        if self._as_of != (state := (len(session.commands), len(session.evicted), session.ledger.supposed)):
            self._as_of, self._known = state, {}
        if key not in self._known:
            self._known[key] = compute()
        return cast(_T, self._known[key])


def candidates_for(rules: Rules, request: EvictionRequest, tier: int | None = None) -> RunningPods:
    return Candidates.of(rules.session).for_request(rules, request, tier)


def pods_for(rules: Rules, request: EvictionRequest, tier: int | None = None) -> RunningPods:
    """The candidates for the request, less those that a minimum run time protects."""
    session, pods = rules.session, candidates_for(rules, request, tier)
    if session.next_protection_end is None or not (protected := pods.protected(session.now)).any():
        return pods
    return pods.only(~protected)


def would_borrow(session: Session, queue: QueueState, more: Amounts) -> bool:
    """Whether others could reclaim from the queue once it had this much more."""
    if not queue.spec.reclaimable or session.tiers.deserves(queue, more):
        return False
    return any(plugin.deserved(queue).keys() & more.keys() - {PODS} for plugin in session.tiers.entitlements)


def _could_reclaim(session: Session, pods: RunningPods, *, whole: bool) -> Mask:
    """The pods whose queues would then be short of what they deserve, and could take their place straight back."""
    rest = (pods.job_allocated - pods.needs) * (pods.surplus == 0) if whole else 0
    could: Mask = np.logical_or.reduce((pods.needs > 0) & (Loans.of(session).of_pods(pods) <= rest))
    return could


class Loans(View):
    """What each queue holds beyond what it deserves, for the queues of the table of evictable pods."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.names = ["", *map(str, session.cache.evictable.queues)]
        self._beyond: Ints = np.zeros((len(session.capacity.table.resources), len(self.names)), np.int64)
        self._as_of: dict[int, object] = {}
        self._models = {r: domains(session.capacity.table, key) for r, key in session.switches.resource_flavors.items()}
        self._by_model = {r: np.zeros((len(m.values), len(self.names)), np.int64) for r, m in self._models.items()}

    def of_pods(self, pods: RunningPods) -> Ints:
        """For each pod's queue, laid out as `pods.needs` is. It is `LARGEST` where no deserved amount is set."""
        ledger, lines = self.session.ledger, self.session.capacity.table.lines
        for number in np.flatnonzero(np.bincount(pods.queue)).tolist():
            queue = ledger.queues[self.names[number]]
            if self._as_of.get(number) != (state := (queue.version, ledger.supposed)):
                self._as_of[number], column = state, [LARGEST] * len(lines)
                for plugin in self.session.tiers.entitlements:
                    for name, amount in plugin.deserved(queue).items():
                        if name in lines:
                            column[lines[name]] = max(min(queue.allocated.get(name, 0) - amount, LARGEST - 1), 0)
                self._beyond[:, number] = column
                for resource in self._models.keys() & lines.keys():
                    self._by_model[resource][:, number] = list(
                        self._on_models(queue, resource, column[lines[resource]])
                    )
        loans = self._beyond.take(pods.queue, axis=1)
        for resource in self._models.keys() & lines.keys():
            loans[lines[resource]] = self._by_model[resource][self._models[resource].of_row[pods.row], pods.queue]
        return loans

    def _on_models(self, queue: QueueState, resource: str, otherwise: int) -> Iterator[int]:
        """A pod's GPUs are judged by their model, where the queue deserves an amount of that."""
        deserved = {r: n for plugin in self.session.tiers.entitlements for r, n in plugin.deserved(queue).items()}
        for value in self._models[resource].values:
            model = flavor_of(resource, value or "")
            yield (
                min(loan_on(model, resource, queue.allocated, deserved), LARGEST - 1)
                if model in deserved
                else otherwise
            )


class Pool:
    """The candidates for one kind of task, as the session stood when the search began."""

    def __init__(self, sources: Sequence[Source], job: Job, task: Task, barred: Collection[Hashable] = ()) -> None:
        self.session = session = sources[0].rules.session
        self.job = job
        self.task = task
        self.keeps_gangs_whole = any(source.rules.keeps_gangs_whole for source in sources)
        self._sources = sources
        self._table = session.cache.evictable
        self._filters: dict[tuple[str, int, str], list[VictimFilter]] = {}
        self._job_ranks: dict[str, tuple[Any, ...]] = {}
        starting = not (job.placements or job.started or task.stand_in)
        self._more = Backlog.of(session).entry(job.key).least if starting else task.charge
        self.borrows = sources[0].rules.kind == "reclaim" and would_borrow(session, job.queue, self._more)
        """Whether the job's queue would hold more than it deserves, so that no lender may be left with less."""
        found = [self._gather(source) for source in sources]
        self.pods = found[0] if len(found) == 1 else RunningPods.union(found)
        self.limit = LostWorkLimit(session, sources[-1].rules.action, job)
        self.pods = self.limit.within(self.pods, gangs_go_whole=self.keeps_gangs_whole)
        if barred:
            kinds = (victim_kind(session, task) for task in self._tasks(self.pods.slot))
            self.pods = self.pods.only(np.array([kind not in barred for kind in kinds], np.bool_))

    def _gather(self, source: Source) -> RunningPods:
        job, slots, reclaims = self.job, self._table.slots, source.rules.kind == "reclaim"
        own = [slots[uid] for uid in job.record.tasks if uid in slots] if job.record.allocated and not reclaims else []
        if source.own:
            pods = self._table.of_queues([job.queue.name], self.session.evicted)
            return pods.only(np.isin(pods.slot, own) & (pods.priority < self.task.priority))
        request = EvictionRequest(
            source.rules.kind, job.queue, job.priority, job.allocated, self._more if reclaims else self.task.charge
        )
        request = request._replace(more={}) if reclaims and not self.borrows else request
        pods = pods_for(source.rules, request, source.tier)
        return pods.only(~np.isin(pods.slot, own)) if own else pods

    def __bool__(self) -> bool:
        return bool(len(self.pods.slot))

    def _tasks(self, slots: Ints) -> list[Task]:
        return [self._table.sheet.items[slot] for slot in slots.tolist()]

    @cached_property
    def by_node(self) -> Ints:
        return self.pods.by_node(len(self.session.capacity.table))

    def bundle(self, victim: Task) -> Bundle | None:
        """What must go if this pod does, or None if it may not."""
        queue = self.session.job(victim.job).queue
        for rules, tier, own in self._sources:
            if rules.covers(self.job.queue, queue) and own == (victim.job == self.job.key):
                preemptor = Preemptor(rules.kind, self.job, self.task)
                for at in rules.searched_tiers if tier is None else [tier]:
                    bundle = rules.bundle(preemptor, victim, rules.tiers[at])
                    if (
                        bundle is None
                        and not own
                        and (left := self._filters_on(rules, at, victim.node)) != rules.tiers[at]
                    ):
                        bundle = rules.bundle(preemptor, victim, left)
                    if bundle and not self._is_decided_earlier(rules, at, victim.node):
                        return bundle
        return None

    def _covered_on(self, rules: Rules, node: str) -> list[Task]:
        session, load = self.session, self.session.cache.nodes.loads[node]
        tasks = (t for uid, t in load.tasks.items() if uid in self._table.slots and t.job != self.job.key)
        return [t for t in tasks if rules.covers(self.job.queue, session.job(t.job).queue)]

    def _filters_on(self, rules: Rules, tier: int, node: str) -> list[VictimFilter]:
        key = (rules.action, tier, node)
        if key not in self._filters:
            preemptor = Preemptor(rules.kind, self.job, self.task)
            self._filters[key] = rules.filters_on(preemptor, tier, self._covered_on(rules, node))
        return self._filters[key]

    def _is_decided_earlier(self, rules: Rules, tier: int, node: str) -> bool:
        """Where tiers fall through as in Volcano, the first that offers anybody on a node decides there."""
        if self.session.switches.whole_gang_eviction:
            return False
        preemptor, tasks = Preemptor(rules.kind, self.job, self.task), self._covered_on(rules, node)
        return any(rules.bundle(preemptor, t, self._filters_on(rules, at, node)) for at in range(tier) for t in tasks)

    def present(self, chosen: Mask) -> RunningPods:
        """Those of these pods that the search has not evicted."""
        slots = self._table.slots
        if gone := [slots[uid] for uid in self.session.evicted if uid in slots]:
            left = np.ones(self._table.sheet.cells.shape[1], np.bool_)
            left[gone] = False
            chosen = chosen & left[self.pods.slot]
        return self.pods.only(chosen)

    def among(self, tasks: Iterable[Task]) -> Mask:
        slots = self._table.slots
        return np.isin(self.pods.slot, [slots[task.pod.uid] for task in tasks if task.pod.uid in slots])

    def beneath(self, limited: QueueState | None) -> Mask:
        """The pods that count against a queue's limit, or with None against the cluster's."""
        return self._by_queue(self.pods, lambda queue: limited is None or limited in queue.lineage) > 0

    def _by_queue(self, pods: RunningPods, value: Callable[[QueueState], int]) -> Ints:
        names = Loans.of(self.session).names
        values = np.zeros(len(names), np.int64)
        for number in np.flatnonzero(np.bincount(pods.queue)).tolist():
            values[number] = value(self.session.ledger.queues[names[number]])
        return values[pods.queue]

    def whose(self, queue: QueueState) -> int:
        """Lowest for the nearest queue in the tree, and then for that of lowest priority."""
        return (-queue.common_depth(self.job.queue) << 40) + max(min(queue.spec.priority, 2**38), -(2**38))

    def loans(self, pods: RunningPods) -> Ints:
        """How much each pod's queue has borrowed. The job's own queue is taken from whatever it holds."""
        own = pods.queue == self._table.queues.get(self.job.queue.name, 0)
        if own.all():
            return np.full(pods.needs.shape, LARGEST)
        return np.where(own, LARGEST, Loans.of(self.session).of_pods(pods))

    def weigh(self, pods: RunningPods, lack: Ints) -> "Weights":
        """What each pod would cost and give, where `lack` has what is lacking for it, laid out as `pods.needs` is."""
        whole = (pods.surplus == 0) & self.keeps_gangs_whole
        together = np.where(whole, pods.mates, 1)
        cover = np.minimum(pods.needs * (together / np.maximum(lack, 1)), lack > 0).max(axis=0)
        work = pods.work(self.session.now, whole=whole)
        return Weights(
            unborrowed=np.logical_and(lack.any(axis=0), ~((lack > 0) & (self.loans(pods) > 0)).any(axis=0)),
            breaks=pods.surplus == 0,
            leader=(pods.leader > 0) & ~whole,
            whose=self._by_queue(pods, self.whose),
            priority=(pods.job_priority << 32) + pods.priority,
            price=work / np.maximum(cover, 1e-9),
            work=work // together,
            victims=np.where(whole, pods.gang, 1) // together,
        )

    def in_order(self, chosen: Mask, lack: Amounts) -> list[Iterable[Task]]:
        """These pods, the first to take first: those of queues that borrowed what is lacking, and then the rest."""
        pods = self.present(chosen)
        column = np.array(self.session.capacity.table.column(lack), np.int64)
        weights = self.weigh(pods, np.broadcast_to(column[:, None], pods.needs.shape))
        keys = np.vstack([weights.leader, weights.whose, weights.priority, weights.price.view(np.int64)])
        order = np.lexsort(keys[::-1])
        groups = (order[weights.unborrowed[order] == unborrowed] for unborrowed in (False, True))
        return [_Ordered(partial(self._ranked, pods.slot[group], keys[:, group])) for group in groups if len(group)]

    def _ranked(self, slots: Ints, keys: Ints) -> Iterator[Task]:
        edges = [0, *(np.flatnonzero((keys[:, 1:] != keys[:, :-1]).any(axis=0)) + 1).tolist(), len(slots)]
        for start, end in pairwise(edges):
            tied = sorted(self._tasks(slots[start:end]), key=_age_and_name, reverse=True)
            for first in range(0, len(tied), _MOST_TIED):
                some = tied[first : first + _MOST_TIED]
                yield from sorted(some, key=self._rank, reverse=True) if len(some) > 1 else some

    def _rank(self, task: Task) -> tuple[Any, ...]:
        tiers = self.session.tiers
        if task.job not in self._job_ranks:
            job = self.session.job(task.job)
            self._job_ranks[task.job] = (tiers.queue_rank(job.queue), tiers.plugin_rank(job))
        return (self._job_ranks[task.job], tiers.task_rank(task), task.pod.namespace)


class Weights(NamedTuple):
    """A vector each, in the terms of `Harm`."""

    unborrowed: Mask
    breaks: Mask
    leader: Mask
    whose: Ints
    priority: Ints
    price: NDArray[np.float64]
    """The work that is lost, for the part of the lack that it makes up."""
    work: Ints
    victims: Ints
    """These two are the pod's part of what its job's pods on the node cost together."""


class _Ordered:
    """Victims that can be gone through more than once, and are ranked only as far as they are needed."""

    def __init__(self, ranked: Callable[[], Iterator[Task]]) -> None:
        self._ranked = ranked

    def __iter__(self) -> Iterator[Task]:
        return self._ranked()


def _age_and_name(task: Task) -> tuple[Millis, str]:
    return (task.pod.created, task.pod.key)


def victim_kind(session: Session, task: Task) -> Hashable:
    return (session.cache.jobs[task.job].queue, task.pod.shape.key)
