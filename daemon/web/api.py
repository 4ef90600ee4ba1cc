"""The routes under /api/v1/. Their names and parameters are forever."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from ...events.errors import BadInput, require_utf8, suggest
from .queries import QueryProcess
from .wire import Question, Reply

PREFIX = "/api/v1/"

_LARGEST = {"offset": 10**9, "limit": 1000, "line": 1000, "start": 2**53, "before": 2**53}
"""The parameters that are numbers."""
_SWITCHES = {"all": "whole", "evicted": "evicted", "forecast": "forecast"}
"""The parameters that are true or false, each with the name that its question has for it."""
_LONGEST_TEXT = 1024
_HEADERS = {"Cache-Control": "no-store"}
_HEADERS_BY_STATUS = {
    401: {"WWW-Authenticate": 'Bearer realm="Tephra"'},
    405: {"Allow": "GET, HEAD"},
    **{status: {"Retry-After": "2"} for status in (429, 503, 504)},
}


class Status(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """Who serves the page. It needs no query, so it is there when the log is not."""

    role: Literal["leader", "standby", "shadow", "recorded"]
    log: str
    problems: tuple[str, ...] = ()


class _Route(NamedTuple):
    method: str
    parameters: tuple[str, ...] = ()
    required: tuple[str, ...] = ()


_JOB_FILTERS = ("search", "queue", "namespace", "state", "since", "until", "outcome", "evicted")
_ROUTES = {
    "log": _Route("info"),
    "log/extent": _Route("extent", ("kind", "before")),
    "log/messages": _Route("messages", ("start", "limit")),
    "explain": _Route("explain", ("subject", "at", "uid", "node", "all", "forecast"), required=("subject",)),
    "search": _Route("search", ("text", "at"), required=("text",)),
    "jobs": _Route("jobs", ("at", *_JOB_FILTERS, "offset", "limit", "forecast")),
    "queues": _Route("queues", ("at", "line")),
    "forecast": _Route("forecast", ("at", "subject")),
    "idle": _Route("idle", ("at",)),
    "overview": _Route("overview", ("at",)),
    "nodes": _Route("nodes", ("at", "resource", "pool", "rack")),
    "trends": _Route("trends", ("since", "until", "queue")),
    "usage": _Route("usage", ("since", "until", "by", "queue", "namespace")),
}


def api_route(queries: QueryProcess, status: Callable[[], Status]) -> web.RouteDef:
    async def handle(request: web.Request) -> web.Response:
        name = request.path.removeprefix(PREFIX)
        if name == "status":
            return _response(Reply(200, msgspec.json.encode(status())))
        if name not in _ROUTES:
            known = [PREFIX + each for each in (*_ROUTES, "status")]
            raise web.HTTPNotFound(text=f"no such route; there are {', '.join(known)}")
        return _response(await queries.ask(_question(_ROUTES[name], request)))

    return web.get("/api/{rest:.*}", handle)


@web.middleware
async def errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    if not request.path.startswith("/api/"):
        return await handler(request)
    try:
        require_utf8(request.raw_path, "the URL")
        return await handler(request)
    except BadInput as error:
        return _response(Reply.error(400, error))
    except web.HTTPMethodNotAllowed:
        return _response(Reply.error(405, "the API is read-only; use GET"))
    except web.HTTPError as error:
        return _response(Reply.error(error.status, (error.text or "").strip()))


def _response(reply: Reply) -> web.Response:
    headers = _HEADERS | _HEADERS_BY_STATUS.get(reply.status, {})
    return web.Response(status=reply.status, body=reply.body, content_type="application/json", headers=headers)


def _question(route: _Route, request: web.Request) -> Question:
    """A parameter that is empty counts as not given."""
    for name in request.query:
        if name not in route.parameters:
            hint = suggest(name, route.parameters) or f"; it takes {', '.join(route.parameters) or 'none'}"
            raise BadInput(f"no parameter {name!r}{hint}", request.path)
    arguments = {_SWITCHES.get(name, name): _value(name, text) for name, text in request.query.items() if text}
    for name in route.required:
        if name not in arguments:
            raise BadInput("this parameter is needed", name)
    return Question(route.method, arguments)


def _value(name: str, text: str) -> str | int:
    if len(text) > _LONGEST_TEXT:
        raise BadInput(f"it is longer than {_LONGEST_TEXT} characters", name)
    if name in _SWITCHES:
        if text not in ("true", "false"):
            raise BadInput(f"{text!r} is not true or false", name)
        return text == "true"
    if name not in _LARGEST:
        return text
    if not (text.isascii() and text.isdigit() and int(text) <= _LARGEST[name]):
        raise BadInput(f"{text!r} is not a whole number up to {_LARGEST[name]}", name)
    return int(text)
