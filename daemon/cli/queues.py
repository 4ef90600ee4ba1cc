"""`tephra queues`."""

from collections.abc import Iterator
from typing import Annotated

import typer

from ..query.answers.queues import Idle, QueueRow, QueueTree
from ..query.figures import counted, format_number, format_numbers, span
from ..query.questions import Questions
from .asking import NOTHING, At, ask, when
from .options import Format, LogAccess, Output, Source, TokenFile, with_log_access
from .terminal import print_json, print_table, say

_AMOUNTS = ("guarantee", "deserved", "used", "borrowed", "limit", "wanted")
_MINUTE = "%Y-%m-%dT%H:%MZ"
_HEADERS = ("queue", "share", "running", "waiting", "resource", *_AMOUNTS)


@with_log_access
def queues(
    log: Source,
    access: LogAccess,
    at: At = None,
    line: Annotated[int, typer.Option("--line", metavar="N", help="Show this many waiting jobs of each queue.")] = 3,
    idle: Annotated[bool, typer.Option("--idle", help="Show the idle capacity, by cause, instead.")] = False,
    token_file: TokenFile = None,
    output: Output = Format.TEXT,
) -> None:
    """Show the queue tree, with each queue's share, its resources and its waiting jobs.

    SHARE is what a queue uses divided by what it is entitled to; the lowest is served first. BORROWED is its use
    beyond what it deserves, LIMIT the most that it may use, and WANTED what its waiting jobs ask for. See
    docs/queues.md.

    Examples:
      tephra queues tephra.db
      tephra queues tephra.db --idle --at 2025-06-30T03:12:00Z
    """

    async def question(questions: Questions) -> Idle | QueueTree:
        return await (questions.idle(at) if idle else questions.queues(at, line=line))

    answer, info = ask(log, token_file, access, question)
    if output is Format.JSON:
        print_json(answer)
    elif isinstance(answer, Idle):
        say(f"Idle on {counted(answer.nodes, 'node')} at {when(answer.at, info)}", "")
        print_table(("resource", "total", "used", "idle", "nodes", "because"), list(_idle_rows(answer)))
        if over := {each.resource: each.overcommitted for each in answer.resources if each.overcommitted}:
            say("", f"Pods also hold {format_numbers(over)} that their nodes no longer have.")
    else:
        say(f"Queues at {when(answer.at, info)}, dividing {format_numbers(answer.total) or 'nothing'}", "")
        _print_tree(answer)


def _print_tree(tree: QueueTree) -> None:
    print_table(_HEADERS, [row for queue in tree.queues for row in _queue_rows(queue)])
    if faults := [f"{queue.name}: {queue.fault}" for queue in tree.queues if queue.fault]:
        say("", *faults)
    _print_past_use(tree)
    if notes := [f"{queue.name}: {note}" for queue in tree.queues for note in queue.notes]:
        say("", *notes)
    waiting = [
        (queue.name, str(job.place), f"{job.namespace}/{job.name}", span(job.waited), job.reason or NOTHING)
        for queue in tree.queues
        for job in queue.line
    ]
    if waiting:
        say("")
        print_table(("queue", "in line", "job", "waited", "waits because"), waiting)


def _print_past_use(tree: QueueTree) -> None:
    """A table for each policy that remembers use, if it is on."""
    tables = {
        ("queue", "weight", "past share", "resource", "average", "recent hours"): _recent_rows,
        ("queue", "namespace", "resource", "recent hours", "used"): _namespace_rows,
        ("queue", "resource", "budget hours", "spent", "runs out", "renews"): _budget_rows,
    }
    for headers, rows_of in tables.items():
        if rows := [row for queue in tree.queues for row in rows_of(queue)]:
            say("")
            print_table(headers, rows)
    if warnings := [f"{queue.name}: {warning}" for queue in tree.queues for warning in queue.warnings]:
        say("", *warnings)


def _recent_rows(queue: QueueRow) -> Iterator[tuple[str, ...]]:
    if recent := queue.recent_use:
        head = ("  " * queue.depth + queue.name, str(queue.weight), f"{recent.share:.2f}")
        for resource in recent.hours or [NOTHING]:
            figures = (format_number(resource, each.get(resource, 0)) for each in (recent.average, recent.hours))
            yield (*head, resource, *figures)
            head = ("", "", "")


def _namespace_rows(queue: QueueRow) -> Iterator[tuple[str, ...]]:
    for each in queue.namespaces:
        figures = (format_number(each.resource, number) for number in (each.hours, each.used))
        yield (queue.name, each.namespace, each.resource, *figures)


def _budget_rows(queue: QueueRow) -> Iterator[tuple[str, ...]]:
    if budget := queue.budget:
        runs_out = f"{budget.runs_out:{_MINUTE}}" if budget.runs_out else "spent" if budget.is_spent else NOTHING
        for resource, hours in budget.hours.items():
            figures = (
                f"{format_number(resource, hours)} per {budget.period}",
                format_number(resource, budget.spent[resource]),
            )
            yield (queue.name, resource, *figures, runs_out, f"{budget.renews:{_MINUTE}}")


def _queue_rows(queue: QueueRow) -> Iterator[tuple[str, ...]]:
    """One row for each resource that the queue uses, wants or has a claim to."""
    share = queue.share
    shown = NOTHING
    if share and share.resource:
        numerator, divisor = (format_number(share.resource, n) for n in (share.numerator, share.divisor))
        shown = f"{share.value:.2f} = {numerator}/{divisor} {share.resource}"
    head = ("  " * queue.depth + queue.name, shown, f"{queue.running:,}", f"{queue.waiting:,}")
    columns = [getattr(queue, name) for name in _AMOUNTS]
    for resource in {**queue.used, **queue.wanted, **queue.deserved, **queue.guarantee} or [NOTHING]:
        yield (*head, resource, *(format_number(resource, c[resource]) if resource in c else NOTHING for c in columns))
        head = ("", "", "", "")


def _idle_rows(idle: Idle) -> Iterator[tuple[str, ...]]:
    for each in idle.resources:
        head = (each.resource, format_number(each.resource, each.total), format_number(each.resource, each.used))
        if not each.parts:
            yield (*head, "0", NOTHING, NOTHING)
        for part in each.parts:
            yield (*head, format_number(each.resource, part.amount), f"{part.nodes:,}", part.text)
            head = ("", "", "")
