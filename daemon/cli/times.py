"""Times that are given on the command line, such as `--from` and `--to`, resolved against their log."""

from typing import Annotated, TypeAlias

import typer

from ...adapters.logs import redact
from ...events.errors import BadInput
from ...events.frames import unseal
from ...events.log import DamagedLog, EventLog
from ...events.time import SECOND, Millis, format_duration, format_instant
from ..query.times import TIME_HELP, resolve_time
from ..window import Window
from .terminal import warn

From: TypeAlias = Annotated[str | None, typer.Option("--from", metavar="TIME", help=f"Begin at {TIME_HELP}.")]
To: TypeAlias = Annotated[str | None, typer.Option("--to", metavar="TIME", help=f"End at {TIME_HELP}.")]


async def window_of(log: EventLog, address: str, start: str | None, end: str | None) -> Window:
    since = None if start is None else await instant_in(log, start, "--from")
    until = None if end is None else await instant_in(log, end, "--to")
    try:
        return await Window.of(log, since, until)
    except BadInput as error:
        raise BadInput(error.cause, error.place or redact(address)) from None


def elapsed(seconds: float | None) -> str:
    """Write a time or a duration of a report, which is in seconds, or `-` if there is none."""
    return "-" if seconds is None else format_duration(round(seconds * SECOND))


async def instant_in(log: EventLog, written: str, flag: str) -> Millis:
    start, end = await _extent(log)
    return resolve_time(written, start, end, flag)


async def warn_if_outside(log: EventLog, since: Millis | None, until: Millis | None) -> None:
    if since is None and until is None:
        return
    start, end = await _extent(log)
    if (since is not None and since > end) or (until is not None and until < start):
        warn([f"that is outside the log, which runs from {format_instant(start)} to {format_instant(end)}"])


async def _extent(log: EventLog) -> tuple[Millis, Millis]:
    first, last = await log.bounds()
    return await _time_at(log, first), await _time_at(log, max(first, last))


async def _time_at(log: EventLog, position: int) -> Millis:
    """Return the time of the first intact message from this position on.

    Damage is raised only if no intact message follows. Whether it matters is left to whoever reads the log.
    """
    damage = None
    async for message in log.read(position):
        try:
            return unseal(message)[0].at
        except DamagedLog as found:
            damage = damage or found
    if damage:
        raise damage
    return 0
