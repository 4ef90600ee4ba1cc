"""A log that lasts as long as the process."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence

from ...events.log import Message
from .stored import StoredLog


class MemoryLog(StoredLog):
    def __init__(self, messages: Iterable[Message] = ()) -> None:
        super().__init__("create")
        self.messages = list(messages)

    async def bounds(self) -> tuple[int, int]:
        return (self.messages[0].position, self.messages[-1].position) if self.messages else (1, 0)

    async def last_of(self, kind: str, before: int | None = None) -> int | None:
        below = self.messages if before is None else self.messages[: self._index(before)]
        return next((message.position for message in reversed(below) if message.kind == kind), None)

    async def size(self) -> int:
        return sum(len(message.body) for message in self.messages)

    async def _store(self, messages: Sequence[Message]) -> int:
        if self.messages and messages[0].position != self.messages[-1].position + 1:
            return 0
        self.messages += messages
        return len(messages)

    async def _page(self, start: int, limit: int) -> list[Message]:
        index = self._index(start)
        return self.messages[index : index + limit]

    async def _drop(self, position: int) -> None:
        del self.messages[: self._index(position)]

    def _index(self, position: int) -> int:
        return bisect_left(self.messages, position, key=lambda message: message.position)
