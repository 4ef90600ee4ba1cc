"""The two arguments of `allocate` that several rules read. None is `never`."""

from ...events.time import HOUR, MINUTE, Millis
from .hooks import Duration
from .session import Session

DEFAULTS = {"reserve-after": Duration(15 * MINUTE), "reserve-for": Duration(HOUR)}


def reserve_after(session: Session) -> Millis | None:
    after: Millis | None = session.argument("allocate", "reserve-after", DEFAULTS["reserve-after"])
    return after


def reserve_for(session: Session) -> Millis | None:
    length: Millis | None = session.argument("allocate", "reserve-for", DEFAULTS["reserve-for"])
    return length
