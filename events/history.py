"""The rows of the history index. They follow from the log and are not in it, so they may change freely."""

from typing import Literal, NamedTuple, TypeAlias

import msgspec

from .time import Millis

FactKind: TypeAlias = Literal[
    "waiting", "admitted", "reserved", "kept", "held", "reverted", "bound", "evicted", "refused", "changed"
]

SCHEDULER = "scheduler"
"""The subject of facts that concern everything, such as a new configuration."""


class Life(msgspec.Struct, gc=False):
    """One pod, group, claim, queue or node, from when the log first shows it. A namesake is another life."""

    id: int
    kind: str
    key: str
    uid: str
    created: Millis
    seen: Millis
    position: int
    era: int
    """See `Standpoint.era`."""
    owner: str = ""
    """As in `Job/train`."""
    alias: str = ""
    """The owner's name in the object's namespace."""
    job: str = ""
    queue: str = ""
    content: str = ""
    """As JSON: a pod's requests, a node's allocatable, a queue itself."""
    known_as: str = ""
    """A group's name without what its controller generated."""
    last_told: str = ""
    """What the latest fact about it said, so that the next is recorded only if it differs."""
    room: str = ""
    """Whether room is reserved or kept for a job."""
    node: str = ""
    counted_in: int = 0
    """The life of the group whose `running` has this pod."""
    running: int = 0
    """A group's pods that have a node and have not ended."""
    placed_by_session: int = 0
    """That session's position in the log, or 0."""
    bound: Millis | None = None
    """When a pod, or the first pod of a group, got a node, or a claim its volume."""
    started: Millis | None = None
    evicted: Millis | None = None
    leaving: Millis | None = None
    ended: Millis | None = None
    outcome: str = ""
    gone: Millis | None = None
    gone_position: int | None = None


class Fact(NamedTuple):
    """Something that happened to `subject`, beyond what its `Life` shows."""

    subject: str
    position: int
    at: Millis
    kind: FactKind
    detail: str
    """The JSON of a `Reason` or of a command, or for `reserved`, `kept`, `refused` and `changed`, words."""
    shadow: bool = False
    """It was only decided, by a shadow."""


class Loan(NamedTuple):
    """From `at` on, a queue borrows `rate`. Until then it had borrowed `total`, in amounts times milliseconds."""

    queue: str
    at: Millis
    rate: dict[str, int]
    total: dict[str, float]

    def total_at(self, at: Millis) -> dict[str, float]:
        total = dict(self.total)
        for resource, amount in self.rate.items():
            total[resource] = total.get(resource, 0.0) + amount * (at - self.at)
        return total


class Standpoint(msgspec.Struct, kw_only=True):
    """What the fold needs, beside the lives that go on, to continue."""

    lives: int = 0
    events: int = 0
    era: int = 0
    """Rises when history was lost. A life that the next full list does not confirm has ended meanwhile."""
    epoch: int = 1
    writer: str = ""
    simulated: bool = False
    shadow: bool = False
    configured: bool = False
    divider: str = ""
    """The plugin that says what queues deserve."""
    default_queue: str = "default"
    scheduler_names: tuple[str, ...] = ()
    has_groups: bool = True


class Harvest(NamedTuple):
    """What a run of entries added or changed."""

    lives: list[Life]
    facts: list[Fact]
    loans: list[Loan]
