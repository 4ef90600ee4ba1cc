"""`--from` and `--to`: the stretch of a log that a command works on."""

from typing import Annotated, TypeAlias

import typer

from ...adapters.logs import redact
from ...events.errors import BadInput
from ...events.log import EventLog
from ...events.time import SECOND, format_duration
from ..query.times import TIME_HELP
from ..window import Window
from .moments import instant_in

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
    """A time or a duration of a report."""
    return "-" if seconds is None else format_duration(round(seconds * SECOND))
