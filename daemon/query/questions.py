"""What can be asked of a log, whether it is open here or behind a daemon's URL."""

from typing import Protocol

from ...events.errors import BadInput
from .answers import Explanation, Grouping, Idle, JobPage, JobState, LogInfo, QueueTree, Usage

FORMS = "pod/NS/NAME, job/NS/NAME, claim/NS/NAME, queue/NAME or node/NAME"
PAGE = 100
LINE = 10


class NotFound(BadInput):
    """The log knows no such object. The message has the nearest names."""


class Questions(Protocol):
    """A time is a timestamp, a duration from the log's start, or `-2h` from its end; None is its end.

    Each method raises `BadInput`, and may raise `LogUnavailable` or `DamagedLog`.
    """

    async def info(self) -> LogInfo: ...

    async def explain(self, subject: str, at: str | None = None, uid: str | None = None) -> Explanation:
        """The subject has one of the `FORMS`. `uid` picks a namesake."""

    async def jobs(
        self,
        at: str | None = None,
        *,
        search: str = "",
        queue: str = "",
        namespace: str = "",
        state: JobState | None = None,
        offset: int = 0,
        limit: int = PAGE,
    ) -> JobPage:
        """Waiting jobs, the oldest first; then running, finished and deleted ones, the newest first."""

    async def queues(self, at: str | None = None, *, line: int = LINE) -> QueueTree:
        """With the first `line` waiting jobs of each."""

    async def idle(self, at: str | None = None) -> Idle: ...

    async def usage(self, since: str | None = None, until: str | None = None, *, by: Grouping = "both") -> Usage: ...
