"""A job that may evict is not kept out by those it may evict."""

from collections.abc import Hashable
from contextlib import nullcontext

from ....events.cluster import PriorityClass
from ....events.pods import Pod
from ....events.reasons import Cause, Reason
from ....projections.tasks import Task
from ..framework.job import Job
from ..framework.session import Session
from ..framework.verdicts import Application, EvictionKind, Preemptor
from ..victims.rules import Rules, VictimOrder
from ..victims.taking import evict_until

_EVICTING: dict[str, tuple[EvictionKind, bool]] = {
    "reclaim": ("reclaim", False),
    "gangreclaim": ("reclaim", True),
    "preempt": ("preempt", False),
    "gangpreempt": ("preempt", True),
}


class ByEviction:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._stand_ins: dict[Hashable, Pod] = {}
        configured = [
            name for name in _EVICTING if name in session.policy.actions and session.switches.admit_by_eviction
        ]
        self._rules = [Rules(session, name, _EVICTING[name][0], by_gang=_EVICTING[name][1]) for name in configured]

    def admits(self, job: Job, objection: Reason, *, past_stuck: bool) -> bool:
        """Whether the vote would pass once pods were gone that the job may evict."""
        if objection.cause is Cause.QUOTA:
            return False
        for rules in self._rules:
            reclaims = rules.kind == "reclaim"
            with self._session.ledger.supposing(job) if reclaims else nullcontext():
                task = None if reclaims and not self._is_owed(job, past_stuck) else self._preemptor(job, rules)
                if task is None or (job.group.topology and rules.action == "preempt"):
                    continue
                preemptor = Preemptor(rules.kind, job, task)
                if any(self._makes_room(rules, preemptor, tier, past_stuck) for tier in range(len(rules.tiers))):
                    return True
        return False

    def _is_owed(self, job: Job, past_stuck: bool) -> bool:
        session, queue = self._session, job.queue
        session.ledger.post_promises()
        stuck = queue.promised_to_stuck if past_stuck else {}
        more = {r: n + queue.promised.get(r, 0) - stuck.get(r, 0) for r, n in job.unused_minimum.items()}
        return session.tiers.deserves(queue, more) and session.tiers.may_reclaim(queue, more)

    def _makes_room(self, rules: Rules, preemptor: Preemptor, tier: int, past_stuck: bool) -> bool:
        session, job = self._session, preemptor.job
        victims = rules.candidates(preemptor, tier)
        if not victims:
            return False
        application = Application(job, past_stuck=past_stuck, after_evictions=True)
        objection: Reason | None = None

        def done() -> bool:
            nonlocal objection
            objection = session.tiers.objection(application)
            return objection is None

        def helps(victim: Task) -> bool:
            if objection is None or objection.shortfall is None:
                return False
            beneath = not objection.queue or any(
                q.name == objection.queue for q in session.job(victim.job).queue.lineage
            )
            return beneath and objection.shortfall.resource in victim.pod.shape.footprint

        victims.sort(key=VictimOrder(session, job), reverse=True)
        with session.begin():
            return evict_until(rules, preemptor, tier, victims, helps, done) is not None

    def _preemptor(self, job: Job, rules: Rules) -> Task | None:
        """The pod that speaks for the job: the one that asks for most kinds of resource, or a stand-in."""
        if job.short_of_pods:
            named = self._session.cache.of(PriorityClass).get(job.group.priority_class)
            cohort = self._session.signature_of(job)
            if cohort not in self._stand_ins:
                self._stand_ins[cohort] = job.stand_in().pod
            may_evict = rules.by_gang or named is None or named.may_preempt
            return Task(self._stand_ins[cohort], job.key) if may_evict else None
        tasks = (task for task in job.record.pending.values() if task.pod.shape.may_preempt or rules.by_gang)
        return min(tasks, key=lambda task: (-len(task.pod.shape.requests), task.pod.name), default=None)
