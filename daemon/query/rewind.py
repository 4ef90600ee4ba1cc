"""The scheduler cache as it stood at any point of the log."""

from bisect import bisect_right
from collections.abc import AsyncIterator
from dataclasses import dataclass

from ...adapters.history import Bookmark
from ...events.encoding import Head
from ...events.errors import BadInput
from ...events.events import CONFIG, SNAPSHOT, Entry
from ...events.log import EventLog
from ...events.time import SECOND, Millis
from ...projections.cache import Cache
from ..config import load_plugins
from ..journal import opening_state
from .reading import Read, read_after


class MissingPlugins(BadInput):
    """The scheduler of the log cannot be rebuilt here."""


@dataclass(eq=False)
class _Cursor:
    cache: Cache
    head: Head

    def advance(self, read: Read) -> None:
        # A snapshot that is read in passing comes without its events.
        if read.entry.kind != SNAPSHOT:
            self.cache.apply(read.entry)
        self.head = read.head


class Rewind:
    """Keeps two caches, the furthest and the last used, so that a look at the past does not cost the present.

    A cache that it returns is good until the next call.
    """

    def __init__(self, log: EventLog) -> None:
        self._log = log
        self._cursors: list[_Cursor] = []

    def forget(self) -> None:
        self._cursors.clear()

    async def to(self, mark: Bookmark, at: Millis, before: int | None = None) -> Cache:
        """Return the cache after all entries up to this time. With `before`, stop below that position."""
        last = mark.position if before is None else min(before - 1, mark.position)
        usable = bisect_right(mark.snapshots, False, key=lambda each: each[0] > last or each[1] > at)
        start = mark.snapshots[usable - 1][0] if usable else 1
        last = min([last, *(gap.position - 1 for gap in mark.gaps if gap.position > start)])
        cursor = self._take_cursor(start, at, last) or await self._open(start, last)
        async for read in read_after(self._log, cursor.head, last):
            if read.entry.at > at:
                break
            cursor.advance(read)
        furthest = sorted(self._cursors, key=lambda each: each.head.position)[-1:]
        self._cursors = [*furthest, cursor]
        return with_plugins(cursor.cache)

    async def each_second(self, mark: Bookmark, since: Millis) -> AsyncIterator[tuple[Cache, Millis]]:
        """Yield the cache as it stood at `since`, and at the end of each later second that has an entry.

        The time that comes with it is the start of that second. Damaged stretches of the log are skipped.
        """
        for start in (since, *(gap.until for gap in mark.gaps if gap.until is not None and gap.until > since)):
            await self.to(mark, start)
            cursor, second = self._cursors.pop(), start - start % SECOND
            last = min([mark.position, *(g.position - 1 for g in mark.gaps if g.position > cursor.head.position)])
            async for read in read_after(self._log, cursor.head, last):
                if read.entry.at >= second + SECOND:
                    yield cursor.cache, second
                    second = read.entry.at - read.entry.at % SECOND
                cursor.advance(read)
                if read.entry.kind == CONFIG:
                    with_plugins(cursor.cache)
            yield cursor.cache, second
            self._cursors.append(cursor)

    def _take_cursor(self, start: int, at: Millis, last: int) -> _Cursor | None:
        """Take out the nearest cursor between the snapshot at `start` and the goal, as reading may fail half way."""
        behind = (c for c in self._cursors if start <= c.head.position <= last and c.cache.now <= at)
        cursor = max(behind, key=lambda each: each.head.position, default=None)
        self._cursors = [each for each in self._cursors if each is not cursor]
        return cursor

    async def _open(self, start: int, last: int) -> _Cursor:
        # Make room first: at 5,000 nodes a cache is large.
        self._cursors = sorted(self._cursors, key=lambda each: each.head.position)[-1:]
        async for read in read_after(self._log, Head(start - 1), last, opening=True):
            return _Cursor(_first_state(read.entry, start), read.head)
        return _Cursor(Cache(), Head())


def with_plugins(cache: Cache) -> Cache:
    """Load the plugins that the cache's policy names, and return the cache. Raises `MissingPlugins`."""
    if missing := load_plugins(cache.policy):
        raise MissingPlugins(f"the log was recorded with plugins that are not installed: {', '.join(missing)}")
    return cache


def _first_state(entry: Entry, start: int) -> Cache:
    if start > 1 or entry.kind == SNAPSHOT:
        return opening_state(entry)
    cache = Cache()
    cache.apply(entry)
    return cache
