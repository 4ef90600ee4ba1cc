"""The ways in for a job that the ordinary enqueue vote refuses."""

from collections.abc import Hashable, Iterator
from contextlib import nullcontext

import numpy as np

from ...events.cluster import PriorityClass
from ...events.pods import Pod
from ...events.reasons import Cause, Reason
from ...projections.nodes import Mask
from ...projections.tasks import Task
from .gang import Gang
from .hooks import Application, Bid, Motive
from .job import Job
from .session import Session, Step
from .slots import has_slot
from .victims.rules import Rules, VictimOrder
from .victims.taking import evict_until

_EVICTING: dict[str, tuple[Motive, bool]] = {
    "reclaim": ("reclaim", False),
    "gangreclaim": ("reclaim", True),
    "preempt": ("preempt", False),
    "gangpreempt": ("preempt", True),
}


class _Sketcher:
    """Seats tasks on idle room that is neither reserved nor kept, to see whether they would fit."""

    personal = False

    def __init__(self, session: Session) -> None:
        self._session = session

    def seat(self, task: Task, within: Mask | None) -> bool:
        choice = self._session.nodes.choose(task, within)
        if choice is None or not choice.now:
            self.personal |= not task.stand_in and self._session.nodes.tally(task, within)[1]
            return False
        self._session.seat(Step.SKETCH, task, choice.row)
        return True


class PastStuck:
    """A stuck job does not lock out jobs that can run. Use it inside a trial: it leaves sketches on nodes."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._sketched: set[str] = set()
        self._admitted_seen: dict[str, int] = {}
        self._too_large: dict[Hashable, bool] = {}
        self.personal = False
        """Whether the last job to fail did so for a cause that a like job need not share."""

    @property
    def applies(self) -> bool:
        return self._session.switches.pass_stuck_jobs and bool(self._session.ledger.promised_to_stuck)

    def admits(self, job: Job) -> bool:
        self.personal = False
        if not self.applies or self._is_too_large(job):
            return False
        if self._session.tiers.objection(Application(job, past_stuck=True)):
            return False
        if not has_slot(self._session, job.queue) or not self._fits(job, keep=False):
            return False
        for untried in self._untried():
            self._fits(untried, keep=True)
        return self._fits(job, keep=True)

    def _is_too_large(self, job: Job) -> bool:
        """The usual answer in a full cluster, found once for like jobs of all queues: not one of its pods has room."""
        room, cohort = self._session.room, self._session.cohort_of(job)
        if cohort not in self._too_large:
            tasks = [job.stand_in()] if job.short_of_pods else job.unseated()
            shapes = {task.pod.shape.key: task.pod.shape for task in tasks}
            free = np.minimum(room.idle, room.future)
            self._too_large[cohort] = not any(room.fits(shape, free).any() for shape in shapes.values())
        return self._too_large[cohort]

    def _fits(self, job: Job, *, keep: bool) -> bool:
        session, sketcher = self._session, _Sketcher(self._session)
        mark = session.mark()
        fits = Gang.of_minimum(session, job).seat_next(sketcher, pipelined=True)
        self.personal = sketcher.personal
        if fits and keep:
            self._sketched.add(job.key)
            self._too_large.clear()
        else:
            session.undo(mark)
        return fits

    def _untried(self) -> Iterator[Job]:
        """Jobs that are admitted and have not had a turn, each once."""
        session = self._session
        keys: list[tuple[int, str]] = []
        for queue, heads in session.waiting.items():
            if queue.name not in self._admitted_seen and not queue.fault:
                for first, cohort in heads:
                    if first.phase == "Inqueue" and not first.marks.stuck:
                        keys += cohort
            admitted = session.admitted.get(queue.name, [])
            keys += ((job.group.created, job.key) for job in admitted[self._admitted_seen.get(queue.name, 0) :])
            self._admitted_seen[queue.name] = len(admitted)
        for _, key in sorted(keys):
            job = session.job(key)
            if key not in self._sketched and not job.seated and not job.started:
                yield job


class ByEviction:
    """A job that may evict is not kept out by those it may evict."""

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
            reclaims = rules.motive == "reclaim"
            with self._session.ledger.supposing(job) if reclaims else nullcontext():
                task = None if reclaims and not self._is_owed(job, past_stuck) else self._bidder(job, rules)
                if task is None or (job.group.topology and rules.action == "preempt"):
                    continue
                bid = Bid(rules.motive, job, task)
                if any(self._makes_room(rules, bid, tier, past_stuck) for tier in range(len(rules.tiers))):
                    return True
        return False

    def _is_owed(self, job: Job, past_stuck: bool) -> bool:
        session, queue = self._session, job.queue
        session.ledger.post_promises()
        stuck = queue.promised_to_stuck if past_stuck else {}
        more = {r: n + queue.promised.get(r, 0) - stuck.get(r, 0) for r, n in job.unused_minimum.items()}
        return session.tiers.deserves(queue, more) and session.tiers.may_reclaim(queue, more)

    def _makes_room(self, rules: Rules, bid: Bid, tier: int, past_stuck: bool) -> bool:
        session, job = self._session, bid.job
        victims = rules.candidates(bid, tier)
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
        with session.trial():
            return evict_until(rules, bid, tier, victims, helps, done) is not None

    def _bidder(self, job: Job, rules: Rules) -> Task | None:
        """The pod that speaks for the job: the one that asks for most kinds of resource, or a stand-in."""
        if job.short_of_pods:
            named = self._session.cache.of(PriorityClass).get(job.group.priority_class)
            cohort = self._session.cohort_of(job)
            if cohort not in self._stand_ins:
                self._stand_ins[cohort] = job.stand_in().pod
            may_evict = rules.by_gang or named is None or named.may_preempt
            return Task(self._stand_ins[cohort], job.key) if may_evict else None
        tasks = (task for task in job.record.pending.values() if task.pod.shape.may_preempt or rules.by_gang)
        return min(tasks, key=lambda task: (-len(task.pod.shape.requests), task.pod.name), default=None)
