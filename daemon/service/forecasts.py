"""Keeps an expected start on each waiting PodGroup, for those who have only kubectl."""

import time
from collections.abc import Callable, Mapping
from functools import partial

import anyio
import msgspec
import structlog

from ...events.backend import Backend
from ...events.batch import PodGroup
from ...events.status import GroupForecast
from ...events.time import MINUTE, SECOND, Millis
from ...projections.cache import Cache
from ...projections.history.words import job_name
from ...projections.jobs import LONE
from ..journal import Journal
from ..query.answers.jobs import ForecastEntry, Forecasts
from ..web.queries import Limits, QueryProcess
from ..web.wire import Question, Source
from .tasks import alongside

log = structlog.get_logger()

WAITED: Millis = 30 * SECOND
"""A job that starts sooner than this gets no forecast."""
_LOOK_SECONDS = 5
_LEAST_PAUSE_SECONDS = 60
_PAUSE_PER_COST = 20
"""So forecasts take at most a twentieth of a core."""
_LEAST_CHANGE = 5 * MINUTE


class GroupForecasts:
    """Forecasts are made in a process of their own, which reads the log and yields to the scheduler."""

    def __init__(self, journal: Journal, backend: Backend, source: Source, now: Callable[[], Millis]) -> None:
        self._journal = journal
        self._backend = backend
        self._now = now
        self._process = QueryProcess(lambda: source, Limits(patience=300, idle_after=2 * _LEAST_PAUSE_SECONDS))
        self._shown: dict[str, GroupForecast] = {}
        """By UID."""

    async def run(self) -> None:
        seen: object = None
        async with alongside(self._process.run):
            while True:
                await anyio.sleep(_LOOK_SECONDS)
                now = self._now()
                waiting = await self._journal.worker(partial(_long_waiting, self._journal.cache, now))
                overdue = any(shown.start is not None and shown.start < now for shown in self._shown.values())
                state = (self._journal.position, waiting.keys())
                if not waiting:
                    self._shown.clear()
                elif overdue or state != seen:
                    seen, began = state, time.monotonic()
                    await self._renew(waiting)
                    await anyio.sleep(max(_LEAST_PAUSE_SECONDS, _PAUSE_PER_COST * (time.monotonic() - began)))

    async def _renew(self, waiting: Mapping[str, PodGroup]) -> None:
        reply = await self._process.ask(Question("forecast"))
        if reply.status != 200:
            log.warning("no forecast was made", cause=msgspec.json.decode(reply.body)["error"])
            return
        forecasts = msgspec.json.decode(reply.body, type=Forecasts)
        at = round(forecasts.at.timestamp() * SECOND)
        origin, earlier, self._shown = at - round(forecasts.time * SECOND), self._shown, {}
        news = []
        for name, group in waiting.items():
            new, old = _status(group, forecasts.jobs.get(name), origin), earlier.get(group.uid)
            if old is None or has_moved(old, new, at):
                news.append(old := new)
            self._shown[group.uid] = old
        self._backend.publish(news)


def has_moved(old: GroupForecast, new: GroupForecast, now: Millis) -> bool:
    """Return whether the start has moved by a quarter of the time still to wait, and by at least five minutes."""
    if old.start is None or new.start is None:
        return old != new
    return abs(new.start - old.start) >= max((new.start - now) // 4, _LEAST_CHANGE)


def _long_waiting(cache: Cache, now: Millis) -> dict[str, PodGroup]:
    """Return the PodGroups that have waited long enough to get a forecast, by their jobs' names."""
    by_signature = (members for load in cache.queues.loads.values() for members in load.waiting.values())
    jobs = (cache.jobs[key] for members in by_signature for created, key in members if created + WAITED <= now)
    return {
        f"{job.group.namespace}/{job_name(job.group)}": job.group
        for job in jobs
        if job.group and job.ready_count < job.quorum and not job.key.endswith(LONE)
    }


def _status(group: PodGroup, entry: ForecastEntry | None, origin: Millis) -> GroupForecast:
    if entry is None or entry.start is None or entry.latest is None:
        return GroupForecast(key=group.key, uid=group.uid, never=entry is not None and entry.outlook == "never")
    start, latest = (origin + round(seconds * SECOND) for seconds in (entry.start, entry.latest))
    return GroupForecast(key=group.key, uid=group.uid, start=start, latest=latest)
