"""Times that are given on the command line, against the log that they refer to."""

from ...events.frames import unseal
from ...events.log import DamagedLog, EventLog
from ...events.time import Millis, format_instant
from ..query.times import resolve_time
from .terminal import warn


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
    """Of the first intact message from there on: whether the damage matters is for the reading to find."""
    damage = None
    async for message in log.read(position):
        try:
            return unseal(message)[0].at
        except DamagedLog as found:
            damage = damage or found
    if damage:
        raise damage
    return 0
