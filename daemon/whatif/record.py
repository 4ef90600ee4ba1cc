"""Reads a window of a log into a timeline."""

from collections.abc import Callable
from dataclasses import dataclass

from ...events.errors import BadInput
from ...events.events import Entry
from ...events.log import EventLog
from ...projections.cache import Cache
from ...projections.snapshot import take_snapshot
from ..window import Window
from .timeline import Timeline


@dataclass(frozen=True)
class Record:
    window: Window
    opening: Entry
    """A snapshot of the state in which the timeline begins."""
    timeline: Timeline
    cache: Cache
    """As it stands at the window's end."""


async def read_record(log: EventLog, window: Window, look: Callable[[Cache, Entry], None] | None = None) -> Record:
    """Read a window, from when every kind has been listed. `look` sees each entry before it is folded."""
    opening = timeline = previous = None
    async for cache, entry in window.walk(log):
        if timeline and previous:
            timeline.see(previous, cache)
        elif cache.complete:
            opening, timeline = take_snapshot(cache), Timeline(cache, max(window.start, cache.now))
        if look and entry:
            look(cache, entry)
        previous = entry
    if not (opening and timeline):
        raise BadInput("the log ends before its writer had read the whole cluster, so there is nothing to compare")
    timeline.end = window.end
    return Record(window, opening, timeline, cache)
