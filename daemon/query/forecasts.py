"""Forecasts and predicted run times, as answers and in words."""

import time
from collections.abc import Collection, Sequence

from ...events.errors import BadInput, suggest
from ...events.log import EventLog
from ...events.memory import JobProfile
from ...events.time import SECOND, Millis, format_instant
from ...events.workload import Step
from ...projections.cache import Cache
from ...projections.history.words import reason_in_words
from ...projections.jobs import JobRecord
from ..forecast import Forecast, forecast_starts, name_of
from ..window import Window
from .answers.jobs import ForecastEntry, Forecasts, JobForecast, JobRow, RunTime
from .figures import instant, lasting, seconds, some_of
from .questions import NotFound
from .rewind import with_plugins
from .subjects import split_subject
from .times import resolve_time

WHOLE_SECONDS = 15
"""The CPU time allowed for a forecast that was asked for."""
ASIDE_SECONDS = 2
"""The same for one that only adds to another answer."""
_REUSE = 20
"""A forecast is used again for this many times as long as it took to make."""


async def forecasts_in(
    log: EventLog, at: str | None, subject: str | None, *, live: bool, submitted: Sequence[Step] = ()
) -> Forecasts:
    """Read from the last snapshot before the time asked about, up to that time. A `live` log reaches the present."""
    whole = await Window.of(log)
    end = max(whole.end, int(time.time() * SECOND)) if live else whole.end
    when = resolve_time(at, whole.origin, end, "at") if at else end
    if not whole.origin - whole.origin % SECOND <= when <= end:
        span = f"from {format_instant(whole.origin)} to {format_instant(end)}"
        raise BadInput(f"{at} is outside the log, which runs {span}", "at")
    when = max(when, whole.origin)
    cache = await _state_at(log, min(when, whole.end))
    when = min(when, whole.end) if cache.simulated else when
    only = None
    if subject:
        only = [_job_called(cache, subject, {name_of(job): job for job in cache.jobs.values()}, when)]
    entries = {}
    for name, forecast in (await forecast_starts(cache, when, WHOLE_SECONDS, only, submitted)).items():
        told = _told(cache, forecast, when)
        start, latest = (None if t is None else seconds(t - whole.origin) for t in (forecast.start, forecast.latest))
        entries[name] = ForecastEntry(
            start=start, latest=latest, outlook=told.outlook, waits_for=told.waits_for, text=told.text
        )
    ranked = sorted(entries.items(), key=lambda item: (item[1].start is None, item[1].start, item[0]))
    return Forecasts(at=instant(when), time=seconds(when - whole.origin), jobs=dict(ranked))


async def _state_at(log: EventLog, at: Millis) -> Cache:
    cache = Cache()
    async for cache, _ in (await Window.of(log, at, at)).walk(log):  # noqa: B007 - the last one is the answer
        pass
    if not cache.complete:
        raise BadInput(f"at {format_instant(at)} the scheduler had not yet read the whole cluster")
    return with_plugins(cache)


def _job_called(cache: Cache, subject: str, jobs: dict[str, JobRecord], at: Millis) -> str:
    kind, key = split_subject(subject)
    key = key if "/" in key else f"default/{key}"
    if kind not in ("", "group", "pod"):
        raise BadInput(f"only a job has a forecast; write job/NS/NAME, not {subject}")
    pod = cache.objects[kind].get(key) if kind == "pod" else None
    wanted = cache.tasks[pod.uid].job if pod else key
    for name, job in jobs.items():
        if wanted in (name, job.key):
            return name
    raise NotFound(f"at {format_instant(at)} the cluster had no job {key}{suggest(key, jobs)}")


