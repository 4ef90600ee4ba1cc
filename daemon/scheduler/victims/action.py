"""The control flow that the four evicting actions share."""

from collections.abc import Iterator, Mapping
from functools import cached_property, reduce
from itertools import groupby

import numpy as np

from ....events.resources import lowest
from ....projections.evictable import RunningPods
from ....projections.nodes import Mask
from ....projections.tasks import Task
from ....projections.waiting import Entry
from ..framework.action import Action
from ..framework.backlog import Backlog
from ..framework.job import Job
from ..framework.order import Line, Rank, Turns, admitted_turns
from ..framework.queues import QueueState
from ..framework.session import Session, View
from ..framework.statement import Step
from ..framework.verdicts import EvictionKind, EvictionRequest
from .pool import pods_for, would_borrow
from .preemption import Preemption, may_do_both
from .rules import Rules
from .taking import pipeline_on_free_nodes

_KINDS: dict[str, EvictionKind] = {
    "reclaim": "reclaim",
    "gangreclaim": "reclaim",
    "preempt": "preempt",
    "gangpreempt": "preempt",
}


class EvictionRules(View):
    @cached_property
    def by_action(self) -> dict[str, Rules]:
        """The rules of each evicting action that is configured, in the order that they run."""
        actions = (name for name in self.session.policy.actions if name in _KINDS)
        return {name: Rules(self.session, name, _KINDS[name], by_gang=name.startswith("gang")) for name in actions}


class EvictingAction(Action):
    evicts_for_jobs = True

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        configured = EvictionRules.of(session).by_action
        self.rules = configured[self.name]
        self.kind = self.rules.kind
        earlier = list(configured.values())[: list(configured).index(self.name)]
        self._others = next((rules for rules in earlier if rules.kind != self.kind and rules.tiers), None)
        self._saved: list[Task] = []
        self._searched: set[str] = set()

    def run(self) -> None:
        session, backlog = self.session, Backlog.of(self.session)
        among = backlog.due | backlog.swept
        # A tracer wants to hear of each job, even if there is nobody to evict for any.
        if not (session.tracer or (self.rules.tiers and among.any())):
            return
        options = {"rank": _minimums_first, "explains": False, "finishes_queues": True}
        turns = admitted_turns(session, self.name, among, None, queue_screen=self._screen, **options)
        with session.looking_ahead():
            for job, line in turns:
                if not self._wants_more(job):
                    line.dismiss(job, noting=False, alone=not job.short_of_pods and bool(job.state.nomination))
                elif self._give_turn(job, line, turns):
                    turns.reopen()
            while self._saved:
                session.statement.retract(Step.PIPELINE, self._saved.pop())

    def _wants_more(self, job: Job) -> bool:
        """Preempt serves a job until it is no longer starving, and reclaim until it has all its pods."""
        nomination, tiers = job.state.nomination, self.session.tiers
        if job.resting or job.short_of_pods or job.placed or job.key in self._searched:
            return False
        goes_on = self.kind == "reclaim" and bool(tiers.entitlements) and len(job.placements) < len(job.record.pending)
        if nomination:
            return goes_on and nomination.since == self.session.now and not job.record.state.nomination
        return tiers.is_starving(job) or (goes_on and job.started)

    def _give_turn(self, job: Job, line: Line, turns: Turns) -> bool:
        turn = Preemption(self.rules, job, self._others)
        fits = not job.state.nomination and self._save_free_nodes(job)
        if not fits and turn.take():
            line.again(job)
            return True
        if (tracer := self.session.tracer) and not job.state.nomination:
            tracer.evicted_nobody(job, self.name, "it fits without evicting" if fits else turn.why_not)
        if turn.searched or fits:
            self._searched.add(job.key)
        if turn.reached and not job.state.nomination:
            turns.put_off(job, turn.reached.grown_at())
        elif turn.searched and not job.state.nomination:
            turns.back_off(job)
        line.dismiss(job, noting=False, alone=turn.pod_specific)
        return False

    def _save_free_nodes(self, job: Job) -> bool:
        """If allocate has yet to run, what it will give this job must not be planned on by those behind."""
        actions = self.session.policy.actions
        if "allocate" not in actions[actions.index(self.name) :]:
            return False
        placed = pipeline_on_free_nodes(self.session, job, job.unplaced())
        self._saved += placed
        return bool(placed)

    def _screen(self, chosen: Mask) -> Mask:
        """The jobs that would fit if every candidate were gone. Jobs of one queue and priority are judged together."""
        backlog = Backlog.of(self.session)
        jobs, entries = backlog.jobs, backlog.table.sheet.items
        passing = chosen & (backlog.fit() | (jobs.outranks_own > 0))
        chosen = chosen & backlog.has_nodes
        if self.kind == "preempt" and self.session.tiers.starves_below_minimum:
            chosen, passing = chosen & (jobs.started == 0), passing & (jobs.started == 0)
        for queue in backlog.queues_of(chosen & ~passing):
            slots = backlog.slots_of(chosen & ~passing, queue)
            for priority, group in groupby(sorted(slots, key=jobs.priority.__getitem__), jobs.priority.__getitem__):
                alike = {slot: entries[slot] for slot in group}
                for some, victims in self._victims_for(queue, int(priority), alike):
                    if not any(len(pods.slot) for pods in victims):
                        continue
                    more = np.add.reduce([pods.by_node(len(self.session.capacity.table)) for pods in victims])
                    passing[some] |= backlog.table.fitting_with(some, more) >= backlog.need[some]
        return passing

    def _victims_for(
        self, queue: QueueState, priority: int, jobs: Mapping[int, Entry]
    ) -> Iterator[tuple[list[int], list[RunningPods]]]:
        """Some of these jobs by slot, and the pods that any of those might evict."""
        session, tiers, started = self.session, self.session.tiers, Backlog.of(self.session).jobs.started
        preempting = EvictionRequest(
            "preempt", queue, priority, {}, reduce(lowest, (e.smallest for e in jobs.values()))
        )
        reclaiming = EvictionRequest("reclaim", queue, priority, {}, {})
        if self.kind == "preempt":
            yield list(jobs), [pods_for(self.rules, preempting)]
        else:
            owed: dict[bool, list[int]] = {}
            for slot, entry in jobs.items():
                if (tiers.deserves if started[slot] else tiers.may_reclaim)(queue, entry.least):
                    owed.setdefault(would_borrow(session, queue, entry.least), []).append(slot)
            for borrows, slots in owed.items():
                yield slots, [pods_for(self.rules, reclaiming._replace(more=jobs[slots[0]].least if borrows else {}))]
        starving = [slot for slot in jobs if not (started[slot] and tiers.starves_below_minimum)]
        if self._others and starving:
            preempt, reclaim = sorted((self.rules, self._others), key=lambda rules: rules.kind)
            if slots := [slot for slot in starving if may_do_both(preempt, reclaim, preempting, jobs[slot].least)]:
                yield slots, [pods_for(preempt, preempting), pods_for(reclaim, reclaiming)]


def _minimums_first(session: Session, job: Job) -> Rank:
    return (job.has_minimum(pipelined=True) and job.members > 0, *session.tiers.job_rank(job))
