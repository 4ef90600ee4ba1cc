"""`tephra usage`."""

import csv
import io
from collections.abc import Iterator
from typing import Annotated, Literal

import typer

from ...events.quantity import counts_bytes
from ...projections.usage import gpus_in, is_gpu
from ..query.answers.log import LogInfo
from ..query.answers.usage import Usage, UsageGroup
from ..query.figures import span
from ..query.questions import GROUPINGS, Grouping
from .asking import LONG_QUIET, Namespace, Queue, Since, Until, ask, clock
from .options import LogAccess, Source, TokenFile, with_log_access
from .terminal import harmless, print_json, print_table, say, warn, write

_GIB = 1024**3
_FORMULA_SIGNS = ("=", "+", "-", "@")


@with_log_access
def usage(
    log: Source,
    access: LogAccess,
    since: Since = None,
    until: Until = None,
    by: Annotated[
        str, typer.Option("--by", metavar="WHAT", help=f"Group by {GROUPINGS}, or by several separated by commas.")
    ] = "both",
    queue: Queue = "",
    namespace: Namespace = "",
    token_file: TokenFile = None,
    output: Annotated[
        Literal["text", "json", "csv"],
        typer.Option("--output", "-o", help="With json or csv, nothing else is written to stdout."),
    ] = "text",
) -> None:
    """Add up resource-hours for any period, with those borrowed and those lost to eviction.

    By queue, each queue includes those beneath it. Before the log's start, whole days are counted. See
    docs/billing.md.

    Examples:
      tephra usage tephra.db --since -7d --by queue
      tephra usage tephra.db --since 2025-04-01 --until 2025-07-01 --by label:team,model --output csv
    """
    answer, info = ask(
        log,
        token_file,
        access,
        lambda questions: questions.usage(since, until, by=by, queue=queue, namespace=namespace),
    )
    warn([*answer.notes, *_doubts(answer, info, until)])
    if output == "json":
        print_json(answer)
    elif output == "csv":
        write(_as_csv(answer, by))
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


def _print_usage(answer: Usage, by: str) -> None:
    length = span((answer.until - answer.since).total_seconds())
    say(f"Resource-hours from {clock(answer.since)} to {clock(answer.until)} ({length})", "")
    if not answer.rows:
        say("No pod of any queue ran.")
        return
    columns, rows = Grouping.parse(by).fields, list[tuple[str, ...]]()
    for group in answer.groups:
        names = ["  " * group.depth + (getattr(group, column) or "(none)") for column in columns]
        rows += ((*names, *cells) for cells in _hours(group))
    if answer.total:
        rows += (("total", *[""] * (len(columns) - 1), *cells) for cells in _hours(answer.total))
    print_table((*columns, "resource", "used", "borrowed", "lost to eviction"), rows)


def _hours(group: UsageGroup) -> Iterator[tuple[str, ...]]:
    figures = (group.used, group.borrowed, group.lost)
    if group.gpu_hours > max((hours for name, hours in group.used.items() if is_gpu(name)), default=0):
        yield ("all GPUs", *(f"{gpus_in(each):,.2f}" for each in figures))
    for resource in group.used:
        unit, label = (_GIB, f"{resource} (Gi)") if counts_bytes(resource) else (1, resource)
        yield (label, *(f"{each.get(resource, 0) / unit:,.2f}" for each in figures))


def _as_csv(answer: Usage, by: str) -> str:
    """Each hour is in one row, with no subtotals, so that a spreadsheet can add them up."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_MINIMAL)
    columns = list(dict.fromkeys(("queue", "namespace", *Grouping.parse(by).fields, "resource")))
    writer.writerow((*columns, "used", "borrowed", "lost"))
    for row in answer.rows:
        names = (_inert(getattr(row, column)) for column in columns)
        writer.writerow((*names, *(f"{hours:.6f}" for hours in (row.used, row.borrowed, row.lost))))
    return text.getvalue()


def _inert(name: str) -> str:
    """A spreadsheet takes a cell for text if it opens with an apostrophe."""
    name = harmless(name)
    return f"'{name}" if name.lstrip().startswith(_FORMULA_SIGNS) else name
