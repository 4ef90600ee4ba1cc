"""The pods that came to their nodes so lately that measured load does not show them yet."""

import heapq

from ..events.pods import Shape
from ..events.time import Millis
from .tasks import State, Task


class Newcomers:
    """A pod counts until it runs and `span` has passed since it was bound. With no span, none is counted."""

    def __init__(self, span: Millis | None = None) -> None:
        self.span = span
        self.tasks: dict[str, Task] = {}
        """By pod UID."""
        self.counts: dict[tuple[str, str], tuple[Shape, int]] = {}
        """By node and key of the shape."""
        self._ends: list[tuple[Millis, str]] = []

    def charge(self, task: Task, sign: int) -> None:
        """A task came to a node, or with a negative sign left it. `expire` must follow."""
        if self.span is None or task.state is State.RELEASING:
            return
        if sign < 0:
            self._remove(task.pod.uid)
            return
        self.tasks[task.pod.uid] = task
        self._count(task, +1)
        if (end := self._end_of(task)) is not None:
            heapq.heappush(self._ends, (end, task.pod.uid))

    def expire(self, now: Millis) -> None:
        while self._ends and self._ends[0][0] <= now:
            end, uid = heapq.heappop(self._ends)
            if uid in self.tasks and self._end_of(self.tasks[uid]) == end:
                self._remove(uid)

    def _end_of(self, task: Task) -> Millis | None:
        return (task.pod.scheduled or 0) + (self.span or 0) if task.state is State.RUNNING else None

    def _remove(self, uid: str) -> None:
        if task := self.tasks.pop(uid, None):
            self._count(task, -1)

    def _count(self, task: Task, sign: int) -> None:
        shape = task.pod.shape
        _, count = self.counts.pop((task.node, shape.key), (shape, 0))
        if count + sign:
            self.counts[task.node, shape.key] = (shape, count + sign)
