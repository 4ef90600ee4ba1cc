"""What every action has."""

from collections.abc import Mapping
from typing import Any, ClassVar

from .session import Session

ACCEPTED = {"predicateErrorCacheEnable": True}
"""An argument of Volcano's that changes no result here."""


class Action:
    name: ClassVar[str]
    defaults: ClassVar[Mapping[str, Any]] = {}
    """Its arguments under `configurations`, read as a plugin's are."""

    def __init__(self, session: Session) -> None:
        self.session = session

    def argument(self, name: str) -> Any:
        return self.session.argument(self.name, name, self.defaults[name])

    def prepare(self) -> None:
        """Called on every action before the first runs."""

    def run(self) -> None:
        raise NotImplementedError
