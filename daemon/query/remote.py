"""A daemon, or `tephra ui`, seen through its JSON API: its answers, and its log for reading."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypeVar, Unpack

import aiohttp
import msgspec

from ...adapters.logs import redact
from ...events.errors import BadInput
from ...events.log import EventLog, Message
from .answers.explanation import Explanation
from .answers.jobs import Forecasts, JobPage
from .answers.log import LogExtent, LogInfo, LogMessages, Search
from .answers.queues import Idle, QueueTree
from .answers.usage import Usage
from .questions import LINE, PAGE, JobOptions, NotFound, Questions

_T = TypeVar("_T")
_TIMEOUT = aiohttp.ClientTimeout(total=120, connect=10)
_MOST_ROWS = 1000
"""The most that the API gives at once."""
_POLL_SECONDS = 0.5
_TRIES_WHILE_INDEXING = 20
"""After 30 seconds a server answers 504 and works on, so asking again picks up the result."""


class _NoAnswer(BadInput):
    """The server is out of reach or busy, so a later try may succeed."""


class _Failure(msgspec.Struct):
    error: str


@asynccontextmanager
async def open_remote(url: str, token: str = "") -> AsyncIterator["Remote"]:
    if not (token.isascii() and token.isprintable()):
        raise BadInput("the token has a character that HTTP cannot carry")
    headers = {"Authorization": f"Bearer {token}"} if token and "@" not in url else {}
    async with aiohttp.ClientSession(headers=headers, timeout=_TIMEOUT) as session:
        yield Remote(session, url)


class Remote(Questions):
    """Answers each question through the JSON API at a URL."""

    def __init__(self, session: aiohttp.ClientSession, url: str) -> None:
        self._session = session
        self._url = url.partition("#")[0].partition("?")[0].rstrip("/")

    async def info(self) -> LogInfo:
        return await self.get("log", LogInfo)

    async def explain(
        self, subject: str, at: str | None = None, uid: str | None = None, *, node: str = "", whole: bool = False
    ) -> Explanation:
        return await self.get("explain", Explanation, subject=subject, at=at, uid=uid, node=node, all=whole)

    async def search(self, text: str, at: str | None = None) -> Search:
        return await self.get("search", Search, text=text, at=at)

    async def jobs(self, at: str | None = None, **options: Unpack[JobOptions]) -> JobPage:
        offset, limit = options.pop("offset", 0), options.pop("limit", PAGE)
        filters: dict[str, Any] = dict(options)
        page = await self.get("jobs", JobPage, at=at, offset=offset, limit=min(limit, _MOST_ROWS), **filters)
        while 0 < len(page.jobs) < min(limit, page.total - offset):
            rest = {"offset": offset + len(page.jobs), "limit": min(limit - len(page.jobs), _MOST_ROWS)}
            more = await self.get("jobs", JobPage, at=page.at.isoformat(), **rest, **filters)
            if not more.jobs:
                break
            page.jobs += more.jobs
        return page

    async def queues(self, at: str | None = None, *, line: int = LINE) -> QueueTree:
        return await self.get("queues", QueueTree, at=at, line=line)

    async def forecast(self, at: str | None = None, subject: str | None = None) -> Forecasts:
        return await self.get("forecast", Forecasts, at=at, subject=subject)

    async def idle(self, at: str | None = None) -> Idle:
        return await self.get("idle", Idle, at=at)

    async def usage(
        self,
        since: str | None = None,
        until: str | None = None,
        *,
        by: str = "both",
        queue: str = "",
        namespace: str = "",
    ) -> Usage:
        return await self.get("usage", Usage, since=since, until=until, by=by, queue=queue, namespace=namespace)

    async def get(self, route: str, answer: type[_T], **given: str | int | None) -> _T:
        """Ask one route of the API. Whatever goes wrong is raised as `BadInput`."""
        # What is left at its default is not sent, so that an older daemon still answers.
        sent = {name: value for name, value in given.items() if value not in (None, "") and value is not False}
        parameters = {name: "true" if value is True else str(value) for name, value in sent.items()}
        url, place = f"{self._url}/api/v1/{route}", redact(self._url)
        try:
            for _ in range(_TRIES_WHILE_INDEXING):
                async with self._session.get(url, params=parameters, allow_redirects=False) as response:
                    status, body = response.status, await response.read()
                if status != 504:
                    break
        except aiohttp.ClientConnectorError as error:
            raise _NoAnswer(f"cannot connect: {error.os_error.strerror or error.os_error}", place) from None
        except (aiohttp.InvalidURL, ValueError):
            raise BadInput("not a URL; write it like http://127.0.0.1:8080", place) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise _NoAnswer(f"no answer came ({type(error).__name__})", place) from None
        if status in (401, 403):
            raise BadInput("the token is missing or wrong; give --token-file or TEPHRA_TOKEN", place)
        try:
            if status == 200:
                return msgspec.json.decode(body, type=answer)
            cause = msgspec.json.decode(body, type=_Failure).error
        except msgspec.DecodeError:
            raise BadInput(f"what answers there is not Tephra's API (HTTP {status})", place) from None
        if status == 404:
            raise NotFound(cause)
        if status in (429, 503, 504):
            raise _NoAnswer(cause, place)
        name, _, fault = cause.partition(": ")
        raise BadInput(fault, name) if name in given else BadInput(cause, "" if status == 400 else place)


class RemoteLog(EventLog):
    """The log behind a URL, for reading only. Messages come as stored, so a reader checks their hashes."""

    def __init__(self, remote: Remote) -> None:
        self._remote = remote

    async def bounds(self) -> tuple[int, int]:
        extent = await self._remote.get("log/extent", LogExtent)
        return extent.first, extent.last

    async def last_of(self, kind: str, before: int | None = None) -> int | None:
        return (await self._remote.get("log/extent", LogExtent, kind=kind, before=before)).last_of_kind

    async def size(self) -> int:
        return (await self._remote.get("log/extent", LogExtent)).bytes

    async def read(self, start: int, follow: bool = False) -> AsyncIterator[Message]:
        # Pages start small, as many readers want a single message.
        limit = 1
        while True:
            try:
                page = (await self._remote.get("log/messages", LogMessages, start=start, limit=limit)).messages
            except _NoAnswer:
                if not follow:
                    raise
                page = []
            for message in page:
                yield message
            if page:
                start, limit = page[-1].position + 1, min(limit * 10, _MOST_ROWS)
            elif follow:
                await asyncio.sleep(_POLL_SECONDS)
            else:
                return

    async def append(self, messages: Sequence[Message]) -> None:
        raise RuntimeError("a log behind a URL can only be read")

    async def drop_before(self, position: int) -> None:
        raise RuntimeError("a log behind a URL can only be read")
