"""Answers from a log that is open here.

Every question takes the same way. The index catches up with the log, the time asked about is checked against what
the log covers, and a module for that kind of answer reads the history (`Past`) and the cluster as it was (`Scene`).
"""

import asyncio
import sqlite3
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TypeVar, get_args

from ...adapters.history import JobFilter
from ...events.batch import ROOT_QUEUE
from ...events.errors import BadInput, suggest
from ...events.events import UsageTotals
from ...events.log import EventLog
from ...events.workload import Step
from ..collector import rare_collections
from .answers.explanation import Explanation
from .answers.jobs import Forecasts, JobPage, JobStage, Outcome
from .answers.log import LogExtent, LogInfo, LogMessages, Search
from .answers.queues import Idle, QueueTree
from .answers.usage import Usage
from .billing import Records
from .coverage import Coverage, liveness_of
from .explain import explain
from .figures import instant
from .forecasts import RowForecasts, forecasts_in
from .idle import idle_resources
from .index import Index, IndexFile, Progress
from .inquiry import Inquiry
from .job_rows import endings, evicted_jobs, job_page
from .node_map import NodeMap, node_map
from .overview import Overview, overview
from .questions import LINE, PAGE, Grouping, NotFound, Questions
from .queue_rows import QueueRows, subtree_names
from .rewind import MissingPlugins, Rewind
from .shares import record_shares
from .subjects import search
from .trends import Trends, trends

_T = TypeVar("_T")

MOST_ROWS = 100_000
_TREND_SECONDS = 1
"""How long one question about trends reads on in the log, while other questions wait."""
_PAGE_BYTES = 4 * 1024**2


@contextmanager
def open_query(
    log: EventLog, address: str | None = None, *, live: bool = False, progress: Progress | None = None
) -> Iterator["Query"]:
    """Open a log for questions. `address` names its index in the cache folder, and `live` says that its daemon asks."""
    with closing(Query(log, address, live, progress)) as query:
        yield query


class Query(Questions):
    """Each answer first catches up with the log. One question is answered at a time."""

    def __init__(self, log: EventLog, address: str | None, live: bool, progress: Progress | None) -> None:
        self._log = log
        self._address = address
        self._live = live
        self._file = IndexFile(log, address, progress)
        self._rewind = Rewind(log)
        self._forecasts = RowForecasts()
        self._turn = asyncio.Lock()

    def close(self) -> None:
        self._file.close()

    async def info(self) -> LogInfo:
        async def answer(index: Index, coverage: Coverage) -> LogInfo:
            mark, state = index.mark, index.mark.state
            return LogInfo(
                start=instant(mark.start),
                end=instant(coverage.end),
                last_entry=instant(mark.end),
                liveness=coverage.liveness,
                role="simulated" if state.simulated else "shadow" if state.shadow else "live",
                writer=state.writer,
                epoch=state.epoch,
                first_position=mark.first,
                last_position=mark.position,
                events=state.events,
                bytes=await self._log.size(),
                warnings=coverage.warnings(),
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
        state: JobStage | None = None,
        since: str | None = None,
        until: str | None = None,
        outcome: Outcome | None = None,
        evicted: bool = False,
        offset: int = 0,
        limit: int = PAGE,
        forecast: bool = True,
    ) -> JobPage:
        _check_choice("state", state or "waiting", get_args(JobStage))
        _check_choice("outcome", outcome or "failed", get_args(Outcome))
        _check_count("offset", offset, 2**31)
        _check_count("limit", limit, MOST_ROWS)

        async def answer(inquiry: Inquiry) -> JobPage:
            scene, period = await inquiry.scene(), inquiry.coverage.period(since, until)
            start, end = period.since if since else None, period.until if until else None
            wanted = JobFilter(
                search=search.lower(),
                queues=subtree_names(scene, queue) if queue else [],
                namespace=namespace,
                endings=endings(state, outcome),
                since=start,
                until=end,
                ended_in_period=bool(outcome),
                evicted=evicted_jobs(inquiry.past, start, end) if evicted else None,
            )
            page = job_page(scene, wanted, state, offset, limit)
            page.since, page.until = (None if each is None else instant(each) for each in (start, end))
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
        """Forecast the waiting jobs or, with `submitted`, the jobs among those steps. This needs no index."""
        live = liveness_of(self._address, self._live) != "ended"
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
        async def answer(index: Index, coverage: Coverage) -> Trends:
            mark, known, queues = index.mark, coverage.certain_end, index.store.queue_parents()
            start, end, _ = coverage.period(since, until)
            end = end if until else max(known, start)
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

        async def answer(index: Index, coverage: Coverage) -> Usage:
            records = await self._records(index)
            # Hours that only the clock vouches for are not billed unasked.
            period = coverage.period(since, until, first=records.start, last=None if until else coverage.certain_end)
            usage = records.usage(period.since, period.until, grouping, queue, namespace)
            usage.notes[:0] = period.notes
            return usage

        return await self._answer(answer)

    async def daily_totals(self, labels: str = "") -> UsageTotals:
        """Return the totals that the daemon appends to its log. `labels` has pod label keys, with commas between."""

        async def answer(index: Index, coverage: Coverage) -> UsageTotals:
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
        notes = []
        try:
            await record_shares(index, self._rewind)
        except MissingPlugins as missing:
            notes.append(f"What was borrowed cannot be worked out, as {missing}.")
        return Records(index, await index.usage_totals(), notes)

    async def _inquire(self, at: str | None, answer: Callable[[Inquiry], Awaitable[_T]], whole: bool = False) -> _T:
        """Answer a question about one time."""
        return await self._answer(
            lambda index, cover: answer(Inquiry(self._log, index, self._rewind, cover, at, whole))
        )

    async def _answer(self, answer: Callable[[Index, Coverage], Awaitable[_T]]) -> _T:
        """Answer from an index that is up to date. A damaged one is made again, and then kept in memory."""

        async def attempt() -> _T:
            index, is_new = await self._file.up_to_date()
            if is_new:
                self._rewind.forget()
            return await answer(index, Coverage(index.mark, liveness_of(self._address, self._live)))

        async with self._turn:
            with rare_collections():
                for last_chance in (False, True):
                    try:
                        return await attempt()
                    except sqlite3.Error as error:
                        self._file.give_up(error, for_good=last_chance)
                return await attempt()


def _check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise BadInput(f"{value!r} is not one of {', '.join(choices)}", name)


def _check_count(name: str, value: int, most: int) -> None:
    if not 0 <= value <= most:
        raise BadInput(f"must be from 0 to {most:,}", name)
