"""The lengths of time that several rules read. Of the two arguments of `allocate`, None is `never`."""

from ...events.time import HOUR, MINUTE, Millis
from .hooks import Duration
from .session import Session

PODS_DUE_AFTER = MINUTE
"""An admitted job that is still short of pods after this long is stuck."""

DEFAULTS = {"reserve-after": Duration(15 * MINUTE), "reserve-for": Duration(HOUR)}


def reserve_after(session: Session) -> Millis | None:
    after: Millis | None = session.argument("allocate", "reserve-after", DEFAULTS["reserve-after"])
    return after


def reserve_for(session: Session) -> Millis | None:
    length: Millis | None = session.argument("allocate", "reserve-for", DEFAULTS["reserve-for"])
    return length
