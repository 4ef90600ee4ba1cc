"""A time in a log, as people give it: a timestamp, `10m` from the log's start, or `-2h` from its end."""

from ...events.errors import BadInput
from ...events.frames import unseal
from ...events.log import EventLog
from ...events.time import Millis, format_instant, parse_duration, parse_instant
from .terminal import warn

TIME_HELP = "a timestamp, a duration from the log's start (10m), or from its end (-2h)"


async def instant_in(log: EventLog, written: str, flag: str) -> Millis:
    from_end = written.startswith("-")
    try:
        offset = parse_duration(written.removeprefix("-"))
    except ValueError:
        try:
            return parse_instant(written)
        except ValueError:
            raise BadInput(f"{written!r} is not {TIME_HELP}", flag) from None
    base = await _edge(log, from_end)
    return base - offset if from_end else base + offset


async def warn_if_outside(log: EventLog, since: Millis | None, until: Millis | None) -> None:
    if since is None and until is None:
        return
    start, end = await _edge(log, at_end=False), await _edge(log, at_end=True)
    if (since is not None and since > end) or (until is not None and until < start):
        warn([f"that is outside the log, which runs from {format_instant(start)} to {format_instant(end)}"])


async def _edge(log: EventLog, at_end: bool) -> Millis:
    first, last = await log.bounds()
    message = await anext(log.read(max(first, last) if at_end else first), None)
    return unseal(message)[0].at if message else 0
