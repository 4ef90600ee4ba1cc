"""What every action has, and the lengths of time that several of them read."""

from collections.abc import Mapping
from typing import Any, ClassVar

from ....events.time import HOUR, LONGEST, MINUTE, Millis
from .plugin import Duration
from .session import Session

ACCEPTED = {"predicateErrorCacheEnable": True}
"""An argument of Volcano's that changes no result here."""


class Action:
    name: ClassVar[str]
    defaults: ClassVar[Mapping[str, Any]] = {}
    """Its arguments under `configurations`, read as a plugin's are."""
    evicts_for_jobs: ClassVar[bool] = False
    """Whether it takes running pods off their nodes to make room for waiting ones."""

    def __init__(self, session: Session) -> None:
        self.session = session

    def argument(self, name: str) -> Any:
        return self.session.argument(self.name, name, self.defaults[name])

    def prepare(self) -> None:
        """Called on every action before the first runs."""

    def run(self) -> None:
        raise NotImplementedError


PODS_DUE_AFTER = MINUTE
"""An admitted job that is still short of pods after this long is stuck."""

DEFAULTS = {
    "reserve-after": Duration(15 * MINUTE),
    "reserve-for": Duration(HOUR),
    "reserve-across-queues-after": Duration(LONGEST),
}


def reserve_after(session: Session) -> Millis | None:
    after: Millis | None = session.argument("allocate", "reserve-after", DEFAULTS["reserve-after"])
    return after


def reserve_for(session: Session) -> Millis | None:
    length: Millis | None = session.argument("allocate", "reserve-for", DEFAULTS["reserve-for"])
    return length
