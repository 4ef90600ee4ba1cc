"""The control flow that the four evicting actions share."""

from typing import ClassVar

from ....projections.tasks import Task
from ..allocation.allocator import is_full
from ..framework.action import Action
from ..framework.job import Job
from ..framework.order import Line, admitted_lines, take_turns
from ..framework.session import Session
from ..framework.statement import Step
from ..framework.verdicts import EvictionKind
from .rules import Rules
from .taking import pipeline_on_free_nodes
from .turn import Preemption


class EvictingAction(Action):
    kind: ClassVar[EvictionKind]
    by_gang: ClassVar[bool] = False

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.rules = Rules(session, self.name, self.kind, by_gang=self.by_gang)
        self._saved: list[Task] = []

    def run(self) -> None:
        session = self.session
        # A tracer wants to hear of each job, even if there is nobody to evict for any.
        if not (session.tracer or self.rules.might_evict()):
            return
        lines = admitted_lines(session, rank=lambda _, job: session.tiers.job_rank(job))
        with session.looking_ahead():
            for job, line in take_turns(session, lines):
                if is_full(session):
                    break
                if self._is_starving(job):
                    self._give_turn(job, line)
                elif job.short_of_pods or not (job.placements or job.marks.nomination):
                    line.dismiss(job, noting=False)
            while self._saved:
                session.statement.retract(Step.PIPELINE, self._saved.pop())

    def declines(self, job: Job) -> str | None:
        """Why the action is not for this job, if it is not."""
        if self.kind == "reclaim" and self.session.tiers.overused(job.queue):
            return "its queue already has what it deserves"
        return None

    def _is_starving(self, job: Job) -> bool:
        if job.resting or job.marks.nomination or job.short_of_pods or job.placed:
            return False
        return self.session.tiers.is_starving(job)

    def _give_turn(self, job: Job, line: Line) -> None:
        turn = Preemption(self.rules, job)
        declined = "it fits without evicting" if self._save_free_room(job) else self.declines(job)
        if not declined and turn.take():
            return
        if tracer := self.session.tracer:
            tracer.evicted_nobody(job, self.name, declined or turn.why_not)
        if not turn.pod_specific:
            line.dismiss(job, noting=False)

    def _save_free_room(self, job: Job) -> bool:
        """If allocate has yet to run, the room that it will give this job must not be planned on by those behind."""
        actions = self.session.policy.actions
        if "allocate" not in actions[actions.index(self.name) :]:
            return False
        placements = pipeline_on_free_nodes(self.session, job, job.unplaced())
        self._saved += placements
        return bool(placements)
