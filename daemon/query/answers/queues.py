"""Answers about queues, and about the capacity that stands idle."""

from datetime import datetime

from . import Answer, Numbers
from .jobs import JobRow


class Share(Answer, kw_only=True):
    """`value` is `numerator / divisor` in the resource where that is highest. With no resource there is no share."""

    value: float
    resource: str
    numerator: float
    divisor: float
    text: str
    """The division, and where the divisor comes from."""


class RecentUse(Answer, kw_only=True):
    """What a queue has used, where a moment counts half for each half-life that has passed."""

    half_life: float
    hours: Numbers
    average: Numbers
    share: float
    """The average over what the queue is entitled to. Queues are ordered by this plus their share."""


class NamespaceUse(Answer, kw_only=True):
    namespace: str
    resource: str
    hours: float
    """Fading with fairshare's half-life."""
    used: float


class BudgetUse(Answer, kw_only=True):
    hours: Numbers
    period: str
    spent: Numbers
    is_spent: bool
    runs_out: datetime | None
    """If it does within the period, should the queue go on holding what it does."""
    renews: datetime


class QueueRow(Answer, kw_only=True):
    subject: str
    name: str
    parent: str = ""
    depth: int = 0
    state: str = "Open"
    fault: str = ""
    """Why its jobs cannot be scheduled."""
    weight: int = 1
    priority: int = 0
    reclaimable: bool = True
    guarantee: Numbers = {}
    deserved: Numbers = {}
    used: Numbers = {}
    borrowed: Numbers = {}
    """The part of `used` beyond `deserved`. Usage adds up the same amount over time."""
    promised: Numbers = {}
    """To admitted jobs, and not used yet."""
    wanted: Numbers = {}
    """By waiting jobs."""
    limit: Numbers = {}
    """The most that it can have. What is not listed is not limited."""
    share: Share | None = None
    """None when no plugin divides the cluster."""
    shares: Numbers = {}
    """The same ratio for each resource."""
    running: int = 0
    waiting: int = 0
    """Jobs, with those of the queues beneath. A job that runs and has pending pods counts in both."""
    waiting_pods: int = 0
    line: list[JobRow] = []
    """The first of its own waiting jobs, in order."""
    min_runtime: float = 0
    """In seconds, its own or inherited."""
    protected: int = 0
    """The running jobs that are within their minimum run time."""
    notes: list[str] = []
    """Whole sentences on its minimum run time."""
    recent_use: RecentUse | None = None
    namespaces: list[NamespaceUse] = []
    """Under fairshare, in the order in which they are served."""
    budget: BudgetUse | None = None
    warnings: list[str] = []
    """What holds it back, or is wrong in its settings, without stopping its jobs."""


class QueueTree(Answer, kw_only=True):
    at: datetime
    total: Numbers
    """What the queues divide."""
    queues: list[QueueRow]
    """Each parent directly before its children."""


class IdlePart(Answer, kw_only=True):
    cause: str
    """One of `idle.CAUSES`."""
    text: str
    amount: float
    nodes: int
    examples: list[str]
    """The subjects of the nodes where there is most."""


class IdleResource(Answer, kw_only=True):
    resource: str
    total: float
    used: float
    idle: float
    """`used` and `idle` add up to `total`."""
    overcommitted: float = 0
    """What pods hold beyond their nodes' capacity, as after a node has lost GPUs."""
    parts: list[IdlePart]
    """They add up to `idle`."""


class Idle(Answer, kw_only=True):
    at: datetime
    nodes: int
    resources: list[IdleResource]
