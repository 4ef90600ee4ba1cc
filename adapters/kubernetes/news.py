"""What has happened since the loop last asked."""

import asyncio

import anyio

from ...events.backend import Listing, Observation
from ...events.events import Answered


class News:
    """A bounded buffer of observations.

    A watch waits while it is full. Answers are always taken, since the commands in flight bound their number.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._items: list[Observation] = []
        self._arrived = asyncio.Event()
        self._room = asyncio.Event()
        self._room.set()
        self.size = 0

    def add(self, item: Observation) -> None:
        self._items.append(item)
        self.size += len(item.objects) if isinstance(item, Listing) else 1
        self._arrived.set()
        if self.size >= self._limit:
            self._room.clear()

    def keep_only_answers(self) -> None:
        self._items = [item for item in self._items if isinstance(item, Answered)]
        self.size = len(self._items)
        self._room.set()

    def wake(self) -> None:
        self._arrived.set()

    async def wait_for_room(self) -> None:
        await self._room.wait()

    async def take(self, timeout: float | None) -> list[Observation]:
        """Everything so far, waiting that many seconds for the first. Cancelling it loses nothing."""
        if self._arrived.is_set():
            await asyncio.sleep(0)  # A loop that is never idle must still let the sockets be served.
        else:
            with anyio.move_on_after(timeout):
                await self._arrived.wait()
        items, self._items, self.size = self._items, [], 0
        self._arrived.clear()
        self._room.set()
        return items
