"""Answers from a log that is open here."""

import asyncio
import sqlite3
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar, get_args

import structlog

from ...adapters.history import Bookmark, Gap, HistoryStore, JobFilter, Outage, discard, index_path
from ...events.batch import ROOT_QUEUE
from ...events.errors import BadInput, suggest
from ...events.events import UsageTotals
from ...events.log import DamagedLog, EventLog
from ...events.time import SECOND, Millis, format_instant
from ...events.workload import Step
from ..collector import rare_collections
from .answers import (
    Explanation,
    Forecasts,
    Idle,
    JobPage,
    JobState,
    Liveness,
    LogExtent,
    LogInfo,
    LogMessages,
    Outcome,
    QueueTree,
    Search,
    Usage,
)
from .billing import Records, within_records
from .explain import explain
from .figures import instant, lasting
from .forecasts import RowForecasts, forecasts_in
from .idle import idle_resources
from .index import Index, Progress
from .inquiry import Inquiry
from .job_rows import endings, evicted_jobs, job_page
from .node_map import NodeMap, node_map
from .outages import unrecorded
from .overview import Overview, overview
from .questions import LINE, PAGE, NotFound, Questions
from .queue_rows import QueueRows, beneath
from .rewind import Rewind
from .shares import record_shares
from .subjects import search
from .times import names_whole_second, resolve_time
from .trends import Trends, trends
from .usage import Grouping

_T = TypeVar("_T")

SMALL_LOG_BYTES = 1024 * 1024
"""A log below this is indexed in memory: that takes no time, and leaves nothing behind."""
MOST_ROWS = 100_000
_TREND_SECONDS = 1
"""How long one question about trends reads on in the log, while other questions wait."""
_PAGE_BYTES = 4 * 1024**2


@contextmanager
def open_query(
    log: EventLog, address: str | None = None, *, live: bool = False, progress: Progress | None = None
) -> Iterator["Query"]:
    """`address` names the log's index in the cache folder. `live`: the daemon that writes it is asking."""
    with closing(Query(log, address, live, progress)) as query:
        yield query


