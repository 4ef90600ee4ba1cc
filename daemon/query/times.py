"""A time in a log, as people write it."""

import re
from contextlib import suppress

from ...events.errors import BadInput
from ...events.time import DAY, Millis, parse_duration, parse_instant

TIME_HELP = "a timestamp, a duration from the log's start (10m), or from its end (-2h)"
_TIME_OF_DAY = re.compile(r"[0-9]{1,2}(:[0-9]{2}){1,2}(\.[0-9]+)?Z?")


def resolve_time(written: str, start: Millis, end: Millis, place: str) -> Millis:
    """Return the instant that is meant, in a log with this range. A time of day means the last such time in it."""
    with suppress(ValueError):
        offset = parse_duration(written.removeprefix("-"))
        return end - offset if written.startswith("-") else start + offset
    text = written.strip().removesuffix(" UTC")
    try:
        if _TIME_OF_DAY.fullmatch(text):
            return end - (end - parse_instant(f"1970-01-01T{'0' * (text[1] == ':')}{text}")) % DAY
        return parse_instant(text)
    except (ValueError, OverflowError):
        raise BadInput(f"{written!r} is not {TIME_HELP}", place) from None


def names_whole_second(written: str) -> bool:
    """Return whether a valid time is a date or a time of day without a fraction, as the output has them."""
    with suppress(ValueError):
        parse_duration(written.removeprefix("-"))
        return False
    return "." not in written and "," not in written
