"""One term of a replica: stand by, lead, and see the log through its outages."""

import time
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

import anyio
import structlog
from anyio.abc import TaskGroup

from ...events.backend import Backend
from ...events.lease import Lease
from ...events.log import DamagedLog, Fenced
from ...events.time import SECOND, Millis, format_duration
from ..clock import SteadyClock
from ..journal import Journal
from ..loop import Loop
from ..web.wire import Source, nats_files
from .backends import prepare_new_epoch
from .forecasts import GroupForecasts
from .leader import LeaderBackend, Sessions
from .managed_log import PROBE_SECONDS, ManagedLog, Truncated
from .meters import Meters
from .policies import Policies
from .polling import Polling
from .settings import Settings
from .tasks import alongside, run_until
from .vitals import Vitals

log = structlog.get_logger()

_FOLLOW_SECONDS = 0.2


class LeaseLost(Exception):
    """The lease was not renewed in time, so another replica may lead by now."""


@dataclass
class _LongOutage(Exception):
    """The primary log has been away for so long that the fallback is due."""

    fallback: ManagedLog


@dataclass(frozen=True, kw_only=True)
class Replica:
    """The parts of a daemon that outlast a term."""

    settings: Settings
    identity: str
    vitals: Vitals
    policies: Policies
    meters: Meters
    primary: ManagedLog
    fallback: ManagedLog | None


