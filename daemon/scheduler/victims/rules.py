"""Who may be evicted for whom: the tiers offer victims, protections veto them, and gangs go whole."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ....events.annotations import PREEMPTABLE
from ....projections.evictable import RunningPods, is_preemptable, is_true, leads
from ....projections.nodes import Mask
from ....projections.tasks import EVICTABLE, State, Task
from ..framework.hooks import BULK_OFFERS, GANG_ACTION_OFFERS, LENDING, OFFERS, VETOES, VictimFilter
from ..framework.job import Job
from ..framework.plugin import Protection
from ..framework.queues import QueueState
from ..framework.session import Session
from ..framework.verdicts import EvictionKind, EvictionRequest, Preemptor


class Bundle(NamedTuple):
    """Pods of one job that go together or not at all."""

    job: Job
    tasks: tuple[Task, ...]
    breaks: bool
    """It takes the job below its minimum."""
    whole: bool
    action: str
    offered_by: str

    @property
    def rule(self) -> str:
        how = "whole gang" if self.whole and len(self.tasks) > 1 else "pod" if self.breaks else "surplus pod"
        return f"{how}, offered by {self.offered_by}"


class Rules:
    """The rules of one evicting action in one session."""

    def __init__(self, session: Session, action: str, kind: EvictionKind, *, by_gang: bool) -> None:
        self.session = session
        self.action = action
        self.kind = kind
        self.by_gang = by_gang
        self._may_break: bool = session.argument(action, "allowWholeBundle", True)
        gang = session.tiers.named("gang")
        gang_guards = gang is not None and gang.is_on(OFFERS[kind].switch)
        self.keeps_gangs_whole = by_gang or (gang_guards and session.switches.whole_gang_eviction)
        self._lenders: tuple[object, list[QueueState]] = (None, [])
        self._lends: dict[QueueState, tuple[object, bool]] = {}

    @cached_property
    def tiers(self) -> list[list[VictimFilter]]:
        """The victim filters of each tier that has any. The gang actions hear a fixed few, whatever their switches.

        If no tier leaves the choice to the plugins that grant the right to evict, they make a last tier of their own.
        """
        by_tier = self.session.tiers.by_tier(GANG_ACTION_OFFERS if self.by_gang else OFFERS[self.kind])
        heard = ([each for each in tier if self._hears(each)] for tier in by_tier)
        tiers = [tier for tier in heard if tier]
        granting = self._granting
        sufficient = any(
            self._is_plain(tier) and (granting[0] in tier or self.kind == "reclaim") for tier in tiers if granting
        )
        return [*tiers, granting] if granting and not sufficient else tiers

    def _is_plain(self, tier: list[VictimFilter]) -> bool:
        """Whether the tier leaves out no pod that is granted and that no veto protects."""
        return all(f in self._granting or f.name == "gang" or type(f).offers is Protection.offers for f in tier)

    @cached_property
    def searched_tiers(self) -> range:
        """Reclaim's veto is its grant, so after a plain tier no other can offer more."""
        whole = self.kind == "reclaim" and self._granting
        plain = (at + 1 for at, tier in enumerate(self.tiers) if whole and self._is_plain(tier))
        return range(next(plain, len(self.tiers)))

    def _hears(self, plugin: VictimFilter) -> bool:
        return self.kind in plugin.filters_victims_of and (plugin.filters_gang_actions or not self.by_gang)

    @cached_property
    def _granting(self) -> list[VictimFilter]:
        """The plugins whose word is enough to take a gang whole: for a lower priority, or for borrowing."""
        if self.by_gang or not self.keeps_gangs_whole:
            return []
        return [plugin for plugin in self.session.tiers.having(OFFERS[self.kind]) if plugin.grants == self.kind]

    @cached_property
    def _vetoes(self) -> list[VictimFilter]:
        return [each for each in self.session.tiers.having(VETOES[self.kind]) if self.kind in each.filters_victims_of]

    def may_preempt(self, task: Task) -> bool:
        """The gang actions do not read a pod's preemptionPolicy."""
        return task.pod.shape.may_preempt or self.by_gang

    def is_entitled(self, job: Job, task: Task) -> bool:
        """Whether the job's queue may take back what this task needs. Preemption needs no such right."""
        tiers = self.session.tiers
        if self.kind != "reclaim":
            return True
        beyond_minimum = job.has_minimum(pipelined=True) and job.members > 0
        return tiers.may_reclaim(job.queue, task.charge) and (
            not beyond_minimum or tiers.deserves(job.queue, task.charge)
        )

    def covers(self, claimant: QueueState, queue: QueueState) -> bool:
        """Whether this action takes pods of one queue for jobs of another."""
        if self.kind == "preempt":
            return queue is claimant
        return queue is not claimant and queue.spec.reclaimable and queue.exists

    def lenders(self) -> list[QueueState]:
        """The queues that reclaim could take anything from."""
        session = self.session
        state = (len(session.commands), session.ledger.supposed)
        if self._lenders[0] != state:
            busy = (session.ledger.queues[name] for name, load in session.cache.queues.loads.items() if load.allocated)
            self._lenders = (state, list(filter(self._may_lend, busy)))
        return self._lenders[1]

    def _may_lend(self, queue: QueueState) -> bool:
        known, state = self._lends.get(queue), (queue.version, self.session.ledger.supposed)
        if known is None or known[0] != state:
            able = queue.spec.reclaimable and queue.exists
            lends = able and all(plugin.may_lend(queue) for plugin in self.session.tiers.having(LENDING))
            known = self._lends[queue] = (state, lends)
        return known[1]

    def candidates(self, request: EvictionRequest, pods: RunningPods, tier: int | None) -> Mask:
        """All of these pods that a tier, or any tier, might offer for the request, and perhaps more."""
        whole = (pods.surplus == 0) & self.keeps_gangs_whole
        found = np.zeros(len(pods.slot), np.bool_)
        for filters in self.tiers if tier is None else [self.tiers[tier]]:
            found |= self._might_offer(request, pods, self._never_overruled(filters))
        if self._granting:
            found |= whole & self._might_offer(request, pods, self._granting)
        if self.kind == "preempt":
            higher = pods.job_priority > request.priority
            outranked = pods.job_priority < request.priority
            found &= outranked | ~(self.by_gang | (whole & (pods.gang > 1)))
            found &= ~higher | (not any(plugin.grants == "preempt" for plugin in self._vetoes))
        return found if self._may_break else found & (pods.surplus > 0)

    def _never_overruled(self, filters: list[VictimFilter]) -> list[VictimFilter]:
        return (
            filters
            if len(filters) < 3
            else [each for each in filters if each is filters[-1] or each.name == "priority"]
        )

    def _might_offer(self, request: EvictionRequest, pods: RunningPods, filters: list[VictimFilter]) -> Mask:
        mask = np.ones(len(pods.slot), np.bool_)
        for plugin in self.session.tiers.having(BULK_OFFERS):
            if any(plugin.name == each.name for each in filters) and not (self.by_gang and plugin.name == "gang"):
                mask &= plugin.might_offer(request, pods)
        return mask

    def bundle(self, preemptor: Preemptor, task: Task, filters: list[VictimFilter]) -> Bundle | None:
        """What must go if this pod does, if these filters offer it and nothing protects it."""
        job = self.session.job(task.job)
        if task.pod.uid in job.evicted or not self._may_touch(preemptor, job):
            return None
        unit = job.going_with(task) if self.keeps_gangs_whole else (task,)
        breaks = not job.has_minimum(without=unit)
        whole = breaks and self.keeps_gangs_whole
        if breaks and not self._may_break_gang(preemptor, job, filters):
            return None
        tasks = self._whole_gang(preemptor, job, task) if whole else tuple(unit)
        if not tasks or (preemptor.task.best_effort and not task.best_effort) or not self._are_available(tasks):
            return None
        if is_within_min_runtime(self.session, tasks) or (not breaks and self._is_needed_by_starting_pods(job, unit)):
            return None
        offered_by = self.offered_by(preemptor, tasks, filters)
        if not offered_by and whole and self._granting:
            offered_by = self.offered_by(preemptor, tasks, self._granting)
        return Bundle(job, tasks, breaks, whole, self.action, offered_by) if offered_by else None

    def offered_by(self, preemptor: Preemptor, tasks: Sequence[Task], filters: list[VictimFilter]) -> str:
        """The names of the filters if all of them offer these victims and no plugin vetoes; else nothing."""
        offered = all(f.offers(preemptor, tasks) for f in filters if not (self.by_gang and f.name == "gang"))
        if not offered or any(plugin.protects(preemptor, tasks) for plugin in self._vetoes):
            return ""
        return " and ".join(plugin.name for plugin in filters)

    def filters_on(self, preemptor: Preemptor, tier: int, pods: Sequence[Task]) -> list[VictimFilter]:
        """The filters of a tier that count on one node, given the pods there that the action covers.

        Volcano intersects their lists of victims. An empty list ends the tier, but an empty intersection of lists is
        replaced by the next filter's list, which so overrules those before it. Here priority always counts: else two
        jobs of one priority could evict each other for ever.
        """
        filters = self.tiers[tier]
        if len(filters) < 3 or self.by_gang:
            return filters
        first, agreed = 0, set[str]()
        for at, plugin in enumerate(filters):
            offered = {task.pod.uid for task in pods if plugin.offers(preemptor, (task,))}
            if not offered:
                return filters
            first, agreed = (first, agreed & offered) if agreed else (at, offered)
        return [each for at, each in enumerate(filters) if at >= first or each.name == "priority" or not agreed]

    def _may_touch(self, preemptor: Preemptor, job: Job) -> bool:
        if job.record.group is None:
            return False
        if job.state.nomination and not (job.started and job is preemptor.job):
            return False  # Others were evicted for it, and would have gone in vain.
        if job.awaiting and job.partially_bound:
            return False  # It is whole again in a moment, and a refused eviction would leave it broken.
        if self.by_gang and self.kind == "preempt" and job.priority >= preemptor.job.priority:
            return False
        return not self.by_gang or is_true(job.group.annotations.get(PREEMPTABLE), default=True)

    def _may_break_gang(self, preemptor: Preemptor, job: Job, filters: list[VictimFilter]) -> bool:
        """The gang plugin counts pipelined pods, but those of another job do not stand in for its running ones."""
        if job.awaiting and job is not preemptor.job and not self.keeps_gangs_whole:
            return self._may_break and not any(plugin.name == "gang" for plugin in filters)
        return self._may_break

    def _whole_gang(self, preemptor: Preemptor, job: Job, first: Task) -> tuple[Task, ...]:
        counts = job.record.counts
        if job is preemptor.job or job.placed or counts[State.HELD] or counts[State.BINDING]:
            return ()
        others = sorted(
            (task for task in running(job) if task.pod.uid != first.pod.uid), key=lambda task: task.pod.name
        )
        if others and self.kind == "preempt" and job.priority >= preemptor.job.priority:
            return ()
        return (first, *others)

    def _is_needed_by_starting_pods(self, job: Job, unit: Sequence[Task]) -> bool:
        """A job's newest pods cannot be taken yet. Neither its leader nor its running minimum goes in their place."""
        counts = job.record.counts
        unbound = job.placed + counts[State.BINDING]
        if self.keeps_gangs_whole and unbound and job.ready - unbound - len(unit) < job.min_member:
            return True
        return any(map(leads, unit)) and bool(unbound or (self.action == "reclaim" and counts[State.BOUND]))

    def _are_available(self, tasks: Sequence[Task]) -> bool:
        """As in Volcano, reclaim leaves pods that are still starting. They go only with a member that runs."""
        if self.action == "reclaim" and not any(task.state is State.RUNNING for task in tasks):
            return False
        return all(is_available(self.session, task) for task in tasks)


