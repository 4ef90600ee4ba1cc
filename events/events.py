"""Events: the facts that the log holds. Tags and field names are a stored format, and never change."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import msgspec
from msgspec import field

from .base import Value
from .commands import Command
from .job_state import JobState
from .memory import Memory, UseMemory
from .objects import AnyObject
from .policy import Policy
from .time import Millis
from .usage import UsageDay


class _Event(Value, frozen=True, tag_field="event"):
    pass


class Changed(_Event, frozen=True, tag="changed"):
    """An object appeared, or a kept field of it changed."""

    object: AnyObject


class Deleted(_Event, frozen=True, tag="deleted"):
    kind: str
    key: str
    uid: str


class FoundUnreadable(_Event, frozen=True, tag="set-aside"):
    """An object could not be read. Its last readable version, if any, stays in use."""

    kind: str
    key: str
    uid: str
    cause: str


class Listed(_Event, frozen=True, tag="listed"):
    """The events so far hold every object of this kind. `absent`: the cluster does not serve the kind."""

    kind: str
    absent: bool = False


class Configured(_Event, frozen=True, tag="configured"):
    policy: Policy


class Decided(_Event, frozen=True, kw_only=True, tag="decided"):
    """A session's whole result. Its clock reading is the time of its entry."""

    engine: str
    commands: tuple[Command, ...] = ()
    job_states: tuple[JobState, ...] = field(default=(), name="marks")
    wake: Millis | None = None
    """When a session is due even if nothing changes."""
    reviewed: tuple[str, ...] = ()
    """In a large backlog, the jobs that had changed and were looked at."""
    swept: bool = False
    """Whether the sweep of a large backlog has advanced to this time."""

    @property
    def worth_recording(self) -> bool:
        return bool(self.commands or self.job_states or self.reviewed or self.swept)


class Answered(_Event, frozen=True, tag="answered"):
    """A command's outcome. `refused` means that it certainly did not and will not take effect."""

    type: str
    uid: str
    result: Literal["done", "refused", "skipped"] = "done"
    detail: str = ""


class Announced(_Event, frozen=True, kw_only=True, tag="announced"):
    """A writer took over. No session runs until it has listed every kind again."""

    writer: str
    epoch: int = 1
    """Rises when history was lost: the state before it is forgotten and rebuilt from a relist."""
    cause: str = ""
    simulated: bool = False
    past_use: UseMemory = UseMemory()
    """What a new epoch takes along, since no relist could rebuild it."""


class Snapshot(_Event, frozen=True, kw_only=True, tag="snapshot"):
    """Opens an entry that holds the whole state: the other events in it rebuild the cache from nothing."""

    epoch: int = 1
    memory: Memory = Memory()
    simulated: bool = False


class UsageTotals(_Event, frozen=True, tag="usage"):
    """The usage of each day so far, oldest first. It replaces earlier totals, and no decision reads it."""

    days: tuple[UsageDay, ...] = ()


Event: TypeAlias = (
    Changed | Deleted | FoundUnreadable | Listed | Configured | Decided | Answered | Announced | Snapshot | UsageTotals
)

CONFIG = "config"
SESSION = "session"
OUTCOME = "outcome"
WRITER = "writer"
SNAPSHOT = "snapshot"
USAGE = "usage"
CLOCK = "clock"
"""An entry without events: the log's time has jumped forward to this one's, to follow the cluster's clock."""


class Entry(msgspec.Struct, frozen=True):
    """Events of one kind, recorded at one time. An entry counts wholly or not at all."""

    kind: str
    """An object's kind, or one of the names above. It ends the NATS subject."""
    at: Millis
    """Never less than that of the entry before."""
    events: Sequence[Event]
    position: int = 0
    """Where its last message stands in the log, once stored."""


SetAside = FoundUnreadable
"""Its name in the first release, which backends and plugins of other packages may import."""
