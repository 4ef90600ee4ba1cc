"""HTTP to the API server. Callers get a definite reply or `Retry`, never an aiohttp error."""

import asyncio
import os
import re
import ssl
import time
from collections.abc import AsyncGenerator, Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import aiohttp
import msgspec
from yarl import URL

from ..manifests import API_KINDS
from . import clock, protobuf
from .credentials import Access, Credentials

Json: TypeAlias = dict[str, Any]

_HEADERS = {"User-Agent": "tephra", "Accept": "application/json", "Content-Type": "application/json"}
_SENDS_PATCH = {"Content-Type": "application/strategic-merge-patch+json"}
_SENDS_PROTOBUF = {"Content-Type": protobuf.MEDIA_TYPE}
_TRANSIENT = frozenset({401, 408, 429})
_OUTAGE = frozenset({401, 404, 429, 502, 503})
_LONGEST_PAUSE = 60
_OUTAGE_PAUSE = 0.25
_LEASE_RECHECK = 0.05
_DEEPEST = 500
"""The API server stores JSON 10,000 levels deep, as in any object's managedFields. Python reads under 1,000."""
# It matches wherever it starts, so even text that is not JSON is read only once.
_NEXT_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.?)*+"?)*+(?:([\[{])|([\]}])|\Z)', re.DOTALL)


class Retry(Exception):
    """The request failed, and may succeed later. `status` is the reply's, or 0 if there was none.

    With `unsure`, a write went out and may yet take effect. With `after`, the server is unwell, so neither this
    request nor another in its place should be sent for that many seconds.
    """

    def __init__(self, cause: str, *, status: int = 0, after: float = 0, unsure: bool = False) -> None:
        super().__init__(cause)
        self.status = status
        self.after = after
        self.unsure = unsure


class Disconnected(Retry):
    """A stream that the server had accepted was cut, as load balancers do to idle ones."""


class Refused(Exception):
    """The answer is no. `for_good`: not even an earlier attempt, still under way, could succeed."""

    def __init__(self, cause: str, *, status: int = 0, for_good: bool = False) -> None:
        super().__init__(cause)
        self.status = status
        self.for_good = for_good


class _Details(msgspec.Struct):
    name: str


class _NotFound(msgspec.Struct):
    """The Status with which the API server says that one object does not exist."""

    kind: Literal["Status"]
    details: _Details


class Reply(NamedTuple):
    status: int
    body: bytes

    @property
    def ok(self) -> bool:
        return self.status < 300

    @property
    def cause(self) -> str:
        """One line. Errors are usually a JSON Status, but throttling and unknown paths are plain text."""
        try:
            message = str(msgspec.json.decode(self.body)["message"])
        except (msgspec.DecodeError, ValueError, KeyError, TypeError):
            message = self.body.decode(errors="replace")
        return f"HTTP {self.status}: {' '.join(message.split())[:500]}"

    def accepted(self) -> bytes:
        """Return the body of a success. A conflict is worth another try, from a newer version; the rest is not."""
        if self.ok:
            return self.body
        raise Retry(self.cause) if self.status == 409 else Refused(self.cause, status=self.status)

    def json(self) -> Json:
        try:
            return msgspec.json.decode(shallow(self.accepted()), type=Json)
        except msgspec.DecodeError:
            raise Retry("the reply is not a Kubernetes object") from None


def section(whole: Json, name: str) -> Json:
    """Return a part of a custom resource, which a lax schema lets be missing or anything at all."""
    part = whole.get(name)
    return part if isinstance(part, dict) else {}


def collection_path(kind: str, namespace: str = "") -> str:
    served = API_KINDS[kind]
    root = "/apis/" if "/" in served.api_version else "/api/"
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"{root}{served.api_version}{scope}/{served.plural}"


def object_path(kind: str, key: str) -> str:
    namespace, _, name = key.rpartition("/")
    return f"{collection_path(kind, namespace)}/{name}"


