"""What the log answers. The terminal, the JSON and the web page all render these, so field names never change.

Amounts are in cores, bytes or units, and durations in seconds. A `subject` can be handed to `explain`.
"""

from datetime import datetime
from typing import Literal, TypeAlias

import msgspec

from ...events.log import Message

Numbers: TypeAlias = dict[str, float]
"""By resource."""
JobState: TypeAlias = Literal["waiting", "running", "finished", "deleted"]
Outcome: TypeAlias = Literal["succeeded", "failed", "deleted"]
AttemptOutcome: TypeAlias = Literal["waiting", "running", "succeeded", "failed", "evicted", "interrupted", "deleted"]
Outlook: TypeAlias = Literal["expected", "guessed", "never", "later"]
Liveness: TypeAlias = Literal["live", "unknown", "ended"]


class Answer(msgspec.Struct, kw_only=True, rename="camel"):
    pass


class LogInfo(Answer, kw_only=True):
    start: datetime
    end: datetime
    """What "now" means: the last entry, or the present unless the log has ended."""
    last_entry: datetime
    liveness: Liveness
    """Only the daemon itself knows that it is `live`."""
    role: Literal["simulated", "shadow", "live"]
    writer: str
    epoch: int
    first_position: int
    last_position: int
    events: int
    bytes: int
    warnings: list[str] = []
    """Damage and lost history."""


class LogExtent(Answer, kw_only=True):
    """The positions that a log keeps, and its size."""

    first: int
    last: int
    bytes: int
    last_of_kind: int | None = None


class LogMessages(Answer, kw_only=True):
    """Messages as they are stored, with their bodies in base64. There are none only at the log's end."""

    messages: list[Message]


class JobForecast(Answer, kw_only=True):
    """When a waiting job is expected to start, if nothing more is submitted."""

    start: datetime | None
    latest: datetime | None
    """Nine in ten jobs with such a forecast have started by then."""
    outlook: Outlook
    waits_for: list[str]
    """The subjects of the jobs whose end lets it start."""
    text: str


class ForecastEntry(Answer, kw_only=True):
    """The same with times in seconds from the log's start, as a simulation's report has them."""

    start: float | None
    latest: float | None
    outlook: Outlook
    waits_for: list[str]
    text: str


class Forecasts(Answer, kw_only=True):
    at: datetime
    time: float
    """`at` in seconds from the log's start."""
    jobs: dict[str, ForecastEntry]
    """By `NAMESPACE/NAME`, the soonest first."""


class RunTime(Answer, kw_only=True):
    """How long the scheduler expects a job to run, and what that rests on."""

    seconds: float
    remaining: float | None
    declared: float | None
    basis: Literal["learned", "declared", "overrun", "guess"]
    like: str
    runs: list[float]
    """Which jobs count as like it, and how long those ran that were used."""
    text: str


class JobRow(Answer, kw_only=True):
    subject: str
    uid: str
    namespace: str
    name: str
    """As it was submitted: its owner's, where the pod group's name was generated."""
    owner: str = ""
    """As in `PyTorchJob/train`."""
    queue: str
    state: JobState
    phase: str
    created: datetime
    started: datetime | None = None
    ended: datetime | None = None
    outcome: str = ""
    """An `Outcome`, once it has ended."""
    waited: float = 0
    """From creation until it first started; for a waiting job, its present wait."""
    total_waited: float = 0
    ran: float = 0
    """These two add up all its attempts."""
    attempts: int = 1
    evictions: int = 0
    """The number of its pods that Tephra evicted."""
    pods: int = 0
    size: Numbers = {}
    """The pods that it has or wants, and their requests. For a job that has ended, those of its last run."""
    not_ready: list[str] = []
    """The nodes of its pods that are not ready."""
    min_member: int = 1
    placed: int = 0
    pending: int = 0
    allocated: Numbers = {}
    wanted: Numbers = {}
    """By its pending pods or, before it has any, its minResources."""
    place: int | None = None
    """In its queue's line, from 1."""
    cause: str = ""
    reason: str = ""
    forecast: JobForecast | None = None


class JobPage(Answer, kw_only=True):
    at: datetime
    total: int
    """How many match, on all pages."""
    offset: int
    jobs: list[JobRow]
    namespaces: list[str] = []
    queues: list[str] = []
    """All that can be filtered by."""
    since: datetime | None = None
    until: datetime | None = None
    """The period that was asked for."""


class Attempt(Answer, kw_only=True):
    """A wait, and the run that followed it. `interrupted` means that pods were deleted, and not by Tephra."""

    queued: datetime
    started: datetime | None = None
    ended: datetime | None = None
    outcome: AttemptOutcome
    pods: int = 0
    nodes: list[str] = []
    evictions: int = 0


class Match(Answer, kw_only=True):
    subject: str
    kind: str
    exact: bool
    """The text is its whole name."""


class Search(Answer, kw_only=True):
    matches: list[Match]
    """Exact matches come first."""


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


class UsageRow(Answer, kw_only=True):
    """Core-hours, byte-hours or unit-hours. `borrowed` and `lost` are parts of `used`."""

    queue: str
    namespace: str
    model: str = ""
    label: str = ""
    resource: str
    used: float
    borrowed: float
    lost: float
    """Used by pods that Tephra then evicted."""


class UsageGroup(Answer, kw_only=True):
    """The hours of one group, by resource. Only the fields that it is grouped by are set."""

    name: str
    queue: str = ""
    namespace: str = ""
    model: str = ""
    label: str = ""
    depth: int = 0
    gpu_hours: float
    """Whole GPUs, parts of shared cards and devices together."""
    used: Numbers
    borrowed: Numbers
    lost: Numbers


