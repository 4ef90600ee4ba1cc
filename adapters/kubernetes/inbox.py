"""Holds what the watches and the commands have reported until the loop next polls."""

import asyncio

import anyio

from ...events.backend import Listing, Observation
from ...events.events import Answered


class Inbox:
    """A bounded buffer of observations.

    A watch waits while it is full. Answers are always taken, since the commands in flight bound their number.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._items: list[Observation] = []
        self._arrived = asyncio.Event()
        self._not_full = asyncio.Event()
        self._not_full.set()
        self.size = 0

    def add(self, item: Observation) -> None:
        self._items.append(item)
        self.size += len(item.objects) if isinstance(item, Listing) else 1
        self._arrived.set()
        if self.size >= self._limit:
            self._not_full.clear()

    def keep_only_answers(self) -> None:
        self._items = [item for item in self._items if isinstance(item, Answered)]
        self.size = len(self._items)
        self._not_full.set()

    def wake(self) -> None:
        self._arrived.set()

    async def wait_while_full(self) -> None:
        await self._not_full.wait()

    async def take(self, timeout: float | None) -> list[Observation]:
        """Return everything so far, waiting that many seconds for the first. Cancelling it loses nothing."""
        if self._arrived.is_set():
            await asyncio.sleep(0)  # A loop that is never idle must still let the sockets be served.
        else:
            with anyio.move_on_after(timeout):
                await self._arrived.wait()
        items, self._items, self.size = self._items, [], 0
        self._arrived.clear()
        self._not_full.set()
        return items
