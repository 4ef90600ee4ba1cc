"""`tephra demo`."""

import asyncio
import shutil
import textwrap
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Annotated

import typer

from ...adapters.fake import parse_scenario
from ...adapters.logs import MemoryLog, redact
from ...events.errors import BadInput, suggest
from ...events.log import EventLog
from ...events.time import SECOND, format_duration
from ..config import DEFAULT_POLICY
from ..demo import DEFAULT_DEMO, DEMOS, Demo
from ..demo.timeline import Moment, timeline
from ..query.answers.explanation import Explanation
from ..query.answers.log import LogInfo
from ..query.local import open_query
from ..replay import Replay, replay
from ..simulate import Outcome, simulate
from .configuration import policy_of_text
from .explanation import print_explanation
from .options import Format, LogAccess, Output
from .replay import print_replay, replay_as_json
from .report import print_queues
from .terminal import Failed, print_json, say

_WIDEST = 110
_TIME_COLUMN = 10


@dataclass(frozen=True)
class _Showing:
    outcome: Outcome
    moments: list[Moment]
    replay: Replay
    explanation: Explanation
    info: LogInfo


def demo(
    name: Annotated[str, typer.Argument(metavar="[NAME]", help=f"One of {', '.join(DEMOS)}.")] = DEFAULT_DEMO,
    log: Annotated[
        str | None, typer.Option("--log", metavar="FILE", help="Keep the run's log in this new file.")
    ] = None,
    scenario: Annotated[
        bool, typer.Option("--scenario", help="Print the demo's YAML instead, as a start for your own.")
    ] = False,
    output: Output = Format.TEXT,
) -> None:
    """Play a bundled scenario on a fake cluster, tell what happened, replay its log, and explain it.

    Examples:
      tephra demo
      tephra demo reverted-volume-bind --log demo.db
    """
    if name not in DEMOS:
        raise BadInput(f"no demo {name!r}{suggest(name, DEMOS) or '; there are ' + ', '.join(DEMOS)}")
    chosen = DEMOS[name]
    if scenario:
        say(*chosen.scenario.splitlines())
        return
    showing = asyncio.run(_show(chosen, log, output))
    if showing.outcome.failures or showing.replay.divergences:
        raise Failed(f"the demo did not go as told: {(*showing.outcome.failures, 'its replay diverged')[0]}")
    if output is Format.TEXT:
        _suggest_more(chosen, log)


async def _show(chosen: Demo, path: str | None, output: Format) -> _Showing:
    opening = nullcontext(MemoryLog()) if path is None else LogAccess().open(path, "create", durable=False)
    async with opening as log:
        showing = await _play(chosen, log)
        if output is Format.JSON:
            print_json(_as_json(chosen, showing))
        else:
            _tell(chosen, showing)
            _explain(chosen, showing, path)
    return showing


async def _play(chosen: Demo, log: EventLog) -> _Showing:
    scenario = parse_scenario(chosen.scenario, chosen.file, policy_of_text)
    policy = scenario.policy or DEFAULT_POLICY
    outcome = await simulate(scenario.workload, policy, expectations=scenario.expectations, log=log)
    with open_query(log) as query:
        info = await query.info()
        explanation = await query.explain(chosen.subject, format_duration(chosen.at))
    return _Showing(outcome, await timeline(log, scenario.workload.start), await replay(log), explanation, info)


def _as_json(chosen: Demo, showing: _Showing) -> dict[str, object]:
    return {
        "name": chosen.name,
        "timeline": [{"at": moment.at / SECOND, "text": moment.text} for moment in showing.moments],
        "report": showing.outcome.report,
        "replay": replay_as_json(showing.replay),
        "explanation": showing.explanation,
    }


def _tell(chosen: Demo, showing: _Showing) -> None:
    say(f"{chosen.summary}.", "", *_wrapped(chosen.setting), "")
    previous = None
    for at, text in showing.moments:
        say(*_wrapped(text, f"{format_duration(at) if at != previous else '':>{_TIME_COLUMN - 2}}  "))
        previous = at
    if chosen.subject.startswith("queue/"):
        print_queues(showing.outcome.report)
    say("")
    print_replay(showing.replay)


def _explain(chosen: Demo, showing: _Showing, path: str | None) -> None:
    say("", f"$ tephra explain {redact(path or 'LOG')} {chosen.subject} --at {format_duration(chosen.at)}")
    print_explanation(showing.explanation, showing.info)
    say("", *_wrapped(chosen.why))


def _suggest_more(chosen: Demo, path: str | None) -> None:
    if path is None:
        say("", "Add --log FILE to keep the log, or --scenario to see the YAML.")
    else:
        say("", f"The log is kept. Try `tephra jobs`, `queues`, `usage`, `events` or `ui` on {redact(path)}.")
    others = (each for each in DEMOS.values() if each is not chosen)
    say("", "More demos:", *(f"  tephra demo {each.name:<26}{each.summary}" for each in others))


def _wrapped(text: str, label: str = "") -> list[str]:
    width = max(min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST), 4 * _TIME_COLUMN)
    indent = " " * (len(label) + 2) if label else ""
    return textwrap.wrap(text, width, initial_indent=label, subsequent_indent=indent, break_on_hyphens=False)
