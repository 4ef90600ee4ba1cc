"""Whether anything has happened that a plan for a waiting job did not count on.

The ordinary course of a job, from its arrival until its pods run, upsets nothing. A pod that leaves its node does,
and so does any change of nodes, queues or settings.
"""

import msgspec

from ..events.time import Millis
from .tasks import ALLOCATED, FINISHED, ON_NODE, State, Task


class Upsets(msgspec.Struct):
    last: Millis = 0
    answered: bool = False
    """Whether a session has been recorded since."""

    def note(self, now: Millis) -> None:
        self.last, self.answered = now, False

    def see_task(self, old: Task | None, new: Task | None, now: Millis) -> None:
        if not _is_on_course(old, new):
            self.note(now)


def _is_on_course(old: Task | None, new: Task | None) -> bool:
    if old is None:
        return new is None or new.state not in ON_NODE
    if old.state in FINISHED:
        return True
    if new is None or (new.pod.shape.key, new.pod.labels, new.job) != (old.pod.shape.key, old.pod.labels, old.job):
        return False
    if old.state is State.PENDING:
        return bool(new.job) and new.state in ALLOCATED
    return new.state in ALLOCATED or new.state is old.state
