"""Admit Pending jobs, in queue order and then job order. A refusal blocks no later job."""

from ....events.reasons import Reason
from ....projections.waits import backing_off
from ..admission.by_eviction import ByEviction
from ..admission.past_stuck import PastStuck, has_pass, take_pass
from ..framework.action import Action
from ..framework.job import Job
from ..framework.limits import lasting_objection
from ..framework.order import pending_lines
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
        session = self.session
        lines = pending_lines(session)
        if len(lines) > 1:
            lines.sort(key=lambda line: session.tiers.queue_rank(line.queue))
        statement = session.begin()
        for line in lines:
            while job := line.pop():
                if job.phase == "Pending" and (reason := self._consider(job)):
                    job.wait((reason.more_nodes_help and lasting_objection(session, job)) or reason)
                    if not self._past_stuck.pod_specific:
                        line.dismiss(job)
        for task in reversed(statement.tasks(Step.ASSUME)):
            statement.retract(Step.ASSUME, task)

    def _consider(self, job: Job) -> Reason | None:
        """Admit the job, or say why not."""
        session, past_stuck = self.session, self._past_stuck
        if refused := backing_off(session.cache, job.record.setback, session.now):
            session.wake_at(refused.until or session.now)
            return refused
        objection = None if job.record.min_resources is None else session.tiers.objection(Application(job))
        if objection is None:
            session.statement.admit(job, "vote")
        elif past_stuck.admits(job):
            session.statement.admit(job, "past-stuck")
            take_pass(session, job)
        elif not self._by_eviction.admits(job, objection, past_stuck=past_stuck.applies):
            return objection
        elif not past_stuck.applies or self._by_eviction.admits(job, objection, past_stuck=False):
            session.statement.admit(job, "by-eviction")
        elif has_pass(session, job.queue):
            session.statement.admit(job, "by-eviction")
            take_pass(session, job)
        else:
            return objection
        return None
