"""Keeps daily usage totals in the log, so that a period can be billed after retention has dropped its events."""

import anyio
import msgspec
import structlog

from ...events.encoding import latest_usage_totals
from ...events.events import USAGE, Entry, UsageTotals
from ...events.log import EventLog, LogFull
from ..journal import Journal
from ..web.queries import Limits, QueryProcess
from ..web.wire import Question, Source
from .tasks import alongside

_LIMITS = Limits(patience=3600, hung_after=3600)
_COMMIT_SECONDS = 5


class TotalsKeeper:
    """Each entry of totals holds all days up to the log's end, so a new one is needed only when that end is dropped.

    The adding up is done by a query process, which runs at a low priority and so holds up no session.
    """

    def __init__(self, log: EventLog, journal: Journal, source: Source, label_keys: tuple[str, ...]) -> None:
        self._log, self._journal, self._source = log, journal, source
        self._question = Question("daily_totals", {"labels": ",".join(label_keys)})
        self._counted_to = 0
        """The position up to which the latest totals have counted the log."""
        self._unsaved: UsageTotals | None = None

    async def before_drop(self, position: int) -> bool:
        """See to it that the usage before this position is kept. Return False if the drop must wait for that."""
        if position <= self._counted_to:
            return True
        if isinstance(self._journal.outage, LogFull):
            # Scheduling waits for the room, so there is no time to count. The old totals are appended again later.
            self._unsaved = self._unsaved or await latest_usage_totals(self._log)
            return True
        if not self._journal.writing:
            return False
        await self.save()
        _, last = await self._log.bounds()
        self._unsaved = await self._count() or await latest_usage_totals(self._log)
        await self.save()
        self._counted_to = last
        return True

    async def save(self) -> None:
        """Append the totals that are not in the log yet, if it takes entries now."""
        journal, totals = self._journal, self._unsaved
        if totals and journal.writing and not journal.outage:
            await journal.worker(lambda: journal.record(Entry(USAGE, journal.cache.now, [totals])))
            self._unsaved = None
            # A store that is full waits for the very drop that waits for this. The loop's next commit stores them.
            with anyio.move_on_after(_COMMIT_SECONDS):
                await journal.commit()

    async def _count(self) -> UsageTotals | None:
        queries = QueryProcess(lambda: self._source, _LIMITS)
        async with alongside(queries.run):
            reply = await queries.ask(self._question)
        if reply.status == 200:
            return msgspec.json.decode(reply.body, type=UsageTotals)
        cause = msgspec.json.decode(reply.body)["error"]
        structlog.get_logger().error("usage could not be added up, so what is dropped cannot be billed", cause=cause)
        return None
