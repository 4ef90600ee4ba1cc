"""A session as the daemon runs it: timed, counted, and unable to bring the daemon down."""

import time

import structlog

from ...events.events import Decided
from ...events.time import SECOND, Millis
from ...projections.cache import Cache
from ..scheduler.decide import ENGINE, decide
from .meters import Meters
from .vitals import Vitals

log = structlog.get_logger()

_RETRY_AFTER: Millis = 5 * SECOND


class Sessions:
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
