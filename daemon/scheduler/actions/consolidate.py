"""Move running pods together, if that lets a waiting job start and every one of them has a place."""

import numpy as np

from ....events.commands import Evict
from ....projections.evictable import RunningPods
from ....projections.nodes import Mask
from ..framework.action import Action
from ..framework.backlog import Backlog
from ..framework.job import Job
from ..framework.order import admitted_turns
from ..framework.session import Session
from ..reservations.moves import hold_for_moves
from ..victims.lost_work import ARGUMENTS as LOST_WORK
from ..victims.lost_work import TOO_DEAR, LostWorkLimit
from ..victims.moving import ACTION, Movable, Mover, Plan
from ..victims.nominations import Batch, nominate
from ..victims.rules import Bundle

_MOST_ATTEMPTS = 6
"""Each leaves alone the victims that had no place in those before."""


class Consolidate(Action):
    name = ACTION
    defaults = LOST_WORK
    evicts_for_jobs = True

    def run(self) -> None:
        session, backlog = self.session, Backlog.of(self.session)
        among = (backlog.due | backlog.swept) & (backlog.jobs.started == 0)
        if not among.any():
            return
        turns = admitted_turns(session, self.name, among, self._screen, explains=False)
        with session.looking_ahead():
            for job, line in turns:
                turn = _Consolidation(session, job)
                if not (why_not := turn.take()):
                    turns.reopen()
                    continue
                if session.tracer and not job.state.nomination:
                    session.tracer.evicted_nobody(job, self.name, why_not)
                if why_not == TOO_DEAR:
                    turns.put_off(job, turn.limit.grown_at())
                elif turn.searched:
                    turns.back_off(job)
                line.dismiss(job, noting=False, alone=turn.pod_specific or bool(job.state.nomination))

    def _screen(self, chosen: Mask) -> Mask:
        """The jobs that fit the free room of all nodes together, and would fit nodes if every movable pod were gone."""
        backlog, movable = Backlog.of(self.session), Movable.of(self.session)
        total = movable.free.sum(axis=1, dtype=np.float64, keepdims=True)
        chosen = backlog.within_limits(chosen & (backlog.table.least <= total).all(axis=0), lambda _: True)
        passing = chosen & backlog.fit()
        for priority in np.unique(backlog.jobs.priority[chosen & ~passing]).tolist():
            slots = np.flatnonzero(chosen & ~passing & (backlog.jobs.priority == priority)).tolist()
            more = movable.for_priority(priority).by_node(len(self.session.capacity.table))
            passing[slots] = backlog.table.fitting_with(slots, more) >= backlog.need[slots]
        return passing


class _Consolidation:
    """One job's turn: it ends in moves and a nomination, or changes nothing."""

    def __init__(self, session: Session, job: Job) -> None:
        self._session = session
        self._job = job
        self.limit = LostWorkLimit(session, ACTION, job)
        self.searched = False
        self.pod_specific = False
        """Whether it failed for a cause that a job of the same signature need not share."""

    def take(self) -> str:
        """Returns why nothing is moved, or nothing."""
        session, job = self._session, self._job
        if job.state.nomination or job.placements or job.resting or job.started:
            return "it has its room already"
        if job.short_of_pods:
            return "it has yet to make its pods"
        if not any(task.pod.shape.may_preempt for task in job.unplaced()):
            return "its preemptionPolicy is Never"
        backlog, movable = Backlog.of(session), Movable.of(session)
        pods = movable.for_priority(job.priority)
        if not movable.could_gather(job, backlog.table.sheet.items[backlog.slot(job.key)].least, pods):
            return "too little is free for it on all nodes together"
        why_not = self._move(self.limit.within(pods, gangs_go_whole=True))
        return TOO_DEAR if why_not and self.limit.reached else why_not

    def _move(self, pods: RunningPods) -> str:
        session, job, barred = self._session, self._job, set[str]()
        for _ in range(_MOST_ATTEMPTS):
            mover = Mover(session, job, pods, barred)
            plan = mover.plan()
            self.searched |= mover.searched
            self.pod_specific |= mover.pod_specific
            if plan or not mover.homeless:
                break
            barred.update(task.pod.uid for task in mover.homeless)
        if plan is None:
            return "the pods in its way may not be moved, or have no other place"
        if not plan.bundles:
            return "it fits without moving a pod"
        if not self.limit.allows(task for bundle in plan.bundles for task in bundle.tasks):
            return TOO_DEAR
        mover.carry_out(plan.bundles, plan.placed)
        nominate(session, job, [self._evictions(bundle, plan) for bundle in plan.bundles])
        hold_for_moves(session)
        return ""

    def _evictions(self, bundle: Bundle, plan: Plan) -> Batch:
        rule = "whole gang, moved" if bundle.whole and len(bundle.tasks) > 1 else "pod, moved"
        cause = {"action": ACTION, "rule": rule, "for_job": self._job.key, "for_queue": self._job.queue.name}
        places = plan.places
        return tuple(
            Evict(pod=t.pod.key, uid=t.pod.uid, node=t.node, to_node=places[t.pod.uid], **cause) for t in bundle.tasks
        )
