"""What must hold of the scheduler's own state once the faults have stopped: a true cache, and a log that replays."""

from collections.abc import AsyncIterator, Iterator

from ...events.commands import BindVolumes
from ...events.encoding import latest_snapshot
from ...events.log import DamagedLog
from ...events.time import DAY
from ...projections.cache import Cache
from ..replay import replay
from .stage import Stage


def cache_failures(stage: Stage, cache: Cache) -> Iterator[str]:
    for kind, table in stage.world.store.tables.items():
        known = cache.objects[kind]
        if wrong := sorted(key for key in {*table, *known} if table.get(key) != known.get(key)):
            yield f"the scheduler's view of {kind} {wrong[0]} stays wrong"
    for issued in cache.inflight.issued.values():
        if not (issued.answered and isinstance(issued.command, BindVolumes)):
            yield f"a command stays in flight: {issued.command}"


async def log_failures(stage: Stage) -> AsyncIterator[str]:
    """The log must keep what is not old, and replay from its oldest event or from a snapshot, as the seed has it."""
    log = stage.log
    first, _ = await log.bounds()
    await stage.retain(age=stage.now - stage.world.start + DAY)
    if (await log.bounds())[0] != first:
        yield "retention drops history that is younger than its limit"
        return
    starts: list[int] = []
    while start := await latest_snapshot(log, starts[-1] if starts else None):
        starts.append(start)
    if first > 1 and first not in starts:
        yield f"the log begins at position {first}, where there is no snapshot"
        return
    start = stage.dice.choice((first, stage.dice.choice(starts or [first])))
    try:
        result = await replay(log, start)
    except DamagedLog as damage:
        yield f"the log is damaged at {damage}"
        return
    for each in result.divergences[:1]:
        yield f"replay from position {start} diverges at {each.position}: {each.recorded} became {each.recomputed}"
