"""The wall clock."""

import time

from ...events.time import Millis, format_instant


def now() -> Millis:
    return time.time_ns() // 1_000_000


def timestamp() -> str:
    return format_instant(now())
