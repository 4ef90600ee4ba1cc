"""`tephra ui`."""

import asyncio
import signal
from typing import Annotated

import typer
from aiohttp import web

from ...adapters.logs import redact
from ...events.errors import BadInput
from ..service.http import guard, listening, require_token
from ..service.output import configure_output
from ..service.settings import Address
from ..web.api import Status
from ..web.queries import QueryProcess
from ..web.site import mount
from ..web.wire import Source, nats_files
from .options import Format, LogAccess, LogAddress, Output, read_token, with_log_access
from .terminal import flush, print_json, say


@with_log_access
def ui(
    log: LogAddress,
    listen: Annotated[str, typer.Option(metavar="HOST:PORT", help="Port 0 is any free one.")] = "127.0.0.1:0",
    token_file: Annotated[
        str | None, typer.Option(metavar="FILE", help="The token to ask for; or set $TEPHRA_TOKEN.")
    ] = None,
    output: Output = Format.TEXT,
    *,
    access: LogAccess,
) -> None:
    """Serve a web page and a JSON API on a log, until Ctrl-C.

    It only reads, and follows a log that a daemon is writing. The page shows every team's jobs, so an address
    other than loopback needs a token. See docs/web.md.

    Examples:
      tephra ui tephra.db
      tephra ui nats://nats:4222/prod --listen :8080 --token-file token
    """
    try:
        address = Address.parse(listen)
    except ValueError as error:
        raise BadInput(str(error), "--listen") from None
    token = read_token(token_file)
    require_token(address, token)
    asyncio.run(_serve(log, access, address, token, output))


async def _serve(log: str, access: LogAccess, address: Address, token: str, output: Format) -> None:
    async with access.open(log) as opened:
        await opened.bounds()
    configure_output(verbosity=0)
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    source, status = Source(log, nats_files(access)), Status(role="recorded", log=redact(log))
    app = web.Application(middlewares=[guard(token)])
    mount(app, QueryProcess(lambda: source), lambda: status)
    async with listening(app, address, "--listen") as url:
        if output is Format.JSON:
            print_json({"url": url}, one_line=True)
        else:
            say(f"Serving {status.log} at {url}")
        flush()
        await stop.wait()
