"""A time in a log, as people give it: a timestamp, `10m` from the log's start, or `-2h` from its end."""

from ...events.errors import BadInput
from ...events.frames import unseal
from ...events.log import EventLog
from ...events.time import Millis, parse_duration, parse_instant

TIME_HELP = "a timestamp, a duration from the log's start (10m), or from its end (-2h)"


async def instant_in(log: EventLog, written: str, flag: str) -> Millis:
    from_end = written.startswith("-")
    try:
        offset = parse_duration(written.removeprefix("-"))
    except ValueError:
        try:
            return parse_instant(written)
        except (ValueError, OverflowError):
            raise BadInput(f"{written!r} is not {TIME_HELP}", flag) from None
    first, last = await log.bounds()
    message = await anext(log.read(max(first, last) if from_end else first), None)
    base = unseal(message)[0].at if message else 0
    return base - offset if from_end else base + offset
