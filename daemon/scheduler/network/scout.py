"""What the search for a domain asks of whoever seats the tasks."""

from typing import Any, Protocol, TypeAlias

import numpy as np

from ....projections.nodes import Ints, Mask
from ....projections.tasks import Task
from ..room import Needs

Cost: TypeAlias = tuple[Any, ...]


class Seater(Protocol):
    personal: bool
    """Whether a task has failed for a cause that a like task need not share."""

    def seat(self, task: Task, within: Mask | None) -> bool:
        """Give the task one of these nodes by taking steps in the session, or take none and fail."""


class Scout:
    """A seater extends this to guide the choice of domain. These answers suit one that only takes free room."""

    def room_for(self, task: Task) -> Ints | None:
        """The most room that it could find on each node, if that is more than is free."""
        return None

    def is_barred(self, task: Task) -> bool:
        """Whether the task that has just failed would have failed on any nodes."""
        return False

    def estimate(self, task: Task, rows: Ints, lacking: int) -> Cost:
        """Orders domains that have these nodes, and no free room for so many such tasks. The lowest goes first."""
        return ()

    def cost(self, mark: int) -> Cost:
        """Of the steps since the mark, in the terms of `estimate`. With none, the first domain that works is taken."""
        return ()


def slots(needs: Needs, free: Ints) -> Ints:
    """How many pods with these needs fit each node."""
    fewest: Ints = np.minimum.reduce([free[line] // amount for line, amount in needs if amount])
    return np.maximum(fewest, 0)