class Query(Questions):
    """Each answer first catches up with the log. One question is answered at a time."""

    def __init__(self, log: EventLog, address: str | None, live: bool, progress: Progress | None) -> None:
        self._log = log
        self._address = address
        self._live = live
        self._index_name = address
        self._progress = progress
        self._path: Path | None = None
        self._opened: Index | None = None
        self._rewind = Rewind(log)
        self._forecasts = RowForecasts()
        self._turn = asyncio.Lock()

    def close(self) -> None:
        if self._opened:
            self._opened.store.close()
        self._opened = None

    async def info(self) -> LogInfo:
        async def answer(index: Index) -> LogInfo:
            mark, point = index.mark, index.mark.state
            return LogInfo(
                start=instant(mark.start),
                end=instant(self._end(index.mark)),
                last_entry=instant(mark.end),
                liveness=self._liveness(index.mark),
                role="simulated" if point.simulated else "shadow" if point.shadow else "live",
                writer=point.writer,
                epoch=point.epoch,
                first_position=mark.first,
                last_position=mark.position,
                events=point.events,
                bytes=await self._log.size(),
                warnings=_warnings(index),
            )

        return await self._answer(answer)

    async def explain(
        self,
        subject: str,
        at: str | None = None,
        uid: str | None = None,
        *,
        node: str = "",
        whole: bool = False,
        forecast: bool = True,
    ) -> Explanation:
        node = node.removeprefix("node/")

        async def answer(inquiry: Inquiry) -> Explanation:
            explanation = await explain(inquiry, subject, uid, node)
            if forecast and explanation.job and explanation.job.state == "waiting":
                await self._forecasts.add((await inquiry.scene()).cache, inquiry.at, [explanation.job])
            return explanation

        return await self._inquire(at, answer, whole)

    async def search(self, text: str, at: str | None = None) -> Search:
        async def answer(inquiry: Inquiry) -> Search:
            return Search(matches=search(inquiry.past, text))

        return await self._inquire(at, answer)

    async def jobs(
        self,
        at: str | None = None,
        *,
        search: str = "",
        queue: str = "",
        namespace: str = "",
        state: JobState | None = None,
        since: str | None = None,
        until: str | None = None,
        outcome: Outcome | None = None,
        evicted: bool = False,
        offset: int = 0,
        limit: int = PAGE,
        forecast: bool = True,
    ) -> JobPage:
        _check_choice("state", state or "waiting", get_args(JobState))
        _check_choice("outcome", outcome or "failed", get_args(Outcome))
        _check_count("offset", offset, 2**31)
        _check_count("limit", limit, MOST_ROWS)

        async def answer(inquiry: Inquiry) -> JobPage:
            scene, mark = await inquiry.scene(), inquiry.mark
            queues = scene.session.ledger.queues
            if queue and queue not in queues and not inquiry.past.store.named("queue", queue):
                raise NotFound(f"the log has no queue {queue}{suggest(queue, queues)}")
            names = [each.name for each in beneath(queues[queue])] if queue in queues else [queue]
            start, end = _period(since, until, mark.start, self._end(mark))
            if start is not None or end is not None:
                within_records(start or mark.start, end or self._end(mark), mark.start, self._end(mark))
            wanted = JobFilter(
                search=search.lower(),
                queues=names if queue else [],
                namespace=namespace,
                endings=endings(state, outcome),
                since=start,
                until=end,
                ended_in_period=bool(outcome),
                evicted=evicted_jobs(inquiry.past, start, end) if evicted else None,
            )
            page = job_page(scene, wanted, state, offset, limit)
            if forecast:
                await self._forecasts.add(scene.cache, inquiry.at, page.jobs)
            return page

        return await self._inquire(at, answer)

    async def queues(self, at: str | None = None, *, line: int = LINE) -> QueueTree:
        _check_count("line", line, MOST_ROWS)

        async def answer(inquiry: Inquiry) -> QueueTree:
            return QueueRows(await inquiry.scene()).tree(line)

        return await self._inquire(at, answer)

    async def forecast(
        self, at: str | None = None, subject: str | None = None, submitted: Sequence[Step] = ()
    ) -> Forecasts:
        """It needs no index. With `submitted`, it is the forecast for the jobs among those steps."""
        live = self._live or _may_be_written(self._address or "")
        async with self._turn:
            with rare_collections():
                return await forecasts_in(self._log, at, subject, live=live, submitted=submitted)

    async def idle(self, at: str | None = None) -> Idle:
        async def answer(inquiry: Inquiry) -> Idle:
            scene = await inquiry.scene()
            return Idle(at=instant(scene.at), nodes=len(scene.cache.nodes.table), resources=idle_resources(scene))

        return await self._inquire(at, answer)

    async def overview(self, at: str | None = None) -> Overview:
        async def answer(inquiry: Inquiry) -> Overview:
            return overview(await inquiry.scene())

        return await self._inquire(at, answer)

    async def nodes(self, at: str | None = None, *, resource: str = "", pool: str = "", rack: str = "") -> NodeMap:
        async def answer(inquiry: Inquiry) -> NodeMap:
            return node_map(await inquiry.scene(), resource, pool, rack)

        return await self._inquire(at, answer)

    async def trends(self, since: str | None = None, until: str | None = None, *, queue: str = "") -> Trends:
        async def answer(index: Index) -> Trends:
            mark, last, queues = index.mark, self._end(index.mark), index.store.queue_parents()
            _check_not_empty(mark)
            start, end = _period(since, until, mark.start, last)
            known = mark.end if self._liveness(mark) == "unknown" else last
            asked = (mark.start if start is None else start, max(known, start or 0) if end is None else end)
            start, end, _ = within_records(*asked, mark.start, last)
            if queue and queue not in {*queues, ROOT_QUEUE, mark.state.default_queue}:
                raise NotFound(f"the log has no queue {queue}{suggest(queue, queues)}")
            await record_shares(index, self._rewind, _TREND_SECONDS)
            return trends(index.store, mark, start, end, known, queue)

        return await self._answer(answer)

    async def usage(
        self,
        since: str | None = None,
        until: str | None = None,
        *,
        by: str = "both",
        queue: str = "",
        namespace: str = "",
    ) -> Usage:
        grouping = Grouping.parse(by)

        async def answer(index: Index) -> Usage:
            records, mark = await self._records(index), index.mark
            # Hours that only the clock vouches for are not billed unasked.
            last = mark.end if not until and self._liveness(mark) == "unknown" else self._end(mark)
            start, end = _period(since, until, mark.start, last)
            asked = (records.start if start is None else start, last if end is None else end)
            start, end, notes = within_records(*asked, records.start, last)
            usage = records.usage(start, end, grouping, queue, namespace)
            usage.notes[:0] = notes
            return usage

        return await self._answer(answer)

    async def daily_totals(self, labels: str = "") -> UsageTotals:
        """Return the totals that the daemon appends to its log. `labels` has pod label keys, with commas between."""

        async def answer(index: Index) -> UsageTotals:
            records = await self._records(index)
            return records.daily_totals(index.mark.end, tuple(filter(None, labels.split(","))))

        return await self._answer(answer)

    async def extent(self, kind: str = "", before: int | None = None) -> LogExtent:
        """Return the log's bounds and, with `kind`, the last message of that kind below `before`."""
        if kind and not (kind.isascii() and kind.replace("-", "").isalnum()):
            raise BadInput(f"{kind!r} is no kind of message", "kind")
        first, last = await self._log.bounds()
        last_of_kind = await self._log.last_of(kind, before) if kind else None
        return LogExtent(first=first, last=last, bytes=await self._log.size(), last_of_kind=last_of_kind)

    async def messages(self, start: int = 1, limit: int = PAGE) -> LogMessages:
        """Return up to `limit` stored messages from `start` on, and fewer once they fill a few megabytes."""
        found, size = LogMessages(messages=[]), 0
        async for message in self._log.read(max(start, 1)):
            found.messages.append(message)
            size += len(message.body)
            if len(found.messages) >= limit or size >= _PAGE_BYTES:
                break
        return found

    async def _records(self, index: Index) -> Records:
        _check_not_empty(index.mark)
        await record_shares(index, self._rewind)
        return Records(index, await index.usage_totals())

    async def _inquire(self, at: str | None, answer: Callable[[Inquiry], Awaitable[_T]], whole: bool = False) -> _T:
        def inquire(index: Index) -> Awaitable[_T]:
            mark, end = index.mark, self._end(index.mark)
            when = _time_in_log(mark, at, end)
            # What is shown as 15:37:26Z happened at some time in that second, unless it was simulated.
            if at and names_whole_second(at) and not mark.state.simulated:
                when = min(_last_known_in_second(mark, when), end)
            _check_known(mark, when)
            return answer(Inquiry(self._log, index, self._rewind, when, whole))

        return await self._answer(inquire)

    async def _answer(self, answer: Callable[[Index], Awaitable[_T]]) -> _T:
        """A damaged index is made again. One that fails a second time is kept in memory."""
        async with self._turn:
            with rare_collections():
                for last_chance in (False, True):
                    try:
                        return await answer(await self._index())
                    except sqlite3.Error as error:
                        self._give_up_file(error, for_good=last_chance)
                return await answer(await self._index())

    async def _index(self) -> Index:
        if self._path is None and self._index_name and await self._log.size() >= SMALL_LOG_BYTES:
            self.close()
            self._path = index_path(self._index_name)
            self._index_name = self._index_name if self._path else None
        if self._opened is None:
            self._rewind.forget()
            self._opened = Index(self._log, HistoryStore(self._path), self._progress)
        if await self._opened.catch_up():
            self._rewind.forget()
        return self._opened

    def _give_up_file(self, error: sqlite3.Error, *, for_good: bool) -> None:
        if self._path is None:
            raise error
        self.close()
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            for_good = True
        else:
            discard(self._path)
        if for_good:
            structlog.get_logger().warning("keeping the history index in memory", cause=str(error))
            self._index_name = None
        self._path = None

    def _liveness(self, mark: Bookmark) -> Liveness:
        broken = bool(mark.gaps) and mark.gaps[-1].until is None
        if broken or mark.state.simulated or not mark.position:
            return "ended"
        return "live" if self._live else "unknown" if _may_be_written(self._address or "") else "ended"

    def _end(self, mark: Bookmark) -> Millis:
        """An idle cluster writes nothing, so a log that may go on reaches beyond its last entry."""
        return mark.end if self._liveness(mark) == "ended" else max(mark.end, int(time.time() * SECOND))