class Term:
    """Follows the log until this replica is elected, and then schedules.

    Without a lease it leads at once. A lease is renewed in `renewals`, a task group that outlasts the term.
    """

    def __init__(self, replica: Replica, backend: Backend, lease: Lease | None, renewals: TaskGroup) -> None:
        self._replica = replica
        self._vitals = replica.vitals
        self._backend = backend
        self._lease = lease
        self._renewals = renewals
        self._clock = SteadyClock(backend.now, on_step=self._report_step)
        self._elected = anyio.Event()

    async def serve(self) -> None:
        """Returns if the backend is exhausted. Raises `LeaseLost`, or `Fenced` when another writer has come."""
        vitals = self._vitals
        vitals.backend, vitals.clock = self._backend, self._clock
        try:
            async with alongside(self._keep_lease, self._replica.policies.follow):
                await self._use_logs()
        finally:
            vitals.backend, vitals.clock, vitals.caught_up = None, None, False

    async def _keep_lease(self) -> None:
        lease, lapsed = self._lease, anyio.Event()
        if lease is None:
            self._elected.set()
            return

        async def renew() -> None:
            await lease.hold()
            lapsed.set()

        self._vitals.role = "standby"
        log.info("standing by", identity=self._replica.identity)
        await lease.acquire()
        self._elected.set()
        self._renewals.start_soon(renew)
        await lapsed.wait()
        self._vitals.role = "standby"
        raise LeaseLost("the lease was not renewed in time")

    async def _use_logs(self) -> None:
        """Follow and lead on the primary log, and begin again after each failure that a new epoch can mend."""
        primary = self._replica.primary
        while True:
            journal = Journal(None)
            try:
                if not primary.is_open:
                    async with alongside(partial(self._watch_primary, journal)):
                        await primary.open_when_back()
                journal = await self._journal_on(primary)
                async with alongside(partial(self._watch_primary, journal)):
                    await self._follow_then_lead(journal)
                return
            except _LongOutage as outage:
                await self._lead_on_fallback(outage.fallback)
            except Fenced as refusal:
                if not isinstance(refusal, Truncated) and await primary.last_position(journal) >= journal.position:
                    raise
                primary.lost = f"the log lost its messages up to position {journal.position}"
            except DamagedLog as damage:
                await primary.replace_ruined(damage)
            if self._elected.is_set():
                await prepare_new_epoch(self._backend)

    async def _journal_on(self, managed: ManagedLog) -> Journal:
        vitals = self._vitals
        journal = Journal(await managed.open(), worker=vitals.thread)
        if vitals.journal:
            journal.succeed(vitals.journal)
        vitals.journal, vitals.log, vitals.caught_up = journal, managed.shown, False
        return journal

    async def _follow_then_lead(self, journal: Journal) -> None:
        # The election cancels no reading, because a fold that is under way in the session thread must end first.
        await journal.catch_up()
        while not self._elected.is_set():
            self._vitals.caught_up = True
            with anyio.move_on_after(_FOLLOW_SECONDS):
                await self._elected.wait()
            await journal.catch_up()
        primary = self._replica.primary
        if await journal.worker(partial(self._may_have_fallen_back, journal, self._clock.now())):
            primary.lost = primary.lost or "the last leader may have gone on in its fallback log"
        await self._lead(journal, primary)

    def _may_have_fallen_back(self, journal: Journal, now: Millis) -> bool:
        """Return whether the last leader left commands open here that its fallback log may have overtaken."""
        settings, cache = self._replica.settings.log, journal.cache
        return bool(settings.fallback and now - cache.now > settings.fallback_after and cache.inflight.unanswered())

    async def _lead(self, journal: Journal, managed: ManagedLog) -> None:
        replica, vitals = self._replica, self._vitals
        polling = Polling(self._backend, journal, replica.policies)
        backend = LeaderBackend(self._backend, replica.policies, polling, replica.meters, self._clock)
        decide = Sessions(vitals, replica.meters).decide
        loop = Loop(
            backend, journal, backend.policy, writer=replica.identity, simulated=False, decide=decide, clock=self._clock
        )
        vitals.role, vitals.caught_up = "shadow" if replica.settings.flags.shadow else "leader", False
        # Retention begins first, because a full store takes not even the new leader's announcement.
        async with alongside(
            partial(managed.retain, journal), polling.follow_load, polling.follow_card_config
        ) as helpers:
            await loop.start(managed.lost)
            managed.lost, vitals.caught_up = "", True
            log.info(
                "leading", role=vitals.role, log=managed.shown, epoch=journal.cache.epoch, position=journal.position
            )
            if vitals.role == "leader":
                source = Source(managed.address, nats_files(replica.settings.log), live=True)
                helpers.start_soon(GroupForecasts(journal, backend, source, self._clock.now).run)
            await loop.run()

    async def _watch_primary(self, journal: Journal) -> NoReturn:
        """Report the primary log's outages. Raises `_LongOutage`, or what `ManagedLog.probe` does."""
        replica, vitals = self._replica, self._vitals
        patience = replica.settings.log.fallback_after / SECOND
        failing_since: float | None = None
        while True:
            await replica.primary.probe(journal, writing=vitals.role != "standby" and vitals.caught_up)
            if problem := vitals.log_problem:
                if failing_since is None:
                    failing_since = time.monotonic()
                    log.error("the log is out of reach; nothing is bound or evicted", cause=problem)
                if replica.fallback and self._elected.is_set() and time.monotonic() - failing_since >= patience:
                    raise _LongOutage(replica.fallback)
            elif failing_since is not None:
                log.info("the log is back", seconds=round(time.monotonic() - failing_since, 1))
                failing_since = None
            await anyio.sleep(PROBE_SECONDS)

    async def _lead_on_fallback(self, fallback: ManagedLog) -> None:
        """Lead on the fallback log until the primary one takes an append again."""
        fallback.lost = f"{self._replica.primary.shown} is out of reach"
        self._vitals.on_fallback = True
        try:
            await prepare_new_epoch(self._backend)
            journal = await self._journal_on(fallback)
            await run_until(partial(self._retake_primary, fallback), partial(self._lead, journal, fallback))
        except DamagedLog as damage:
            await fallback.replace_ruined(damage)
        finally:
            self._vitals.on_fallback = False

    async def _retake_primary(self, fallback: ManagedLog) -> None:
        """Return once the primary log has taken an append. A full one answers every other request."""
        primary = self._replica.primary
        primary.lost = cause = f"the log was out of reach, and scheduling went on in {fallback.shown}"
        journal = Journal(await primary.open_when_back(), worker=self._vitals.thread)
        if self._vitals.journal:
            journal.succeed(self._vitals.journal)
        await primary.last_position(journal)
        await journal.catch_up()
        async with alongside(partial(primary.retain, journal)):
            await journal.take_over(self._replica.identity, self._clock.now(), lost=cause)
        primary.lost = ""

    def _report_step(self, step: Millis) -> None:
        seconds = round(step / SECOND)
        self._replica.meters.clock_steps.inc()
        log.warning(
            f"the clock stepped {'forward' if step > 0 else 'back'}; timers go on at the real pace",
            by=format_duration(abs(seconds) * SECOND),
            seconds=seconds,
        )
