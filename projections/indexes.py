"""Indexes that let filters and scores answer without a loop over pods or nodes."""

from ..events.objects import AnyObject
from .tasks import Task


class Indexes:
    def charge(self, task: Task, sign: int) -> None:
        """A task came to a node, or with a negative sign left it."""

    def observe(self, old: AnyObject | None, new: AnyObject | None) -> None:
        """An object other than a pod or group appeared, changed or went."""
