"""What the projections remember beside the objects, in the form that a snapshot stores."""

from msgspec.structs import replace

from .base import Value
from .commands import Command, RevertCause
from .marks import Marks
from .pods import CardRequest
from .storage import ClaimRef
from .time import Millis


class Issued(Value, frozen=True, kw_only=True):
    """A command whose effect is assumed, or whose outcome is still unknown."""

    command: Command
    at: Millis
    answered: bool = False
    failure: RevertCause | None = None
    """For a held node: the revert cause that the events since have shown."""


class Setback(Value, frozen=True, kw_only=True):
    """A pod or group whose last command was reverted or refused."""

    uid: str
    attempts: int
    retry_at: Millis
    detail: str = ""
    nodes: tuple[str, ...] = ()
    claims: tuple[ClaimRef, ...] = ()


class Demand(Value, frozen=True, kw_only=True):
    """A size of GPU pod that the cluster has been asked for, and how often of late."""

    weight: int
    cpu: int = 0
    memory: int = 0
    gpus: int = 0
    cards: tuple[CardRequest, ...] = ()

    def weighing(self, weight: int) -> "Demand":
        return replace(self, weight=weight)


class Memory(Value, frozen=True, kw_only=True):
    issued: tuple[Issued, ...] = ()
    setbacks: tuple[Setback, ...] = ()
    marks: tuple[Marks, ...] = ()
    admitted: dict[str, Millis] = {}
    """When each Inqueue job became so."""
    skipped: tuple[str, ...] = ()
    """Jobs whose commands a shadow skipped, and that have not changed since."""
    evictions: tuple[Millis, ...] = ()
    """The last minute's, for the brake."""
    unlisted: tuple[str, ...] = ()
    """Kinds that the writer had not listed yet."""
    demand: tuple[Demand, ...] = ()
    had_groups: bool = False
    """Whether PodGroups were served earlier, although they are absent or not listed now."""
