"""A stretch of a log: the state in which it begins, and the entries that follow."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from ..events.encoding import snapshot_before
from ..events.errors import BadInput
from ..events.events import Entry
from ..events.frames import unseal
from ..events.log import DamagedLog, EventLog
from ..events.time import Millis, format_instant
from ..projections.cache import Cache
from .replay import walk


@dataclass(frozen=True)
class Window:
    """Both ends are included."""

    origin: Millis
    """When the log begins. Times in reports count from it."""
    start: Millis
    end: Millis
    first_position: int
    """Reading begins here or at a later snapshot, so that what retention drops meanwhile is noticed."""
    last_position: int
    """What is appended to the log after the window was chosen is not in it."""

    @classmethod
    async def of(cls, log: EventLog, start: Millis | None = None, end: Millis | None = None) -> "Window":
        """By default the whole log. Raises `BadInput` for a stretch that lies outside it."""
        first, last = await log.bounds()
        if last < first:
            raise BadInput("the log is empty")
        origin, latest = await _time_at(log, first), await _time_at(log, last)
        span = f"the log runs from {format_instant(origin)} to {format_instant(latest)}"
        if start is not None and start > latest:
            raise BadInput(f"{format_instant(start)} is too late: {span}", "--from")
        if end is not None and end < origin:
            raise BadInput(f"{format_instant(end)} is too early: {span}", "--to")
        if start is not None and end is not None and end < start:
            raise BadInput("it is before --from", "--to")
        return cls(origin, max(start or origin, origin), latest if end is None else min(end, latest), first, last)

    async def walk(self, log: EventLog) -> AsyncIterator[tuple[Cache, Entry | None]]:
        """Each entry with the cache as it stood just before, and last of all the final cache alone."""
        cache = Cache()
        snapshot = await snapshot_before(log, self.start) if self.start > self.origin else None
        async for cache, entry in walk(log, snapshot or self.first_position):
            if entry.at > self.end or entry.position > self.last_position:
                break
            if entry.at >= self.start:
                yield cache, entry
        yield cache, None


async def _time_at(log: EventLog, position: int) -> Millis:
    if (message := await anext(log.read(position), None)) is None:
        raise DamagedLog(position, "the message is missing")
    return unseal(message)[0].at
