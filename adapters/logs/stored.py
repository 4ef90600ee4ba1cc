"""The rules of `EventLog` that hold for every store: fencing, repeated appends, and following."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from typing import Literal, TypeAlias

from ...events.errors import BadInput
from ...events.log import MAX_MESSAGE_BYTES, DamagedLog, EventLog, Fenced, LogUnavailable, Message

Mode: TypeAlias = Literal["read", "write", "create"]

PAGE = 32
"""The most messages that are asked for at once."""
_POLL_SECONDS = 0.1
_OUTAGE_POLL_SECONDS = 1.0


class OutOfReach(BadInput):
    """The log cannot be opened just now, though its address may well be right."""


class Ruined(BadInput):
    """The log is one of ours, but too damaged to be opened."""


def check_appendable(messages: Sequence[Message]) -> None:
    """Raise unless the messages are consecutive, small enough, and of kinds that every store can hold."""
    for position, message in enumerate(messages, max(messages[0].position, 1)):
        if message.position != position:
            raise ValueError(f"message {message.position} stands where {position} should")
        if len(message.body) > MAX_MESSAGE_BYTES:
            raise ValueError(f"message {position} has {len(message.body)} bytes")
        # A copied log's kinds come from a file, and end a NATS subject.
        if not (message.kind.isascii() and message.kind.replace("-", "").isalnum()):
            raise DamagedLog(position, f"{message.kind!r} is no kind of message")


class StoredLog(EventLog, ABC):
    """A store supplies three plain operations, and gets `append`, `read` and `drop_before` from them."""

    def __init__(self, mode: Mode) -> None:
        self._mode = mode

    @abstractmethod
    async def _store(self, messages: Sequence[Message]) -> int:
        """Store the first few messages and return how many, which is 0 unless the log ends just before them."""

    @abstractmethod
    async def _page(self, start: int, limit: int) -> list[Message]:
        """Return messages from `start` on: about `limit` of them, and none only at the end of the log."""

    @abstractmethod
    async def _drop(self, position: int) -> None:
        """Forget the messages below this position, all at once."""

    async def append(self, messages: Sequence[Message]) -> None:
        self._check_writable()
        if messages:
            check_appendable(messages)
        done = 0
        while done < len(messages):
            rest = messages[done:]
            done += await self._store(rest) or await self._already_stored(rest)

    async def _already_stored(self, messages: Sequence[Message]) -> int:
        """Count the refused messages that an earlier attempt has stored. Raises `Fenced` if others stand there."""
        position = messages[0].position
        _, last = await self.bounds()
        if last + 1 == position:
            raise LogUnavailable(f"position {position} was refused, but nothing stands there yet")
        found = (await self._page(position, min(len(messages), PAGE)))[: len(messages)]
        if not found or any(ours != theirs for ours, theirs in zip(messages, found, strict=False)):
            raise Fenced(f"this writer is at position {position - 1}, but the log ends at {last}")
        return len(found)

    async def read(self, start: int, follow: bool = False) -> AsyncIterator[Message]:
        # Pages start small, as many readers want a single message.
        limit = 1
        while True:
            try:
                page = await self._page(start, limit)
            except LogUnavailable:
                if not follow:
                    raise
                await asyncio.sleep(_OUTAGE_POLL_SECONDS)
                continue
            except DamagedLog:
                if limit == 1:
                    raise
                # Hand over what can be read, and so find the very position.
                limit = 1
                continue
            for message in page:
                yield message
            if page:
                start, limit = page[-1].position + 1, min(limit * 4, PAGE)
            elif follow:
                await asyncio.sleep(_POLL_SECONDS)
            else:
                return

    async def drop_before(self, position: int) -> None:
        self._check_writable()
        first, last = await self.bounds()
        if min(position, last) > first:
            await self._drop(min(position, last))

    def _check_writable(self) -> None:
        if self._mode == "read":
            raise RuntimeError("the log was opened for reading")
