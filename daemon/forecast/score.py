"""Makes forecasts at moments in a log's past, and compares them with the starts that the log shows."""

from collections.abc import Callable
from statistics import median
from typing import NamedTuple

import msgspec

from ...events.log import EventLog
from ...events.time import MINUTE, SECOND, Millis
from ...projections.cache import Cache
from ..window import Window
from .future import name_of
from .play import Forecast, forecast_starts, waits_to_start

_SECONDS_EACH = 10


class Score(msgspec.Struct, kw_only=True, rename="camel"):
    """Errors are in seconds. Each figure is None where there is no job to take it from."""

    moments: int
    forecasts: int
    """One for each job that waited at each moment and was seen to start, or to miss its latest start."""
    unanswered: int
    """Jobs that started, and for which the forecast had no time."""
    latest_held: float | None
    median_error: float | None
    baseline_median_error: float | None
    """Of the guess that a job waits as long again as it has waited."""
    within_ten_minutes: float | None


class _Claim(NamedTuple):
    at: Millis
    waited: Millis
    forecast: Forecast


async def score_forecasts(
    log: EventLog, window: Window, moments: int, progress: Callable[[Millis], None] = lambda _: None
) -> Score:
    """The moments are spread evenly over the window. A job that was deleted while it waited is left out."""
    length = window.end - window.start
    due = [window.start + length * (2 * index + 1) // (2 * moments) for index in reversed(range(moments))]
    undecided: dict[tuple[str, str], list[_Claim]] = {}
    started: list[tuple[_Claim, Millis]] = []
    async for cache, entry in window.walk(log):
        if entry is None or entry.at > cache.now:
            _settle(cache, undecided, started)
        while due and due[-1] < (entry.at if entry else window.end + 1):
            progress(at := due.pop())
            forecasts = await forecast_starts(cache, at, _SECONDS_EACH) if cache.complete else {}
            for job in cache.jobs.values():
                if job.group and waits_to_start(job) and (forecast := forecasts.get(name_of(job))):
                    undecided.setdefault((job.key, job.group.uid), []).append(_Claim(at, at - job.created, forecast))

    still_waiting = (claim.forecast.latest for claims in undecided.values() for claim in claims)
    overdue = sum(latest is not None and latest < window.end for latest in still_waiting)
    held, errors, baseline = 0, [], []
    for (at, waited, forecast), start in started:
        if forecast.start is not None and forecast.latest is not None:
            held += start <= forecast.latest
            errors.append(abs(start - forecast.start))
            baseline.append(abs(start - at - waited))
    scored = len(errors) + overdue
    return Score(
        moments=moments,
        forecasts=scored,
        unanswered=len(started) - len(errors),
        latest_held=round(held / scored, 3) if scored else None,
        median_error=median(errors) / SECOND if errors else None,
        baseline_median_error=median(baseline) / SECOND if errors else None,
        within_ten_minutes=round(sum(error <= 10 * MINUTE for error in errors) / len(errors), 3) if errors else None,
    )


def _settle(cache: Cache, undecided: dict[tuple[str, str], list[_Claim]], started: list[tuple[_Claim, Millis]]) -> None:
    """Close the forecasts of the jobs that no longer wait, as of the cache's time."""
    for key, uid in list(undecided):
        job = cache.jobs.get(key)
        if job is None or job.group is None or job.group.uid != uid:
            del undecided[key, uid]
        elif not waits_to_start(job):
            started += ((claim, cache.now) for claim in undecided.pop((key, uid)))
