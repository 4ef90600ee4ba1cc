"""Keeps the history index in step with its log."""

from collections.abc import Callable
from contextlib import suppress

from ...adapters.history import Bookmark, Gap, HistoryStore, Overtaken
from ...events.encoding import Head, latest_snapshot, latest_usage_totals
from ...events.events import SNAPSHOT, UsageTotals
from ...events.frames import digest_of
from ...events.log import DamagedLog, EventLog, UnknownFormat
from ...projections.history.fold import History
from .outages import note_outage
from .reading import Read, read_after

_ROWS_PER_SAVE = 100_000
"""A first build that is interrupted goes on from its last save."""

Progress = Callable[[int, int], None]
"""Is called with the number of messages read so far, and the number to read."""


class Index:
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
        """Whether the log has the very message that the bookmark ends on."""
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
                note_outage(mark, entry)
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
