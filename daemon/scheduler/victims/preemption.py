"""One job's turn at others' nodes: a statement that ends in evictions and a nomination, or changes nothing."""

from collections.abc import Hashable, Iterator
from itertools import chain

import numpy as np

from ....events.commands import Evict
from ....events.reasons import Cause, Reason
from ....events.resources import Amounts
from ....projections.evictable import is_preemptable
from ....projections.tasks import Task
from ..allocation.gang import Gang
from ..framework.backlog import Backlog
from ..framework.job import Job
from ..framework.verdicts import EvictionRequest, Preemptor
from .lost_work import TOO_DEAR, LostWorkLimit
from .nominations import Batch, lets_through, nominate
from .pool import Source, pods_for, victim_kind
from .rules import Bundle, Rules
from .search import BEYOND_DESERVED, Search

_MOST_RETRIES = 4
"""How often a search starts again without victims that would have come straight back."""


class Preemption:
    """`others` are the rules of an earlier action of the other kind, which one plan may use together with these."""

    def __init__(self, rules: Rules, job: Job, others: Rules | None = None) -> None:
        self._rules = rules
        self._others = others
        self._session = rules.session
        self._job = job
        self.why_not = "no running pod may be evicted for it"
        self.searched = False
        """Whether there were enough candidates to be worth a search."""
        self.pod_specific = False
        """Whether it failed for a cause that a job of the same signature need not share."""
        self.reached: LostWorkLimit | None = None
        """The limit on lost work, if it has ruled out a victim or a plan."""
        self._largest_bundle: int | None = None
        """The eviction rate limit, once a plan has passed it. The first search ignores it, to tell if it matters."""

    def take(self) -> bool:
        """Search other jobs' pods tier by tier, and then the job's own. Evict the first victims that will do."""
        job = self._job
        preemptors = [task for task in job.unplaced() if self._rules.may_preempt(task)]
        if not preemptors:
            self.why_not = "its preemptionPolicy is Never"
            return False
        if any(map(self._search, self._sources(preemptors))):
            return True
        if self.reached:
            self.why_not = TOO_DEAR
        if self._largest_bundle is not None and not job.state.nomination:
            self.why_not = f"the evictions that it needs would pass the limit of {self._largest_bundle} a minute"
            job.wait(Reason(Cause.PAUSED, detail=self.why_not), stuck=True)
        return False

    def _sources(self, preemptors: list[Task]) -> Iterator[list[Source]]:
        rules, job, tiers = self._rules, self._job, self._rules.searched_tiers
        kinds = {task.signature: task for task in preemptors}.values()
        if rules.kind == "reclaim" and self._session.tiers.overused(job.queue):
            self.why_not = "its queue already has what it deserves"
        elif any(rules.is_entitled(job, task) for task in kinds):
            yield from ([Source(rules, tier)] for tier in tiers)
        else:
            self.why_not = BEYOND_DESERVED
        if rules.kind == "preempt" and not rules.by_gang and job.members > 0:
            yield from ([Source(rules, tier, own=True)] for tier in tiers)
        if self._others and self._session.tiers.is_starving(job):
            both = sorted((rules, self._others), key=lambda each: each.kind)
            entry = Backlog.of(self._session).entry(job.key)
            request = EvictionRequest("preempt", job.queue, job.priority, {}, entry.smallest)
            if may_do_both(both[0], both[1], request, entry.least):
                yield [Source(each) for each in both]

    def _search(self, sources: list[Source]) -> bool:
        session, job = self._session, self._job
        barred: set[Hashable] = set()
        for _ in range(_MOST_RETRIES):
            search = Search(sources, job, barred, self._largest_bundle)
            limits = [search.pool(task).limit for task in {t.signature: t for t in job.unplaced()}.values()]
            self.reached = next((limit for limit in limits if limit.reached), self.reached)
            if not search.could_fit(job.unplaced()):
                if any(search.pool(task) for task in job.unplaced()):
                    self.why_not = f"evicting would not help: {search.shortage}"
                break
            self.searched = True
            with session.begin() as statement:
                bundles = search.run(Gang(session, job, job.unplaced()))
                self.pod_specific |= search.pod_specific
                # A job that goes on past its minimum may find that its earlier victims have freed enough.
                if bundles is None or not (bundles or job.state.nomination):
                    self.why_not = f"evicting would not help: {search.shortage}"
                    return False
                if not limits[0].allows(task for bundle in bundles for task in bundle.tasks):
                    self.reached = limits[0]
                    return False
                returning = {victim_kind(session, b.tasks[0]) for b in bundles if self._would_come_back(b)}
                most = session.switches.max_evictions_per_minute
                if most is not None and any(len(bundle.tasks) > most for bundle in bundles):
                    self._largest_bundle = most
                elif returning:
                    barred |= returning
                else:
                    batches = [self._evictions(bundle) for bundle in bundles]
                    # Its minimum must not wait for the evictions that its surplus needs.
                    if job.state.nomination and not lets_through(session, tuple(chain(*batches))):
                        return False
                    nominate(session, job, batches)
                    statement.commit()
                    return True
        if barred:
            self.why_not = "the evicted jobs could at once evict it in return"
        return False

    def _would_come_back(self, bundle: Bundle) -> bool:
        """Whether, after the move, the victim could reclaim from the job in its turn."""
        job, victim = self._job, bundle.tasks[0]
        rules = self._rules if bundle.action == self._rules.action else self._others
        if rules is None or rules.kind != "reclaim" or not job.queue.spec.reclaimable:
            return False
        if not (rules.may_preempt(victim) and self._session.tiers.may_reclaim(bundle.job.queue, victim.charge)):
            return False
        preemptor = Preemptor("reclaim", bundle.job, victim)
        placed = {task.signature: task for task in job.awaiting.values() if is_preemptable(task)}
        return any(rules.offered_by(preemptor, (task,), tier) for task in placed.values() for tier in rules.tiers)

    def _evictions(self, bundle: Bundle) -> Batch:
        cause = {"action": bundle.action, "for_job": self._job.key, "for_queue": self._job.queue.name}
        return tuple(Evict(pod=t.pod.key, uid=t.pod.uid, node=t.node, rule=bundle.rule, **cause) for t in bundle.tasks)


def may_do_both(preempt: Rules, reclaim: Rules, request: EvictionRequest, wanted: Amounts) -> bool:
    """Whether there are pods to preempt, and the queue would be within what it deserves with the rest reclaimed."""
    session, own = preempt.session, pods_for(preempt, request)
    if not len(own.slot):
        return False
    table, freed = session.capacity.table, own.needs.sum(axis=1, dtype=np.float64).tolist()
    more = {name: amount - int(freed[table.line(name)]) for name, amount in wanted.items()}
    return session.tiers.deserves(request.queue, more) and bool(reclaim.lenders())
