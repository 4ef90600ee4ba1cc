"""Keeps the history index in step with its log."""

import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import structlog

from ...adapters.history import Bookmark, Gap, HistoryStore, Outage, Overtaken, discard, index_path
from ...events.encoding import Head, latest_snapshot, latest_usage_totals
from ...events.events import SNAPSHOT, WRITER, Announced, Entry, Listed, UsageTotals
from ...events.frames import digest_of
from ...events.log import DamagedLog, EventLog, UnknownFormat
from ...events.objects import REQUIRED_KINDS
from ...projections.history.fold import History
from .reading import Read, read_after

SMALL_LOG_BYTES = 1024 * 1024
"""A log below this is indexed in memory: that takes no time, and leaves nothing behind."""
_ROWS_PER_SAVE = 100_000
"""A first build that is interrupted goes on from its last save."""

Progress = Callable[[int, int], None]
"""Is called with the number of messages read so far, and the number to read."""


class Index:
    """Folds what the log has gained into the store. `mark` says how far that has come."""

    def __init__(self, log: EventLog, store: HistoryStore, progress: Progress | None = None) -> None:
        self.store = store
        self.mark = Bookmark()
        self._log = log
        self._progress = progress
        self._history: History | None = None
        self._saved = ""

    async def catch_up(self) -> bool:
        """Index what the log has gained. Return True if it has been replaced by another log since the last call."""
        replaced = False
        while True:
            try:
                first, last = await self._log.bounds()
                replaced |= await self._check(first, last)
                await self._read_on(first, last)
                self.store.add_lookups()
                self._follow_retention(first)
                return replaced
            except Overtaken:
                self._history = None
            except BaseException:
                # What was folded and not saved is folded again next time.
                self._history, self.mark = None, Bookmark()
                raise

    def show_progress(self, done: int, total: int) -> None:
        if self._progress:
            self._progress(done, total)

    async def usage_totals(self) -> UsageTotals:
        """Return the log's latest daily totals, which are empty if it has none."""
        return await latest_usage_totals(self._log) or UsageTotals()

    async def _check(self, first: int, last: int) -> bool:
        known, stored = self.mark, self.store.bookmark()
        if stored.digest != known.digest or stored.first != known.first:
            self._history = None
        if self._history is None:
            self.mark = stored
        self._saved = stored.digest
        if stored.position and not (first >= stored.first and await self._holds(stored, last)):
            self.store.clear(self._saved)
            self.mark, self._history, self._saved = Bookmark(), None, ""
            return True
        return known.digest != stored.digest and not await self._holds(known, last)

    async def _holds(self, mark: Bookmark, last: int) -> bool:
        """Return whether the log has the very message that the bookmark ends on."""
        with suppress(DamagedLog):
            if 0 < mark.position <= last and (found := await anext(self._log.read(mark.position), None)):
                return found.position == mark.position and digest_of(found) == mark.digest
        return False

    async def _read_on(self, first: int, last: int) -> None:
        mark = self.mark
        if mark.position >= last:
            return
        mark.gaps = [gap for gap in mark.gaps if gap.until is not None]
        opening: int | None = None if mark.position else first
        while True:
            try:
                await self._fold(opening, first, last)
                break
            except UnknownFormat:
                raise
            except DamagedLog as damage:
                opening = await self._snapshot_after(damage.position)
                if not mark.position and opening is None:
                    raise
                if not mark.gaps or mark.gaps[-1].until is not None:
                    mark.gaps.append(Gap(damage.position, damage.cause, mark.end))
                if opening is None:
                    break
        self._save()

    async def _fold(self, opening: int | None, first: int, last: int) -> None:
        """Read on from the bookmark, or from the entry that begins at `opening`."""
        mark, history = self.mark, self._resumed()
        head = Head(opening - 1) if opening else Head(mark.position, mark.digest)
        async for read in read_after(self._log, head, last, opening=bool(opening)):
            entry = read.entry
            if opening:
                self._open(read, history, first)
                opening = None
            if entry.kind == SNAPSHOT:
                mark.snapshots.append((read.begins, entry.at))
            else:
                history.fold(entry)
                _note_outage(mark, entry)
            mark.position, mark.digest, mark.end = read.head.position, read.head.digest, entry.at
            if history.unsaved_rows >= _ROWS_PER_SAVE:
                self._save()
            self.show_progress(entry.position - first, last - first)

    def _open(self, read: Read, history: History, first: int) -> None:
        mark, entry = self.mark, read.entry
        if entry.kind == SNAPSHOT:
            history.adopt(entry)
        elif read.begins > 1:
            raise DamagedLog(entry.position, "the log's beginning is gone, and no snapshot stands in for it")
        if not mark.position:
            mark.first, mark.start = first, entry.at
        if mark.gaps:
            mark.gaps[-1].until = entry.at

    def _resumed(self) -> History:
        if self._history is None:
            self._history = History(self.mark.state, self.store.living())
        return self._history

    def _save(self) -> None:
        self.store.save(self._resumed().take_changes(), self.mark, self._saved)
        self._saved = self.mark.digest

    async def _snapshot_after(self, position: int) -> int | None:
        found, start = None, await latest_snapshot(self._log)
        while start is not None and start > position:
            found, start = start, await latest_snapshot(self._log, before=start)
        return found

    def _follow_retention(self, first: int) -> None:
        mark = self.mark
        kept = [snapshot for snapshot in mark.snapshots if snapshot[0] >= first]
        if first > mark.first and kept:
            mark.first, mark.start, mark.snapshots = first, kept[0][1], kept
            mark.gaps = [gap for gap in mark.gaps if gap.position >= first]
            mark.outages = [outage for outage in mark.outages if outage.position >= first]
            self.store.forget_before(mark)


