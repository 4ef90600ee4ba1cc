"""`tephra verify`."""

import asyncio
from contextlib import suppress

from ...adapters.logs import redact
from ...events.encoding import Head, head_of, read_entries
from ...events.log import EventLog, Overtaken
from ..journal import opening_state
from .options import DamageFound, Format, LogAccess, LogAddress, Output, with_log_access
from .terminal import counted, print_json, progress_bar, say


@with_log_access
def verify(log: LogAddress, output: Output = Format.TEXT, *, access: LogAccess) -> None:
    """Check that no message of a log is missing or changed.

    Exits 1, naming the position, if the hash chain is broken. Whoever can write to a log can also cut off its
    end or forge a whole new chain; to rule that out, keep the last position and hash somewhere else.

    Example:
      tephra verify tephra.db
    """
    asyncio.run(_verify(log, access, output))


async def _verify(address: str, access: LogAccess, output: Format) -> None:
    try:
        async with access.open(address) as log:
            first, head, events = await _check_what_is_kept(log)
    except DamageFound as found:
        if output is Format.JSON:
            print_json({"intact": False, "position": found.damage.position, "cause": found.damage.cause})
        raise
    if output is Format.JSON:
        print_json({"intact": True, "events": events, "first": first, "last": head.position, "hash": head.digest})
    elif head.position < first:
        say(f"{redact(address)} is empty.")
    else:
        extent = f"{counted(events, 'event')} at positions {first} to {head.position}"
        say(f"{redact(address)} is intact: {extent}.", f"The last hash is {head.digest}.")


async def _check_what_is_kept(log: EventLog) -> tuple[int, Head, int]:
    """The first position, the head, and how many events lie between them."""
    while True:
        first, _ = await log.bounds()
        head = await head_of(log)
        with suppress(Overtaken):  # All that was checked is then gone.
            return first, head, await _count_events(log, first, head.position)


async def _count_events(log: EventLog, first: int, last: int) -> int:
    events, opened = 0, first == 1
    with progress_bar("Verifying", last - first + 1) as advance:
        async for entry in read_entries(log, first):
            if not opened:
                opening_state(entry)
                opened = True
            events += len(entry.events) if entry.position <= last else 0
            advance(entry.position - first, f"position {entry.position:,}")
    return events
