"""Metrics that are counted as things happen. vc-scheduler's keep its names, labels and buckets."""

import time
from collections import Counter as Tally
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from ...events.commands import Bind, BindVolumes, Evict, RevertVolumes
from ...events.events import Answered, Decided
from ...events.time import Millis
from ...projections.cache import Cache
from .series import SLOW_SESSION_SECONDS, exported, volcano_prefix

_TRANSACTIONS = ("preempt", "reclaim", "gangpreempt", "gangreclaim")
_TIMED_BINDS = 200_000


def exponential_buckets(lowest: float, highest: float, count: int) -> list[float]:
    factor = (highest / lowest) ** (1 / (count - 1))
    return [lowest * factor**step for step in range(count)]


class Meters:
    """`decided` and `stopwatch` are called in the session thread, `answered` in the event loop's."""

    def __init__(self, shadow: bool) -> None:
        self.registry = CollectorRegistry()
        self.prefix = volcano_prefix(shadow)
        self.preemption_attempts = 0
        self.retries: Tally[str] = Tally()
        """By job: the sessions that recorded a reason for it to wait."""
        self._shadow = shadow
        self._binds: dict[str, tuple[Millis, Millis]] = {}
        """By pod UID: when it was created, and when its bind was decided."""

        timer = self._histogram
        self._session = timer("e2e_scheduling_latency_milliseconds", 1, 5000, 20)
        self._opening = timer("open_session_duration_milliseconds", 1, 5000, 20)
        self._job = timer("e2e_job_scheduling_latency_milliseconds", 100, 120_000, 30)
        self._action = timer("action_scheduling_latency_milliseconds", 1, 2000, 20)
        self._plugin = timer("plugin_scheduling_latency_milliseconds", 0.1, 100, 15)
        task = timer("task_scheduling_latency_milliseconds", 50, 60_000, 30)
        self._assumed, self._bound = task.labels("Assumed"), task.labels("Bound")
        self._binding = timer("scheduling_stage_duration_milliseconds", 0.1, 500, 20).labels("Bind")
        name, victims = exported("pod_preemption_victims", self.prefix)
        self._victims = Gauge(name, victims.text, registry=self.registry)
        self._transactions = self._counter("eviction_transactions_total")
        self._commands = self._counter("tephra_commands_total")
        self._refusals = self._counter("tephra_commands_refused_total")
        self._reverts = self._counter("tephra_volume_reverts_total")
        self.session_failures = self._counter("tephra_session_failures_total")
        self._slow_sessions = self._counter("tephra_slow_sessions_total")
        self.clock_steps = self._counter("tephra_clock_steps_total")

    @contextmanager
    def stopwatch(self, stage: str, name: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        if stage == "action":
            histogram = self._action.labels(name)
        else:
            histogram = self._plugin.labels(name, "OnSessionOpen") if stage == "plugin" else self._opening
        histogram.observe((time.perf_counter() - started) * 1000)

    def decided(self, cache: Cache, now: Millis, decided: Decided, seconds: float) -> None:
        self._session.observe(seconds * 1000)
        if seconds > SLOW_SESSION_SECONDS:
            self._slow_sessions.inc()
        commands = decided.commands
        for kind, count in Tally(command.type for command in commands).items():
            self._commands.labels(kind).inc(count)
        for command in commands:
            if isinstance(command, RevertVolumes):
                self._reverts.labels(command.cause).inc()
        self._placed(cache, now, [each for each in commands if isinstance(each, Bind | BindVolumes)])
        self._evicted([each for each in commands if isinstance(each, Evict)])
        self.retries.update(job_state.job for job_state in decided.job_states if job_state.reason)
        if len(self.retries) > 2 * len(cache.jobs):
            self.retries = Tally({job: count for job, count in self.retries.items() if job in cache.jobs})

    def answered(self, answer: Answered, now: Millis) -> None:
        if answer.result == "refused":
            self._refusals.labels(answer.type).inc()
        if answer.type == Bind.type and (times := self._binds.pop(answer.uid, None)) and answer.result == "done":
            created, decided = times
            self._bound.observe(max(now - created, 0))
            self._binding.observe(max(now - decided, 0))

    def _placed(self, cache: Cache, now: Millis, commands: Sequence[Bind | BindVolumes]) -> None:
        if len(self._binds) > _TIMED_BINDS:
            self._binds.clear()  # Some are never answered, as when the lease is lost.
        jobs = set()
        for command in commands:
            task = cache.tasks[command.uid]
            if not task.node:
                self._assumed.observe(max(now - task.pod.created, 0))
                jobs.add(task.job)
            if isinstance(command, Bind) and not self._shadow:
                self._binds[command.uid] = (task.pod.created, now)
        for job in jobs:
            self._job.observe(max(now - cache.jobs[job].created, 0))

    def _evicted(self, evictions: Sequence[Evict]) -> None:
        for (action, _), victims in Tally((each.action, each.for_job) for each in evictions).items():
            if action in _TRANSACTIONS:
                self._transactions.labels(action).inc()
            if action == "preempt":
                self.preemption_attempts += 1
                self._victims.set(victims)

    def _counter(self, name: str) -> Counter:
        name, series = exported(name, self.prefix)
        return Counter(name, series.text, series.labels, registry=self.registry)

    def _histogram(self, name: str, lowest: float, highest: float, count: int) -> Histogram:
        name, series = exported(name, self.prefix)
        buckets = exponential_buckets(lowest, highest, count)
        return Histogram(name, series.text, series.labels, registry=self.registry, buckets=buckets)
