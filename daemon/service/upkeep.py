"""The daemon's log as a thing that can fail: opening it, watching its health, and keeping it in bounds."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress

from ...adapters.logs import OutOfReach, is_url, open_log, redact
from ...events.errors import BadInput
from ...events.log import DamagedLog, EventLog, Fenced, LogUnavailable
from ...events.time import Millis
from ..journal import Journal
from .retention import Retention
from .settings import LogSettings
from .vitals import Vitals

PROBE_EVERY = 0.5
_RETAIN_EVERY = 2.0
_SHORT_PROBES = 30


class Shortened(Fenced):
    """The log has lost messages that it had acknowledged."""


class KeptLog:
    """Opened at its first use, and then kept open through every outage."""

    def __init__(self, address: str, settings: LogSettings, vitals: Vitals) -> None:
        self.shown = redact(address)
        self.lost = ""
        """Why its next writer must start a new epoch."""
        self._address = address
        self._settings = settings
        self._vitals = vitals
        self._closing = AsyncExitStack()
        self._log: EventLog | None = None
        self._one_opener = asyncio.Lock()
        self._short_probes = 0

    @property
    def is_open(self) -> bool:
        return self._log is not None

    async def open(self) -> EventLog:
        async with self._one_opener:
            if self._log is None:
                self._log = await self._closing.enter_async_context(self._opening())
            return self._log

    async def open_when_back(self) -> EventLog:
        while True:
            with suppress(OutOfReach):
                return await self.open()
            await asyncio.sleep(PROBE_EVERY)

    async def aclose(self) -> None:
        self._log = None
        await self._closing.aclose()

    async def replace_ruined(self, damage: DamagedLog) -> None:
        """For a file that cannot even be written to. Opening it again sets it aside and begins a new one."""
        await self.aclose()
        _, last = await (await self.open()).bounds()
        if last:
            raise BadInput(str(damage), self.shown)
        self.lost = f"the log was damaged at {damage}"

    async def probe(self, journal: Journal, writing: bool) -> None:
        """Note the log's health. For its writer, raises `Fenced` or `Shortened` if it ends anywhere unexpected."""
        vitals, stored = self._vitals, journal.position
        try:
            _, vitals.log_last = await (await self.open()).bounds()
        except OutOfReach as outage:
            vitals.probe_problem = outage.cause
        except LogUnavailable as outage:
            vitals.probe_problem = str(outage)
            await self._create_if_gone()
        else:
            vitals.probe_problem = ""
            if writing:
                self._check_end(vitals.log_last, stored, journal.recorded)
        if journal.position >= max(vitals.log_last, journal.recorded):
            vitals.behind_since = None
        elif vitals.behind_since is None or journal.position > stored:
            vitals.behind_since = time.monotonic()

    def _check_end(self, last: int, stored: int, recorded: int) -> None:
        if last > recorded:
            raise Fenced(f"this writer is at position {recorded}, but the log ends at {last}")
        # While JetStream elects a leader, a replica that is behind may answer.
        self._short_probes = self._short_probes + 1 if last < stored else 0
        if self._short_probes > _SHORT_PROBES or not last:
            raise Shortened

    async def last_position(self, journal: Journal) -> int:
        """Where the log ends, as soon as it answers."""
        while True:
            await self.probe(journal, writing=False)
            if not self._vitals.probe_problem:
                return self._vitals.log_last
            await asyncio.sleep(PROBE_EVERY)

    async def retain(self, journal: Journal, now: Callable[[], Millis]) -> None:
        log = await self.open()
        retention = Retention(log, self._settings.retain_for, self._settings.retain_bytes)
        while True:
            with suppress(LogUnavailable):
                journal.snapshot_wanted = await retention.enforce(now())
                self._vitals.log_bytes = await log.size()
            await asyncio.sleep(_RETAIN_EVERY)

    async def _create_if_gone(self) -> None:
        """A NATS server may come back without its store."""
        if is_url(self._address):
            with suppress(BadInput):
                async with self._opening():
                    pass

    def _opening(self) -> AbstractAsyncContextManager[EventLog]:
        settings = self._settings
        return open_log(
            self._address,
            "write",
            credentials=settings.credentials,
            ca=settings.ca,
            certificate=settings.certificate,
            key=settings.key,
            replicas=settings.replicas,
        )
