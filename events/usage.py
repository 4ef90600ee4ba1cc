"""Daily totals of resource-hours. They are kept in the log so that they outlive the events that they add up."""

import msgspec

from .time import Millis


class Charge(msgspec.Struct, kw_only=True, omit_defaults=True):
    """The core-hours, byte-hours or unit-hours of like pods. `borrowed` and `lost` are parts of `used`."""

    queue: str
    namespace: str
    model: str = ""
    labels: dict[str, str] = {}
    used: dict[str, float] = {}
    borrowed: dict[str, float] = {}
    lost: dict[str, float] = {}


class UsageDay(msgspec.Struct, kw_only=True, omit_defaults=True):
    """The usage of one day in UTC, or of the part of it that was recorded."""

    since: Millis
    until: Millis
    label_keys: tuple[str, ...] = ()
    """The pod labels by which the charges are kept apart."""
    charges: list[Charge] = []
    borrowed: dict[str, dict[str, float]] = {}
    """What each queue borrowed as a whole."""
    parents: dict[str, str] = {}
    """The parent of each queue that has one."""
