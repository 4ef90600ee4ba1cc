"""What the search for a gang's nodes asks of whoever places its tasks."""

from typing import Any, TypeAlias

from ....projections.nodes import Ints, Mask
from ....projections.tasks import Task
from .statement import Statement

Cost: TypeAlias = tuple[Any, ...]


class Placer:
    """Allocation, eviction, reservation and admission each place a task in their own way.

    The default answers suit a placer that takes only what is free.
    """

    pod_specific = False
    """Whether a task has failed for a cause that a task of the same signature need not share."""

    def place(self, task: Task, within: Mask | None) -> bool:
        """Give the task one of these nodes by taking steps in the session, or take none and fail."""
        raise NotImplementedError

    def most_free(self, task: Task) -> Ints | None:
        """The most that it could find on each node, if that is more than is free."""
        return None

    def is_barred(self, task: Task) -> bool:
        """Whether the task that has just failed would have failed on any nodes."""
        return False

    def estimate(self, task: Task, rows: Ints, lacking: int) -> Cost:
        """Orders domains that have these nodes, and are too full for so many such tasks. The lowest goes first."""
        return ()

    def cost(self, statement: Statement) -> Cost:
        """Of the statement's steps, in the terms of `estimate`. With none, the first domain that works is taken."""
        return ()
