"""Writes that can wait: coalesced by key, bounded, and held back while commands are in flight."""

import asyncio
from collections import Counter, OrderedDict, deque
from collections.abc import Awaitable, Callable, Hashable
from time import monotonic
from typing import Any, Generic, TypeVar

import anyio
import structlog
from anyio.abc import TaskGroup

from .api import Refused, Retry
from .tuning import Tuning

log = structlog.get_logger()

_Item = TypeVar("_Item")
_WARNING_INTERVAL = 10
_LONGEST_URGENT_STREAK = 50


class Lane(Generic[_Item]):
    """One sort of write, oldest key first. A key is written by one worker at a time, and its latest item wins."""

    def __init__(self, name: str, write: Callable[[_Item], Awaitable[None]], outbox: "Outbox") -> None:
        self.name = name
        self.write = write
        self.waiting: OrderedDict[Hashable, _Item] = OrderedDict()
        self._taken: dict[Hashable, _Item | None] = {}
        """For each key being written or awaiting a retry, what is wanted for it by now."""
        self._outbox = outbox

    def __len__(self) -> int:
        return len(self.waiting) + len(self._taken)

    def __contains__(self, key: Hashable) -> bool:
        return key in self.waiting or key in self._taken

    def put(self, key: Hashable, item: _Item) -> None:
        if key in self._taken:
            self._taken[key] = item
        elif key in self.waiting or len(self) < self._outbox.limit:
            self.waiting[key] = item
            self._outbox.added(self)
        else:
            self._outbox.drop(self.name, "the buffer is full")

    def withdraw(self, key: Hashable) -> _Item | None:
        if key in self._taken:
            item, self._taken[key] = self._taken[key], None
            return item
        return self.waiting.pop(key, None)

    def take(self) -> tuple[Hashable, _Item]:
        key, item = self.waiting.popitem(last=False)
        self._taken[key] = item
        return key, item

    def release(self, key: Hashable, finished: _Item | None) -> None:
        """End a key's turn. It lines up again unless what is wanted for it is finished or withdrawn."""
        wanted = self._taken.pop(key)
        if wanted is not None and wanted is not finished:
            self.put(key, wanted)

    async def retry_after(self, seconds: float, key: Hashable) -> None:
        await anyio.sleep(seconds)
        self.release(key, None)


class Outbox:
    """Urgent lanes go first, and the others take turns.

    One write for each bind would halve the rate of binds. So while commands are in flight only one worker
    runs: it sends what is urgent, and a trickle of the rest so that nothing waits for ever.
    """

    def __init__(self, commands_in_flight: Callable[[], bool], tuning: Tuning) -> None:
        self.limit = tuning.outbox_limit
        self.dropped: Counter[str] = Counter()
        self.retries = 0
        self._commands_in_flight = commands_in_flight
        self._tuning = tuning
        self._urgent: list[Lane[Any]] = []
        self._ordinary: deque[Lane[Any]] = deque()
        self._woken = asyncio.Event()
        self._next_trickle = 0.0
        self._urgent_streak = 0
        self._next_warning: dict[str, float] = {}

    def lane(self, name: str, write: Callable[[_Item], Awaitable[None]], *, urgent: bool = False) -> Lane[_Item]:
        lane = Lane(name, write, self)
        (self._urgent if urgent else self._ordinary).append(lane)
        return lane

    def queued(self) -> dict[str, int]:
        return {lane.name: len(lane) for lane in (*self._urgent, *self._ordinary)}

    def wake(self) -> None:
        self._woken.set()

    def added(self, lane: Lane[Any]) -> None:
        if len(lane.waiting) == 1:  # Otherwise the workers know of this lane's backlog already.
            self.wake()

    def drop(self, name: str, cause: str, count: int = 1) -> None:
        self.dropped[name] += count
        if monotonic() >= self._next_warning.get(name, 0):
            self._next_warning[name] = monotonic() + _WARNING_INTERVAL
            log.warning("writes dropped", what=name, cause=cause, dropped_so_far=self.dropped[name])

    async def run(self) -> None:
        """Write until cancelled."""
        async with anyio.create_task_group() as tasks:
            for worker in range(self._tuning.status_workers):
                tasks.start_soon(self._work, tasks, worker == 0)

    async def _work(self, tasks: TaskGroup, trickles: bool) -> None:
        while True:
            busy = self._commands_in_flight()
            lane = self._next_lane(busy) if trickles or not busy else None
            if lane is not None:
                await self._send(lane, tasks)
                continue
            self._woken.clear()
            with anyio.move_on_after(self._tuning.trickle_interval if busy and trickles else None):
                await self._woken.wait()

    def _next_lane(self, busy: bool) -> Lane[Any] | None:
        urgent = next((lane for lane in self._urgent if lane.waiting), None)
        self._urgent_streak = 0 if urgent is None else self._urgent_streak + 1
        if not busy:
            return self._next_ordinary() if urgent is None else urgent
        if monotonic() < self._next_trickle or 0 < self._urgent_streak <= _LONGEST_URGENT_STREAK:
            return urgent
        self._urgent_streak = 0
        return self._next_ordinary() or urgent

    def _next_ordinary(self) -> Lane[Any] | None:
        for _ in range(len(self._ordinary)):
            lane = self._ordinary[0]
            self._ordinary.rotate(-1)
            if lane.waiting:
                self._next_trickle = monotonic() + self._tuning.trickle_interval
                return lane
        return None

    async def _send(self, lane: Lane[Any], tasks: TaskGroup) -> None:
        key, item = lane.take()
        try:
            await lane.write(item)
        except Retry as failure:
            self.retries += 1
            pause = self._tuning.longest_retry if failure.unsure else 4 * self._tuning.first_retry
            tasks.start_soon(lane.retry_after, max(failure.after, pause), key)
            await anyio.sleep(failure.after)
            return
        except Refused as refusal:
            if refusal.status != 404:  # An object that is gone needs no status.
                self.drop(lane.name, str(refusal))
        lane.release(key, item)
