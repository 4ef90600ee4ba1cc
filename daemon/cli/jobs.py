"""`tephra jobs`."""

from typing import Annotated

import typer

from ..query.answers import JobPage, JobState, LogInfo
from ..query.figures import format_numbers
from ..query.questions import PAGE
from .asking import NOTHING, At, Source, TokenFile, ask, span, when
from .options import Format, LogAccess, Output, with_log_access
from .terminal import counted, print_json, print_table, say


@with_log_access
def jobs(
    log: Source,
    access: LogAccess,
    at: At = None,
    search: Annotated[str, typer.Option("--search", metavar="TEXT", help="Part of a name, an owner or a queue.")] = "",
    queue: Annotated[str, typer.Option("--queue", metavar="NAME", help="This queue and those beneath it.")] = "",
    namespace: Annotated[str, typer.Option("--namespace", "-n", metavar="NAME", help="Only this namespace.")] = "",
    state: Annotated[JobState | None, typer.Option("--state", help="Only jobs in this state.")] = None,
    limit: Annotated[int, typer.Option("--limit", metavar="N", help="Show at most so many.")] = PAGE,
    offset: Annotated[int, typer.Option("--offset", metavar="N", help="Leave out so many first.")] = 0,
    token_file: TokenFile = None,
    output: Output = Format.TEXT,
) -> None:
    """List jobs: those that wait, longest first and each with its reason; then those that run or have ended.

    Examples:
      tephra jobs tephra.db --state waiting
      tephra jobs tephra.db --queue research --at -2h
    """
    page, info = ask(
        log,
        token_file,
        access,
        lambda questions: questions.jobs(
            at, search=search, queue=queue, namespace=namespace, state=state, offset=offset, limit=limit
        ),
    )
    if output is Format.JSON:
        print_json(page)
    else:
        _print_page(page, info)


def _print_page(page: JobPage, info: LogInfo) -> None:
    say(f"{counted(page.total, 'job')} at {when(page.at, info)}")
    rows = [
        (
            f"{job.namespace}/{job.name}",
            job.queue or NOTHING,
            job.state,
            span(job.waited),
            str(job.place or NOTHING),
            format_numbers(job.wanted if job.state == "waiting" else job.allocated) or NOTHING,
            job.reason or NOTHING,
        )
        for job in page.jobs
    ]
    if rows:
        say("")
        print_table(("job", "queue", "state", "waited", "place", "wants or holds", "waits because"), rows)
    if (rest := page.total - (shown := page.offset + len(rows))) > 0:
        say(f"... and {rest:,} more; go on with --offset {shown}")