class Throttle:
    """A token bucket. A `qps` of zero or less means no limit."""

    def __init__(self, qps: float, burst: int) -> None:
        self._interval = 1 / qps if qps > 0 else 0.0
        self._credit = self._interval * max(burst - 1, 0)
        self._next_turn = 0.0

    async def wait_turn(self) -> None:
        """First come, first served. Within the burst this does not even yield."""
        now = time.monotonic()
        turn = max(self._next_turn, now - self._credit)
        self._next_turn = turn + self._interval
        if turn > now:
            await asyncio.sleep(turn - now)


class Api:
    """One pool of connections. Paths are sent as given, so callers escape what needs it.

    A 404 is returned only if it names the missing object. Any other may be a proxy's, and raises `Retry`.
    """

    def __init__(self, credentials: Credentials, throttle: Throttle, timeout: float, *, read_only: bool) -> None:
        self.may_write: Callable[[], bool] = lambda: True
        self._credentials = credentials
        self._throttle = throttle
        self._timeout = aiohttp.ClientTimeout(total=timeout)
        self._timeout_query = f"?timeout={timeout:g}s"  # So that the server abandons a write when we do.
        self._read_only = read_only
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=60),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers=_HEADERS,
            skip_auto_headers=("Accept-Encoding",),
            read_bufsize=2**18,
        )

    async def close(self) -> None:
        await self._session.close()

    async def get(self, path: str, timeout: float | None = None) -> Reply:
        await self._throttle.wait_turn()
        return await self._exchange("GET", path, None, aiohttp.ClientTimeout(timeout) if timeout else self._timeout)

    async def get_protobuf(self, path: str) -> Reply:
        await self._throttle.wait_turn()
        return await self._exchange("GET", path, None, self._timeout, {"Accept": protobuf.MEDIA_TYPE})

    async def ask(self, path: str, question: Json) -> Reply:
        """Send a POST that stores nothing."""
        await self._throttle.wait_turn()
        return await self._exchange("POST", path, msgspec.json.encode(question), self._timeout)

    async def write(self, method: str, path: str, body: Json | bytes) -> Reply:
        """Send a write, after waiting for as long as `may_write` says no. A body of bytes is sent as protobuf."""
        if self._read_only:
            raise RuntimeError(f"{method} {path} was attempted in shadow mode")
        await self._throttle.wait_turn()
        while not self.may_write():  # noqa: ASYNC110 - a lease lapses by the clock, with no event
            await asyncio.sleep(_LEASE_RECHECK)
        if isinstance(body, bytes):
            return await self._exchange(method, path + self._timeout_query, body, self._timeout, _SENDS_PROTOBUF)
        headers = _SENDS_PATCH if method == "PATCH" else None
        return await self._exchange(
            method, path + self._timeout_query, msgspec.json.encode(body), self._timeout, headers
        )

    async def read(self, kind: str, key: str, uid: str = "") -> Json | None:
        """Return an object's latest version, or None if it is gone or a namesake has taken its place."""
        if kind == "pod":
            reply = await self.get(object_path(kind, key))
            found = None if reply.status == 404 else reply.json()
        else:  # Volcano's role may list these kinds, but not get them.
            found = await self.find(kind, key)
        return found if found and uid in ("", found["metadata"]["uid"]) else None

    async def find(self, kind: str, key: str) -> Json | None:
        """Return the object of that name, through a list that selects only it."""
        namespace, _, name = key.rpartition("/")
        reply = await self.get(f"{collection_path(kind, namespace)}?fieldSelector=metadata.name%3D{name}")
        return next(iter(reply.json().get("items") or ()), None)

    async def stream(self, path: str, silence: float) -> AsyncGenerator[list[bytes]]:
        """Yield a response's whole lines as they arrive, starting with none once it is accepted."""
        access = self._credentials.access
        timeout = aiohttp.ClientTimeout(connect=self._timeout.total, sock_read=silence)
        accepted = False
        try:
            async with await self._send(access, "GET", path, None, timeout) as response:
                if response.status != 200:
                    raise Refused((await self._reply(access, response)).cause, status=response.status)
                accepted = True
                yield []
                unfinished = b""
                async for chunk in response.content.iter_any():
                    *lines, unfinished = (unfinished + chunk).split(b"\n")
                    yield lines
        except (aiohttp.ClientError, OSError) as error:
            cut = accepted and not isinstance(error, TimeoutError)
            raise (Disconnected if cut else Retry)(_describe(error)) from None

    async def _exchange(
        self,
        method: str,
        path: str,
        body: bytes | None,
        timeout: aiohttp.ClientTimeout,
        headers: dict[str, str] | None = None,
    ) -> Reply:
        access = self._credentials.access
        try:
            async with await self._send(access, method, path, body, timeout, headers) as response:
                return await self._reply(access, response)
        except (aiohttp.ClientError, OSError) as error:
            # aiohttp repeats a PUT or DELETE on a dropped connection, so only a POST is known to be unsent.
            unsent = method == "POST" and isinstance(error, aiohttp.ClientConnectorError)
            after = 0 if isinstance(error, TimeoutError) else _OUTAGE_PAUSE
            raise Retry(_describe(error), after=after, unsure=method != "GET" and not unsent) from None

    async def _send(
        self,
        access: Access,
        method: str,
        path: str,
        body: bytes | None,
        timeout: aiohttp.ClientTimeout,
        headers: dict[str, str] | None = None,
    ) -> aiohttp.ClientResponse:
        sent = time.monotonic()
        response = await self._session.request(
            method,
            URL(access.server + path, encoded=True),
            data=body,
            headers=dict(access.headers) | headers if headers else access.headers,
            ssl=access.tls,
            server_hostname=access.tls_name,
            proxy=access.proxy,
            timeout=timeout,
            allow_redirects=False,
        )
        clock.compare(response.headers.get("Date"), time.monotonic() - sent)
        return response

    async def _reply(self, access: Access, response: aiohttp.ClientResponse) -> Reply:
        reply = Reply(response.status, await response.read())
        doubtful = reply.status == 404 and not _names_what_is_missing(reply.body, response.url)
        if reply.status < 500 and reply.status not in _TRANSIENT and not doubtful:
            return reply
        asked = response.headers.get("Retry-After", "")
        usual = _OUTAGE_PAUSE if reply.status in _OUTAGE else 0
        after = min(int(asked), _LONGEST_PAUSE) if asked.isdecimal() else usual
        if reply.status == 401:
            await self._credentials.renew(access)
        unsure = reply.status >= 500 and response.method != "GET"
        raise Retry(reply.cause, status=reply.status, after=after, unsure=unsure)


