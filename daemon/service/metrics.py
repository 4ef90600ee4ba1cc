"""The answer to a scrape."""

import asyncio
import time
from functools import partial

import anyio
import structlog
from prometheus_client import ProcessCollector, disable_created_metrics, generate_latest

from ...events.time import SECOND, Millis
from ..journal import Journal
from ..scheduler.decide import ENGINE
from .backends import Reporting
from .gauges import Families, Waits, read_gauges
from .meters import Meters
from .vitals import Vitals

_PATIENCE = 2.0
"""Seconds to wait for a session to end, before the cache's gauges are given as last read."""
_REST_PER_SECOND = 20
"""Seconds without a reading of the cache, for each second that the last one took from the sessions."""
_NEGLIGIBLE = 0.02
"""A reading of fewer seconds needs no rest."""


class Metrics:
    """Joins what was counted, what the cache holds and how the daemon is doing, in Prometheus's text format."""

    def __init__(self, vitals: Vitals, meters: Meters) -> None:
        self._vitals = vitals
        self._meters = meters
        self._gauges = Families()
        self._waits = Waits()
        self._reading: asyncio.Future[None] | None = None
        self._rest_until = 0.0
        disable_created_metrics()  # type: ignore[no-untyped-call]
        ProcessCollector(registry=meters.registry)

    async def render(self) -> bytes:
        await self._refresh_gauges()
        sources = (self._meters.registry, self._gauges, self._daemon_gauges())
        return await anyio.to_thread.run_sync(lambda: b"".join(generate_latest(source) for source in sources))

    async def _refresh_gauges(self) -> None:
        vitals = self._vitals
        # Like vc-scheduler's, a standby says nothing of queues and jobs, so sums over replicas stay true.
        if vitals.role == "standby" or vitals.journal is None or vitals.clock is None:
            self._gauges = Families()
            return
        if (self._reading is None or self._reading.done()) and time.monotonic() >= self._rest_until:
            self._reading = vitals.thread.submit(partial(self._read, vitals.journal, vitals.clock.now()))
        if self._reading:
            await asyncio.wait([self._reading], timeout=_PATIENCE)

    def _read(self, journal: Journal, now: Millis) -> None:
        cache, meters, started = journal.cache, self._meters, time.thread_time()
        try:
            if cache.complete:
                self._gauges = read_gauges(cache, max(now, cache.now), meters.prefix, meters.retries, self._waits)
        except Exception as error:
            # A plugin that fails in sessions fails here too, and then the other metrics matter most.
            self._gauges = Families()
            structlog.get_logger().debug("queue and job metrics could not be read", exc_info=error)
        if (spent := time.thread_time() - started) > _NEGLIGIBLE:
            self._rest_until = time.monotonic() + spent * _REST_PER_SECOND

    def _daemon_gauges(self) -> Families:
        vitals, families = self._vitals, Families(self._meters.prefix)
        status, add = vitals.status(), families.add
        end = max(vitals.log_last, vitals.journal.recorded if vitals.journal else 0)
        lag = 0 if vitals.on_fallback else max(end - status.position, 0)
        behind_for = time.monotonic() - vitals.behind_since if lag and vitals.behind_since else 0
        add("tephra_info", 1, engine=ENGINE, role=status.role)
        add("tephra_leader", status.role == "leader")
        add("tephra_ready", not status.problems)
        add("tephra_config_valid", not vitals.config_problem)
        add("tephra_log_up", status.log_healthy)
        add("tephra_log_on_fallback", vitals.on_fallback)
        add("tephra_log_position", status.position)
        add("tephra_log_epoch", status.epoch)
        add("tephra_log_size_bytes", vitals.log_bytes)
        add("tephra_log_retention_up", not vitals.retention_problem)
        add("tephra_log_lag_messages", lag)
        add("tephra_log_lag_seconds", behind_for)
        if vitals.clock:
            add("tephra_clock_offset_seconds", vitals.clock.offset / SECOND)
        if vitals.backend:
            skew = round(time.time() - vitals.backend.now() / SECOND)
            add("tephra_clock_skew_seconds", skew)
        add("total_preemption_attempts", self._meters.preemption_attempts)
        if isinstance(vitals.backend, Reporting):
            stats = vitals.backend.stats()
            add("tephra_commands_open", stats.open_commands)
            add("tephra_changes_waiting", stats.news)
            add("tephra_api_retries_total", stats.retries)
            add("tephra_statuses_queued", sum(stats.queued.values()))
            dropped = sum(stats.dropped.values())
            add("tephra_statuses_dropped_total", dropped)
            for kind, watch in stats.watches.items():
                add("tephra_watch_up", not watch.problem, kind=kind)
        return families
