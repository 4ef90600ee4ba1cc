"""The cluster's time: this machine's clock, corrected whenever the API server's disagrees with it.

The API server stamps the objects whose ages the scheduler reads, so its clock is the one that counts.
"""

import time
from email.utils import parsedate_to_datetime
from functools import lru_cache

import structlog

from ...events.time import SECOND, Millis, format_instant

_TOLERANCE: Millis = 5 * SECOND
_PROMPT_SECONDS = 2.0
"""An answer that took longer says too little about what time it is now."""

_correction: Millis = 0


def now() -> Millis:
    return _machine_time() + _correction


def timestamp() -> str:
    return format_instant(now())


def compare(date: str | None, seconds: float) -> None:
    """Check the clock against the `Date` header of an answer that took this many seconds to arrive."""
    global _correction
    if not date or seconds > _PROMPT_SECONDS or (server_time := _parse(date)) is None:
        return
    difference = server_time - _machine_time()
    if abs(difference) <= _TOLERANCE:
        if _correction:
            structlog.get_logger().info("this machine's clock agrees with the API server's again")
        _correction = 0
    elif abs(difference - _correction) > _TOLERANCE:
        _correction = difference
        structlog.get_logger().warning(
            "this machine's clock differs from the API server's, which is used", seconds=round(-difference / SECOND)
        )


def _machine_time() -> Millis:
    return time.time_ns() // 1_000_000


@lru_cache(maxsize=1)
def _parse(date: str) -> Millis | None:
    """Return the middle of the second that the header names."""
    try:
        return int(parsedate_to_datetime(date).timestamp()) * SECOND + SECOND // 2
    except ValueError:
        return None
