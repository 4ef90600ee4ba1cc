"""The daemon from start to stop."""

import secrets
import signal
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, closing, suppress
from functools import partial

import anyio
import structlog

from ...adapters.logs import OutOfReach, redact
from ...events.errors import BadInput
from ...events.log import Fenced
from ..collector import rare_collections
from ..scheduler.decide import ENGINE
from .backends import lease_of, open_backend
from .http import open_ports
from .managed_log import ManagedLog
from .meters import Meters
from .metrics import Metrics
from .policies import Policies
from .settings import Settings
from .tasks import alongside, run_until
from .term import LeaseLost, Replica, Term
from .vitals import Vitals

log = structlog.get_logger()

_SECONDS_BETWEEN_TERMS = 1.0


async def serve(settings: Settings) -> None:
    """Run until SIGTERM or SIGINT. Raises `BadInput` at start, and `Fenced` when another daemon takes the log."""
    vitals = Vitals(role="shadow" if settings.flags.shadow else "standby", log=redact(settings.log.address))
    async with AsyncExitStack() as stack:
        signals = stack.enter_context(anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT))
        stack.enter_context(closing(vitals.thread))
        stack.enter_context(rare_collections())
        replica = _replica(settings, vitals)
        for managed in filter(None, (replica.primary, replica.fallback)):
            stack.push_async_callback(managed.aclose)
        urls = await stack.enter_async_context(open_ports(settings, vitals, Metrics(vitals, replica.meters)))
        await _Terms(replica, urls).serve_until(signals)
    log.info("stopped")


def _replica(settings: Settings, vitals: Vitals) -> Replica:
    logs = settings.log
    return Replica(
        settings=settings,
        identity=f"{socket.gethostname()}_{secrets.token_hex(8)}",
        vitals=vitals,
        policies=Policies(settings, vitals),
        meters=Meters(settings.flags.shadow),
        primary=ManagedLog(logs.address, logs, vitals),
        fallback=ManagedLog(str(logs.fallback), logs, vitals) if logs.fallback else None,
    )


class _Terms:
    """Serves one term after another. Each has its own backend, so a deposed leader's commands end with it."""

    def __init__(self, replica: Replica, urls: dict[str, str]) -> None:
        self._replica = replica
        self._urls = urls
        self._started = False
        self._stopping = anyio.Event()

    async def serve_until(self, signals: AsyncIterator[signal.Signals]) -> None:
        async def stop_at_signal() -> None:
            await anext(signals)
            self._stopping.set()
            group.cancel_scope.cancel()

        async with alongside(stop_at_signal) as group:
            while not self._stopping.is_set():
                await self._serve_one()
                await run_until(self._stopping.wait, partial(anyio.sleep, _SECONDS_BETWEEN_TERMS))

    async def _serve_one(self) -> None:
        replica, settings = self._replica, self._replica.settings
        # The lease is renewed outside the backend, which finishes its writes first and then hands the lease over.
        async with alongside() as renewals, AsyncExitStack() as stack:
            try:
                backend = await stack.enter_async_context(open_backend(settings, replica.policies.read))
            except BadInput as error:
                if not self._started:
                    raise
                log.warning("the cluster is out of reach; retrying", cause=str(error))
                return
            # A signal must not cut those writes short, so from here on it ends only the term.
            renewals.cancel_scope.shield = True
            lease = lease_of(backend, settings.election, replica.identity) if settings.election else None
            try:
                await run_until(self._stopping.wait, self._start_once)
                await run_until(self._stopping.wait, Term(replica, backend, lease, renewals).serve)
                self._stopping.set()
            except (LeaseLost, Fenced) as cause:
                if lease is None:
                    raise
                replica.vitals.role = "standby"
                log.warning("no longer leading", cause=str(cause))

    async def _start_once(self) -> None:
        """Open the logs, and then print the first line. A start that fails thus prints nothing but its cause."""
        if self._started:
            return
        primary, fallback = self._replica.primary, self._replica.fallback
        if fallback is None:
            await primary.open()
        else:
            with suppress(OutOfReach):
                await primary.open()
            await fallback.open()
        log.info("listening", **self._urls, engine=ENGINE, backend=self._replica.settings.backend, log=primary.shown)
        self._started = True
