"""Admit Pending jobs, in queue order and then job order. A refusal blocks no later job."""

from itertools import chain

from ....events.reasons import Reason
from ....projections.nodes import Mask
from ....projections.waits import backing_off
from ..admission.by_eviction import ByEviction
from ..admission.past_stuck import PastStuck, has_pass, take_pass
from ..allocation.gate import QueueGate
from ..framework.action import Action
from ..framework.backlog import Backlog
from ..framework.hooks import ADMISSION_LIMITS, ENQUEUE_VOTE
from ..framework.job import Job
from ..framework.limits import lasting_objection
from ..framework.order import Turns
from ..framework.session import Session
from ..framework.statement import Step
from ..framework.verdicts import Application


class Enqueue(Action):
    name = "enqueue"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._past_stuck = PastStuck(session)
        self._by_eviction = ByEviction(session)

    def run(self) -> None:
        session, backlog = self.session, Backlog.of(self.session)
        pending = backlog.hopeful & (backlog.jobs.admitted == 0)
        if not pending.any():
            return
        statement = session.begin()
        for job, line in Turns(session, self.name, pending, self._screen, ranks_queues_once=True):
            if job.phase == "Pending" and (reason := self._consider(job)):
                job.wait((reason.more_nodes_help and lasting_objection(session, job)) or reason)
                if job.key in session.cache.gates.tasks and job.state.reason and job.state.reason.more_nodes_help:
                    QueueGate.of(session).open_for(job)  # Autoscalers would not see its pods otherwise.
                line.dismiss(job, alone=self._past_stuck.pod_specific)
        for task in reversed(statement.tasks(Step.ASSUME)):
            statement.retract(Step.ASSUME, task)

    def _screen(self, chosen: Mask) -> Mask:
        """The jobs that the first tier to vote might let in, and those that are swept if evictions could."""
        backlog, tiers = Backlog.of(self.session), self.session.tiers
        first: list[object] = [*chain(*tiers.by_tier(ENQUEUE_VOTE)[:1])]
        plugins = [plugin for plugin in tiers.having(ADMISSION_LIMITS) if plugin in first]

        def within(jobs: Mask, past_stuck: bool) -> Mask:
            return backlog.within(
                jobs, backlog.table.minimum, lambda q: chain(*(p.headroom(q, past_stuck) for p in plugins))
            )

        passing = within(chosen, past_stuck=False)
        if self._past_stuck.applies:
            passing = passing | within(chosen & ~passing & backlog.fit(), past_stuck=True)
        return passing | (chosen & backlog.swept) if self._by_eviction else passing

    def _consider(self, job: Job) -> Reason | None:
        """Admit the job, or say why not."""
        session, past_stuck = self.session, self._past_stuck
        if refused := backing_off(session.cache, job.record.backoff, session.now):
            session.wake_at(refused.until or session.now)
            return refused
        objection = None if job.record.min_resources is None else session.tiers.objection(Application(job))
        if objection is None:
            session.statement.admit(job, "vote")
        elif past_stuck.admits(job):
            session.statement.admit(job, "past-stuck")
            take_pass(session, job)
        elif not (self._may_evict(job) and self._by_eviction.admits(job, objection, past_stuck=past_stuck.applies)):
            return objection
        elif not past_stuck.applies or self._by_eviction.admits(job, objection, past_stuck=False):
            session.statement.admit(job, "by-eviction")
        elif has_pass(session, job.queue):
            session.statement.admit(job, "by-eviction")
            take_pass(session, job)
        else:
            return objection
        return None

    def _may_evict(self, job: Job) -> bool:
        backlog = Backlog.of(self.session)
        return bool(backlog.due[backlog.slot(job.key)] or backlog.swept[backlog.slot(job.key)])
