"""One job's turn at others' room: a transaction that ends in evictions and kept room, or changes nothing."""

from collections.abc import Hashable

from ....events.commands import Evict
from ....events.reasons import Cause, Reason
from ....projections.tasks import Task
from ..allocation.gang import Gang
from ..framework.holds import HoldCause
from ..framework.job import Job
from ..framework.verdicts import Preemptor
from .nominations import Batch, nominate
from .rules import Bundle, Rules, is_preemptable, running
from .search import BEYOND_DESERVED, Search

_MOST_RETRIES = 8
"""How often a search starts again without victims that would have come straight back."""


class Preemption:
    def __init__(self, rules: Rules, job: Job) -> None:
        self._rules = rules
        self._session = rules.session
        self._job = job
        self.why_not = "no running pod may be evicted for it"
        self.pod_specific = False
        """Whether it failed for a cause that a like job need not share."""
        self._largest_bundle: int | None = None
        """The brake's limit, once a plan has passed it. The first search ignores it, to tell if it is in the way."""

    def take(self) -> bool:
        """Search other jobs' pods tier by tier, and then the job's own. Evict the first victims that will do."""
        rules, job = self._rules, self._job
        preemptors = self._preemptors()
        if not preemptors:
            self.why_not = "its preemptionPolicy is Never"
            return False
        if not any(rules.is_entitled(job, task) for task in preemptors):
            self.why_not = BEYOND_DESERVED
            return False
        may_take_own = rules.kind == "preempt" and not rules.by_gang and job.members > 0
        if self._search_tiers(preemptors, own=False) or (may_take_own and self._search_tiers(preemptors, own=True)):
            return True
        if self._largest_bundle is not None:
            self.why_not = f"the evictions that it needs would pass the limit of {self._largest_bundle} a minute"
            job.wait(Reason(Cause.PAUSED, detail=self.why_not), stuck=True)
        return False

    def _preemptors(self) -> list[Task]:
        """One of each kind of waiting task that may evict."""
        waiting = sorted(self._job.unplaced(), key=lambda task: task.pod.name, reverse=True)
        return list({task.signature: task for task in waiting if self._rules.may_preempt(task)}.values())

    def _search_tiers(self, preemptors: list[Task], *, own: bool) -> bool:
        return any(self._search(preemptors, tier, own) for tier in range(len(self._rules.tiers)))

    def _candidates(self, preemptor: Preemptor, tier: int, own: bool) -> list[Task]:
        if own:
            return [task for task in running(self._job) if task.priority < preemptor.task.priority]
        return self._rules.candidates(preemptor, tier)

    def _decided_nodes(self, preemptor: Preemptor, tier: int, own: bool) -> set[str]:
        """Where tiers fall through as in Volcano, the first that offers anybody on a node decides there."""
        earlier = () if self._session.switches.whole_gang_eviction else range(tier)
        return {
            t.node
            for at in earlier
            for t in self._candidates(preemptor, at, own)
            if self._rules.bundle(preemptor, t, at)
        }

    def _search(self, preemptors: list[Task], tier: int, own: bool) -> bool:
        session, rules, job = self._session, self._rules, self._job
        barred: set[Hashable] = set()

        def gather(preemptor: Preemptor) -> list[Task]:
            found = self._candidates(preemptor, tier, own)
            if found and (decided := self._decided_nodes(preemptor, tier, own)):
                found = [task for task in found if task.node not in decided]
            return [task for task in found if self._kind(task) not in barred] if barred else found

        for _ in range(_MOST_RETRIES):
            search = Search(rules, job, tier, gather, self._largest_bundle)
            if not any(search.pool(task).tasks for task in preemptors):
                break
            statement = session.begin()
            bundles = search.run(Gang(session, job, job.unplaced()))
            self.pod_specific |= search.pod_specific
            if bundles is None:
                self.why_not = f"evicting what may be evicted would not help: {search.shortage}"
                return False
            returning = {self._kind(bundle.tasks[0]) for bundle in bundles if self._would_come_back(bundle)}
            most = session.switches.max_evictions_per_minute
            if most is not None and any(len(bundle.tasks) > most for bundle in bundles):
                self._largest_bundle = most
            elif returning:
                barred |= returning
            else:
                self._commit(bundles)
                return True
            statement.discard()
        if barred:
            self.why_not = "its victims could reclaim the room straight back"
        return False

    def _kind(self, task: Task) -> Hashable:
        return (self._session.job(task.job).queue.name, task.pod.shape.key)

    def _would_come_back(self, bundle: Bundle) -> bool:
        """Whether, after the move, the victim could reclaim from the job in its turn."""
        rules, job, victim = self._rules, self._job, bundle.tasks[0]
        if rules.kind != "reclaim" or not job.queue.spec.reclaimable:
            return False
        if not (rules.is_entitled(bundle.job, victim) and rules.may_preempt(victim)):
            return False
        preemptor, tiers = Preemptor("reclaim", bundle.job, victim), range(len(rules.tiers))
        placements = {task.signature: task for task in job.awaiting.values() if is_preemptable(task)}
        return any(
            rules.offered_by(preemptor, (placement,), tier) for placement in placements.values() for tier in tiers
        )

    def _commit(self, bundles: list[Bundle]) -> None:
        session, job = self._session, self._job
        nominate(session, job, [self._evictions(bundle) for bundle in bundles])
        session.holds.release(job.key, HoldCause.RESERVATION)

    def _evictions(self, bundle: Bundle) -> Batch:
        cause = {"action": self._rules.action, "for_job": self._job.key, "for_queue": self._job.queue.name}
        return tuple(Evict(pod=t.pod.key, uid=t.pod.uid, node=t.node, rule=bundle.rule, **cause) for t in bundle.tasks)
