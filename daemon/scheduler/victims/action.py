"""The control flow that the four evicting actions share."""

from collections.abc import Hashable
from typing import ClassVar

from ....events.commands import Evict
from ....events.reasons import Cause, Reason
from ....projections.tasks import Task
from .. import kept_room
from ..action import Action
from ..gang import Gang
from ..hooks import Bid, Motive
from ..job import Job
from ..line import admitted_lines, take_turns
from ..placing import is_full
from ..session import Session
from .rules import Bundle, Rules, is_preemptable, running
from .search import Search

_MOST_RETRIES = 8
"""How often a search starts again without victims that would have come straight back."""


class EvictingAction(Action):
    motive: ClassVar[Motive]
    by_gang: ClassVar[bool] = False

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.rules = Rules(session, self.name, self.motive, by_gang=self.by_gang)
        self._personal = False

    def run(self) -> None:
        session = self.session
        if not session.witness and (not self.rules.tiers or (self.motive == "reclaim" and not self.rules.lenders())):
            return
        lines = admitted_lines(session, rank=lambda _, job: session.tiers.job_rank(job))
        with session.looking_ahead():
            for job, line in take_turns(session, lines):
                if is_full(session):
                    return
                if job.resting or job.marks.kept or not self._is_starving(job):
                    if job.short_of_pods or not (job.seated or job.marks.kept):
                        line.dismiss(job, noting=False)
                    continue
                self._personal = False
                if why_not := self._evict_for(job):
                    if session.witness:
                        session.witness.evicted_nobody(job, self.name, why_not)
                    if not self._personal:
                        line.dismiss(job, noting=False)

    def _is_starving(self, job: Job) -> bool:
        just_started = len(job.seated) > len(job.awaiting)
        return not job.short_of_pods and not just_started and self.session.tiers.is_starving(job)

    def declines(self, job: Job) -> str:
        """Why the action is not for this job, if it is not."""
        if self.motive == "reclaim" and self.session.tiers.overused(job.queue):
            return "its queue already has what it deserves"
        return ""

    def _evict_for(self, job: Job) -> str:
        """Evict for a job, or say why not."""
        if why_not := self.declines(job):
            return why_not
        waiting = sorted(job.unseated(), key=lambda task: task.pod.name, reverse=True)
        kinds = {task.likeness: task for task in waiting if task.pod.shape.may_preempt or self.by_gang}
        if not kinds:
            return "its preemptionPolicy is Never"
        tasks, may_reclaim = list(kinds.values()), self.session.tiers.may_reclaim
        if self.motive == "reclaim" and not any(may_reclaim(job.queue, t.pod.shape.footprint) for t in tasks):
            return "its queue would be beyond what it deserves"
        why_not = "no running pod may be evicted for it"
        may_take_own = self.motive == "preempt" and not self.by_gang and job.members > 0
        for own in (False, True) if may_take_own else (False,):
            for tier in range(len(self.rules.tiers)):
                outcome = self._search(job, tasks, tier, own)
                if outcome == "":
                    return ""
                why_not = outcome or why_not
                if outcome and not self.session.switches.whole_gang_eviction:
                    break
        return why_not

    def _search(self, job: Job, kinds: list[Task], tier: int, own: bool) -> str | None:
        """Search one tier's victims. Returns why that failed, nothing on success, or None if it offers nobody."""
        session, rules = self.session, self.rules
        barred: set[Hashable] = set()

        def gather(bid: Bid) -> list[Task]:
            if own:
                return [task for task in running(job) if task.priority < bid.task.priority]
            return [task for task in rules.candidates(bid, tier) if not barred or self._kind(task) not in barred]

        for _ in range(_MOST_RETRIES):
            search = Search(rules, job, tier, gather)
            if not any(search.pool(task).tasks for task in kinds):
                break
            mark = session.mark()
            bundles = search.run(Gang(session, job, job.unseated()))
            self._personal |= search.personal
            if bundles is None:
                return f"evicting what may be evicted would not help: {search.shortage}"
            returning = {self._kind(b.tasks[0]) for b in bundles if self._would_come_back(job, b)}
            if not returning:
                return self._commit(job, bundles, mark)
            session.undo(mark)
            barred |= returning
        return "its victims could reclaim the room straight back" if barred else None

    def _kind(self, task: Task) -> Hashable:
        return (self.session.job(task.job).queue.name, task.pod.shape.key)

    def _would_come_back(self, job: Job, bundle: Bundle) -> bool:
        """Whether, after the move, the victim could reclaim from the job in its turn."""
        if self.motive != "reclaim" or not job.queue.spec.reclaimable:
            return False
        victim, tiers = bundle.tasks[0], range(len(self.rules.tiers))
        if not self.session.tiers.may_reclaim(bundle.job.queue, victim.pod.shape.footprint):
            return False
        if not (victim.pod.shape.may_preempt or self.by_gang):
            return False
        bid = Bid("reclaim", bundle.job, victim)
        seats = {task.likeness: task for task in job.awaiting.values() if is_preemptable(task)}
        return any(self.rules.offered_by(bid, (seat,), tier) for seat in seats.values() for tier in tiers)

    def _commit(self, job: Job, bundles: list[Bundle], mark: int) -> str:
        session = self.session
        most = session.switches.max_evictions_per_minute
        if most is not None and any(len(bundle.tasks) > most for bundle in bundles):
            session.undo(mark)
            why_not = f"the evictions that it needs would pass the limit of {most} a minute"
            job.wait(Reason(Cause.PAUSED, detail=why_not), stuck=True)
            return why_not
        gainer = {"action": self.name, "for_job": job.key, "for_queue": job.queue.name}
        batches = [
            tuple(Evict(pod=t.pod.key, uid=t.pod.uid, node=t.node, rule=bundle.rule, **gainer) for t in bundle.tasks)
            for bundle in bundles
        ]
        kept_room.keep(session, job, batches)
        if (hold := session.set_aside.holds.get(job.queue)) and hold.job is job:
            session.set_aside.put(job.queue, None)
        return ""
