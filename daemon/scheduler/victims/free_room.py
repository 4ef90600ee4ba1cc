"""Seating a gang on room that is idle or being released, with no further victim."""

from collections.abc import Iterable

from ....projections.nodes import Mask
from ....projections.tasks import Task
from ..gang import Gang
from ..job import Job
from ..queue_room import breach
from ..session import Session, Step


def seat_on_free_room(session: Session, job: Job, tasks: Iterable[Task]) -> list[Task]:
    """Pipeline what the job must start next, and return the seats. If there are none, nothing has changed."""
    mark = session.mark()
    if not Gang(session, job, tasks).seat_next(_Seater(session), pipelined=True):
        session.undo(mark)
    return session.since(mark, Step.PIPELINE)


class _Seater:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.personal = False

    def seat(self, task: Task, within: Mask | None) -> bool:
        session = self._session
        if not task.best_effort and breach(session, task):
            return False
        choice = session.nodes.choose(task, within)
        if choice is None:
            self.personal |= any(refusal.personal for refusal in session.nodes.filters(task))
            return False
        session.seat(Step.PIPELINE, task, choice.row)
        return True
