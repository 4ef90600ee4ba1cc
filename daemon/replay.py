"""Run the recorded sessions again, and compare."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from ..events.encoding import read_entries
from ..events.errors import BadInput
from ..events.events import SESSION, SNAPSHOT, Decided, Entry
from ..events.log import EventLog, Overtaken
from ..events.time import Millis
from ..projections.cache import Cache
from .collector import rare_collections
from .config import load_plugins
from .journal import opening_state
from .scheduler.decide import decide

KEPT_DIVERGENCES = 20


@dataclass(frozen=True)
class Divergence:
    position: int
    at: Millis
    recorded: Decided
    recomputed: Decided

    @property
    def other_engine(self) -> bool:
        return self.recorded.engine != self.recomputed.engine


@dataclass
class Replay:
    events: int = 0
    """Without those inside snapshots, which say nothing new."""
    sessions: int = 0
    diverged: int = 0
    """Sessions that this engine recorded and now decides otherwise."""
    other_engine: int = 0
    """Sessions that another version of the engine recorded, and this one decides otherwise."""
    divergences: list[Divergence] = field(default_factory=list)
    """The first few of each sort."""
    dropped: int = 0
    """Messages that retention took before they were read."""

    def note(self, divergence: Divergence) -> None:
        if divergence.other_engine:
            count = self.other_engine = self.other_engine + 1
        else:
            count = self.diverged = self.diverged + 1
        if count <= KEPT_DIVERGENCES:
            self.divergences.append(divergence)


async def walk(log: EventLog, start: int | None = None) -> AsyncIterator[tuple[Cache, Entry]]:
    """Each entry, with the cache as it stood just before. Raises `DamagedLog` rather than cross damage.

    `start` is where a snapshot begins; by default the walk begins with the first message that is kept.
    """
    start = start or (await log.bounds())[0]
    cache = Cache() if start == 1 else None
    policy = None
    async for entry in read_entries(log, start):
        if cache is None:
            cache = opening_state(entry)
        if cache.policy is not policy:
            policy = cache.policy
            if missing := load_plugins(policy):
                raise BadInput(f"the log was recorded with plugins that are not installed: {', '.join(missing)}")
        yield cache, entry
        cache.apply(entry)


async def replay(log: EventLog, start: int | None = None, progress: Callable[[int], None] | None = None) -> Replay:
    """What was recorded is folded, so one divergence causes no others. `progress` gets positions."""
    result = Replay()
    with rare_collections():
        async for cache, entry in _walk_past_retention(log, start, result):
            if entry.kind != SNAPSHOT:
                result.events += len(entry.events)
            if entry.kind == SESSION and isinstance(recorded := entry.events[0], Decided):
                result.sessions += 1
                recomputed = decide(cache, entry.at)
                if replace(recomputed, engine=recorded.engine) != recorded:
                    result.note(Divergence(entry.position, entry.at, recorded, recomputed))
            if progress:
                progress(entry.position)
    return result


async def _walk_past_retention(log: EventLog, start: int | None, result: Replay) -> AsyncIterator[tuple[Cache, Entry]]:
    """Retention leaves a snapshot first, so a walk that it has overtaken can begin again there."""
    while True:
        try:
            async for step in walk(log, start):
                yield step
            return
        except Overtaken as overtaken:
            result.dropped += overtaken.first - overtaken.position
            start = overtaken.first
