"""One term of office: stand by, lead, and see the log through its outages."""

import asyncio
import time
from dataclasses import dataclass
from typing import NoReturn

import structlog

from ...events.backend import Backend
from ...events.lease import Lease
from ...events.log import DamagedLog, Fenced
from ...events.time import SECOND
from ..journal import Journal
from ..loop import Loop
from .backends import start_afresh
from .feed import Feed
from .meters import Meters
from .policies import Policies
from .sessions import Sessions
from .settings import Settings
from .tasks import race
from .upkeep import PROBE_EVERY, KeptLog, Shortened
from .vitals import Vitals

log = structlog.get_logger()

_FOLLOW_EVERY = 0.2


class LeaseLost(Exception):
    pass


@dataclass
class _LongOutage(Exception):
    fallback: KeptLog


@dataclass(frozen=True, kw_only=True)
class Office:
    """What outlasts a term."""

    settings: Settings
    identity: str
    vitals: Vitals
    policies: Policies
    meters: Meters
    primary: KeptLog
    fallback: KeptLog | None


class Term:
    def __init__(self, office: Office, backend: Backend, lease: Lease | None) -> None:
        self._office = office
        self._vitals = office.vitals
        self._backend = backend
        self._lease = lease
        self._elected = asyncio.Event()

    async def serve(self) -> None:
        """Returns if the backend is exhausted. Raises `LeaseLost`, or `Fenced` when another writer has come."""
        self._vitals.backend = self._backend
        try:
            await race(self._keep_lease(), self._use_logs())
        finally:
            self._vitals.backend, self._vitals.caught_up = None, False

    async def _keep_lease(self) -> NoReturn:
        if self._lease:
            self._vitals.role = "standby"
            log.info("standing by", identity=self._office.identity)
            await self._lease.acquire()
        self._elected.set()
        # Renewals outlast the term: the backend finishes its writes first, and then hands the lease over.
        await (asyncio.shield(self._lease.hold()) if self._lease else asyncio.Event().wait())
        self._vitals.role = "standby"
        raise LeaseLost("the lease was not renewed in time")

    async def _use_logs(self) -> None:
        primary = self._office.primary
        while True:
            journal = Journal(None)
            try:
                if not primary.is_open:
                    await race(primary.open_when_back(), self._watch(journal))
                journal = await self._journal_on(primary)
                await race(self._follow_then_lead(journal), self._watch(journal))
                return
            except _LongOutage as outage:
                await self._go_on_locally(outage.fallback)
            except Fenced as refusal:
                if not isinstance(refusal, Shortened) and await primary.last_position(journal) >= journal.position:
                    raise
                primary.lost = f"the log lost its messages up to position {journal.position}"
            except DamagedLog as damage:
                await primary.replace_ruined(damage)
            if self._elected.is_set():
                await start_afresh(self._backend)

    async def _journal_on(self, kept: KeptLog) -> Journal:
        vitals = self._vitals
        journal = Journal(await kept.open(), worker=vitals.thread)
        vitals.journal, vitals.log, vitals.caught_up = journal, kept.shown, False
        return journal

    async def _follow_then_lead(self, journal: Journal) -> None:
        # Never cancelled for the election: a fold that is under way in the session thread must end first.
        await journal.catch_up()
        while not self._elected.is_set():
            self._vitals.caught_up = True
            await race(self._elected.wait(), asyncio.sleep(_FOLLOW_EVERY))
            await journal.catch_up()
        primary = self._office.primary
        if await journal.worker(lambda: self._may_have_fallen_back(journal)):
            primary.lost = primary.lost or "the last leader may have gone on in its fallback log"
        await self._lead(journal, primary)

    def _may_have_fallen_back(self, journal: Journal) -> bool:
        """If so, the commands that it left open here were overtaken by what it decided there."""
        settings, cache = self._office.settings.log, journal.cache
        silence = self._backend.now() - cache.now
        return bool(settings.fallback and silence > settings.fallback_after and cache.inflight.unanswered())

    async def _lead(self, journal: Journal, kept: KeptLog) -> None:
        office, vitals = self._office, self._vitals
        feed = Feed(self._backend, office.policies, office.meters)
        sessions = Sessions(vitals, office.meters)
        loop = Loop(feed, journal, feed.policy, writer=office.identity, simulated=False, decide=sessions.decide)
        vitals.role, vitals.caught_up = "shadow" if office.settings.flags.shadow else "leader", False
        await loop.start(kept.lost)
        kept.lost, vitals.caught_up = "", True
        log.info("leading", role=vitals.role, log=kept.shown, epoch=journal.cache.epoch, position=journal.position)
        await race(loop.run(), kept.retain(journal, self._backend.now))

    async def _watch(self, journal: Journal) -> NoReturn:
        office, vitals = self._office, self._vitals
        failing_since: float | None = None
        while True:
            await office.primary.probe(journal, writing=vitals.role != "standby" and vitals.caught_up)
            if problem := vitals.log_problem:
                if failing_since is None:
                    failing_since = time.monotonic()
                    log.error("the log is out of reach; nothing is bound or evicted", cause=problem)
                patience = office.settings.log.fallback_after / SECOND
                if office.fallback and self._elected.is_set() and time.monotonic() - failing_since >= patience:
                    raise _LongOutage(office.fallback)
            elif failing_since is not None:
                log.info("the log is back", seconds=round(time.monotonic() - failing_since, 1))
                failing_since = None
            await asyncio.sleep(PROBE_EVERY)

    async def _go_on_locally(self, fallback: KeptLog) -> None:
        """Lead on the fallback log until the primary one takes an append again."""
        fallback.lost = f"{self._office.primary.shown} is out of reach"
        self._vitals.on_fallback = True
        try:
            await start_afresh(self._backend)
            await race(self._lead(await self._journal_on(fallback), fallback), self._reclaim_primary(fallback))
        except DamagedLog as damage:
            await fallback.replace_ruined(damage)
        finally:
            self._vitals.on_fallback = False

    async def _reclaim_primary(self, fallback: KeptLog) -> None:
        """Only an append shows that a log is back: a full one still answers."""
        office = self._office
        office.primary.lost = cause = f"the log was out of reach, and scheduling went on in {fallback.shown}"
        journal = Journal(await office.primary.open_when_back(), worker=self._vitals.thread)
        await office.primary.last_position(journal)
        await journal.take_over(office.identity, self._backend.now(), lost=cause)
        office.primary.lost = ""
