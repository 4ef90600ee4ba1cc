"""Place pods that ask for resources: the best job of the best queue, its minimum first and then a pod a turn."""

from collections import deque
from functools import partial
from itertools import chain

import numpy as np

from ....events.reasons import Cause, HoldCause, Reason
from ....projections.nodes import Mask
from ..allocation import binding
from ..allocation.allocator import Allocator, waits_for_pods
from ..allocation.gang import Gang
from ..allocation.gate import QueueGate
from ..framework.action import ACCEPTED, DEFAULTS, Action
from ..framework.backlog import Backlog
from ..framework.hooks import OVERUSE
from ..framework.job import Job
from ..framework.order import Line, Turns, admitted_turns
from ..framework.queues import QueueState
from ..framework.session import Session
from ..reservations.admitted import fit_beside_admitted
from ..reservations.refused_binds import hold_refused_nodes, hold_while_untriable
from ..reservations.renewal import Reservations
from ..victims.nominations import start_nominees

_NO_BACKFILL = Reason(Cause.NO_ACTION, detail="only the backfill action places pods that request nothing")


class Allocate(Action):
    name = "allocate"
    defaults = {**ACCEPTED, **DEFAULTS}

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.reservations = Reservations(session)
        self._gangs: dict[str, Gang] = {}
        self._over_share: dict[QueueState, None] = {}
        self._backfills = "backfill" in session.policy.actions

    def prepare(self) -> None:
        self.reservations.renew()

    def run(self) -> None:
        session, backlog = self.session, Backlog.of(self.session)
        if "enqueue" not in session.policy.actions:
            self._admit_everyone()
        self.reservations.hold_for_admitted()
        start_nominees(session)
        first = self._hold_for_partially_bound()
        if first.any():
            self._serve(first, beyond_share=False)
            for entry in backlog.entries(first):
                hold_while_untriable(session, session.job(entry.record.key))
        self._serve(backlog.hopeful & ~first, beyond_share=False)
        if session.switches.entitlement_share and session.tiers.having(OVERUSE):
            self._lend()

    def _lend(self) -> None:
        """Room that no queue could use within its share is anybody's."""
        session, backlog = self.session, Backlog.of(self.session)
        fresh = backlog.mask(job.key for jobs in session.admitted.values() for job in jobs)
        fitting = backlog.hopeful & backlog.fit() & ((backlog.jobs.admitted > 0) | fresh)
        over = fitting & ~backlog.within_limits(fitting, lambda limit: limit.soft)
        if self._over_share:
            over |= fitting & np.isin(backlog.jobs.queue, [backlog.table.queues[q.name] for q in self._over_share])
        if over.any() and not self._others_expect_pods(backlog.queues_of(over)):
            self._gangs.clear()
            self._serve(over, beyond_share=True)

    def _hold_for_partially_bound(self) -> Mask:
        """Returns those jobs, which go first whichever queue is next."""
        session, tasks = self.session, self.session.cache.tasks
        keys = sorted({tasks[uid].job for uid in session.cache.inflight.backoffs if uid in tasks} - {""})
        jobs = [job for job in map(session.job, keys) if job.partially_bound and not job.record.skipped]
        for job in jobs:
            self._gangs[job.key] = self._gang(job)  # Before its pods are placed, so that it knows why they wait.
            hold_refused_nodes(session, job)
        return Backlog.of(session).mask(job.key for job in jobs)

    def _others_expect_pods(self, borrowers: list[QueueState]) -> bool:
        """A job that was only just admitted may yet use the resources within its queue's share."""
        session, backlog = self.session, Backlog.of(self.session)
        earlier = (entry.record.key for entry in backlog.entries(backlog.jobs.expects_pods))
        jobs = chain(map(session.job, earlier), session.jobs.values())
        expecting = (job for job in jobs if job.phase == "Inqueue" and job.short_of_pods and not job.state.stuck)
        return any(job.queue not in borrowers for job in expecting)

    def _admit_everyone(self) -> None:
        session, backlog = self.session, Backlog.of(self.session)
        pending = backlog.live & (backlog.jobs.admitted == 0)
        for queue in backlog.queues_of(pending):
            line = Line(session, queue, () if queue.fault else backlog.heads_of(pending, queue))
            while job := line.pop():
                if job.phase == "Pending":
                    session.statement.admit(job, "unchecked")

    def _screen_nodes(self, chosen: Mask) -> Mask:
        """A pod at the queue gate needs no node yet."""
        backlog = Backlog.of(self.session)
        return fit_beside_admitted(self.session, chosen & backlog.fit()) | (chosen & (backlog.jobs.at_gate > 0))

    def _screen_limits(self, chosen: Mask, *, beyond_share: bool) -> Mask:
        """What a running group was admitted for may pass limits that hold for its queue's other jobs."""
        session, backlog = self.session, Backlog.of(self.session)
        passing = backlog.within_limits(chosen, lambda limit: not (limit.soft and beyond_share))
        if (chosen & ~passing).any():
            passing = passing | (chosen & backlog.mask(session.cache.queues.promised_to))
        return passing | QueueGate.of(session).screen(chosen) if session.cache.gates.tasks else passing

    def _serve(self, among: Mask, *, beyond_share: bool) -> None:
        session, limits = self.session, partial(self._screen_limits, beyond_share=beyond_share)
        turns = admitted_turns(session, self.name, among, self._screen_nodes, queue_screen=limits)
        for job, line in turns:
            if job.record.pod_specific and not beyond_share:
                binding.unpin(session, job)
            if job.key in session.cache.gates.tasks:
                QueueGate.of(session).open_for(job)
            if job.resting or job.state.nomination:
                continue
            if waits_for_pods(session, job):
                if job.state.stuck and job.record.state.stuck:
                    line.dismiss(job)
            elif job.record.best_effort == len(job.record.pending):
                if not self._backfills:
                    job.wait(_NO_BACKFILL, stuck=True)
                line.dismiss(job, noting=not self._backfills)
            elif len(job.placements) < len(job.record.pending) or job.partially_bound:
                self._give_turn(job, line, turns, beyond_share)

    def _give_turn(self, job: Job, line: Line, turns: Turns, beyond_share: bool) -> None:
        session = self.session
        session.holds.release(job.key, HoldCause.PARTIAL_BIND)
        gang = self._gangs.get(job.key) or self._gangs.setdefault(job.key, self._gang(job))
        turn = Allocator(session, gang, beyond_share=beyond_share)
        if turn.take():
            if any(session.holds.of(job.key, cause) for cause in HoldCause):
                turns.reopen()
            if successor := self.reservations.release(job):
                line.again(successor)
            if job.record.best_effort:
                gang.tasks = deque(task for task in gang.tasks if not task.best_effort)
            if gang.tasks or gang.hindrance:
                line.again(job)
        elif turn.pipelined_surplus:
            if gang.tasks:
                line.again(job)
        else:
            if turn.over_share:
                self._over_share[job.queue] = None
            if not job.placements:
                del self._gangs[job.key]
                line.dismiss(job, alone=turn.pod_specific)

    def _gang(self, job: Job) -> Gang:
        """Pods that request nothing are left to backfill, unless the gang cannot start without them."""
        needed = self._backfills and not job.started
        return Gang(self.session, job, (task for task in job.unplaced() if needed or not task.best_effort))
