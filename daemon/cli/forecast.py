"""`tephra forecast`."""

import asyncio
from collections.abc import Sequence
from typing import Annotated

import typer

from ...adapters.fake import load_scenario
from ...events.errors import BadInput
from ...events.log import EventLog
from ...events.workload import Step
from ..collector import rare_collections
from ..forecast import Score, score_forecasts
from ..query.answers.jobs import Forecasts
from ..query.figures import some_of, span
from ..query.local import open_query
from ..window import Window
from .asking import NOTHING, At, clock
from .configuration import policy_of_text
from .options import Format, LogAccess, Output, Source, TokenFile, with_log_access
from .terminal import counted, print_json, print_table, progress_bar, say, warn
from .times import window_of

_MOST_MOMENTS = 100_000


@with_log_access
def forecast(
    log: Source,
    access: LogAccess,
    job: Annotated[str | None, typer.Argument(metavar="[job/NS/NAME]", help="Only this job.")] = None,
    at: At = None,
    submit: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Forecast the jobs in this file, as if they were submitted now."),
    ] = None,
    score: Annotated[bool, typer.Option("--score", help="Test past forecasts against what the log shows.")] = False,
    moments: Annotated[int, typer.Option(metavar="N", help="With --score: how many moments to forecast from.")] = 200,
    token_file: TokenFile = None,
    output: Output = Format.TEXT,
) -> None:
    """Say when each waiting job will start, or why it never will.

    It simulates the cluster forward from the log's state, with predicted run times and no new jobs. Each job gets an
    expected start, and a later time by which nine in ten such jobs have started. See docs/reservations.md.

    Examples:
      tephra forecast tephra.db
      tephra forecast tephra.db job/vision/train --at -2h
      tephra forecast tephra.db --submit job.yaml
      tephra forecast tephra.db --score
    """
    if sum(map(bool, (job, submit, score))) > 1:
        raise BadInput("give only one of a job, --submit and --score", "tephra forecast")
    if not 0 < moments <= _MOST_MOMENTS:
        raise BadInput(f"must be from 1 to {_MOST_MOMENTS:,}", "--moments")
    steps = _steps_in(submit or [])

    async def run() -> Forecasts | Score:
        async with access.read(log, token_file) as opened:
            if score:
                return await _score(opened, await window_of(opened, log, None, at), moments)
            with open_query(opened, log) as query:
                return await query.forecast(at, job, steps)

    try:
        with rare_collections():
            answer = asyncio.run(run())
    except BadInput as error:
        raise BadInput(error.cause, "--at") if error.place in ("at", "--to") else error from None
    if output is Format.JSON:
        print_json(answer)
    elif isinstance(answer, Score):
        _print_score(answer)
    else:
        _print_forecasts(answer, job, in_full=bool(job or submit))


def _steps_in(files: Sequence[str]) -> Sequence[Step]:
    if not files:
        return ()
    scenario = load_scenario(files, policy_of_text)
    warn(each for each in scenario.warnings if "PriorityClass" not in each and "never applied" not in each)
    if not scenario.workload.steps:
        raise BadInput("it has no Job, PodGroup or pod", "--submit")
    return scenario.workload.steps


async def _score(log: EventLog, window: Window, moments: int) -> Score:
    with progress_bar("Forecasting", window.end - window.start) as advance:
        return await score_forecasts(log, window, moments, lambda at: advance(at - window.start, ""))


def _print_forecasts(answer: Forecasts, job: str | None, *, in_full: bool) -> None:
    if not answer.jobs:
        say(f"{job} does not wait at {clock(answer.at)}." if job else f"No job waits at {clock(answer.at)}.")
        return
    if in_full:
        say(*(f"job/{name} at {clock(answer.at)}: {entry.text}" for name, entry in answer.jobs.items()))
        return
    rows: list[tuple[str, ...]] = []
    for name, entry in answer.jobs.items():
        if entry.start is None or entry.latest is None:
            rows.append((name, entry.outlook, NOTHING, entry.text))
        else:
            start = span(entry.start - answer.time) + (" (a guess)" if entry.outlook == "guessed" else "")
            awaited = some_of([subject.removeprefix("job/") for subject in entry.waits_for])
            rows.append((name, start, span(entry.latest - answer.time), awaited or NOTHING))
    say(f"{counted(len(rows), 'job')} waiting at {clock(answer.at)}", "")
    print_table(("job", "starts in", "9 in 10 within", "waits for"), rows)


def _print_score(score: Score) -> None:
    if score.median_error is None or score.baseline_median_error is None:
        say(f"No job that waited at any of {counted(score.moments, 'moment')} was seen to start as forecast.")
        return
    say(
        f"{counted(score.forecasts, 'forecast')} for waiting jobs, at {counted(score.moments, 'moment')}:",
        f"  started by the 9-in-10 time  {score.latest_held:.1%}",
        f"  median error                 {span(score.median_error)}",
        f"  error within ten minutes     {score.within_ten_minutes:.1%}",
        f'Guessing "as long again as it has waited" has a median error of {span(score.baseline_median_error)}.',
    )
    if score.unanswered:
        say(f"{counted(score.unanswered, 'job')} started for which the forecast had no time.")