class IndexFile:
    """Opens a log's index: in the cache folder if the log has an address and is large, and otherwise in memory."""

    def __init__(self, log: EventLog, address: str | None, progress: Progress | None) -> None:
        self._log, self._address, self._progress = log, address, progress
        self._path: Path | None = None
        self._index: Index | None = None

    async def up_to_date(self) -> tuple[Index, bool]:
        """Return the index, and whether it is new or of another log, so that earlier readings no longer hold."""
        if self._path is None and self._address and await self._log.size() >= SMALL_LOG_BYTES:
            self.close()
            self._path = index_path(self._address)
            self._address = self._address if self._path else None
        opened = self._index is None
        index = self._index = self._index or Index(self._log, HistoryStore(self._path), self._progress)
        return index, await index.catch_up() or opened

    def give_up(self, error: sqlite3.Error, *, for_good: bool) -> None:
        """Discard a file that has failed, so that it is made again or, `for_good`, the index is kept in memory."""
        if self._path is None:
            raise error
        self.close()
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            for_good = True
        else:
            discard(self._path)
        if for_good:
            structlog.get_logger().warning("keeping the history index in memory", cause=str(error))
            self._address = None
        self._path = None

    def close(self) -> None:
        if self._index:
            self._index.store.close()
        self._index = None


def _note_outage(mark: Bookmark, entry: Entry) -> None:
    """Record in the bookmark each stretch that a new writer could not account for, and when it had listed all again.

    It must be called with each entry, before the bookmark moves past it.
    """
    unsettled = mark.outages[-1] if mark.outages and REQUIRED_KINDS - mark.outages[-1].listed.keys() else None
    if unsettled is None and entry.kind != WRITER:
        return
    for event in entry.events:
        if isinstance(event, Announced) and event.cause and mark.position:
            since = mark.outages.pop().since if unsettled else mark.end
            mark.outages.append(Outage(entry.position, event.cause, since, entry.at))
        elif isinstance(event, Listed) and unsettled:
            unsettled.listed.setdefault(event.kind, entry.at)
