"""One question: the time asked about, and the ways to look at it."""

from ...adapters.history import Bookmark
from ...events.frames import unseal
from ...events.history import Life
from ...events.log import EventLog
from ...events.time import Millis, format_instant
from ...projections.cache import Cache
from .coverage import Coverage
from .index import Index
from .past import Past
from .questions import NotFound
from .rewind import Rewind
from .scene import Scene


class Inquiry:
    """Gives an answer its two sources: the history up to the time asked about, and the cluster as it was then."""

    def __init__(
        self, log: EventLog, index: Index, rewind: Rewind, coverage: Coverage, at: str | None, whole: bool
    ) -> None:
        self.coverage = coverage
        self.at = coverage.instant(at)
        self.past = Past(index.store, self.at, index.mark.outages, whole)
        self.mark: Bookmark = index.mark
        self._log = log
        self._rewind = rewind

    async def scene(self) -> Scene:
        """Return the cluster at that time. The scene is valid until the next call of any method."""
        return Scene(await self._rewind.to(self.mark, self.at), self.past)

    async def scene_with(self, life: Life) -> Scene:
        """Return the scene, or raise `NotFound` if the scheduler did not know this object then."""
        scene = await self.scene()
        known = scene.cache.objects[life.kind].get(life.key)
        if known is None or known.uid != life.uid:
            when = format_instant(self.at)
            raise NotFound(f"at {when} the scheduler had lost its history, and not listed {life.key} again")
        return scene

    async def session_at(self, position: int) -> tuple[Cache, Millis] | None:
        """Return the cache that a recorded session saw, and its time; or None if it is dropped or yet to come."""
        if position <= self.mark.first:
            return None
        message = await anext(self._log.read(position), None)
        if message is None or (at := unseal(message)[0].at) > self.at:
            return None
        return await self._rewind.to(self.mark, at, before=position), at
