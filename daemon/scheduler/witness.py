"""A way to watch a session that is run again, for detail that the log does not store."""

from typing import TYPE_CHECKING, Protocol

from ...projections.nodes import Mask
from ...projections.tasks import Task
from .job import Job

if TYPE_CHECKING:
    from .session import Session


class Witness(Protocol):
    """Each call comes while the session stands exactly as it did for that choice. It must change nothing."""

    def chose(self, session: "Session", task: Task, among: Mask, row: int) -> None:
        """The task is about to get this node, the best of those that fit. A trial may yet be undone."""

    def found_no_node(self, session: "Session", task: Task, within: Mask | None) -> None: ...

    def evicted_nobody(self, job: Job, action: str, why: str) -> None: ...
