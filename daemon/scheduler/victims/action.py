"""The control flow that the four evicting actions share."""

from typing import ClassVar

from ....projections.tasks import Task
from ..action import Action
from ..hooks import Motive
from ..job import Job
from ..line import Line, admitted_lines, take_turns
from ..placing import is_full
from ..session import Session, Step
from .free_room import seat_on_free_room
from .rules import Rules
from .turn import EvictingTurn


class EvictingAction(Action):
    motive: ClassVar[Motive]
    by_gang: ClassVar[bool] = False

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.rules = Rules(session, self.name, self.motive, by_gang=self.by_gang)
        self._saved_seats: list[Task] = []

    def run(self) -> None:
        session = self.session
        # A witness wants to hear of each job, even if there is nobody to evict for any.
        if not (session.witness or self.rules.might_evict()):
            return
        lines = admitted_lines(session, rank=lambda _, job: session.tiers.job_rank(job))
        with session.looking_ahead():
            for job, line in take_turns(session, lines):
                if is_full(session):
                    break
                if self._is_starving(job):
                    self._give_turn(job, line)
                elif job.short_of_pods or not (job.seated or job.marks.kept):
                    line.dismiss(job, noting=False)
            while self._saved_seats:
                session.take(Step.PIPELINE, self._saved_seats.pop(), -1)

    def declines(self, job: Job) -> str | None:
        """Why the action is not for this job, if it is not."""
        if self.motive == "reclaim" and self.session.tiers.overused(job.queue):
            return "its queue already has what it deserves"
        return None

    def _is_starving(self, job: Job) -> bool:
        if job.resting or job.marks.kept or job.short_of_pods or job.placed:
            return False
        return self.session.tiers.is_starving(job)

    def _give_turn(self, job: Job, line: Line) -> None:
        turn = EvictingTurn(self.rules, job)
        declined = "it fits without evicting" if self._save_free_room(job) else self.declines(job)
        if not declined and turn.take():
            return
        if witness := self.session.witness:
            witness.evicted_nobody(job, self.name, declined or turn.why_not)
        if not turn.personal:
            line.dismiss(job, noting=False)

    def _save_free_room(self, job: Job) -> bool:
        """If allocate has yet to run, the room that it will give this job must not be planned on by those behind."""
        actions = self.session.policy.actions
        if "allocate" not in actions[actions.index(self.name) :]:
            return False
        seats = seat_on_free_room(self.session, job, job.unseated())
        self._saved_seats += seats
        return bool(seats)
