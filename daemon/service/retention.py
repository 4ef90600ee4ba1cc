"""Dropping the oldest history, always up to the beginning of a snapshot, so that what is kept replays."""

from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

import structlog

from ...events.encoding import latest_snapshot
from ...events.events import CLOCK, SNAPSHOT, WRITER
from ...events.frames import Frame, unseal
from ...events.log import DamagedLog, EventLog, LogUnavailable
from ...events.time import Millis

_STEPS = 4
"""History goes in about this many pieces of each limit, or in smaller ones."""


class DropRefused(Exception):
    """The store answers, but does not drop history."""


class _Cut(NamedTuple):
    """A position at which the log may begin."""

    position: int
    at: Millis


async def _always(position: int) -> bool:
    return True


class Retention:
    """Keeps a log within a limit of age and a limit of size.

    A limit of 0 is none. The latest snapshot and all after it are kept, unless the store is full.

    It reads no clock. History is as old as the log has run since, which leaves out the gap before each new writer and
    each jump of the log's time, because a wrong clock can make those any length.

    `may_drop` is asked before each drop, with the position at which the log would then begin.
    """

    def __init__(
        self, log: EventLog, age: Millis, size: int, may_drop: Callable[[int], Awaitable[bool]] = _always
    ) -> None:
        self._may_drop = may_drop
        self._log = log
        self._age = age
        self._size = size
        self._cuts: deque[_Cut] = deque()
        """Where the log begins, and then each snapshot."""
        self._gaps: dict[int, Millis] = {}
        """The time that does not count, by the position at which it ends."""
        self._end = _Cut(0, 0)
        self._size_at_last_cut = 0
        self._awaits_snapshot = False
        """The log begins neither at position 1 nor with a snapshot, so it cannot be replayed from its beginning."""

    async def enforce(self) -> bool:
        """Drop what is past a limit, and return whether a new snapshot is needed to go on. Raises `DropRefused`."""
        cuts = self._cuts
        await self._survey()
        size = await self._log.size()
        while len(cuts) > 1 and (
            self._awaits_snapshot or 0 < self._size < size or 0 < self._age < self._age_of(cuts[1])
        ):
            if not await self._may_drop(cuts[1].position):
                break
            before, size = await self._log.size(), await self._drop_before(cuts[1].position)
            cuts.popleft()
            self._size_at_last_cut -= before - size
            self._awaits_snapshot = False
        if not cuts:
            return False
        # Where one snapshot alone is over the limit, another after every few events would not help.
        step = self._size_at_last_cut if self._size_at_last_cut > self._size else self._size // _STEPS
        grown = self._size > 0 and size - self._size_at_last_cut > step
        return self._awaits_snapshot or grown or 0 < self._age < self._age_of(cuts[-1]) * _STEPS

    async def make_room(self, position: int) -> None:
        """Drop all before this position, if a full store is still over the size limit after `enforce`.

        Such a store cannot take the snapshot that would let the same history go, so the snapshot comes afterwards.
        """
        overfull = self._cuts and self._cuts[-1].position < position and 0 < self._size < await self._log.size()
        if overfull and await self._may_drop(position):
            self._size_at_last_cut = await self._drop_before(position)
            self._cuts = deque([_Cut(position, self._end.at)])
            self._awaits_snapshot = True

    def _age_of(self, cut: _Cut) -> Millis:
        return self._end.at - cut.at - sum(gap for position, gap in self._gaps.items() if position > cut.position)

    async def _drop_before(self, position: int) -> int:
        """Returns the log's size afterwards."""
        try:
            await self._log.drop_before(position)
        except LogUnavailable as failure:
            await self._log.bounds()  # In an outage this fails too.
            raise DropRefused(str(failure)) from None
        self._gaps = {end: gap for end, gap in self._gaps.items() if end > position}
        size = await self._log.size()
        structlog.get_logger().info("history dropped", first=position, bytes=size)
        return size

    async def _survey(self) -> None:
        """Note the snapshots and gaps that were appended since the last call."""
        first, last = await self._log.bounds()
        if last == self._end.position:
            return
        if not self._cuts:
            opening = await self._frame_at(first)
            self._cuts.append(_Cut(first, opening.at if opening else 0))
            self._awaits_snapshot = bool(first > 1 and opening and (opening.kind != SNAPSHOT or opening.part))
        found: list[_Cut] = []
        start = await latest_snapshot(self._log)
        while start and start > self._cuts[-1].position:
            found.append(_Cut(start, await self._time_at(start) or self._cuts[-1].at))
            start = await latest_snapshot(self._log, before=start)
        if found:
            self._cuts.extend(reversed(found))
            self._size_at_last_cut = await self._log.size()
        for kind in (WRITER, CLOCK):
            await self._find_gaps(kind, after=max(first, self._end.position))
        self._end = _Cut(last, await self._time_at(last) or self._end.at)

    async def _find_gaps(self, kind: str, after: int) -> None:
        position = await self._log.last_of(kind)
        while position and position > after:
            began, ended = await self._time_at(position - 1), await self._time_at(position)
            if ended is not None:
                # Behind damage, the time of the last snapshot is the latest that is known.
                known = max((cut.at for cut in self._cuts if cut.position < position), default=ended)
                self._gaps[position] = ended - (known if began is None else began)
            position = await self._log.last_of(kind, position)

    async def _time_at(self, position: int) -> Millis | None:
        """Return when the message was recorded, or None if it is damaged."""
        frame = await self._frame_at(position)
        return frame.at if frame else None

    async def _frame_at(self, position: int) -> Frame | None:
        with suppress(DamagedLog):
            async for message in self._log.read(position):
                return unseal(message)[0]
        return None
