"""An explanation on one screen: the verdict, and then the evidence under short labels."""

import os
import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from ..query.answers.explanation import Explanation, Holder, Placement
from ..query.answers.log import LogInfo
from ..query.answers.queues import QueueRow
from ..query.figures import counted, format_number, format_numbers, some_of, span, used_of_total
from .asking import NOTHING, clock, when
from .terminal import harmless, say

_WIDEST, _NARROWEST = 110, 50
_LABEL = 11
_ROWS, _MOMENTS = 5, 8


def print_explanation(answer: Explanation, info: LogInfo, everything: bool = False) -> None:
    """In a pipe nothing is wrapped unless $COLUMNS is set, so that a line can be searched for."""
    rows, moments = (sys.maxsize, sys.maxsize) if everything else (_ROWS, _MOMENTS)
    say(f"{answer.subject} at {when(answer.at, info)}", *_wrapped(answer.reason, "", 0), "")
    sections = (
        ("Fit", [answer.fit.text] if answer.fit else []),
        ("Note", answer.notes),
        ("Revert", [answer.revert.text] if answer.revert else []),
        ("Eviction", [answer.eviction.text] if answer.eviction else []),
        ("Job", _job(answer)),
        ("Forecast", [answer.job.forecast.text] if answer.job and answer.job.forecast else []),
        ("Run time", [answer.run_time.text] if answer.run_time else []),
        ("Attempts", _capped(_attempts(answer), rows) if everything or answer.state != "waiting" else []),
        ("Queue", _queues(answer)),
        ("Waiting", _line(answer, rows)),
        ("Nodes", _nodes(answer, rows)),
        ("Refuses", [f"It {each.phrase}: {', '.join(each.jobs)}" for each in answer.refuses if everything]),
        ("Idle", _idle(answer)),
        ("Held by", _capped([_holder(h, answer) for h in answer.holders], rows, answer.more_holders)),
        ("No victim", [f"{each.action}: {each.why}".removeprefix(": ") for each in answer.no_eviction]),
        ("Reserved", _capped([held.text for held in answer.set_aside], rows)),
        ("Placement", _placement(answer.placement, answer.reason) if answer.placement else []),
        ("Pods", _pods(answer, everything)),
        ("Same name", _namesakes(answer, everything)),
        ("History", _history(answer, moments)),
    )
    for label, lines in sections:
        for index, line in enumerate(lines):
            hanging = line.index("  ") + 2 if label == "History" and "  " in line else 2
            say(*_wrapped(line, f"{'' if index else label:<{_LABEL}}", _LABEL + hanging))


def _wrapped(text: str, label: str, indent: int) -> list[str]:
    if not sys.stdout.isatty() and "COLUMNS" not in os.environ:
        return [label + text]
    width = max(min(shutil.get_terminal_size().columns, _WIDEST), _NARROWEST)
    return textwrap.wrap(
        harmless(text),
        width,
        initial_indent=label,
        subsequent_indent=" " * indent,
        break_on_hyphens=False,
        break_long_words=False,
    )


def _capped(lines: Sequence[str], most: int, more: int = 0) -> list[str]:
    rest = max(len(lines) - most, 0) + more
    return [*lines[:most], *([f"and {rest:,} more"] if rest else [])]


def _job(answer: Explanation) -> Iterator[str]:
    if job := answer.job:
        parts = [job.subject] if job.subject != answer.subject else [f"created by {job.owner}"] if job.owner else []
        parts += [job.phase, *([f"queue {job.queue}"] if job.queue else [])]
        if (wait := answer.wait) and wait.place:
            parts.append(f"number {wait.place:,} of {wait.line_length:,} in line")
        if job.ended:
            parts.append(f"{counted(job.pods, 'pod')}, {format_numbers(job.size) or 'no resources'}")
        elif job.min_member > 1:
            parts.append(f"{counted(job.placed, 'pod')} placed of the {job.min_member} that it needs")
        yield ", ".join(parts) + (f"; wants {format_numbers(job.wanted)}" if job.wanted else "")


def _attempts(answer: Explanation) -> list[str]:
    """The verdict tells all of a single attempt."""
    lines = []
    for number, each in enumerate(answer.attempts, 1):
        end = each.ended or answer.at
        line = f"{number}. waited {span(((each.started or end) - each.queued).total_seconds())}"
        if each.started:
            line += f", ran {span((end - each.started).total_seconds())} on {some_of(each.nodes)}"
        lines.append(f"{line}, {each.outcome} at {clock(each.ended)}" if each.ended else f"{line} so far")
    return lines[::-1] if len(lines) > 1 else []


def _queues(answer: Explanation) -> Iterator[str]:
    """An ancestor that limits nothing and deserves nothing says nothing."""
    wanted = answer.job.wanted or answer.job.allocated if answer.job else {}
    for index, queue in enumerate(answer.queues):
        names = [name for name in {**wanted, **queue.used, **queue.wanted} if not wanted or name in wanted]
        if index == 0 or queue.limit or queue.deserved:
            share = (
                f" (share {queue.share.value:.2f}, set by {queue.share.resource})"
                if queue.share and queue.share.resource
                else ""
            )
            yield f"{queue.name}{share}: {'; '.join(_use(queue, name) for name in names) or 'uses nothing'}"


