"""`tephra export`."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from ...adapters.logs import is_url, open_log, redact
from ..collector import rare_collections
from ..export import Exported, export_log
from .options import Format, LogAccess, Output, Source, TokenFile, with_log_access
from .terminal import Failed, counted, flush, print_json, say
from .times import From, To, window_of


@with_log_access
def export(
    log: Source,
    target: Annotated[str, typer.Argument(metavar="NEW_LOG", help="A file or a NATS stream that does not exist yet.")],
    start: From = None,
    end: To = None,
    anonymize: Annotated[
        bool, typer.Option("--anonymize", help="Replace every name, label, image and message.")
    ] = False,
    token_file: TokenFile = None,
    output: Output = Format.TEXT,
    *,
    access: LogAccess,
) -> None:
    """Copy a log, or a window of it, to a new file or NATS stream.

    A whole copy is the same byte for byte. A window begins with a snapshot, and replays by itself. With
    --anonymize the copy is fit for a public bug report: amounts, times and the order of names remain, and it
    still replays. Nothing is ever overwritten. A time such as -2h counts back from the log's last entry, even
    while a daemon writes it. See docs/export.md.

    Examples:
      tephra export nats://nats:4222/prod prod.db
      tephra export http://127.0.0.1:8080 tuesday.db --from 2025-06-24 --to 2025-06-25
      tephra export tephra.db report.db --from -2h --anonymize
    """
    with rare_collections():
        exported = asyncio.run(_export(access, log, token_file, target, start, end, anonymize))
    if output is Format.JSON:
        print_json({"events": exported.events} | ({"diverged": len(exported.unfaithful)} if anonymize else {}))
    else:
        say(f"Wrote {counted(exported.events, 'event')} to {redact(target)}{', anonymized' * anonymize}.")
    flush()
    if positions := exported.unfaithful:
        raise Failed(
            f"the copy holds no names, but {counted(len(positions), 'session')} will not replay from it, the first "
            f"from position {positions[0]} of the original; `tephra replay {redact(log)}` tells whether the "
            "original diverges there too"
        )


def _discard(path: str) -> None:
    Path(path).unlink(missing_ok=True)


async def _export(
    access: LogAccess,
    log: str,
    token_file: str | None,
    target: str,
    start: str | None,
    end: str | None,
    anonymize: bool,
) -> Exported:
    created = False
    try:
        async with access.read(log, token_file) as source:
            window = await window_of(source, log, start, end)
            # Opened bare, so that damage in the source is not laid at the target's door.
            async with open_log(target, "create", durable=False, **vars(access)) as copy:
                created = True
                return await export_log(source, copy, window, anonymize)
    except BaseException:
        if created and not is_url(target):  # Half a copy would pass for a whole one.
            _discard(target)
        raise
