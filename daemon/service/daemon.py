"""The daemon from start to stop."""

import asyncio
import secrets
import signal
import socket
from contextlib import AsyncExitStack, closing, suppress

import structlog

from ...adapters.logs import OutOfReach, redact
from ...events.errors import BadInput
from ...events.log import Fenced
from ..collector import rare_collections
from ..scheduler.decide import ENGINE
from .backends import lease_of, open_backend
from .http import open_ports
from .meters import Meters
from .metrics import Metrics
from .policies import Policies
from .settings import Settings
from .tasks import race
from .term import LeaseLost, Office, Term
from .upkeep import KeptLog
from .vitals import Vitals

log = structlog.get_logger()

_BETWEEN_TERMS = 1.0


async def serve(settings: Settings) -> None:
    """Run until SIGTERM or SIGINT. Raises `BadInput` at start, and `Fenced` when another daemon takes the log."""
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    vitals = Vitals(role="shadow" if settings.flags.shadow else "standby", log=redact(settings.log.address))
    async with AsyncExitStack() as stack:
        stack.enter_context(closing(vitals.thread))
        stack.enter_context(rare_collections())
        office = _office(settings, vitals)
        for kept in filter(None, (office.primary, office.fallback)):
            stack.push_async_callback(kept.aclose)
        urls = await stack.enter_async_context(open_ports(settings, vitals, Metrics(vitals, office.meters)))
        await race(stop.wait(), office.policies.follow(), _serve_terms(office, urls))
    log.info("stopped")


def _office(settings: Settings, vitals: Vitals) -> Office:
    logs = settings.log
    return Office(
        settings=settings,
        identity=f"{socket.gethostname()}_{secrets.token_hex(8)}",
        vitals=vitals,
        policies=Policies(settings, vitals),
        meters=Meters(settings.flags.shadow),
        primary=KeptLog(logs.address, logs, vitals),
        fallback=KeptLog(str(logs.fallback), logs, vitals) if logs.fallback else None,
    )


async def _open_logs(office: Office) -> None:
    if office.fallback is None:
        await office.primary.open()
        return
    with suppress(OutOfReach):
        await office.primary.open()
    await office.fallback.open()


async def _serve_terms(office: Office, urls: dict[str, str]) -> None:
    """A deposed leader drops its backend, with every command still in it, and stands by with a new one."""
    settings, started = office.settings, False
    while True:
        async with AsyncExitStack() as stack:
            try:
                backend = await stack.enter_async_context(open_backend(settings, office.policies.read))
            except BadInput as error:
                if not started:
                    raise
                log.warning("the cluster is out of reach; retrying", cause=str(error))
                await asyncio.sleep(_BETWEEN_TERMS)
                continue
            lease = lease_of(backend, settings.election, office.identity) if settings.election else None
            if not started:
                # All that can stop a start comes before the first line, so that its cause stands alone.
                await _open_logs(office)
                log.info("listening", **urls, engine=ENGINE, backend=settings.backend, log=office.primary.shown)
                started = True
            try:
                await Term(office, backend, lease).serve()
                return
            except (LeaseLost, Fenced) as cause:
                if lease is None:
                    raise
                office.vitals.role = "standby"
                log.warning("no longer leading", cause=str(cause))
        await asyncio.sleep(_BETWEEN_TERMS)
