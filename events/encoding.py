"""Entries to hash-chained messages and back. `docs/log-format.md` describes the bytes."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import suppress

import msgspec

from .events import SNAPSHOT, USAGE, Entry, Event, UsageTotals
from .frames import FORMAT, UNREADABLE, Frame, digest_of, seal, unseal
from .log import MAX_MESSAGE_BYTES, DamagedLog, EventLog, Message, Overtaken, UnknownFormat
from .packing import pack, unpack
from .time import Millis

__all__ = [
    "DamagedLog",
    "Decoder",
    "Encoder",
    "Head",
    "UnknownFormat",
    "head_of",
    "latest_snapshot",
    "read_entries",
    "read_messages",
    "snapshot_before",
]

_MOST_BODY_BYTES = MAX_MESSAGE_BYTES - 1024
"""What a frame's own fields leave for its content."""
_TEXT_CHARACTERS = _MOST_BODY_BYTES // 4
"""A character of JSON takes at most four bytes when quoted again."""
_BATCH_EVENTS = 1000
"""So many pods usually fit one message, and then nothing is packed twice."""


class Head(msgspec.Struct, frozen=True):
    """Where a log ends: the last message's position and hash."""

    position: int = 0
    digest: str = ""


class Encoder:
    """Continues the chain from `head`. The same entries after the same head give the same bytes."""

    def __init__(self, head: Head) -> None:
        self.head = head

    def encode(self, entries: Sequence[Entry]) -> list[Message]:
        messages = []
        position, digest = self.head.position, self.head.digest
        for entry in entries:
            contents = list(_contents(entry.events, _BATCH_EVENTS))
            for part, content in enumerate(contents):
                position += 1
                frame = Frame(
                    format=FORMAT,
                    position=position,
                    previous=digest,
                    kind=entry.kind,
                    at=entry.at,
                    part=part,
                    more=part + 1 < len(contents),
                )
                if isinstance(content, str):
                    frame.text = content
                else:
                    frame.data = msgspec.Raw(content)
                message, digest = seal(frame)
                messages.append(message)
        self.head = Head(position, digest)
        return messages


def _contents(events: Sequence[Event], step: int) -> Iterator[bytes | str]:
    """What each message holds: whole events where possible, and else a piece of one as text."""
    for start in range(0, len(events) or 1, step):
        batch = events[start : start + step]
        data = pack(batch)
        if len(data) <= _MOST_BODY_BYTES:
            yield data
        elif len(batch) > 1:
            yield from _contents(batch, -(-len(batch) // (len(data) // _MOST_BODY_BYTES + 1)))
        else:
            text = data.decode() + "\n"
            yield from (text[at : at + _TEXT_CHARACTERS] for at in range(0, len(text), _TEXT_CHARACTERS))


class Decoder:
    """Checks messages in order and joins them into entries. It may begin where any entry does."""

    def __init__(self) -> None:
        self.head = Head()
        self._next_part = 0
        self._events: list[Event] = []
        self._text: list[str] = []

    def feed(self, message: Message) -> Entry | None:
        """The entry that this message completes, if any. Raises `DamagedLog`, and is then of no more use."""
        head = self.head
        if head.position and message.position != head.position + 1:
            raise _missing(head.position + 1, message.position)
        frame, digest = unseal(message)
        if head.position and frame.previous != head.digest:
            raise DamagedLog(message.position, "the message does not continue the hash of the one before")
        if frame.part == 0:
            # An entry still open was left by a writer that died, and never counted.
            self._events, self._text = [], []
        elif frame.part != self._next_part:
            raise DamagedLog(message.position, "the message continues an entry whose beginning is missing")
        try:
            self._collect(frame)
        except UNREADABLE as error:
            raise DamagedLog(message.position, f"the events cannot be read: {error}") from None
        self.head = Head(message.position, digest)
        self._next_part = frame.part + 1 if frame.more else 0
        if frame.more:
            return None
        events, self._events = self._events, []
        return Entry(frame.kind, frame.at, events, message.position)

    def _collect(self, frame: Frame) -> None:
        if not frame.text and not self._text:
            self._events += unpack(frame.data)
            return
        self._text.append(frame.text)
        if frame.text.endswith("\n") or not frame.more:
            self._events += unpack("".join(self._text))
            self._text = []


def _missing(position: int, found: int) -> DamagedLog:
    return DamagedLog(position, f"the message is missing; the next one is at {found}")


async def read_entries(log: EventLog, start: int | None = None, follow: bool = False) -> AsyncIterator[Entry]:
    """The complete entries from the one that begins at `start`, or from the first that is kept."""
    decoder = Decoder()
    async for message in read_messages(log, start, follow):
        if (entry := decoder.feed(message)) is not None:
            yield entry


async def read_messages(log: EventLog, start: int | None = None, follow: bool = False) -> AsyncIterator[Message]:
    """As `log.read`, but raises `DamagedLog` at a gap: an `Overtaken` if retention has made it."""
    first, last = await log.bounds()
    expected = start
    async for message in log.read(start or first, follow):
        if expected and message.position != expected:
            raise await _explained(log, _missing(expected, message.position))
        expected = message.position + 1
        yield message
    if (expected := expected or first) <= last:
        raise await _explained(log, DamagedLog(expected, "the message is missing, and so are all after it"))


async def _explained(log: EventLog, gap: DamagedLog) -> DamagedLog:
    first, last = await log.bounds()
    # Retention always keeps the last message.
    return Overtaken(gap.position, first) if gap.position < first <= last else gap


async def latest_snapshot(log: EventLog, before: int | None = None) -> int | None:
    """Where the last snapshot begins that was stored to its end, wholly below `before`."""
    return await _latest_entry(log, SNAPSHOT, before)


async def latest_usage_totals(log: EventLog) -> UsageTotals | None:
    """Return the log's last daily totals that can be read, if it has any."""
    position = None
    while position := await _latest_entry(log, USAGE, position):
        with suppress(DamagedLog):
            async for entry in read_entries(log, position):
                return next(event for event in entry.events if isinstance(event, UsageTotals))
    return None


async def _latest_entry(log: EventLog, kind: str, before: int | None) -> int | None:
    first, _ = await log.bounds()
    while (position := await log.last_of(kind, before)) is not None:
        frame = await _intact_frame(log, position)
        before = position - frame.part if frame else position
        if frame and not frame.more and before >= first:
            return before
    return None


async def snapshot_before(log: EventLog, at: Millis) -> int | None:
    """Where the last whole snapshot begins that is older than this time."""
    position = None
    while position := await latest_snapshot(log, position):
        if (frame := await _intact_frame(log, position)) and frame.at < at:
            return position
    return None


async def head_of(log: EventLog) -> Head:
    """What the next append must continue, even when the last message is damaged or missing."""
    _, last = await log.bounds()
    message = await _message_at(log, last) if last else None
    return Head(last, digest_of(message) if message else "")


async def _intact_frame(log: EventLog, position: int) -> Frame | None:
    message = await _message_at(log, position)
    try:
        return unseal(message)[0] if message else None
    except UnknownFormat:
        raise
    except DamagedLog:
        return None


async def _message_at(log: EventLog, position: int) -> Message | None:
    try:
        message = await anext(log.read(position), None)
    except DamagedLog:
        return None
    return message if message and message.position == position else None
