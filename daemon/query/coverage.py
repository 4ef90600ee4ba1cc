"""Which times a log can answer for: its range, whether it goes on, and the stretches of which it knows nothing."""

import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...adapters.history import Bookmark, Gap, Outage
from ...events.errors import BadInput
from ...events.log import DamagedLog
from ...events.time import SECOND, Millis, format_instant
from .answers.log import Liveness
from .figures import lasting
from .times import names_whole_second, resolve_time


class Period(NamedTuple):
    """The part of a period that is on record."""

    since: Millis
    until: Millis
    notes: list[str]
    """A sentence on each part that is not."""


class Coverage:
    """Turns the times that people write into instants that the log can answer for, or raises `BadInput`."""

    def __init__(self, mark: Bookmark, liveness: Liveness) -> None:
        self._mark = mark
        broken = bool(mark.gaps) and mark.gaps[-1].until is None
        self.liveness: Liveness = "ended" if broken or mark.state.simulated or not mark.position else liveness
        self.end = mark.end if self.liveness == "ended" else max(mark.end, int(time.time() * SECOND))
        """An idle cluster writes nothing, so a log that may go on reaches to the present."""
        self.certain_end = mark.end if self.liveness == "unknown" else self.end
        """The last time at which the daemon is known to have run."""

    def instant(self, written: str | None) -> Millis:
        """Return the time that is asked about; by default, the end. Raises `DamagedLog` for a damaged stretch."""
        mark, start = self._mark, self._start()
        when = resolve_time(written, start, self.end, "at") if written else self.end
        # The range is shown to the second, and what is shown can be asked for.
        if not start - start % SECOND <= when <= self.end:
            span = f"{_between(start, self.end)} ({lasting(self.end - start)})"
            raise BadInput(f"{written} is outside the log, which runs {span}", "at")
        when = max(when, start)
        # What is shown as 15:37:26Z happened at some time in that second, unless it was simulated.
        if written and names_whole_second(written) and not mark.state.simulated:
            when = min(self._last_known_in_second(when), self.end)
        for gap in mark.gaps:
            if gap.until is not None and gap.since < when < gap.until:
                raise DamagedLog(gap.position, f"{gap.cause}; nothing is known {_between(gap.since, gap.until)}")
        for outage in mark.outages:
            if outage.since < when < outage.until:
                raise BadInput(f"{unrecorded(outage)}, as {outage.cause}", "at")
        return when

    def period(
        self, since: str | None, until: str | None, *, first: Millis | None = None, last: Millis | None = None
    ) -> Period:
        """Return the part of a period that is on record. `first` and `last` replace the ends of the log."""
        start = self._start()
        first, last = start if first is None else first, self.end if last is None else last
        opens = resolve_time(since, start, last, "since") if since else first
        closes = resolve_time(until, start, last, "until") if until else last
        if opens > last or closes < first:
            place = "since" if opens > last else "until"
            raise BadInput(f"the period is outside the log, which runs {_between(first, last)}", place)
        if opens > closes:
            raise BadInput(f"since, {format_instant(opens)}, is after until, {format_instant(closes)}")
        notes = []
        if opens < first - first % SECOND:
            notes.append(f"The records begin at {format_instant(first)}, so nothing before that is counted.")
        if closes > last:
            notes.append(f"The records end at {format_instant(last)}, so nothing after that is counted.")
        return Period(max(opens, first), min(closes, last), notes)

    def warnings(self) -> list[str]:
        """Describe each damaged stretch, and the latest loss of history."""
        mark = self._mark
        found = [
            f"the log is damaged at position {gap.position}: {gap.cause}; nothing is known "
            + (f"after {format_instant(gap.since)}" if gap.since else "from its beginning")
            + (f" until {format_instant(gap.until)}" if gap.until is not None else "")
            for gap in mark.gaps
        ]
        if mark.state.epoch > 1:
            latest = "".join(f"; {unrecorded(outage)}" for outage in mark.outages[-1:])
            found.append(f"history was lost and the cluster was listed anew; this is epoch {mark.state.epoch}{latest}")
        return found

    def _start(self) -> Millis:
        if not self._mark.position:
            raise BadInput("the log is empty")
        return self._mark.start

    def _last_known_in_second(self, when: Millis) -> Millis:
        last = when - when % SECOND + SECOND - 1
        blanks: list[Gap | Outage] = [*self._mark.gaps, *self._mark.outages]
        return min((each.since for each in blanks if when <= each.since < last < (each.until or 0)), default=last)


def liveness_of(address: str | None, live: bool) -> Liveness:
    """Return whether a log goes on, as far as its address tells. `live` says that its own daemon is asking.

    A stream shows no sign of its writer. A file's writer keeps a write-ahead file, but a crash leaves that too.
    """
    if live:
        return "live"
    with suppress(OSError):
        if address and ("://" in address or Path(f"{address}-wal").exists()):
            return "unknown"
    return "ended"


def unrecorded(outage: Outage) -> str:
    return f"nothing was recorded between {format_instant(outage.since)} and {format_instant(outage.until)}"


def _between(since: Millis, until: Millis) -> str:
    return f"from {format_instant(since)} to {format_instant(until)}"
