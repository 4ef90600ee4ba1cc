"""The holds that close whole nodes for announced maintenance."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ....events.reasons import HoldCause
from ....events.time import HOUR, Millis, format_instant
from ....projections.disruptions import Window
from ....projections.nodes import Mask
from ....projections.tasks import Task, declared_runtime
from .hold import Hold
from .state import SessionState
from .verdicts import Refusal

LAST_CALL = HOUR
"""So long before its maintenance, a node takes only pods that are declared to end in time."""


class Maintenance:
    """The windows that are not over. It is true if there are any."""

    def __init__(self, state: SessionState) -> None:
        self._state = state
        self._closed: dict[Millis | None, list[Refusal]] = {}
        self.holds = _holds(state) if state.cache.maintenance.windows else []

    def __bool__(self) -> bool:
        return bool(self.holds)

    def refusals(self, task: Task) -> list[Refusal]:
        """The nodes that maintenance closes to the task. A pod that is yet to be made may still declare a time."""
        declared, now = self._declared(task), self._state.now
        declared = 0 if declared is None and task.stand_in else declared
        if declared not in self._closed:
            reach = now + (LAST_CALL if declared is None else max(declared - 1, 0))
            present = [hold for hold in self.holds if hold.since <= now]
            coming = [hold for hold in self.holds if now < hold.since <= reach]
            early = "due for maintenance within the hour" if declared is None else "due for maintenance before it ends"
            found = ((present, "in maintenance"), (coming, early))
            self._closed[declared] = [_refusal(holds, why) for holds, why in found if holds]
        return self._closed[declared]

    def preferred(self, task: Task, among: Mask) -> Mask:
        """Of these nodes, a task with no declared end takes one that is due for maintenance only if all are."""
        if self._declared(task) is not None:
            return among
        sound = among & ~self._announced
        return sound if sound.any() else among

    @cached_property
    def _announced(self) -> Mask:
        return _closed_by(self.holds)

    def _declared(self, task: Task) -> Millis | None:
        job = self._state.cache.jobs.get(task.job)
        return declared_runtime(task.pod, job.group if job else None)


def _holds(state: SessionState) -> list[Hold]:
    table = state.cache.nodes.table

    def by_window() -> list[tuple[Window, Hold]]:
        masks: dict[Window, Mask] = {}
        for name, window in state.cache.maintenance.windows.items():
            masks.setdefault(window, np.zeros(len(table), np.bool_))[table.rows[name]] = True
        return [
            (window, Hold(cause=HoldCause.MAINTENANCE, since=window.start, until=window.end, closes=masks[window]))
            for window in sorted(masks)
        ]

    return [hold for window, hold in table.memo("maintenance", by_window) if not state.has_come(window.end)]


def _closed_by(holds: Sequence[Hold]) -> Mask:
    closed: Mask = np.logical_or.reduce([hold.closes for hold in holds if hold.closes is not None])
    return closed


def _refusal(holds: Sequence[Hold], why: str) -> Refusal:
    def window(row: int) -> str:
        hold = next(hold for hold in holds if hold.closes is not None and hold.closes[row])
        return f"from {format_instant(hold.since)} to {format_instant(hold.until or 0)}"

    return Refusal(_closed_by(holds), why, numbers=window)
