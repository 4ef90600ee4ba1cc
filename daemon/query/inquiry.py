"""One question to `explain`: the time asked about, and the ways to look at it."""

from ...adapters.history import Bookmark
from ...events.frames import unseal
from ...events.history import Life
from ...events.log import EventLog
from ...events.time import Millis, format_instant
from .answers import Placement
from .index import Index
from .past import Past
from .placement import placement_of
from .questions import NotFound
from .rewind import Rewind
from .scene import Scene


class Inquiry:
    def __init__(self, log: EventLog, index: Index, rewind: Rewind, at: Millis) -> None:
        self.at = at
        self.past = Past(index.store, at)
        self.mark: Bookmark = index.mark
        self._log = log
        self._rewind = rewind

    async def scene(self) -> Scene:
        """It is good until the next call of any method."""
        return Scene(await self._rewind.to(self.mark, self.at), self.past)

    async def scene_with(self, life: Life) -> Scene:
        scene = await self.scene()
        known = scene.cache.objects[life.kind].get(life.key)
        if known is None or known.uid != life.uid:
            when = format_instant(self.at)
            raise NotFound(f"at {when} the scheduler had lost its history, and not listed {life.key} again")
        return scene

    async def placement(self, pod: Life) -> Placement | None:
        """None unless Tephra chose the pod's node by then, in a session that the log still has."""
        if pod.decided <= self.mark.first:
            return None
        message = await anext(self._log.read(pod.decided), None)
        if message is None or (at := unseal(message)[0].at) > self.at:
            return None
        return placement_of(pod, await self._rewind.to(self.mark, at, before=pod.decided), at)
