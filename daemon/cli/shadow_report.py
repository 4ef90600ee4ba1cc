"""`tephra shadow-report`."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

import typer

from ...adapters.logs import redact
from ...events.errors import BadInput
from .. import shadow
from ..collector import rare_collections
from .options import Format, LogAccess, LogAddress, Output, duration, with_log_access
from .terminal import counted, print_json, print_table, say
from .times import From, To, elapsed, window_of

_MOST_JOBS = 10
_HEADINGS = {
    "would-admit": "Tephra would have admitted {jobs} sooner",
    "would-not-admit": "Tephra would not yet have admitted {jobs}",
    "would-start": "Tephra would have started {pods} of {jobs} sooner",
    "would-wait": "Tephra would have kept {pods} of {jobs} waiting",
    "would-evict": "Tephra would have evicted {pods} of {jobs}",
    "would-not-evict": "Tephra would have spared {pods} of {jobs}",
}


@with_log_access
def shadow_report(
    log: LogAddress,
    start: From = None,
    end: To = None,
    tolerance: Annotated[
        str, typer.Option(metavar="DURATION", help="How much later the other scheduler may act, and still agree.")
    ] = "5s",
    output: Output = Format.TEXT,
    *,
    access: LogAccess,
) -> None:
    """Show where Tephra would have admitted, waited or evicted differently from the scheduler beside it.

    LOG is what `tephra run --shadow` recorded. Each decision is compared on the cluster as the other scheduler
    left it; `tephra whatif LOG` shows where Tephra's own would have led. See docs/shadow.md.

    Example:
      tephra shadow-report tephra.db --from -24h
    """
    grace = duration(tolerance, "--tolerance") or 0

    async def read() -> dict[str, Any]:
        async with access.open(log) as opened:
            window = await window_of(opened, log, start, end)
            try:
                return await shadow.shadow_report(opened, window, grace)
            except BadInput as error:
                raise BadInput(error.cause, error.place or redact(log)) from None

    with rare_collections():
        report = asyncio.run(read())
    if output is Format.JSON:
        print_json(report)
        return
    agreed = report["agreed"]
    say(
        f"Up to {elapsed(report['time'])}, the two schedulers agree on {counted(agreed['admit'], 'admission')}, "
        f"{counted(agreed['bind'], 'bind')} ({agreed['sameNode']:,} to the same node) "
        f"and {counted(agreed['evict'], 'eviction')}."
    )
    for kind in _HEADINGS:
        _print_kind(kind, [each for each in report["differences"] if each["kind"] == kind])
    if not report["differences"]:
        say("", "They differ nowhere.")
    for remark in _remarks(report):
        say("", remark)


def _print_kind(kind: str, differences: Sequence[Mapping[str, Any]]) -> None:
    if not differences:
        return
    pods = sum(len(each["pods"]) for each in differences)
    heading = _HEADINGS[kind].format(pods=counted(pods, "pod"), jobs=counted(len(differences), "job"))
    causes = Counter(each["cause"] for each in differences if each["cause"])
    tally = ", ".join(f"{count:,} {cause}" for cause, count in causes.most_common())
    say("", f"{heading} ({tally}):" if len(differences) > 1 and tally else f"{heading}:")
    ahead = kind in shadow.WOULD.values()
    rows = [
        (elapsed(each["at"]), each["job"], each["queue"], *([_followed(each)] if ahead else []), each["reason"])
        for each in differences
    ]
    print_table(("at", "job", "queue", *(("the other did", "decision") if ahead else ("because",))), rows, _MOST_JOBS)


def _followed(difference: Mapping[str, Any]) -> str:
    followed = difference["followedAt"]
    return "never" if followed is None else f"{elapsed(followed - difference['at'])} later"


def _remarks(report: Mapping[str, Any]) -> Iterator[str]:
    ours, unjudged = report["schedulerNames"], report["unjudged"]
    others = {name: count for name, count in report["podsByScheduler"].items() if name not in ours}
    if others and len(others) == len(report["podsByScheduler"]):
        yield (
            f"No pod names the scheduler {' or '.join(ours)}, so the shadow had nothing to decide. For the "
            f"{counted(max(others.values()), 'pod')} of {next(iter(others))}, record again with "
            f"`--scheduler-name {next(iter(others))}`."
        )
    if unjudged["tooQuick"]:
        yield f"Not compared: {counted(unjudged['tooQuick'], 'decision')} made on a state the shadow never saw."
    if unjudged["noGroup"]:
        yield (
            f"Not compared: {counted(unjudged['noGroup'], 'pod')} that nothing made a PodGroup for. "
            "`tephra whatif` plays each as a job of its own."
        )
