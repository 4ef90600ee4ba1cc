"""What can be asked of a log, whether it is open here or behind a daemon's URL."""

from typing import NamedTuple, Protocol, TypedDict, Unpack

from ...events.errors import BadInput
from .answers.explanation import Explanation
from .answers.jobs import Forecasts, JobPage, JobStage, Outcome
from .answers.log import LogInfo, Search
from .answers.queues import Idle, QueueTree
from .answers.usage import Usage

FORMS = "pod/NS/NAME, job/NS/NAME, claim/NS/NAME, queue/NAME or node/NAME"
GROUPINGS = "queue, namespace, both, model or label:KEY"
_LABEL = "label:"
PAGE = 100
LINE = 10


class NotFound(BadInput):
    """The log knows no such object. The message has the nearest names."""


class Grouping(NamedTuple):
    """What usage is added up by."""

    fields: tuple[str, ...]
    """Some of queue, namespace, model and label, in the order in which they were asked for."""
    label: str = ""

    @classmethod
    def parse(cls, written: str) -> "Grouping":
        """Read one of the `GROUPINGS`, or several with commas between them. Raises `BadInput`."""
        fields, label = list[str](), ""
        for word in map(str.strip, written.split(",")):
            if word.startswith(_LABEL) and word != _LABEL and not label:
                fields, label = [*fields, "label"], word.removeprefix(_LABEL)
            elif word in ("queue", "namespace", "both", "model"):
                fields += ("queue", "namespace") if word == "both" else (word,)
            else:
                raise BadInput(f"{word!r} is not one of {GROUPINGS}", "by")
        return cls(tuple(dict.fromkeys(fields)), label)


class JobOptions(TypedDict, total=False):
    """The filters and the page of a list of jobs."""

    search: str
    queue: str
    """It includes the queues beneath."""
    namespace: str
    state: JobStage | None
    since: str | None
    until: str | None
    """A period in which the job existed. With `outcome` it ended then, and with `evicted` it lost pods then."""
    outcome: Outcome | None
    evicted: bool
    offset: int
    limit: int


class Questions(Protocol):
    """A time is written as `times.TIME_HELP` says, and None stands for the log's end.

    Each method raises `BadInput`, and may raise `LogUnavailable` or `DamagedLog`.
    """

    async def info(self) -> LogInfo:
        """Describe the log itself."""

    async def explain(
        self, subject: str, at: str | None = None, uid: str | None = None, *, node: str = "", whole: bool = False
    ) -> Explanation:
        """Say why an object is as it is. The subject has one of the `FORMS`, or is a name that only one object has.

        `uid` picks a namesake. With `node`, the answer says whether a waiting pod or job fits that node.
        With `whole`, no list is cut short.
        """

    async def search(self, text: str, at: str | None = None) -> Search:
        """Find the objects whose names contain the text, which may begin with a kind, as in `pvc/scratch`."""

    async def jobs(self, at: str | None = None, **options: Unpack[JobOptions]) -> JobPage:
        """List waiting jobs, the longest waiting first, and then running, finished and deleted ones, newest first."""

    async def queues(self, at: str | None = None, *, line: int = LINE) -> QueueTree:
        """List the queues, each with its first `line` waiting jobs."""

    async def forecast(self, at: str | None = None, subject: str | None = None) -> Forecasts:
        """Say when each waiting job will start, or only the one that `subject` names."""

    async def idle(self, at: str | None = None) -> Idle:
        """Divide the idle capacity by cause."""

    async def usage(
        self,
        since: str | None = None,
        until: str | None = None,
        *,
        by: str = "both",
        queue: str = "",
        namespace: str = "",
    ) -> Usage:
        """Add up resource-hours by one or more of the `GROUPINGS`, for the part of the period that is on record."""
