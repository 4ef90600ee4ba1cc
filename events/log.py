"""The log as a store of numbered messages. It knows nothing of what they say."""

from collections.abc import AsyncIterator, Sequence
from typing import Protocol

import msgspec

MAX_MESSAGE_BYTES = 512 * 1024
"""Half of what a NATS server accepts by default, headers included."""


class Message(msgspec.Struct, frozen=True, gc=False):
    position: int
    """From 1, without gaps."""
    kind: str
    body: bytes


class Fenced(Exception):
    """The log does not end where this writer thinks it does. The writer must stop."""


class LogUnavailable(Exception):
    """The log cannot be reached, or is full. An append may have been stored in part or whole: repeat it."""


class LogFull(LogUnavailable):
    """The store has no space for an append. It can still be read, and its history can be dropped."""


class DamagedLog(Exception):
    """A message is missing, or is not what was written."""

    def __init__(self, position: int, cause: str) -> None:
        super().__init__(f"position {position}: {cause}")
        self.position = position
        self.cause = cause


class UnknownFormat(DamagedLog):
    """The message is intact, but of a format that this version cannot read. Never write on after it."""


class Overtaken(DamagedLog):
    """The log is healthy, but what a reader was to read next has been dropped. It now begins at `first`."""

    def __init__(self, position: int, first: int) -> None:
        super().__init__(position, f"retention dropped positions {position} to {first - 1} before they were read")
        self.first = first


class EventLog(Protocol):
    """Every method may raise `LogUnavailable`, and works again once the log is back."""

    async def bounds(self) -> tuple[int, int]:
        """The first and the last position: (1, 0) in a new log."""

    async def append(self, messages: Sequence[Message]) -> None:
        """Store consecutive messages, of which the first must directly follow the log's last.

        Raises `Fenced` if it does not, unless these very messages stand there: a repeat is harmless.
        A log just created for a copy begins wherever its first append does.
        """

    def read(self, start: int, follow: bool = False) -> AsyncIterator[Message]:
        """The messages kept from `start` on. With `follow`, wait for more forever, through outages too."""

    async def last_of(self, kind: str, before: int | None = None) -> int | None:
        """The position of the last message of this kind, among those below `before`."""

    async def drop_before(self, position: int) -> None:
        """Forget the messages below this position. The last message is always kept."""

    async def size(self) -> int:
        """Roughly how many bytes the kept messages take, as the store counts them against its limits."""
