"""A plugin that only protects pods from eviction."""

from collections.abc import Sequence
from typing import ClassVar

from ...projections.tasks import Task
from .hooks import Bid, Motive, Plugin


class Protection(Plugin):
    judges: ClassVar[tuple[Motive, ...]] = ("preempt", "reclaim")
    judges_gang_actions: ClassVar[bool] = False
    judges_each_pod: ClassVar[bool] = True

    def protects(self, bid: Bid, victims: Sequence[Task]) -> bool:
        raise NotImplementedError

    def offers(self, bid: Bid, victims: Sequence[Task]) -> bool:
        return not self.protects(bid, victims)