def _use(queue: QueueRow, resource: str) -> str:
    figures = {"of": queue.limit, "promised": queue.promised, "deserves": queue.deserved}
    shown = {
        word: format_number(resource, amounts[resource]) for word, amounts in figures.items() if resource in amounts
    }
    limit = f" of {shown.pop('of')}" if "of" in shown else ""
    rest = "".join(f", {word} {amount}" for word, amount in shown.items())
    return f"{resource} {format_number(resource, queue.used.get(resource, 0))}{limit} used{rest}"


def _line(answer: Explanation, most: int) -> list[str]:
    jobs = answer.queues[0].line if answer.queues else []
    lines = [f"{job.place}. {job.subject}, {span(job.waited)}: {job.reason or job.state}" for job in jobs]
    return _capped(lines, most, max(answer.queues[0].waiting - len(lines), 0)) if lines else []


def _nodes(answer: Explanation, most: int) -> list[str]:
    lines = []
    for group in answer.nodes:
        which = f"{group.nearest}: " if group.nearest else ""
        figures = f" ({which}{group.numbers})" if group.numbers else ""
        names = some_of(group.examples, group.count, 3 if most == _ROWS else most)
        lines.append(f"{group.count:,} {group.phrase}: {names}{figures}")
    return _capped(lines, most + 1)


def _idle(answer: Explanation) -> Iterator[str]:
    for each in answer.resources:
        for part in each.parts:
            yield f"{format_number(each.resource, part.amount)} {each.resource}: {part.text}"


def _holder(holder: Holder, answer: Explanation) -> str:
    how = "promised to it when it was admitted" if holder.how == "promised" else holder.how
    where = f" on {', '.join(holder.nodes)}" if holder.nodes and holder.pods <= 3 else ""
    since = f" for {span((answer.at - holder.since).total_seconds())}" if holder.since else ""
    ends = f", declared to end at {clock(holder.ends)}" if holder.ends else ""
    queue = f" (queue {holder.queue})" if holder.queue else ""
    pods = f" in {counted(holder.pods, 'pod')}" if holder.pods > 1 else ""
    amounts = format_numbers(holder.amounts) or "no resources"
    return f"{holder.subject}{queue}: {amounts}{pods}, {how}{where}{since}{ends}"


def _placement(placement: Placement, verdict: str) -> Iterator[str]:
    if placement.text[1:] not in verdict:
        yield placement.text
    if placement.runner_up and placement.scores:
        table = [("score", placement.node, placement.runner_up)]
        table += ((score.name, f"{score.node:g}", f"{score.runner_up:g}") for score in placement.scores)
        yield from _side_by_side(table)
        fills = (placement.node_fills, placement.runner_up_fills)
        own, rival = ({fill.resource: used_of_total(fill) for fill in each} for each in fills)
        table = [("in use with the pod", placement.node, placement.runner_up)]
        table += ((name, own.get(name, NOTHING), rival.get(name, NOTHING)) for name in own | rival)
        yield from _side_by_side(table)


def _side_by_side(table: Sequence[tuple[str, str, str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for name, own, rival in table:
        yield f"{name:<{widths[0]}}  {own:>{widths[1]}}  {rival:>{widths[2]}}"


def _pods(answer: Explanation, everything: bool) -> list[str]:
    if everything or (len(answer.pods) <= 1 and not answer.more_pods):
        lines = [f"{pod.subject}: {pod.state}{f' on {pod.node}' if pod.node else ''}" for pod in answer.pods]
        return _capped(lines, len(lines), answer.more_pods)
    tally = ", ".join(f"{count} {state}" for state, count in Counter(p.state for p in answer.pods).items())
    more = f" and {answer.more_pods:,} more" if answer.more_pods else ""
    return [f"{tally}{more}, such as {answer.pods[0].subject}"]


def _namesakes(answer: Explanation, everything: bool) -> list[str]:
    lines = [
        f"--uid {each.uid}: created {clock(each.created)}"
        + (f", deleted {clock(each.deleted)}" if each.deleted else "")
        for each in reversed(answer.namesakes)
    ]
    return _capped(lines, len(lines) if everything else 2)


def _history(answer: Explanation, most: int) -> Iterator[str]:
    shown = answer.timeline[-most:]
    if earlier := answer.earlier_moments + len(answer.timeline) - len(shown):
        yield f"({earlier:,} earlier{'; --all shows more' if len(shown) < len(answer.timeline) else ''})"
    same_day = all(moment.at.date() == answer.at.date() for moment in shown)
    for moment in shown:
        yield f"{f'{moment.at:%H:%M:%S}' if same_day else clock(moment.at)}  {moment.text}"
