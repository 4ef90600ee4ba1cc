"""What must hold once the faults have stopped and all is calm: progress, and a log that replays."""

from collections.abc import AsyncIterator, Iterator

from ...events.backend import Listing
from ...events.commands import Bind, BindVolumes
from ...events.encoding import latest_snapshot
from ...events.events import CONFIG, Configured, Entry
from ...events.log import DamagedLog
from ...events.time import Millis
from ...projections.cache import Cache
from ...projections.snapshot import restore, take_snapshot
from ...projections.tasks import State
from ..intake import entries_for
from ..replay import replay
from ..scheduler.decide import decide
from .stage import Stage


def may_yet_bind(cache: Cache, after: Millis, key: str) -> bool:
    """Whether a pod of the job waits for a volume, or has a back-off that ends after that time."""
    tasks = cache.jobs[key].tasks.values() if key in cache.jobs else ()
    return any(task.state is State.HELD or (task.setback and task.setback.retry_at > after) for task in tasks)


def lack_of_progress(stage: Stage, cache: Cache) -> Iterator[str]:
    for kind, table in stage.world.store.tables.items():
        known = cache.objects[kind]
        if wrong := sorted(key for key in {*table, *known} if table.get(key) != known.get(key)):
            yield f"the scheduler's view of {kind} {wrong[0]} stays wrong"
    for issued in cache.inflight.issued.values():
        if not (issued.answered and isinstance(issued.command, BindVolumes)):
            yield f"a command stays in flight: {issued.command}"
    if commands := decide(restore(take_snapshot(cache)), stage.now).commands:
        yield f"the scheduler sleeps, though a session would decide {commands[0]}"
    elif not (cache.marked or cache.inflight.setbacks or cache.inflight.issued):
        # With nothing set aside or backing off, what it remembers is no reason to bind less than a newcomer.
        binds = [each for each in decide(_newcomer(stage), stage.now).commands if isinstance(each, Bind)]
        if binds:
            yield f"{binds[0].pod} still waits, though a scheduler with no history would bind it"


def _newcomer(stage: Stage) -> Cache:
    cache = Cache()
    cache.apply(Entry(CONFIG, stage.now, [Configured(stage.policy)]))
    listings = [Listing(kind, list(table.values())) for kind, table in stage.world.store.tables.items()]
    for entry in entries_for(cache, listings, stage.now):
        cache.apply(entry)
    return cache


async def replay_failures(stage: Stage) -> AsyncIterator[str]:
    """From the first event, and from one of the snapshots."""
    log = stage.log
    starts: list[int] = []
    while start := await latest_snapshot(log, starts[-1] if starts else None):
        starts.append(start)
    for start in (1, *stage.dice.sample(starts, min(len(starts), 1))):
        try:
            result = await replay(log, start)
        except DamagedLog as damage:
            yield f"the log is damaged at {damage}"
            return
        for each in result.divergences[:1]:
            yield f"replay from position {start} diverges at {each.position}: {each.recorded} became {each.recomputed}"
