"""One job's turn at others' room: a transaction that ends in evictions and kept room, or changes nothing."""

from collections.abc import Hashable

from ....events.commands import Evict
from ....events.reasons import Cause, Reason
from ....projections.tasks import Task
from .. import kept_room
from ..gang import Gang
from ..hooks import Bid
from ..job import Job
from .brake import Batch
from .rules import Bundle, Rules, is_preemptable, running
from .search import BEYOND_DESERVED, Search

_MOST_RETRIES = 8
"""How often a search starts again without victims that would have come straight back."""


class EvictingTurn:
    def __init__(self, rules: Rules, job: Job) -> None:
        self._rules = rules
        self._session = rules.session
        self._job = job
        self.why_not = "no running pod may be evicted for it"
        self.personal = False
        """Whether it failed for a cause that a like job need not share."""
        self._largest_bundle: int | None = None
        """The brake's limit, once a plan has passed it. The first search ignores it, to tell if it is in the way."""

    def take(self) -> bool:
        """Search other jobs' pods tier by tier, and then the job's own. Evict the first victims that will do."""
        rules, job = self._rules, self._job
        bidders = self._bidders()
        if not bidders:
            self.why_not = "its preemptionPolicy is Never"
            return False
        if not any(rules.is_entitled(job, task) for task in bidders):
            self.why_not = BEYOND_DESERVED
            return False
        may_take_own = rules.motive == "preempt" and not rules.by_gang and job.members > 0
        if self._search_tiers(bidders, own=False) or (may_take_own and self._search_tiers(bidders, own=True)):
            return True
        if self._largest_bundle is not None:
            self.why_not = f"the evictions that it needs would pass the limit of {self._largest_bundle} a minute"
            job.wait(Reason(Cause.PAUSED, detail=self.why_not), stuck=True)
        return False

    def _bidders(self) -> list[Task]:
        """One of each kind of waiting task that may evict."""
        waiting = sorted(self._job.unseated(), key=lambda task: task.pod.name, reverse=True)
        return list({task.likeness: task for task in waiting if self._rules.may_bid(task)}.values())

    def _search_tiers(self, bidders: list[Task], *, own: bool) -> bool:
        return any(self._search(bidders, tier, own) for tier in range(len(self._rules.tiers)))

    def _candidates(self, bid: Bid, tier: int, own: bool) -> list[Task]:
        if own:
            return [task for task in running(self._job) if task.priority < bid.task.priority]
        return self._rules.candidates(bid, tier)

    def _decided_nodes(self, bid: Bid, tier: int, own: bool) -> set[str]:
        """Where tiers fall through as in Volcano, the first that offers anybody on a node decides there."""
        earlier = () if self._session.switches.whole_gang_eviction else range(tier)
        return {t.node for at in earlier for t in self._candidates(bid, at, own) if self._rules.bundle(bid, t, at)}

    def _search(self, bidders: list[Task], tier: int, own: bool) -> bool:
        session, rules, job = self._session, self._rules, self._job
        barred: set[Hashable] = set()

        def gather(bid: Bid) -> list[Task]:
            found = self._candidates(bid, tier, own)
            if found and (decided := self._decided_nodes(bid, tier, own)):
                found = [task for task in found if task.node not in decided]
            return [task for task in found if self._kind(task) not in barred] if barred else found

        for _ in range(_MOST_RETRIES):
            search = Search(rules, job, tier, gather, self._largest_bundle)
            if not any(search.pool(task).tasks for task in bidders):
                break
            mark = session.mark()
            bundles = search.run(Gang(session, job, job.unseated()))
            self.personal |= search.personal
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
            session.undo(mark)
        if barred:
            self.why_not = "its victims could reclaim the room straight back"
        return False

    def _kind(self, task: Task) -> Hashable:
        return (self._session.job(task.job).queue.name, task.pod.shape.key)

    def _would_come_back(self, bundle: Bundle) -> bool:
        """Whether, after the move, the victim could reclaim from the job in its turn."""
        rules, job, victim = self._rules, self._job, bundle.tasks[0]
        if rules.motive != "reclaim" or not job.queue.spec.reclaimable:
            return False
        if not (rules.is_entitled(bundle.job, victim) and rules.may_bid(victim)):
            return False
        bid, tiers = Bid("reclaim", bundle.job, victim), range(len(rules.tiers))
        seats = {task.likeness: task for task in job.awaiting.values() if is_preemptable(task)}
        return any(rules.offered_by(bid, (seat,), tier) for seat in seats.values() for tier in tiers)

    def _commit(self, bundles: list[Bundle]) -> None:
        session, job = self._session, self._job
        kept_room.keep(session, job, [self._evictions(bundle) for bundle in bundles])
        session.set_aside.release(job)

    def _evictions(self, bundle: Bundle) -> Batch:
        cause = {"action": self._rules.action, "for_job": self._job.key, "for_queue": self._job.queue.name}
        return tuple(Evict(pod=t.pod.key, uid=t.pod.uid, node=t.node, rule=bundle.rule, **cause) for t in bundle.tasks)
