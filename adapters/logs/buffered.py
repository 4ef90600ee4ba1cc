"""Appends that return at once, for a simulation: nothing outside depends on their being stored."""

from collections.abc import AsyncIterator, Sequence

from ...events.log import EventLog, Message
from .stored import check_appendable

_FLUSH_BYTES = 4 * 1024 * 1024


class BufferedLog:
    """Holds appends in memory, and stores them when they grow large or before it answers any question."""

    def __init__(self, log: EventLog) -> None:
        self._log = log
        self._held: list[Message] = []
        self._held_bytes = 0
        self._next: int | None = None

    async def append(self, messages: Sequence[Message]) -> None:
        if not messages:
            return
        if messages[0].position == self._next and self._held_bytes < _FLUSH_BYTES:
            check_appendable(messages)
            self._held += messages
            self._held_bytes += sum(len(message.body) for message in messages)
            self._next += len(messages)
        else:
            # Also the first append and any out of turn, which only the store can judge.
            await self.flush()
            await self._log.append(messages)
            self._next = (await self._log.bounds())[1] + 1

    async def flush(self) -> None:
        while held := self._held[:]:
            await self._log.append(held)
            self._held = [message for message in self._held if message.position > held[-1].position]
        self._held_bytes = 0

    async def bounds(self) -> tuple[int, int]:
        await self.flush()
        return await self._log.bounds()

    async def read(self, start: int, follow: bool = False) -> AsyncIterator[Message]:
        await self.flush()
        async for message in self._log.read(start, follow):
            yield message

    async def last_of(self, kind: str, before: int | None = None) -> int | None:
        await self.flush()
        return await self._log.last_of(kind, before)

    async def drop_before(self, position: int) -> None:
        await self.flush()
        await self._log.drop_before(position)

    async def size(self) -> int:
        await self.flush()
        return await self._log.size()
