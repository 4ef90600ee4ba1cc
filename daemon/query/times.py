"""A time in a log, as people give it."""

from ...events.errors import BadInput
from ...events.time import Millis, parse_duration, parse_instant

TIME_HELP = "a timestamp, a duration from the log's start (10m), or from its end (-2h)"


def resolve_time(written: str, start: Millis, end: Millis, place: str) -> Millis:
    try:
        offset = parse_duration(written.removeprefix("-"))
    except ValueError:
        try:
            return parse_instant(written)
        except (ValueError, OverflowError):
            raise BadInput(f"{written!r} is not {TIME_HELP}", place) from None
    return end - offset if written.startswith("-") else start + offset


def names_whole_second(written: str) -> bool:
    """Whether it is a timestamp without a fraction, as the output has them."""
    try:
        parse_instant(written)
    except (ValueError, OverflowError):
        return False
    return "." not in written and "," not in written
