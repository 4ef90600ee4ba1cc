"""Puts the page and its API on an application."""

import asyncio
from collections.abc import AsyncIterator, Callable
from importlib.resources import files

from aiohttp import web

from .api import Status, api_route, errors_as_json
from .queries import QueryProcess

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # The browser then refuses to turn any string into markup, should the page ever try.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def mount(app: web.Application, queries: QueryProcess, status: Callable[[], Status]) -> None:
    """Add the page and its API to the application, which must check tokens itself."""

    async def answering(_: web.Application) -> AsyncIterator[None]:
        task = asyncio.create_task(queries.run())
        yield
        task.cancel()
        await asyncio.wait([task])

    app.add_routes([api_route(queries, status), *_page_routes()])
    app.middlewares.insert(0, errors_as_json)
    app.on_response_prepare.append(_add_headers)
    app.cleanup_ctx.append(answering)


def is_page(path: str) -> bool:
    """The page's own files hold nothing of the cluster, and must load before they can ask for the token."""
    return path == "/" or path.startswith("/page/")


def _page_routes() -> list[web.RouteDef]:
    return [
        _file_route("/" if file.name == "index.html" else f"/{folder}/{file.name}", file.read_bytes(), _TYPES[ending])
        for folder in ("page", "page/vendor")
        for file in (files(__package__) / folder).iterdir()
        if (ending := file.name.rpartition(".")[2]) in _TYPES
    ]


def _file_route(path: str, body: bytes, content_type: str) -> web.RouteDef:
    async def handle(_: web.Request) -> web.Response:
        return web.Response(body=body, content_type=content_type, charset="utf-8")

    return web.get(path, handle)


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
