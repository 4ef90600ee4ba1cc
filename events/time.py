"""Instants and durations, both as whole milliseconds."""

import re
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from typing import TypeAlias

Millis: TypeAlias = int
"""A duration, or an instant counted from the Unix epoch."""

SECOND: Millis = 1000
MINUTE: Millis = 60 * SECOND
HOUR: Millis = 60 * MINUTE
DAY: Millis = 24 * HOUR
LONGEST: Millis = 36500 * DAY

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EARLIEST, _LATEST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
_UNITS: dict[str, Fraction | int] = {
    "ns": Fraction(1, 10**6),
    "us": Fraction(1, 1000),
    "µs": Fraction(1, 1000),
    "ms": 1,
    "s": SECOND,
    "m": MINUTE,
    "h": HOUR,
    "d": DAY,
}
_NUMBER = r"(?:[0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})(?:e[+-]?[0-9]{1,2})?"
_PART = re.compile(f"({_NUMBER})({'|'.join(_UNITS)})")
_DURATION = re.compile(f"(?:{_PART.pattern})+")


def parse_duration(written: str | float) -> Millis:
    """Read `90`, `90s`, `1.5m`, `1h30m` or `7d`. Raises ValueError with the cause."""
    text = str(written).strip()
    if re.fullmatch(_NUMBER, text):
        text += "s"
    if not _DURATION.fullmatch(text):
        raise ValueError(f"{written!r} is not a duration; write it like 90s, 1.5m or 1h30m")
    total = round(sum(Fraction(number) * _UNITS[unit] for number, unit in _PART.findall(text)))
    if total > LONGEST:
        raise ValueError(f"{written!r} is longer than 100 years")
    return total


def format_duration(duration: Millis) -> str:
    """The two largest units, as in `25m30s` or `3d4h`."""
    if duration < 0:
        return "-" + format_duration(-duration)
    if duration < MINUTE:
        return f"{duration / SECOND:g}s"
    large, small = ("d", "h") if duration >= DAY else ("h", "m") if duration >= HOUR else ("m", "s")
    whole, rest = divmod(duration, _UNITS[large])
    part = rest // _UNITS[small]
    return f"{whole}{large}{part}{small}" if part else f"{whole}{large}"


def parse_instant(written: str) -> Millis:
    """Read an RFC 3339 timestamp; one without a zone is UTC. Raises ValueError."""
    try:
        moment = datetime.fromisoformat(written)
    except ValueError:
        raise ValueError(f"{written!r} is not a timestamp; write it like 2025-06-30T14:00:00Z") from None
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    if not _EARLIEST <= moment <= _LATEST:
        raise ValueError(f"{written!r} is outside the years 1 to 9999")
    return (moment - _EPOCH) // timedelta(milliseconds=1)


def month_around(instant: Millis) -> tuple[Millis, Millis]:
    """When the calendar month of this instant begins and ends, in UTC."""
    moment = _EPOCH + timedelta(milliseconds=instant)
    start = datetime(moment.year, moment.month, 1, tzinfo=UTC)
    end = (start + timedelta(days=31)).replace(day=1)
    return (start - _EPOCH) // timedelta(milliseconds=1), (end - _EPOCH) // timedelta(milliseconds=1)


def format_instant(instant: Millis) -> str:
    """RFC 3339 in UTC, to the second, as Kubernetes writes it."""
    return (_EPOCH + timedelta(milliseconds=instant)).strftime("%Y-%m-%dT%H:%M:%SZ")
