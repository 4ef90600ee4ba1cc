"""`tephra usage`."""

import csv
import io
from typing import Annotated, Literal

import typer

from ...events.quantity import counts_bytes
from ..query.answers import Grouping, LogInfo, Usage
from ..query.times import TIME_HELP
from .asking import LONG_QUIET, Source, TokenFile, ask, clock, span
from .options import LogAccess, with_log_access
from .terminal import harmless, print_json, print_table, say, warn, write

_GIB = 1024**3
_FORMULA_SIGNS = ("=", "+", "-", "@")


@with_log_access
def usage(
    log: Source,
    access: LogAccess,
    since: Annotated[str | None, typer.Option("--since", metavar="TIME", help=f"From {TIME_HELP}.")] = None,
    until: Annotated[str | None, typer.Option("--until", metavar="TIME", help="Up to such a time.")] = None,
    by: Annotated[Grouping, typer.Option("--by", help="What to add up by.")] = "both",
    token_file: TokenFile = None,
    output: Annotated[
        Literal["text", "json", "csv"], typer.Option("--output", "-o", help="JSON and CSV go alone to stdout.")
    ] = "text",
) -> None:
    """Add up resource-hours by queue and namespace, with those borrowed and those lost to eviction.

    Examples:
      tephra usage tephra.db --since -7d --by queue
      tephra usage tephra.db --output csv
    """
    answer, info = ask(log, token_file, access, lambda questions: questions.usage(since, until, by=by))
    warn(_doubts(answer, info, until))
    if output == "json":
        print_json(answer)
    elif output == "csv":
        write(_as_csv(answer))
    else:
        _print_usage(answer, by)


def _doubts(answer: Usage, info: LogInfo, until: str | None) -> list[str]:
    quiet = ((answer.until if until else info.end) - info.last_entry).total_seconds()
    if info.liveness != "unknown" or quiet < LONG_QUIET:
        return []
    doubt = f"the log's last entry is at {clock(info.last_entry)}, and its daemon may be idle or gone"
    if until:
        return [f"{doubt}; pods that ran then are counted for {span(quiet)} more"]
    return [f"{doubt}; the {span(quiet)} since are left out, unless you give --until -0s"]


def _print_usage(answer: Usage, by: Grouping) -> None:
    length = span((answer.until - answer.since).total_seconds())
    say(f"Resource-hours from {clock(answer.since)} to {clock(answer.until)} ({length})", "")
    names = [name for name in ("queue", "namespace") if by in (name, "both")]
    rows = []
    for row in answer.rows:
        unit, label = (_GIB, f"{row.resource} (Gi)") if counts_bytes(row.resource) else (1, row.resource)
        hours = (f"{each / unit:,.2f}" for each in (row.used, row.borrowed, row.lost))
        rows.append((*(getattr(row, name) for name in names), label, *hours))
    if rows:
        print_table((*names, "resource", "used", "borrowed", "lost to eviction"), rows)
    else:
        say("No pod of any queue ran.")


def _as_csv(answer: Usage) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_MINIMAL)
    writer.writerow(("queue", "namespace", "resource", "used", "borrowed", "lost"))
    for row in answer.rows:
        names = map(_inert, (row.queue, row.namespace, row.resource))
        writer.writerow((*names, *(f"{hours:.6f}" for hours in (row.used, row.borrowed, row.lost))))
    return text.getvalue()


def _inert(name: str) -> str:
    """A spreadsheet takes a cell for text if it opens with an apostrophe."""
    name = harmless(name)
    return f"'{name}" if name.lstrip().startswith(_FORMULA_SIGNS) else name
