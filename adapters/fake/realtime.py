"""The fake backend on the wall clock, for `tephra run --backend fake`."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

import structlog
from msgspec.structs import replace

from ...events.backend import Backend, BackendOptions, Observation
from ...events.commands import Command
from ...events.policy import Flags
from ...events.status import Status
from ...events.time import SECOND, Millis
from ...events.workload import Configure, Workload
from .scenario import load_scenario
from .world import World


def _wall_clock() -> Millis:
    return time.time_ns() // 1_000_000


class RealTimeCluster:
    """Plays a workload as its time comes. It is never exhausted, and keeps no history.

    The workload goes on at the real pace even if the wall clock, which `now` gives, is set.
    """

    def __init__(self, workload: Workload, flags: Flags) -> None:
        self.world = World(workload, flags, history=False)
        self._written = asyncio.Event()
        self._began = _wall_clock(), time.monotonic()

    def relist(self) -> None:
        """Make the next poll list every kind afresh, and end a waiting one."""
        self.world.relist()
        self._written.set()

    def now(self) -> Millis:
        return _wall_clock()

    def _world_time(self) -> Millis:
        instant, tick = self._began
        return max(instant + int((time.monotonic() - tick) * SECOND), self.world.agenda.now)

    async def poll(self, until: Millis | None) -> Sequence[Observation]:
        if until is not None:
            until += self._world_time() - self.now()
        await asyncio.sleep(0)  # A busy scenario must not starve the daemon's other tasks.
        while True:
            self._written.clear()
            self.world.advance(now := self._world_time())
            if (news := self.world.take_news()) or (until is not None and until <= now):
                return news
            stops = [stop for stop in (until, self.world.next_due()) if stop is not None]
            with suppress(TimeoutError):
                async with asyncio.timeout((min(stops) - now) / SECOND if stops else None):
                    await self._written.wait()

    def submit(self, commands: Sequence[Command]) -> None:
        self.world.advance(self._world_time())
        self.world.submit(commands)
        self._written.set()

    def publish(self, statuses: Sequence[Status]) -> None:
        self.world.advance(self._world_time())
        self.world.publish(statuses)
        self._written.set()


@asynccontextmanager
async def open_backend(options: BackendOptions) -> AsyncIterator[Backend]:
    scenario = load_scenario(options.files, options.read_policy, start=_wall_clock())
    for warning in scenario.warnings:
        structlog.get_logger().warning(warning)
    workload = scenario.workload
    if scenario.policy:
        workload = replace(workload, steps=(Configure(policy=scenario.policy), *workload.steps))
    yield RealTimeCluster(workload, options.flags)