def _may_be_written(address: str) -> bool:
    """A stream shows no sign of its writer. A file's writer keeps a write-ahead file, but a crash leaves that too."""
    with suppress(OSError):
        return "://" in address or Path(f"{address}-wal").exists()
    return False


def _check_not_empty(mark: Bookmark) -> None:
    if not mark.position:
        raise BadInput("the log is empty")


def _time_in_log(mark: Bookmark, written: str | None, end: Millis) -> Millis:
    _check_not_empty(mark)
    start = mark.start
    when = resolve_time(written, start, end, "at") if written else end
    # The range is shown to the second, and what is shown can be asked for.
    if not start - start % SECOND <= when <= end:
        span = f"from {format_instant(start)} to {format_instant(end)} ({lasting(end - start)})"
        raise BadInput(f"{written} is outside the log, which runs {span}", "at")
    return max(when, start)


def _period(since: str | None, until: str | None, start: Millis, end: Millis) -> tuple[Millis | None, Millis | None]:
    return (
        resolve_time(since, start, end, "since") if since else None,
        resolve_time(until, start, end, "until") if until else None,
    )


def _last_known_in_second(mark: Bookmark, when: Millis) -> Millis:
    last = when - when % SECOND + SECOND - 1
    blanks: list[Gap | Outage] = [*mark.gaps, *mark.outages]
    return min((each.since for each in blanks if when <= each.since < last < (each.until or 0)), default=last)


