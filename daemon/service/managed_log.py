"""The daemon's log as a thing that can fail: opening it, watching its health, and keeping it in bounds."""

import time
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from typing import NoReturn

import anyio
import structlog

from ...adapters.logs import OutOfReach, is_url, open_log, redact
from ...events.errors import BadInput
from ...events.log import DamagedLog, EventLog, Fenced, LogFull, LogUnavailable
from ..journal import Journal
from ..web.wire import Source, nats_files
from .retention import DropRefused, Retention
from .settings import LogSettings
from .usage_totals import TotalsKeeper
from .vitals import Vitals

PROBE_SECONDS = 0.5
_RETAIN_SECONDS, _LONGEST_RETAIN_SECONDS = 2.0, 60.0
_SHORT_PROBES = 30
"""How many probes in a row must find the log too short before it counts as truncated."""


class Truncated(Fenced):
    """The log has lost messages that it had acknowledged."""


class ManagedLog:
    """A log that is opened at its first use, and then kept open through every outage."""

    def __init__(self, address: str, settings: LogSettings, vitals: Vitals) -> None:
        self.shown = redact(address)
        self.lost = ""
        """Why its next writer must start a new epoch."""
        self.address = address
        self._settings = settings
        self._vitals = vitals
        self._closing = AsyncExitStack()
        self._log: EventLog | None = None
        self._one_opener = anyio.Lock()
        self._short_probes = 0

    @property
    def is_open(self) -> bool:
        return self._log is not None

    async def open(self) -> EventLog:
        """Return the log, opening it if need be. Raises `BadInput`, or `OutOfReach` if a later try may succeed."""
        async with self._one_opener:
            if self._log is None:
                # A file that is left half open would keep the process from exiting.
                with anyio.CancelScope(shield=not is_url(self.address)):
                    self._log = await self._closing.enter_async_context(self._opening())
            assert self._log is not None
            return self._log

    async def open_when_back(self) -> EventLog:
        while True:
            with suppress(OutOfReach):
                return await self.open()
            await anyio.sleep(PROBE_SECONDS)

    async def aclose(self) -> None:
        self._log = None
        with anyio.CancelScope(shield=True):
            await self._closing.aclose()

    async def replace_ruined(self, damage: DamagedLog) -> None:
        """Begin a new file in place of one that cannot even be written to. Raises `BadInput` if the log stays."""
        await self.aclose()
        _, last = await (await self.open()).bounds()
        if last:
            raise BadInput(str(damage), self.shown)
        self.lost = f"the log was damaged at {damage}"

    async def probe(self, journal: Journal, writing: bool) -> None:
        """Note the log's health. For its writer, raises `Fenced` or `Truncated` if it ends anywhere unexpected."""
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
            raise Truncated

    async def last_position(self, journal: Journal) -> int:
        """Wait until the log answers, and return where it ends."""
        while True:
            await self.probe(journal, writing=False)
            if not self._vitals.probe_problem:
                return self._vitals.log_last
            await anyio.sleep(PROBE_SECONDS)

    async def retain(self, journal: Journal) -> NoReturn:
        """Keep the log within its limits for as long as this journal writes it, and report when that fails."""
        log, vitals = await self.open(), self._vitals
        settings = self._settings
        source = Source(self.address, nats_files(settings), live=True)
        totals = TotalsKeeper(log, journal, source, settings.usage_labels)
        retention = Retention(log, settings.retain_for, settings.retain_bytes, totals.before_drop)
        pause = _RETAIN_SECONDS
        while True:
            try:
                vitals.log_bytes = await log.size()
                journal.snapshot_wanted = await retention.enforce()
                if isinstance(journal.outage, LogFull):
                    await retention.make_room(journal.position)
                await totals.save()
                vitals.retention_problem, pause = "", _RETAIN_SECONDS
            except DropRefused as refusal:
                if str(refusal) != vitals.retention_problem:
                    structlog.get_logger().error("history cannot be dropped, so the log will grow", cause=str(refusal))
                vitals.retention_problem, pause = str(refusal), min(2 * pause, _LONGEST_RETAIN_SECONDS)
            except LogUnavailable:
                pass  # The probes report an outage.
            await anyio.sleep(pause)

    async def _create_if_gone(self) -> None:
        """Create the stream again if its server has come back without it."""
        if is_url(self.address):
            with suppress(BadInput):
                async with self._opening():
                    pass

    def _opening(self) -> AbstractAsyncContextManager[EventLog]:
        settings = self._settings
        return open_log(
            self.address,
            "write",
            credentials=settings.credentials,
            ca=settings.ca,
            certificate=settings.certificate,
            key=settings.key,
            replicas=settings.replicas,
            max_bytes=2 * settings.retain_bytes,
        )