class RowForecasts:
    """Adds forecasts to the rows of other answers. One that was costly serves the next questions too."""

    def __init__(self) -> None:
        self._made: dict[str, JobForecast] = {}
        self._good = range(0)

    async def add(self, cache: Cache, at: Millis, rows: Collection[JobRow]) -> None:
        waiting = {f"{row.namespace}/{row.name}": row for row in rows if row.state == "waiting"}
        if waiting and not (at in self._good and waiting.keys() <= self._made.keys()):
            began = time.process_time()
            made = await forecast_starts(cache, at, ASIDE_SECONDS, waiting)
            self._made = {name: _told(cache, forecast, at) for name, forecast in made.items()}
            cost = int(time.process_time() - began) * SECOND
            self._good = range(at, at + _REUSE * cost)
        for name, row in waiting.items():
            row.forecast = self._made.get(name)


def _told(cache: Cache, forecast: Forecast, at: Millis) -> JobForecast:
    start, latest, after = forecast.start, forecast.latest, forecast.after
    why = "it has no pods"
    if forecast.reason:
        why = reason_in_words(forecast.reason, lambda key: name_of(cache.jobs[key]) if key in cache.jobs else key)
    if forecast.outlook == "never":
        text = f"It will not start in the cluster as it is, even once the running jobs have ended: {why}."
    elif start is None or latest is None:
        text = "The cluster is too large to forecast in the time allowed."
        if forecast.reached > at:
            text = f"It is not expected to start in the next {lasting(forecast.reached - at)}; the forecast ends there."
    elif start == at:
        text = "It is expected to start at once."
    else:
        cause = (
            f"It waits for {some_of([f'job/{name}' for name in after])} to end" if after else f"It waits because {why}"
        )
        text = f"It is expected to start in {lasting(start - at)}, at {format_instant(start)}, "
        if forecast.outlook == "guessed":
            text += (
                f"and by {format_instant(latest)}. {cause}, and that is a guess: no run time is declared or learned."
            )
        else:
            text += f"and by {format_instant(latest)} with 90% confidence. {cause}."
    return JobForecast(
        start=None if start is None else instant(start),
        latest=None if latest is None else instant(latest),
        outlook=forecast.outlook,
        waits_for=[f"job/{name}" for name in after],
        text=text,
    )


def run_time_of(cache: Cache, job: JobRecord, at: Millis) -> RunTime | None:
    """Return what the scheduler expects of a job that waits or runs, and what that rests on."""
    prediction = cache.run_times.predict(job, at) if cache.policy.switches.learned_run_times else None
    if prediction is None or not (job.waits or job.allocated_count):
        return None
    since, declared = cache.run_times.started(job), cache.run_times.profile(job).declared
    like = _in_words(prediction.like) if prediction.like else ""
    runs = some_of([lasting(run) for run in prediction.runs])
    remaining = None if since is None else since + prediction.length - at
    text = f"Expected to run for {lasting(prediction.length)}"
    text += "" if remaining is None else f" in all, so for {lasting(remaining)} more"
    if prediction.basis == "declared":
        text += ", as it declares."
    elif prediction.basis == "guess":
        text += ". That is a guess from how long it has run, as no job like it has ended."
    elif prediction.basis == "overrun":
        text += f". It has outlasted all {like}; the longest of them ran for {runs}."
    else:
        longer = "" if since is None else " that lasted longer than it has so far"
        text += f", judging by the latest {like}{longer}: {runs}."
        text += "" if declared is None else f" It declares {lasting(declared)} at most."
    return RunTime(
        seconds=seconds(prediction.length),
        remaining=None if remaining is None else seconds(remaining),
        declared=None if declared is None else seconds(declared),
        basis=prediction.basis,
        like=like,
        runs=[seconds(run) for run in prediction.runs],
        text=text,
    )


def _in_words(like: JobProfile) -> str:
    """Describe the similar jobs, as in `jobs named train-* in namespace vision with the same image and size`."""
    traits = {"image": like.images, "size": like.pods, "declared time": like.declared is not None}
    same = [trait for trait, shared in traits.items() if shared]
    named = f" named {like.family.rpartition('/')[2]}" if like.family else ""
    place = f" in namespace {like.namespace}" if like.namespace else " in any namespace"
    return f"jobs{named}{place}" + (f" with the same {' and '.join(same)}" if same else "")
