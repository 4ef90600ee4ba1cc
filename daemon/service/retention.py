"""Dropping the oldest history, always up to the beginning of a snapshot, so that what is kept replays."""

from collections import deque
from contextlib import suppress
from typing import NamedTuple

import structlog

from ...events.encoding import latest_snapshot
from ...events.frames import unseal
from ...events.log import DamagedLog, EventLog
from ...events.time import Millis

_STEPS = 4
"""History goes in about this many pieces of each limit, or in smaller ones."""


class _Cut(NamedTuple):
    position: int
    at: Millis


class Retention:
    """A limit of 0 is none. The latest snapshot and all after it are kept whatever the limits."""

    def __init__(self, log: EventLog, age: Millis, size: int) -> None:
        self._log = log
        self._age = age
        self._size = size
        self._cuts: deque[_Cut] = deque()
        """Where the log begins, and then each snapshot."""
        self._size_at_last_cut = 0
        self._searched_to = 0

    async def enforce(self, now: Millis) -> bool:
        """Drop what is past a limit. Returns whether a new snapshot is needed to go on doing so."""
        log, cuts = self._log, self._cuts
        await self._find_cuts()
        size = await log.size()
        while len(cuts) > 1 and (0 < self._size < size or 0 < self._age < now - cuts[1].at):
            await log.drop_before(cuts[1].position)
            cuts.popleft()
            before, size = size, await log.size()
            self._size_at_last_cut -= before - size
            structlog.get_logger().info("history dropped", first=cuts[0].position, bytes=size)
        if not cuts:
            return False
        # Where one snapshot alone is over the limit, another after every few events would not help.
        step = self._size_at_last_cut if self._size_at_last_cut > self._size else self._size // _STEPS
        grown = self._size > 0 and size - self._size_at_last_cut > step
        return grown or 0 < self._age < (now - cuts[-1].at) * _STEPS

    async def _find_cuts(self) -> None:
        first, last = await self._log.bounds()
        if last == self._searched_to:
            return
        if not self._cuts:
            self._cuts.append(await self._cut_at(first))
        found: list[_Cut] = []
        start = await latest_snapshot(self._log)
        while start and start > self._cuts[-1].position:
            found.append(await self._cut_at(start))
            start = await latest_snapshot(self._log, before=start)
        if found:
            self._cuts.extend(reversed(found))
            self._size_at_last_cut = await self._log.size()
        self._searched_to = last

    async def _cut_at(self, position: int) -> _Cut:
        with suppress(DamagedLog):
            async for message in self._log.read(position):
                return _Cut(position, unseal(message)[0].at)
        return _Cut(position, self._cuts[-1].at if self._cuts else 0)
