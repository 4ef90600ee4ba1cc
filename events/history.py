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
    """See `FoldState.era`."""
    owner: str = ""
    """As in `Job/train`."""
    alias: str = ""
    """The owner's name in the object's namespace."""
    job: str = ""
    queue: str = ""
    """The queue of a pod or a group, or the parent of a queue."""
    content: str = ""
    """As JSON: what a pod holds or will hold, a group's minResources, or a node's allocatable."""
    labels: str = ""
    """The labels of a pod, or of a node that has GPUs, as JSON."""
    model: str = ""
    """The model of a node's GPUs, or of those that a pod has."""
    cards: str = ""
    """A node's shared GPUs, as its device plugin wrote them."""
    devices: str = ""
    """As JSON: a pod's part of what each of its resource claims counts for, by the claim's name."""
    min_member: int = 1
    recurs: bool = False
    """The group's name holds its owner's UID, so a later group of that name is the same job, restarted."""
    last_success: Millis | None = None
    """When a pod of the group last succeeded."""
    known_as: str = ""
    """A group's name without what its controller generated."""
    last_state: str = ""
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
    """Succeeded or Failed. It is empty for a pod that was deleted before it had either."""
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


CLUSTER = "*"
"""Stands in place of a queue's name for the whole cluster, which "deserves" its capacity."""


class QueueShare(NamedTuple):
    """How a queue, with those beneath it, stood from `at` until its next row."""

    queue: str
    at: Millis
    used: dict[str, int]
    deserved: dict[str, int]
    borrowed: dict[str, int]
    waiting: int
    """The number of jobs with something to schedule."""
    borrowed_before: dict[str, float]
    """All that it had borrowed until `at`, in amounts times milliseconds."""

    def borrowed_until(self, at: Millis) -> dict[str, float]:
        total = dict(self.borrowed_before)
        for resource, amount in self.borrowed.items():
            total[resource] = total.get(resource, 0.0) + amount * (at - self.at)
        return total


class FoldState(msgspec.Struct, kw_only=True):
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
    default_queue: str = "default"
    scheduler_names: tuple[str, ...] = ()
    has_groups: bool = True
    resource_flavors: dict[str, str] = {}


class Changes(NamedTuple):
    """The rows that a run of entries added or changed."""

    lives: list[Life]
    facts: list[Fact]
