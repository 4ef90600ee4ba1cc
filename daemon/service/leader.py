"""What a leader puts around the loop's backend and its sessions: reloads, output, metrics and error handling."""

import time
from collections.abc import Sequence

import structlog

from ...events.backend import Backend, Observation
from ...events.commands import Command, Evict, RevertVolumes
from ...events.events import Answered, Configured, Decided
from ...events.status import Status
from ...events.time import SECOND, Millis
from ...projections.cache import Cache
from ..clock import SteadyClock
from ..scheduler.decide import ENGINE, decide
from .meters import Meters
from .policies import Policies
from .polling import Polling
from .vitals import Vitals

log = structlog.get_logger()

_LONGEST_POLL: Millis = 500
"""A reload or a wanted snapshot waits no longer than this."""
_RETRY_AFTER: Millis = 5 * SECOND


class LeaderBackend:
    """A backend that also brings reloaded policies and what is polled as news, and reports commands and outcomes."""

    def __init__(
        self, backend: Backend, policies: Policies, polling: Polling, meters: Meters, clock: SteadyClock
    ) -> None:
        self._polling = polling
        self._backend = backend
        self._policies = policies
        self._meters = meters
        self._clock = clock
        self.policy = policies.current
        """The last policy that the loop was given."""

    def now(self) -> Millis:
        return self._backend.now()

    async def poll(self, until: Millis | None) -> Sequence[Observation]:
        soon = self.now() + _LONGEST_POLL
        news: list[Observation] = []
        for item in await self._backend.poll(soon if until is None else min(until, soon)):
            if isinstance(item, Configured):
                self._policies.offer(item.policy)
                continue
            if isinstance(item, Answered):
                self._meters.answered(item, self._clock.now())
                if item.result == "refused":
                    log.warning("command refused", type=item.type, uid=item.uid, cause=item.detail)
            news.append(item)
        if self._policies.current is not self.policy:
            self.policy = self._policies.current
            news.append(Configured(self.policy))
        await self._polling.prepare_for(self.policy)
        return [*news, *self._polling.take()]

    def submit(self, commands: Sequence[Command]) -> None:
        self._backend.submit(commands)
        for command in commands:
            if isinstance(command, Evict):
                log.info("evicting", pod=command.pod, node=command.node, action=command.action, job=command.for_job)
            elif isinstance(command, RevertVolumes):
                log.info("reverting volumes", pod=command.pod, node=command.node, cause=command.cause)

    def publish(self, statuses: Sequence[Status]) -> None:
        self._backend.publish(statuses)


class Sessions:
    """Runs sessions that are timed and counted, and cannot bring the daemon down."""

    def __init__(self, vitals: Vitals, meters: Meters) -> None:
        self._vitals = vitals
        self._meters = meters

    def decide(self, cache: Cache, now: Millis) -> Decided:
        """A session that raises decides nothing. Changes are still recorded, so a reload or a deletion can mend it."""
        started = time.perf_counter()
        try:
            decided = decide(cache, now, stopwatch=self._meters.stopwatch)
        except Exception as error:
            self._fail(error)
            return Decided(engine=ENGINE, wake=now + _RETRY_AFTER)
        seconds = time.perf_counter() - started
        if self._vitals.session_problem:
            self._vitals.session_problem = ""
            log.info("sessions work again")
        self._meters.decided(cache, now, decided, seconds)
        if decided.commands:
            log.debug("session", commands=len(decided.commands), milliseconds=round(seconds * 1000, 1))
        return decided

    def _fail(self, error: Exception) -> None:
        self._meters.session_failures.inc()
        problem = f"{type(error).__name__}: {error}"
        if problem != self._vitals.session_problem:
            log.error("a session failed, and nothing is scheduled until one succeeds", exc_info=error)
        self._vitals.session_problem = problem
