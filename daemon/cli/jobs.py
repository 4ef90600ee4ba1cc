"""`tephra jobs`."""

from datetime import datetime
from typing import Annotated

import typer

from ..query.answers.jobs import JobForecast, JobPage, JobRow, JobStage, Outcome
from ..query.answers.log import LogInfo
from ..query.figures import format_numbers, some_of, span
from ..query.questions import PAGE, JobOptions
from .asking import NOTHING, At, Namespace, Queue, Since, Until, ask, clock, when
from .options import Format, LogAccess, Output, Source, TokenFile, with_log_access
from .terminal import counted, print_json, print_table, say

_OPTIONAL = ("starts in", "ran", "ended", "outcome", "evicted", "not ready")
"""Columns that are left out where no job has a value."""


@with_log_access
def jobs(
    log: Source,
    access: LogAccess,
    at: At = None,
    search: Annotated[
        str, typer.Option("--search", metavar="TEXT", help="Only jobs whose name, owner or queue has this text.")
    ] = "",
    queue: Queue = "",
    namespace: Namespace = "",
    state: Annotated[JobStage | None, typer.Option("--state", help="Only jobs in this state.")] = None,
    since: Since = None,
    until: Until = None,
    outcome: Annotated[Outcome | None, typer.Option("--outcome", help="Only jobs with this outcome.")] = None,
    evicted: Annotated[bool, typer.Option("--evicted", help="Only jobs that lost pods to an eviction.")] = False,
    limit: Annotated[int, typer.Option("--limit", metavar="N", help="Show at most this many jobs.")] = PAGE,
    offset: Annotated[int, typer.Option("--offset", metavar="N", help="Skip this many jobs first.")] = 0,
    token_file: TokenFile = None,
    output: Output = Format.TEXT,
) -> None:
    """List jobs: those that wait, longest first and each with its reason; then those that run or have ended.

    --since and --until keep the jobs that existed in that period. With --outcome a job must have ended in it,
    and with --evicted it must have lost pods in it.

    Examples:
      tephra jobs tephra.db --state waiting
      tephra jobs tephra.db --queue research --at -2h
      tephra jobs tephra.db --since 2025-06-24 --until 2025-06-25 --outcome failed
    """
    options = JobOptions(search=search, queue=queue, namespace=namespace, state=state, offset=offset, limit=limit)
    options.update({"since": since, "until": until, "outcome": outcome, "evicted": evicted})
    page, info = ask(log, token_file, access, lambda questions: questions.jobs(at, **options))
    if output is Format.JSON:
        print_json(page)
    else:
        _print_page(page, info)


def _print_page(page: JobPage, info: LogInfo) -> None:
    say(f"{counted(page.total, 'job')} at {when(page.at, info)}")
    rows = [_cells(job, page.at) for job in page.jobs]
    if rows:
        headers = [name for name in rows[0] if name not in _OPTIONAL or any(row[name] for row in rows)]
        say("")
        print_table(headers, [[row[name] or NOTHING for name in headers] for row in rows])
    if (rest := page.total - (shown := page.offset + len(rows))) > 0:
        say(f"... and {rest:,} more; go on with --offset {shown}")


def _starts_in(forecast: JobForecast | None, at: datetime) -> str:
    if forecast is None or forecast.start is None:
        return forecast.outlook if forecast else ""
    return span((forecast.start - at).total_seconds()) + (" (a guess)" if forecast.outlook == "guessed" else "")


def _cells(job: JobRow, at: datetime) -> dict[str, str]:
    amounts = job.size if job.ended else job.wanted if job.state == "waiting" else job.allocated
    return {
        "job": f"{job.namespace}/{job.name}",
        "queue": job.queue,
        "state": job.state,
        "waited": span(job.waited if job.state == "waiting" else job.total_waited),
        "ran": span(job.ran) if job.started else "",
        "ended": clock(job.ended) if job.ended else "",
        "outcome": job.outcome,
        "evicted": counted(job.evictions, "pod") if job.evictions else "",
        "not ready": some_of(job.not_ready),
        "in line": str(job.place or ""),
        "starts in": _starts_in(job.forecast, at),
        "wants or holds": format_numbers(amounts),
        "waits because": job.reason,
    }
