"""`tephra events`."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated, get_args

import msgspec
import typer

from ...events.batch import PodGroup
from ...events.cluster import Node, NodeUsage
from ...events.commands import Command
from ...events.devices import ResourceClaim, ResourceSlice
from ...events.encoding import read_entries, snapshot_before
from ...events.errors import BadInput, suggest
from ...events.events import (
    CONFIG,
    OUTCOME,
    SESSION,
    SNAPSHOT,
    USAGE,
    WRITER,
    Announced,
    Answered,
    Changed,
    Configured,
    Decided,
    Deleted,
    Entry,
    Event,
    FoundUnreadable,
    Listed,
    Snapshot,
    UsageTotals,
)
from ...events.log import DamagedLog, EventLog, Overtaken
from ...events.objects import KINDS, AnyObject
from ...events.pods import Pod
from ...events.resources import format_resources
from ...events.storage import PVC
from ...events.time import SECOND, Millis, format_instant
from ...events.wording import describe, describe_command, describe_devices
from ..query.times import TIME_HELP
from .event_filter import ObjectFilter
from .options import Format, LogAccess, Output, Source, TokenFile, with_log_access
from .terminal import counted, flush, print_json, say, warn
from .times import instant_in, warn_if_outside

_COMMANDS = tuple(command.type for command in get_args(Command))
_KINDS = (*KINDS, SESSION, OUTCOME, CONFIG, WRITER, SNAPSHOT, USAGE, *_COMMANDS)


@dataclass(frozen=True)
class _Selection:
    subject: ObjectFilter | None
    kinds: Collection[str]
    since: Millis | None
    until: Millis | None


@with_log_access
def events(
    log: Source,
    subject: Annotated[
        str | None,
        typer.Option(
            "--object",
            metavar="OBJECT",
            help="Only what concerns pod/NS/NAME, job/NS/NAME, claim/NS/NAME, node/NAME, queue/NAME or the "
            "like. A name may be a glob.",
        ),
    ] = None,
    kinds: Annotated[
        list[str] | None,
        typer.Option("--kind", metavar="KIND", help=f"Only these, comma-separated: {', '.join(_KINDS)}."),
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help=f"From {TIME_HELP}.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Up to and including this time.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for new events until Ctrl-C.")] = False,
    token_file: TokenFile = None,
    output: Output = Format.TEXT,
    *,
    access: LogAccess,
) -> None:
    """Print what the scheduler saw and decided, oldest first.

    Each line starts with the time and the position in the log. JSON is one event a line. A snapshot repeats
    what is known, so its objects are left out unless it opens the log or --kind names it.
    --since begins at the snapshot before that time, and so passes older damage. A time such as -10m counts
    back from the log's last entry, even while a daemon writes it.

    Examples:
      tephra events run.db --object job/default/train
      tephra events http://127.0.0.1:8080 --kind evict --since 2025-06-24 --until 2025-06-25
      tephra events run.db --kind session --since -10m --follow
    """
    wanted = _known_kinds(kinds or [])
    about = None if subject is None else ObjectFilter(subject)
    show = _print_as_json if output is Format.JSON else _print_as_text

    async def print_all() -> None:
        async with access.read(log, token_file) as opened:
            start = None if since is None else await instant_in(opened, since, "--since")
            end = None if until is None else await instant_in(opened, until, "--until")
            if not follow:
                await warn_if_outside(opened, start, end)
            async for entry in _select(opened, _Selection(about, wanted, start, end), follow):
                for event in entry.events:
                    show(entry, event)
                if follow:
                    flush()

    asyncio.run(print_all())


def _known_kinds(written: list[str]) -> set[str]:
    kinds = {kind.strip().lower() for each in written for kind in each.split(",")}
    for kind in sorted(kinds.difference(_KINDS)):
        hint = suggest(kind, _KINDS) or f"; there are {', '.join(_KINDS)}"
        raise BadInput(f"no kind {kind!r}{hint}", "--kind")
    return kinds


async def _select(log: EventLog, selection: _Selection, follow: bool) -> AsyncIterator[Entry]:
    async for entry, opening in _read(log, selection, follow):
        if selection.until is not None and entry.at > selection.until:
            return
        found = entry.events
        if entry.kind == SNAPSHOT and not opening and SNAPSHOT not in selection.kinds:
            found = found[:1]
        if selection.subject:
            found = [kept for event in found if (kept := selection.subject.keep(event)) is not None]
        if selection.kinds and entry.kind not in selection.kinds:
            found = list(_commands_among(found, selection.kinds))
        if found and (selection.since is None or entry.at >= selection.since):
            yield msgspec.structs.replace(entry, events=found)
    if selection.subject:
        selection.subject.check_found()


def _commands_among(events: Iterable[Event], kinds: Collection[str]) -> Iterator[Event]:
    """Yield the part of each session that has commands of these kinds, and each refusal of such a command."""
    for event in events:
        if isinstance(event, Decided):
            if commands := tuple(command for command in event.commands if command.type in kinds):
                yield msgspec.structs.replace(event, commands=commands, job_states=())
        elif isinstance(event, Answered) and event.type in kinds and event.result == "refused":
            yield event


async def _read(log: EventLog, selection: _Selection, follow: bool) -> AsyncIterator[tuple[Entry, bool]]:
    """Each entry, and whether reading began with it."""
    snapshot = None if selection.since is None else await snapshot_before(log, selection.since)
    # An object's filter learns from all that came before, so it skips ahead only where it must.
    start = None if selection.subject else snapshot
    while True:
        opening = True
        try:
            async for entry in read_entries(log, start, follow):
                yield entry, opening
                opening = False
            return
        except Overtaken as overtaken:
            warn([overtaken.cause])
            start = overtaken.first
        except DamagedLog as damage:
            if snapshot is None or start == snapshot or damage.position >= snapshot:
                raise
            start = snapshot


def _time(instant: Millis) -> str:
    return f"{format_instant(instant).removesuffix('Z')}.{instant % SECOND:03}Z"


def _print_as_json(entry: Entry, event: Event) -> None:
    heading = {"position": entry.position, "at": entry.at, "time": _time(entry.at), "kind": entry.kind}
    print_json(heading | msgspec.to_builtins(event), one_line=True)


def _print_as_text(entry: Entry, event: Event) -> None:
    heading = f"{_time(entry.at)} {entry.position:>7}  {entry.kind:<13} "
    say(*(heading + line for line in (_session_lines(event) if isinstance(event, Decided) else [_line(event)])))


def _session_lines(decided: Decided) -> Iterator[str]:
    yield from map(describe_command, decided.commands)
    for job_state in decided.job_states:
        yield (
            f"{job_state.job} waits: {describe(job_state.reason)}"
            if job_state.reason
            else f"{job_state.job} waits no more"
        )


def _line(event: Event) -> str:
    match event:
        case Changed(object=changed):
            return f"{changed.key} {_state(changed)}".rstrip()
        case Deleted():
            return f"{event.key} deleted"
        case FoundUnreadable():
            return f"{event.key} cannot be read: {event.cause}"
        case Listed():
            return "(not served by this cluster)" if event.absent else "(all listed)"
        case Configured(policy=policy):
            tiers = (" ".join(plugin.name for plugin in tier) for tier in policy.tiers)
            return f"actions: {' '.join(policy.actions)}; plugins: {' | '.join(tiers)}"
        case Answered():
            return f"{event.type} {event.uid} {event.result}" + (f": {event.detail}" if event.detail else "")
        case Announced():
            return f"{event.writer} took over, epoch {event.epoch}" + (f": {event.cause}" if event.cause else "")
        case UsageTotals():
            return f"the usage totals of {counted(len(event.days), 'day')}"
    return f"the whole state, epoch {event.epoch}" if isinstance(event, Snapshot) else ""


def _state(changed: AnyObject) -> str:
    match changed:
        case Pod():
            phase = "Terminating" if changed.terminating else changed.phase
            return f"{phase} on {changed.node}" if changed.node else phase
        case PodGroup():
            return f"{changed.phase}, minimum {changed.min_member}, queue {changed.queue or '(default)'}"
        case PVC():
            return f"{changed.phase} for {changed.selected_node}" if changed.selected_node else changed.phase
        case Node():
            state = ("Ready" if changed.ready else "NotReady") + (", cordoned" if changed.cordoned else "")
            return f"{state}, {format_resources(changed.allocatable)}"
        case NodeUsage():
            return f"{changed.cpu}% of cpu and {changed.memory}% of memory in use"
        case ResourceSlice():
            return f"{counted(len(changed.devices), 'device')} of pool {changed.pool}, generation {changed.generation}"
        case ResourceClaim() if changed.allocation:
            return f"{describe_devices(changed.allocation)}, for {counted(len(changed.consumers), 'consumer')}"
    return ""
