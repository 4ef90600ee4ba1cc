"""Why something waits, as data. Conditions, `explain`, the JSON and the web page all render these."""

from enum import StrEnum

from .base import Value
from .time import Millis


class Cause(StrEnum):
    NO_GROUP = "no-group"
    UNKNOWN_QUEUE = "unknown-queue"
    CLOSED_QUEUE = "closed-queue"
    BROKEN_QUEUE = "broken-queue"
    CAPABILITY = "capability"
    """A queue's or an ancestor's hard limit."""
    SHARE = "share"
    """What the queue deserves of the cluster as it is."""
    OVERCOMMIT = "overcommit"
    QUOTA = "quota"
    MISSING_PODS = "missing-pods"
    GATED = "gated"
    UNSUPPORTED = "unsupported"
    NO_NODES = "no-nodes"
    TOPOLOGY = "topology"
    RESERVED = "reserved"
    """The resources are free, and reserved for another job."""
    RELEASING = "releasing"
    """It has room that terminating pods still use."""
    VOLUMES = "volumes"
    BACKING_OFF = "backing-off"
    NO_ACTION = "no-action"
    PAUSED = "paused"


class HoldCause(StrEnum):
    RESERVATION = "reservation"
    """A job has waited long."""
    NOMINATION = "nomination"
    """Pods were evicted for a job."""
    PARTIAL_BIND = "partial-bind"
    """The API server bound part of a gang and refused the rest."""
    ADMISSION = "admission"
    """A job was just admitted, and its pods are being made."""
    RECOVERY = "recovery"
    """A gang has lost a node."""
    MOVE = "move"
    """Pods were evicted to be placed elsewhere."""
    MAINTENANCE = "maintenance"
    """Nodes are announced to go out of service."""


class Shortfall(Value, frozen=True):
    """`wanted` is more than `free`, which is what remains of `limit`."""

    resource: str
    wanted: int
    free: int
    limit: int


class NodeCount(Value, frozen=True):
    """So many nodes refuse in the same words, such as `too few nvidia.com/gpu`."""

    why: str
    count: int


class Reason(Value, frozen=True):
    cause: Cause
    queue: str = ""
    """The queue at fault, which may be an ancestor of the job's."""
    subject: str = ""
    """What else the cause is about: a group, quota, claim, node or HyperNode."""
    detail: str = ""
    shortfall: Shortfall | None = None
    have: int = 0
    need: int = 0
    """Members of the gang that exist or fit, against its minimum."""
    nodes: tuple[NodeCount, ...] = ()
    holder: str = ""
    """The job that the resources are reserved for. Its name is shown only within its own namespace."""
    until: Millis | None = None
    more_nodes_help: bool = False
    hold: HoldCause = HoldCause.RESERVATION
    """Why room is held for the `holder`."""
    protected_until: Millis | None = None
    """That of the job's `JobState`. It is added when the reason is shown, and never recorded here."""

    @property
    def kind(self) -> tuple[str, ...]:
        """The reason without its numbers. A new reason is recorded only when this changes."""
        helps = "more nodes help" if self.more_nodes_help else ""
        refusals = sorted(entry.why for entry in self.nodes)
        if self.cause in (Cause.NO_NODES, Cause.TOPOLOGY):
            return (self.cause, self.detail, helps, *refusals)
        resource = self.shortfall.resource if self.shortfall else ""
        return (self.cause, self.queue, self.subject, self.detail, self.holder, resource, helps)