def _names_what_is_missing(body: bytes, url: URL) -> bool:
    """Return whether a 404 is the API server's word that an object in the path, or its namespace, does not exist."""
    try:
        return msgspec.json.decode(body, type=_NotFound).details.name in url.parts
    except (msgspec.DecodeError, UnicodeDecodeError):
        return False


def _describe(error: BaseException) -> str:
    """Return the cause in a few words. aiohttp's own text can quote a request's headers or a proxy's password."""
    cause = getattr(error, "certificate_error", None) or getattr(error, "os_error", None) or error
    if isinstance(cause, ssl.SSLError):
        return f"TLS failed: {getattr(cause, 'verify_message', None) or cause.reason}"
    if isinstance(cause, TimeoutError):
        return "no answer in time"
    if isinstance(cause, OSError) and cause.errno:
        return os.strerror(cause.errno) if cause.errno > 0 else str(cause.strerror)
    if isinstance(cause, aiohttp.ClientResponseError):
        return f"an unexpected reply from a proxy or the server (HTTP {cause.status})"
    return "the connection was lost"


def shallow(document: bytes) -> bytes:
    """Return the JSON with its deepest objects and arrays emptied. Nothing that a scheduler reads lies so deep."""
    if document.count(b"{") + document.count(b"[") <= _DEEPEST:
        return document
    kept: list[bytes] = []
    depth = resume_at = 0
    for match in _NEXT_BRACKET.finditer(document):
        if match[1]:
            depth += 1
            if depth == _DEEPEST:
                kept.append(document[resume_at : match.end()])
        elif match[2]:
            if depth == _DEEPEST:
                resume_at = match.start(2)
            depth -= 1
    return b"".join([*kept, document[resume_at:]]) if depth < _DEEPEST else b""
