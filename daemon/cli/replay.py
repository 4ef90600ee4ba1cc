"""`tephra replay`."""

import asyncio
import difflib
from collections.abc import Iterator

import msgspec

from ...adapters.logs import redact
from ...events.events import Decided
from ...events.time import format_instant
from .. import replay as replayer
from .options import Format, LogAccess, LogAddress, Output, with_log_access
from .terminal import Failed, counted, flush, print_json, progress_bar, say, warn

_SESSIONS_SHOWN = 5
_LINES_SHOWN = 20


@with_log_access
def replay(log: LogAddress, output: Output = Format.TEXT, *, access: LogAccess) -> None:
    """Decide every recorded session again, from the events before it, and compare.

    Exits 1 if a session comes out differently, and shows both decisions. A difference from another version of Tephra
    is shown too, but is counted apart and does not make it fail. Replay stops at any damage in the log.

    Example:
      tephra demo --log demo.db && tephra replay demo.db
    """
    result = asyncio.run(_replay(log, access))
    if result.dropped:
        warn([f"retention dropped {counted(result.dropped, 'message')} meanwhile; replay went on from what is kept"])
    if output is Format.JSON:
        print_json(replay_as_json(result))
    else:
        print_replay(result)
    flush()
    if result.diverged:
        raise Failed(f"{redact(log)}: {result.diverged:,} of {counted(result.sessions, 'session')} diverged")


async def _replay(address: str, access: LogAccess) -> replayer.Replay:
    async with access.open(address) as log:
        first, last = await log.bounds()
        with progress_bar("Replaying", last - first + 1) as advance:
            return await replayer.replay(log, progress=lambda at: advance(at - first, f"position {at:,}"))


def replay_as_json(result: replayer.Replay) -> dict[str, object]:
    found: dict[str, object] = {"events": result.events, "sessions": result.sessions, "diverged": result.diverged}
    if result.other_engine:
        found["otherEngine"] = result.other_engine
    if result.divergences:
        found["divergences"] = result.divergences
    return found


def print_replay(result: replayer.Replay) -> None:
    for divergence in sorted(result.divergences, key=lambda each: each.other_engine)[:_SESSIONS_SHOWN]:
        say(*_comparison(divergence), "")
    same = result.sessions - result.diverged - result.other_engine
    verdict = "all" if same == result.sessions else f"{same:,}"
    replayed = f"Replayed {counted(result.events, 'event')} and {counted(result.sessions, 'session')}"
    say(f"{replayed}: {verdict} came out exactly as recorded." if result.sessions else f"{replayed}.")
    if result.other_engine:
        say(f"Another engine version decided {counted(result.other_engine, 'session')} differently.")


def _comparison(divergence: replayer.Divergence) -> Iterator[str]:
    recorded, recomputed = divergence.recorded, divergence.recomputed
    session = f"The session at position {divergence.position} ({format_instant(divergence.at)})"
    if divergence.other_engine:
        yield f"{session} was decided by engine {recorded.engine}; this is engine {recomputed.engine}:"
    else:
        yield f"{session} diverged:"
    before, after = _lines(recorded), _lines(recomputed)
    differences = []
    for change, start, end, new_start, new_end in difflib.SequenceMatcher(None, before, after).get_opcodes():
        if change != "equal":
            differences += [f"  recorded    {line}" for line in before[start:end][: _LINES_SHOWN // 2]]
            differences += [f"  recomputed  {line}" for line in after[new_start:new_end][: _LINES_SHOWN // 2]]
    yield from differences[:_LINES_SHOWN]
    if len(differences) >= _LINES_SHOWN:
        yield "  ... --output json has both sessions whole"


def _lines(decided: Decided) -> list[str]:
    """Every field is shown, since the difference may be in any of them."""
    parts = (*decided.commands, *decided.job_states, {"wake": decided.wake})
    return [msgspec.json.encode(part, order="deterministic").decode() for part in parts]
