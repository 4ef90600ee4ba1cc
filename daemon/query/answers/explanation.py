"""The answer of `explain`, and each of its parts."""

from datetime import datetime
from typing import Literal

from ....events.wording import describe_refusal
from . import Answer, Numbers
from .jobs import Attempt, JobRow, RunTime
from .queues import IdleResource, QueueRow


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
    phrase: str = ""
    """`why` in words that follow the count: `have too little free cpu`."""

    def __post_init__(self) -> None:
        self.phrase = describe_refusal(self.why, self.count)


class Objection(Answer, kw_only=True):
    """One node's."""

    why: str
    numbers: str = ""
    phrase: str = ""
    """`why` in words that follow the node's name: `has too little free cpu`."""

    def __post_init__(self) -> None:
        self.phrase = describe_refusal(self.why)


class NodeFit(Answer, kw_only=True):
    """Whether a pod fits one node, with all of the node's objections."""

    node: str
    fits: bool
    refusals: list[Objection]
    text: str


class RefusedJobs(Objection, kw_only=True):
    """Waiting jobs that a node refuses for one cause. `numbers` is about the first."""

    count: int
    jobs: list[str]


class NoEviction(Answer, kw_only=True):
    action: str
    """Empty when it holds for all."""
    why: str


class Holder(Answer, kw_only=True):
    """A job, or a pod of another scheduler, that holds resources."""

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


class HeldResources(Answer, kw_only=True):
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
    set_aside: list[HeldResources] = []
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
