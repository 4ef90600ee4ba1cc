"""What one session leaves for the next to know about a job."""

from msgspec import field

from .base import Value
from .commands import Evict
from .reasons import Reason
from .resources import Resources
from .time import Millis


class Placement(Value, frozen=True):
    """A pod's planned node. The UID is empty while the job has no pods yet."""

    pod_uid: str
    node: str
    requests: Resources = {}


class Reservation(Value, frozen=True, kw_only=True):
    """Resources that are held for a job that has waited long."""

    since: Millis
    placements: tuple[Placement, ...] = field(name="seats")
    free: int
    """How much of that room is free, in millionths."""
    gained: Millis
    """When `free` last grew or, unless `reserve-for` is set, until when it is on course."""
    start: Millis | None = None
    """When it can start, if every job that it waits for has an expected end."""
    deserved: bool = False
    """Whether its queue stays within what it deserves, so that other queues are held back too."""
    limits_only: bool = False
    """Whether its nodes have the room already, so that it holds room under its limits and none on them."""
    obstructed: bool = False
    """Whether a port, a volume, a device or a neighbour is in its way."""
    slips: int = 0
    slipped: Millis | None = None
    """How often it came to wait only for jobs that had passed it, and when last."""
    overran: tuple[str, ...] = ()
    """The jobs that passed it and have outlasted all like jobs."""


class Nomination(Value, frozen=True, kw_only=True):
    """The nodes that evictions have freed, or are freeing, for this job."""

    since: Millis
    placements: tuple[Placement, ...] = field(name="seats")
    victims: tuple[str, ...] = ()
    """Their UIDs. What they do not give back on a node was idle, and stays so."""
    deferred: tuple[tuple[Evict, ...], ...] = ()
    """The evictions that the eviction rate limit has yet to let through, in batches that go together."""


class Eviction(Value, frozen=True):
    """The last time that the job lost pods, until it gets a node again."""

    action: str
    for_queue: str = ""
    for_good: bool = False
    """The pods had no owner, so nothing will make them again."""


class Pause(Value, frozen=True):
    """After a costly failure, an action leaves the job alone until then, and until the cluster has changed."""

    since: Millis
    until: Millis


class JobState(Value, frozen=True, kw_only=True):
    """All that is remembered of one job. A later value replaces the whole of an earlier one."""

    job: str
    reason: Reason | None = None
    noted_at: Millis = 0
    place: int = 0
    """Its place in its queue's line, from 1, when the reason was recorded."""
    stuck: bool = False
    passed_at: Millis | None = None
    """When it was admitted past stuck jobs."""
    reservation: Reservation | None = None
    reviewed_at: Millis | None = None
    """When its queue's reservations were last reviewed, where so many queues wait that this is not every time."""
    lapses: int = 0
    lapsed_at: Millis | None = None
    nomination: Nomination | None = field(default=None, name="kept")
    evicted: Eviction | None = None
    retry_at: Millis | None = None
    """When it gets a turn even if nothing has changed, as when a victim's protection ends."""
    protected_until: Millis | None = None
    """When the minimum run times end that keep it from evicting."""
    pauses: dict[str, Pause] = {}
    """By action."""
