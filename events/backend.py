"""What the loop needs of a cluster. A package adds one through the `tephra.backends` entry points."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import msgspec

from .commands import Command
from .events import Answered, Changed, Configured, Deleted, FoundUnreadable
from .objects import AnyObject
from .policy import Flags, Policy
from .status import Status
from .time import Millis


class Listing(msgspec.Struct, frozen=True):
    """A consistent read of one kind. The loop logs how it differs from what was known."""

    kind: str
    objects: Sequence[AnyObject] = ()
    unreadable: Sequence[FoundUnreadable] = ()
    absent: bool = False


Observation: TypeAlias = Listing | Changed | Deleted | FoundUnreadable | Answered | Configured


class Exhausted(Exception):
    """A scenario has reached its end."""


class Backend(Protocol):
    def now(self) -> Millis:
        """The cluster's clock, real or virtual."""

    async def poll(self, until: Millis | None) -> Sequence[Observation]:
        """Wait until there is news or the clock reaches `until`, and return all the news, oldest first.

        Every kind starts with a `Listing`, and gets another whenever changes may have been missed. Only
        `objects.REQUIRED_KINDS` must be listed at all. Repeats are harmless. Raises `Exhausted` when nothing
        more can ever happen.
        """

    def submit(self, commands: Sequence[Command]) -> None:
        """Start on commands that are already durable, without waiting.

        Each is retried until it is certainly done or certainly refused; `poll` then gives one `Answered`.
        A command that has already taken effect is done. Commands for one UID take effect in order.
        """

    def publish(self, statuses: Sequence[Status]) -> None:
        """Show statuses and notices to users, without waiting and behind any commands."""


@dataclass(frozen=True, kw_only=True)
class BackendOptions:
    read_policy: Callable[[str, str, int], Policy]
    """Parses a configuration that the backend comes across, given its text, file and first line."""
    flags: Flags = Flags()  # noqa: RUF009 - immutable
    """With `flags.shadow`, the backend must write nothing."""
    files: Sequence[str] = ()
    kubeconfig: str | None = None
    master: str | None = None
    qps: float = 2000
    burst: int = 2000


BackendFactory: TypeAlias = Callable[[BackendOptions], AbstractAsyncContextManager[Backend]]
"""An entry point. Entering it raises `BadInput`, with a one-line cause, if the cluster is out of reach."""
