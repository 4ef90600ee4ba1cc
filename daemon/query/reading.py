"""Reading a log without paying for the snapshots in it."""

from collections.abc import AsyncIterator
from typing import NamedTuple

from ...events.encoding import Decoder, Head
from ...events.events import SNAPSHOT, Entry
from ...events.frames import unseal
from ...events.log import DamagedLog, EventLog, Message


class Read(NamedTuple):
    entry: Entry
    begins: int
    head: Head


async def read_after(log: EventLog, head: Head, last: int, *, opening: bool = False) -> AsyncIterator[Read]:
    """Yield the complete entries after `head`, up to position `last`. Raises `DamagedLog`.

    A snapshot is checked and comes without its events, unless it is the `opening` one, which is read whole.
    The head of an opening has no digest.
    """
    if head.position >= last:
        return
    decoder, begins, expected = Decoder(), 0, head.position + 1
    decoder.head = Head() if opening else head
    async for message in log.read(expected):
        if message.position != expected:
            break
        expected += 1
        if message.kind == SNAPSHOT and not opening:
            entry, begins = _skip(decoder, message)
        else:
            entry, begins = decoder.feed(message), head.position + 1
        if entry is not None:
            opening, head = False, decoder.head
            yield Read(entry, begins, head)
        if message.position >= last:
            return
    raise DamagedLog(expected, "the message is missing")


def _skip(decoder: Decoder, message: Message) -> tuple[Entry | None, int]:
    frame, digest = unseal(message)
    if decoder.head.position and frame.previous != decoder.head.digest:
        raise DamagedLog(message.position, "the message does not continue the hash of the one before")
    decoder.head = Head(message.position, digest)
    entry = None if frame.more else Entry(SNAPSHOT, frame.at, (), message.position)
    return entry, message.position - frame.part
