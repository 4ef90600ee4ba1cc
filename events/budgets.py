"""A queue's budget, as its annotation states it: `nvidia.com/gpu=2000, cpu=50000 per month`."""

import re
from functools import lru_cache
from typing import NamedTuple

from .quantity import parse_amount
from .resources import Resources, is_node_resource
from .time import DAY, HOUR, MINUTE, Millis, month_around, parse_duration

_FORM = re.compile(r"(.+)\sper\s(.+)", re.DOTALL)
_EXAMPLE = "write it like nvidia.com/gpu=2000 per month"
_LONGEST_TEXT = 1000
_MONTH = "month"
_LENGTHS = {"hour": HOUR, "day": DAY, "week": 7 * DAY}
_FIRST_MONDAY = 4 * DAY


class Budget(NamedTuple):
    hours: Resources
    """The amounts that, held for one hour, would use it up."""
    period: str
    """As it was written."""
    length: Millis | None
    """None for a calendar month."""

    def period_around(self, now: Millis) -> tuple[Millis, Millis]:
        """When the present period began and when it ends. Periods count from midnight on a Monday, in UTC."""
        if self.length is None:
            return month_around(now)
        start = now - (now - _FIRST_MONDAY) % self.length
        return start, start + self.length


@lru_cache(maxsize=4096)
def parse_budget(written: str) -> Budget:
    """Raises ValueError with the cause."""
    if len(written) > _LONGEST_TEXT:
        raise ValueError(f"it is longer than {_LONGEST_TEXT} characters")
    if not (form := _FORM.fullmatch(written.strip())):
        raise ValueError(f"it names no period; {_EXAMPLE}")
    hours: Resources = {}
    for part in form[1].split(","):
        resource, equals, amount = (word.strip() for word in part.partition("="))
        if not (equals and is_node_resource(resource)):
            raise ValueError(f"{part.strip()!r} is not a resource and its hours; {_EXAMPLE}")
        if resource in hours:
            raise ValueError(f"it names {resource} twice")
        hours[resource] = parse_amount(resource, amount)
    period = form[2].strip()
    return Budget(dict(sorted(hours.items())), period, None if period == _MONTH else _length(period))


def _length(period: str) -> Millis:
    try:
        length = _LENGTHS.get(period) or parse_duration(period)
    except ValueError:
        raise ValueError(f"{period!r} is not a period; write day, week, month or a duration such as 14d") from None
    if length < MINUTE:
        raise ValueError("its period is shorter than a minute")
    return length
