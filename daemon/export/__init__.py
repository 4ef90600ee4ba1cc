"""Copies of a log: whole and unchanged, a window of it, or anonymized."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from ...events.encoding import Decoder, Encoder, Head, read_messages
from ...events.events import OUTCOME, SNAPSHOT, USAGE, Entry
from ...events.log import DamagedLog, EventLog
from ...projections.snapshot import take_snapshot
from ..journal import opening_state
from ..window import Window
from .anonymizer import Anonymizer


@dataclass
class Exported:
    events: int = 0
    """Without those inside snapshots, as `tephra replay` counts them."""
    unfaithful: list[int] = field(default_factory=list)
    """Positions in the source of the sessions that will not replay from the copy."""

    def count(self, entry: Entry) -> None:
        self.events += 0 if entry.kind == SNAPSHOT else len(entry.events)


async def export_log(source: EventLog, target: EventLog, window: Window, anonymize: bool = False) -> Exported:
    """`target` is new. Raises `DamagedLog` rather than pass damage on."""
    if not anonymize and window.start == window.origin:
        return await _copy(source, target, window)
    exported, anonymizer, encoder = Exported(), Anonymizer(), None
    if anonymize:
        async for entry in _entries(source, window):
            anonymizer.study(entry)
    async for entry in _entries(source, window):
        # Readers take a log that begins at position 1 to begin with an empty cluster.
        encoder = encoder or Encoder(Head(1 if entry.kind == SNAPSHOT else 0))
        await target.append(encoder.encode([anonymizer.rewrite(entry) if anonymize else entry]))
        exported.count(entry)
    exported.unfaithful = anonymizer.unfaithful
    return exported


async def _copy(source: EventLog, target: EventLog, window: Window) -> Exported:
    """Byte for byte, so that the hashes of the copy vouch for the original."""
    exported, decoder, held = Exported(), Decoder(), []
    opened = window.first_position == 1
    async for message in read_messages(source, window.first_position):
        held.append(message)
        if entry := decoder.feed(message):
            if not opened:
                opening_state(entry)
                opened = True
            if entry.at > window.end:
                return exported
            await target.append(held)
            exported.count(entry)
            held = []
        if message.position == window.last_position:
            await target.append(held)
            return exported
    raise DamagedLog(
        max(decoder.head.position + 1, window.first_position), "the message is missing, and so are all after it"
    )


async def _entries(log: EventLog, window: Window) -> AsyncIterator[Entry]:
    """Yield the entries of the window, after a snapshot of what came before it, and up to its very end.

    Usage totals are left out, as they tell of other times.
    """
    opened, reached = window.start == window.origin, window.start
    async for cache, entry in window.walk(log):
        if not opened:
            yield replace(take_snapshot(cache), at=window.start)
        opened = True
        if entry and entry.kind != USAGE:
            reached = entry.at
            yield entry
    if reached < window.end:
        # Quiet time writes nothing, so readers would take the last event for the end.
        yield Entry(OUTCOME, window.end, [])