def is_available(session: Session, task: Task) -> bool:
    """Whether the pod is preemptable, and not backing off from an eviction that was refused."""
    return is_preemptable(task) and (task.backoff is None or session.has_come(task.backoff.retry_at))


def is_within_min_runtime(session: Session, victims: Sequence[Task]) -> bool:
    """Whether these pods of one job would take from its minimum, or take its leader, before that is allowed."""
    if session.next_protection_end is None or session.cache.evictable.protected_until(victims[0]) <= session.now:
        return False
    return any(map(leads, victims)) or not session.job(victims[0].job).has_minimum(without=victims)


def is_shielded(session: Session, kind: EvictionKind, claimant: Job, victims: Sequence[Task]) -> bool:
    """Whether these pods of one job have a protection of their own, which holds whoever wants them gone."""
    return is_within_min_runtime(session, victims) or is_vetoed(session, kind, claimant, victims)


def is_vetoed(session: Session, kind: EvictionKind, claimant: Job, victims: Sequence[Task]) -> bool:
    """Whether they are marked as not preemptable, or a plugin protects them, as for a disruption budget."""
    task = min(claimant.unplaced(), key=lambda task: task.pod.name, default=claimant.stand_in())
    own = (p for p in session.tiers.having(VETOES[kind]) if p.reads_each_victim and kind in p.filters_victims_of)
    return any(p.protects(Preemptor(kind, claimant, task), victims) for p in own) or not all(
        map(is_preemptable, victims)
    )


def running(job: Job) -> Iterator[Task]:
    """Its pods that are on nodes and not yet chosen as victims."""
    return (t for uid, t in job.record.tasks.items() if t.state in EVICTABLE and uid not in job.evicted)
