"""Answers about jobs: their rows, their attempts, and their forecasts."""

from datetime import datetime
from typing import Literal, TypeAlias

from . import Answer, Numbers

JobStage: TypeAlias = Literal["waiting", "running", "finished", "deleted"]
Outcome: TypeAlias = Literal["succeeded", "failed", "deleted"]
AttemptOutcome: TypeAlias = Literal["waiting", "running", "succeeded", "failed", "evicted", "interrupted", "deleted"]
Outlook: TypeAlias = Literal["expected", "guessed", "never", "later"]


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
    state: JobStage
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
