"""The daemon's ports: what each serves, and who may ask."""

import base64
import hmac
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from ...events.errors import BadInput
from ..web.api import Status
from ..web.queries import QueryProcess
from ..web.site import is_page, mount
from ..web.wire import Source, nats_files
from .metrics import Metrics
from .settings import Address, LogSettings, Ports, Settings
from .vitals import Vitals

_OPEN_PATHS = ("/healthz", "/readyz")
_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def main_app(settings: Settings, vitals: Vitals, metrics: Metrics) -> web.Application:
    """Build the application that `--listen` serves. Every route is behind `guard`."""

    async def status(_: web.Request) -> web.Response:
        return web.Response(body=msgspec.json.encode(vitals.status()), content_type="application/json")

    app = web.Application(middlewares=[guard(settings.ports.token)])
    app.add_routes([*_health_routes(vitals), _metrics_route(metrics), web.get("/statusz", status)])
    _mount_page(app, settings.log, vitals)
    return app


def _mount_page(app: web.Application, log: LogSettings, vitals: Vitals) -> None:
    """Serve the web page and its API, from whichever log the daemon is writing at the time."""

    def source() -> Source:
        epoch = vitals.status().epoch
        if vitals.on_fallback:
            return Source(str(log.fallback), live=True, epoch=epoch)
        return Source(log.address, nats_files(log), live=True, epoch=epoch)

    def status() -> Status:
        now = vitals.status()
        return Status(role=now.role, log=now.log, problems=now.problems)

    mount(app, QueryProcess(source), status)


@asynccontextmanager
async def open_ports(settings: Settings, vitals: Vitals, metrics: Metrics) -> AsyncIterator[dict[str, str]]:
    """Listen on every port that the settings name, and give their URLs."""
    ports = settings.ports
    require_token(ports.listen, ports.token)
    async with AsyncExitStack() as stack:
        app = main_app(settings, vitals, metrics)
        urls = {"url": await stack.enter_async_context(listening(app, ports.listen, "--listen"))}
        # vc-scheduler's own ports ask for no token, so they serve nothing but health and metrics.
        if ports.metrics:
            routes = [_metrics_route(metrics), *_health_routes(vitals)]
            site = listening(_app_of(routes), ports.metrics, "--listen-address")
            urls["metrics"] = await stack.enter_async_context(site)
        if ports.health and not (ports.health.port and ports.health == ports.metrics):
            site = listening(_app_of(_health_routes(vitals)), ports.health, "--healthz-address", _tls(ports))
            urls["health"] = await stack.enter_async_context(site)
        yield urls


@asynccontextmanager
async def listening(
    app: web.Application, address: Address, flag: str, tls: ssl.SSLContext | None = None
) -> AsyncIterator[str]:
    """Serve the app, and give its URL."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, address.host or None, address.port, ssl_context=tls).start()
        except (OSError, UnicodeError) as error:
            cause = str(getattr(error, "strerror", None) or error).rpartition(": ")[2]
            raise BadInput(f"cannot listen on {address}: {cause}", flag) from None
        yield f"{'https' if tls else 'http'}://{Address(*min(runner.addresses, key=len)[:2])}"
    finally:
        await runner.cleanup()


def require_token(address: Address, token: str) -> None:
    """Raise `BadInput` if this address would be open to other machines without a token."""
    if not address.loopback and not token:
        cause = f"{address} is not loopback and would show every team's jobs; give --token-file or TEPHRA_TOKEN"
        raise BadInput(cause, "--listen")


def guard(token: str) -> Middleware:
    """Demand the token, as a bearer token or as any user's password. Without one, demand a loopback host name.

    Health checks are open, and so are the page's own files, which hold no data.
    """

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path in _OPEN_PATHS:
            return await handler(request)
        if token and not is_page(request.path) and not hmac.compare_digest(_offered_token(request), token.encode()):
            raise web.HTTPUnauthorized(text="a token is needed\n", headers={"WWW-Authenticate": 'Basic realm="Tephra"'})
        # Any web page can point a name of its own at 127.0.0.1, and then read what answers there.
        if not token and not Address(_host_name(request), 0).loopback:
            raise web.HTTPForbidden(text="without a token, only localhost is served\n")
        return await handler(request)

    return check


def _host_name(request: web.Request) -> str:
    host = request.host.lower()
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def _offered_token(request: web.Request) -> bytes:
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return value.strip().encode(errors="replace")  # A header that is not UTF-8 is a wrong token, not an error.
    try:
        return base64.b64decode(value).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""


def _app_of(routes: list[web.RouteDef]) -> web.Application:
    app = web.Application()
    app.add_routes(routes)
    return app


def _health_routes(vitals: Vitals) -> list[web.RouteDef]:
    return [web.get("/healthz", _verdict(vitals.why_not_alive)), web.get("/readyz", _verdict(vitals.why_not_ready))]


def _verdict(find_problems: Callable[[], list[str]]) -> Handler:
    async def handle(_: web.Request) -> web.Response:
        problems = find_problems()
        return web.Response(status=503, text="\n".join(problems) + "\n") if problems else web.Response(text="ok")

    return handle


def _metrics_route(metrics: Metrics) -> web.RouteDef:
    async def handle(_: web.Request) -> web.Response:
        return web.Response(body=await metrics.render(), headers={"Content-Type": _METRICS_TYPE})

    return web.get("/metrics", handle)


def _tls(ports: Ports) -> ssl.SSLContext | None:
    if ports.health_tls is None:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(*ports.health_tls)
    except OSError as error:
        raise BadInput(f"cannot load the certificate and key: {error}", "--tls-cert-file") from None
    return context