def _check_known(mark: Bookmark, when: Millis) -> None:
    for gap in mark.gaps:
        if gap.until is not None and gap.since < when < gap.until:
            span = f"from {format_instant(gap.since)} to {format_instant(gap.until)}"
            raise DamagedLog(gap.position, f"{gap.cause}; nothing is known {span}")
    for outage in mark.outages:
        if outage.since < when < outage.until:
            raise BadInput(f"{unrecorded(outage)}, as {outage.cause}", "at")


def _warnings(index: Index) -> list[str]:
    found = [
        f"the log is damaged at position {gap.position}: {gap.cause}; nothing is known "
        + (f"after {format_instant(gap.since)}" if gap.since else "from its beginning")
        + (f" until {format_instant(gap.until)}" if gap.until is not None else "")
        for gap in index.mark.gaps
    ]
    if (epoch := index.mark.state.epoch) > 1:
        latest = "".join(f"; {unrecorded(outage)}" for outage in index.mark.outages[-1:])
        found.append(f"history was lost and the cluster was listed anew; this is epoch {epoch}{latest}")
    return found


def _check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise BadInput(f"{value!r} is not one of {', '.join(choices)}", name)


def _check_count(name: str, value: int, most: int) -> None:
    if not 0 <= value <= most:
        raise BadInput(f"must be from 0 to {most:,}", name)
