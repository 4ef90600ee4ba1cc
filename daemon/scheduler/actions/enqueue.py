"""Admit Pending jobs, in queue order and then job order. A refusal blocks no later job."""

from ....events.reasons import Reason
from ....projections.waits import backing_off
from ..action import Action
from ..admission import ByEviction, PastStuck
from ..hooks import Application
from ..job import Job
from ..line import pending_lines
from ..session import Session
from ..slots import has_slot, take_slot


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
        with session.trial():
            for line in lines:
                while job := line.pop():
                    if job.phase == "Pending" and (reason := self._consider(job)):
                        job.wait(reason)
                        if not self._past_stuck.personal:
                            line.dismiss(job)

    def _consider(self, job: Job) -> Reason | None:
        """Admit the job, or say why not."""
        session, past_stuck = self.session, self._past_stuck
        if refused := backing_off(session.cache, job.record.setback, session.now):
            session.wake_at(refused.until or session.now)
            return refused
        objection = None if job.record.min_resources is None else session.tiers.objection(Application(job))
        if objection is None:
            session.admit(job, "vote")
        elif past_stuck.admits(job):
            session.admit(job, "past-stuck")
            take_slot(session, job)
        elif not self._by_eviction.admits(job, objection, past_stuck=past_stuck.applies):
            return objection
        elif not past_stuck.applies or self._by_eviction.admits(job, objection, past_stuck=False):
            session.admit(job, "by-eviction")
        elif has_slot(session, job.queue):
            session.admit(job, "by-eviction")
            take_slot(session, job)
        else:
            return objection
        return None
