"""A job that may evict is not kept out by those it may evict."""

from contextlib import nullcontext

import numpy as np

from ....events.cluster import PriorityClass
from ....events.reasons import Cause, Reason
from ....events.resources import Resources
from ....projections.tasks import Task
from ..framework.job import Job
from ..framework.session import Session
from ..framework.verdicts import Application, EvictionRequest
from ..victims.action import EvictionRules
from ..victims.pool import Pool, Source
from ..victims.preemption import may_do_both
from ..victims.rules import Rules
from ..victims.taking import evict_until


class ByEviction:
    def __init__(self, session: Session) -> None:
        self._session = session
        configured = EvictionRules.of(session).by_action.values() if session.switches.admit_by_eviction else ()
        self._rules = sorted((rules for rules in configured if rules.tiers), key=lambda rules: rules.kind == "preempt")

    def __bool__(self) -> bool:
        return bool(self._rules)

    def admits(self, job: Job, objection: Reason, *, past_stuck: bool) -> bool:
        """Whether the vote would pass once pods were gone that the job may evict."""
        if objection.cause is Cause.QUOTA or not self._rules:
            return False
        ledger = self._session.ledger
        for rules in self._rules:
            with ledger.supposing(job) if rules.kind == "reclaim" else nullcontext():
                tiers = rules.searched_tiers if rules.kind == "preempt" or self._is_owed(job, past_stuck) else ()
                if any(self._clears([Source(rules, tier)], job, past_stuck) for tier in tiers):
                    return True
        reclaim, preempt = self._rules[0], self._rules[-1]
        if reclaim.kind == preempt.kind:
            return False
        with ledger.supposing(job):
            request = EvictionRequest("preempt", job.queue, job.priority, {}, {})
            both = may_do_both(preempt, reclaim, request, self._wanted(job, past_stuck))
            return both and self._clears([Source(preempt), Source(reclaim)], job, past_stuck)

    def _wanted(self, job: Job, past_stuck: bool) -> Resources:
        """Its minimum, on top of what its queue has promised to others."""
        self._session.ledger.post_promises()
        queue = job.queue
        stuck = queue.promised_to_stuck if past_stuck else {}
        return {r: n + queue.promised.get(r, 0) - stuck.get(r, 0) for r, n in job.unused_minimum.items()}

    def _is_owed(self, job: Job, past_stuck: bool) -> bool:
        tiers, more = self._session.tiers, self._wanted(job, past_stuck)
        return tiers.deserves(job.queue, more) and tiers.may_reclaim(job.queue, more)

    def _clears(self, sources: list[Source], job: Job, past_stuck: bool) -> bool:
        session, task = self._session, self._preemptor(job, sources[0].rules)
        if task is None or not (pool := Pool(sources, job, task)):
            return False
        application = Application(job, past_stuck=past_stuck, after_evictions=True)
        with session.begin():
            while objection := session.tiers.objection(application):
                if objection.shortfall is None:
                    return False
                short, limited = objection.shortfall, session.ledger.queues.get(objection.queue)
                chosen = pool.beneath(limited) if limited else np.ones(len(pool.pods.slot), np.bool_)
                line = session.capacity.table.line(short.resource)
                if line and pool.present(chosen).needs[line].sum(dtype=np.float64) < short.wanted - short.free:
                    return False

                def done(kind: object = objection.kind) -> bool:
                    still = session.tiers.objection(application)
                    return still is None or still.kind != kind

                def helps(victim: Task, resource: str = short.resource) -> bool:
                    return resource in victim.charge

                if not evict_until(
                    pool, pool.in_order(chosen, {short.resource: short.wanted - short.free}), helps, done
                ):
                    return False
        return True

    def _preemptor(self, job: Job, rules: Rules) -> Task | None:
        """The pod that speaks for the job: the one that asks for most kinds of resource, or a stand-in."""
        if job.short_of_pods:
            named = self._session.cache.of(PriorityClass).get(job.group.priority_class)
            return job.stand_in() if rules.by_gang or named is None or named.may_preempt else None
        tasks = filter(rules.may_preempt, job.record.pending.values())
        return min(tasks, key=lambda task: (-len(task.pod.shape.requests), task.pod.name), default=None)