class Usage(Answer, kw_only=True):
    since: datetime
    until: datetime
    """The period that is covered, which `notes` explain if it is not the one asked for."""
    rows: list[UsageRow]
    """Each hour is in exactly one row."""
    groups: list[UsageGroup] = []
    """By queue alone they form a tree, and each includes the queues beneath it."""
    total: UsageGroup | None = None
    notes: list[str] = []


class Lack(Answer, kw_only=True):
    resource: str
    wanted: float
    free: float
    limit: float


class Wait(Answer, kw_only=True):
    since: datetime
    seconds: float
    cause: str
    text: str
    lack: Lack | None = None
    fit: int = 0
    need: int = 0
    """Members of the gang that fit or exist, against its minimum."""
    closest_domain: str = ""
    nearest: str = ""
    nearest_numbers: str = ""
    """The node that comes nearest to taking the pod, among those that it may use, and what it lacks."""
    place: int | None = None
    line_length: int = 0
    more_nodes_help: bool = False


class NodeGroup(Answer, kw_only=True):
    """Nodes that refuse the pod for one cause. Each node counts once, under its first."""

    why: str
    count: int
    refuses: bool = True
    """False for the group of nodes that would take it."""
    examples: list[str] = []
    """Names, the nearest miss first."""
    numbers: str = ""
    nearest: str = ""
    """The node that `numbers` is about. It is empty when `numbers` describes the whole group."""


class Objection(Answer, kw_only=True):
    why: str
    numbers: str = ""


class NodeFit(Answer, kw_only=True):
    """Whether a pod fits one node, with all of the node's objections."""

    node: str
    fits: bool
    refusals: list[Objection]
    text: str


class RefusedJobs(Answer, kw_only=True):
    """Waiting jobs that a node refuses for one cause. `numbers` is about the first."""

    why: str
    numbers: str = ""
    count: int
    jobs: list[str]


class NoEviction(Answer, kw_only=True):
    action: str
    """Empty when it holds for all."""
    why: str


class Holder(Answer, kw_only=True):
    """A job, or a pod of another scheduler, that has room."""

    subject: str
    queue: str = ""
    how: Literal["running", "terminating", "held for volumes", "promised", "other scheduler"]
    amounts: Numbers
    pods: int = 0
    nodes: list[str] = []
    """The first few."""
    since: datetime | None = None
    ends: datetime | None = None
    """Where its run time is declared."""


class RoomSetAside(Answer, kw_only=True):
    kind: Literal["reserved", "kept"]
    subject: str
    """The job that it is for."""
    since: datetime
    nodes: list[str]
    amounts: Numbers
    expected_start: datetime | None = None
    text: str


class Eviction(Answer, kw_only=True):
    subject: str
    """The victim."""
    at: datetime
    node: str
    by_tephra: bool
    pods: int = 1
    """How many pods of its job went in the same decision."""
    action: str = ""
    rule: str = ""
    for_job: str = ""
    """A subject."""
    for_queue: str = ""
    cause: str = ""
    """Where it was not Tephra."""
    text: str


class Revert(Answer, kw_only=True):
    subject: str
    """The pod."""
    at: datetime
    node: str
    cause: str
    claims: list[str]
    """Subjects."""
    waited: float
    limit: float
    volume_ready: datetime | None = None
    taken_by: list[str] = []
    """The subjects of the pods that were bound to the node next and left no room for it."""
    text: str


class Score(Answer, kw_only=True):
    name: str
    node: float
    runner_up: float | None = None


class Fill(Answer, kw_only=True):
    """How much of a node's resource, or of one driver's attach slots, is taken."""

    resource: str
    driver: str = ""
    """Only for attach slots."""
    used: float
    total: float


class Placement(Answer, kw_only=True):
    """How a pod's node was chosen, from running that session again. Scores are in Volcano's points."""

    subject: str
    at: datetime
    node: str
    fitting: int
    runner_up: str = ""
    scores: list[Score] = []
    node_fills: list[Fill] = []
    runner_up_fills: list[Fill] = []
    """How full each of the two would be with the pod on it."""
    text: str


class PodRow(Answer, kw_only=True):
    subject: str
    uid: str
    state: str
    node: str = ""


class Namesake(Answer, kw_only=True):
    """Another object that had, or came to have, the same name."""

    uid: str
    created: datetime
    deleted: datetime | None = None


class Moment(Answer, kw_only=True):
    at: datetime
    kind: str
    """One of created, waiting, admitted, reserved, kept, held, reverted, bound, started, evicted, refused,
    changed, ended and deleted."""
    text: str


class Explanation(Answer, kw_only=True):
    """Parts that do not apply are null or empty."""

    subject: str
    uid: str
    at: datetime
    state: str
    """One word, such as waiting, running, evicted, succeeded, deleted, bound, open or cordoned."""
    reason: str
    """The verdict in words."""
    notes: list[str] = []
    """Further findings, in whole sentences."""
    job: JobRow | None = None
    attempts: list[Attempt] = []
    wait: Wait | None = None
    run_time: RunTime | None = None
    fit: NodeFit | None = None
    refuses: list[RefusedJobs] = []
    queues: list[QueueRow] = []
    """Its queue, and then that one's ancestors."""
    nodes: list[NodeGroup] = []
    no_eviction: list[NoEviction] = []
    holders: list[Holder] = []
    more_holders: int = 0
    set_aside: list[RoomSetAside] = []
    eviction: Eviction | None = None
    revert: Revert | None = None
    placement: Placement | None = None
    """The latest of each of these three."""
    resources: list[IdleResource] = []
    attach_slots: list[Fill] = []
    """Both of a node."""
    pods: list[PodRow] = []
    more_pods: int = 0
    namesakes: list[Namesake] = []
    timeline: list[Moment] = []
    """Oldest first."""
    earlier_moments: int = 0
