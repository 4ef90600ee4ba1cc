"""The fake cluster's clock, and what is due on it."""

import heapq
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from ...events.time import Millis

T = TypeVar("T")
Ticket: TypeAlias = tuple[Millis, int]


class Agenda:
    """Timers fire by time, then in the order in which they were set."""

    def __init__(self, now: Millis) -> None:
        self.now = now
        self.progressed = now
        """When something last happened that brings the workload nearer its end."""
        self.promising = 0
        """How many timers will bring progress. A provisioning that is bound to fail brings none."""
        self._instants: list[Millis] = []
        self._timers: dict[Millis, dict[int, tuple[Callable[[Any], None], Any, bool]]] = {}
        self._serial = 0
        self._chores: dict[Callable[[], None], None] = {}

    def after(self, delay: Millis, action: Callable[[T], None], subject: T, promising: bool = True) -> Ticket:
        """Call `action(subject)` after the delay, and return a ticket with which to cancel that.

        A timer that is not `promising` does not count as progress, so it cannot keep a scenario going by itself.
        """
        at = self.now + delay
        if at not in self._timers:
            self._timers[at] = {}
            heapq.heappush(self._instants, at)
        self._serial += 1
        self._timers[at][self._serial] = (action, subject, promising)
        self.promising += promising
        return at, self._serial

    def cancel(self, ticket: Ticket | None) -> None:
        """Cancel a timer. This is harmless if it has fired already."""
        if ticket and (timer := self._timers.get(ticket[0], {}).pop(ticket[1], None)):
            self.promising -= timer[2]

    def soon(self, chore: Callable[[], None]) -> None:
        """Have a controller look again before this instant ends: once, however often it is asked."""
        self._chores[chore] = None

    def note_progress(self) -> None:
        self.progressed = self.now

    def next_due(self) -> Millis | None:
        while self._instants and not self._timers[self._instants[0]]:
            del self._timers[heapq.heappop(self._instants)]
        return self._instants[0] if self._instants else None

    def fire_timers(self) -> None:
        while timers := self._timers.get(self.now):
            for serial in list(timers):
                if timer := timers.pop(serial, None):
                    action, subject, promising = timer
                    if promising:
                        self.promising -= 1
                        self.progressed = self.now
                    action(subject)

    def settle(self) -> None:
        """Run timers and chores until nothing more is due at this instant."""
        self.fire_timers()
        while self._chores:
            chores, self._chores = self._chores, {}
            for chore in chores:
                chore()
            self.fire_timers()
