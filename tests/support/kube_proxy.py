"""A proxy on loopback in front of a test's API server, which records requests and plays network faults."""

import asyncio
import re
import ssl
from contextlib import suppress
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web
from yarl import URL


@dataclass
class Fault:
    """Answers matching requests itself. With `lands`, the request reaches the server all the same."""

    pattern: str
    times: float = 1
    status: int = 200
    body: str = ""
    headers: dict = field(default_factory=dict)
    lands: bool = False
    gate: asyncio.Event | None = None
    """If given, the request waits for it, and is then passed on as usual."""
    hits: int = 0


class Proxy:
    """Requests read as `METHOD /path?query`, and patterns are searched in that."""

    def __init__(self, plane):
        self.requests = []
        self._plane = plane
        self._faults = []
        self._watches = {}

    async def __aenter__(self):
        tls = ssl.create_default_context(cafile=self._plane.ca)
        self._client = aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=tls, limit=0))
        self._runner = web.ServerRunner(web.Server(self._serve, handler_cancellation=True), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
        await self._client.close()

    def fail(self, pattern, **how):
        self._faults.append(fault := Fault(pattern, **how))
        return fault

    def hold(self, pattern, times=float("inf"), after=0):
        """Keep matching requests, but for the first `after`, waiting until the result's `gate` is set."""
        self.fail(pattern, times=after, gate=asyncio.Event()).gate.set()
        return self.fail(pattern, times=times, gate=asyncio.Event())

    def cut_watches(self, pattern):
        """End matching watches as a server does."""
        for response, (line, _) in list(self._watches.items()):
            if re.search(pattern, line):
                response.close()

    def reset_watches(self, pattern):
        """Drop their connections, as a load balancer does."""
        for line, request in list(self._watches.values()):
            if re.search(pattern, line):
                request.transport.abort()

    def seen(self, pattern):
        return [line for line in self.requests if re.search(pattern, line)]

    def writes(self):
        return self.seen("^(?!GET)")

    async def _serve(self, request):
        line, body = f"{request.method} {request.raw_path}", await request.read()
        self.requests.append(line)
        fault = next((f for f in self._faults if f.hits < f.times and re.search(f.pattern, line)), None)
        if fault:
            fault.hits += 1
        if fault and not fault.gate:
            if fault.lands:
                (await self._forward(request, body)).close()
            return web.Response(status=fault.status, text=fault.body, headers=fault.headers)
        if fault:
            await fault.gate.wait()
        async with await self._forward(request, body) as upstream:
            return await self._relay(request, upstream, line)

    async def _forward(self, request, body):
        headers = {name: request.headers[name] for name in ("Authorization", "Content-Type") if name in request.headers}
        url = URL(self._plane.url + request.raw_path, encoded=True)
        return await self._client.request(request.method, url, data=body, headers=headers)

    async def _relay(self, request, upstream, line):
        response = web.StreamResponse(status=upstream.status)
        self._watches[upstream] = line, request
        try:
            with suppress(aiohttp.ClientError, ConnectionError):
                await response.prepare(request)
                async for chunk in upstream.content.iter_any():
                    await response.write(chunk)
        finally:
            del self._watches[upstream]
        return response
