"""What the commands that ask a log have in common."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Annotated, TypeAlias, TypeVar

import typer

from ...events.errors import BadInput
from ..query.answers.log import LogInfo
from ..query.figures import span
from ..query.questions import Questions
from ..query.times import TIME_HELP
from .options import LogAccess, is_daemon_url, read_token
from .terminal import progress_bar, warn

_T = TypeVar("_T")

NOTHING = "-"
LONG_QUIET = 60
"""Seconds without an entry that are worth a remark."""
At: TypeAlias = Annotated[
    str | None, typer.Option("--at", metavar="TIME", help=f"Show the state at this time: {TIME_HELP}.")
]
Since: TypeAlias = Annotated[str | None, typer.Option("--since", metavar="TIME", help=f"From {TIME_HELP}.")]
Until: TypeAlias = Annotated[
    str | None, typer.Option("--until", metavar="TIME", help="Up to this time, written like --since.")
]
Queue: TypeAlias = Annotated[str, typer.Option("--queue", metavar="NAME", help="Only this queue and its descendants.")]
Namespace: TypeAlias = Annotated[str, typer.Option("--namespace", "-n", metavar="NAME", help="Only this namespace.")]
_FLAGS = ("at", "since", "until", "limit", "offset", "line", "by", "node")


def ask(
    source: str, token_file: str | None, access: LogAccess, question: Callable[[Questions], Awaitable[_T]]
) -> tuple[_T, LogInfo]:
    """Put a question to a log or to a daemon's URL, and return the answer with the log's description."""

    async def run() -> tuple[_T, LogInfo]:
        async with _opened(source, token_file, access) as questions:
            info = await questions.info()
            warn(info.warnings)
            return await question(questions), info

    try:
        return asyncio.run(run())
    except BadInput as error:
        raise BadInput(error.cause, f"--{error.place}") if error.place in _FLAGS else error from None


@asynccontextmanager
async def _opened(source: str, token_file: str | None, access: LogAccess) -> AsyncIterator[Questions]:
    """Each way is imported only if it is taken: both are slow to load."""
    if is_daemon_url(source):
        from ..query.remote import open_remote

        async with open_remote(source, read_token(token_file)) as remote:
            yield remote
        return
    from ..query.local import open_query

    async with access.open(source) as log:
        with progress_bar("Indexing", 1000) as advance:

            def progress(done: int, total: int) -> None:
                advance(1000 * done // max(total, 1), "")

            with open_query(log, source, progress=progress) as query:
                yield query


def clock(moment: datetime) -> str:
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"


def when(moment: datetime, info: LogInfo) -> str:
    if info.role == "simulated":
        return f"{clock(moment)} ({span((moment - info.start).total_seconds())} into a simulation)"
    remarks = ["recorded by a shadow"] if info.role == "shadow" else []
    # An idle cluster and a dead scheduler both write nothing.
    if (quiet := (moment - info.last_entry).total_seconds()) >= LONG_QUIET:
        remarks.append(f"{span(quiet)} after the log's last entry")
    return clock(moment) + (f" ({'; '.join(remarks)})" if remarks else "")
