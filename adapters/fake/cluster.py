"""The fake backend in virtual time."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from ...events.backend import Exhausted, Observation
from ...events.commands import Command
from ...events.policy import Flags
from ...events.status import Notice, Status
from ...events.time import DAY, Millis, format_duration
from ...events.workload import Workload
from .world import World

PATIENCE: Millis = DAY
"""With no end set and nothing left to play, how long the scheduler's wakes may go on changing nothing."""

_POLLS_AT_ONE_INSTANT = 1000
_POLLS_PER_OBJECT = 10
_POLLS_BETWEEN_PAUSES = 256


class Livelock(RuntimeError):
    """The scheduler and the cluster keep answering each other, and virtual time cannot move."""


class FakeCluster:
    """A `Backend` whose clock jumps to whatever is due next. `until` counts from the workload's start."""

    def __init__(self, workload: Workload, flags: Flags = Flags(), until: Millis | None = None) -> None:  # noqa: B008
        self.world = World(workload, flags)
        self._agenda = self.world.agenda
        self._polls = 0
        self._polls_when_time_moved = 0
        self.extend(until)

    @property
    def notices(self) -> Sequence[Notice]:
        """Return the latest that were published."""
        return self.world.requests.notices

    def extend(self, until: Millis | None) -> None:
        """Set a new end, so that a run that was exhausted can go on."""
        self._end = None if until is None else self.world.start + until

    def relist(self) -> None:
        """Make the next poll list every kind afresh, as for a daemon that has restarted."""
        self.world.relist()

    def report(self, queues: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
        return self.world.ledger.report(queues)

    def now(self) -> Millis:
        return self._agenda.now

    async def poll(self, until: Millis | None) -> Sequence[Observation]:
        self._polls += 1
        if not self._polls % _POLLS_BETWEEN_PAUSES:
            await asyncio.sleep(0)  # Nothing here ever waits, and an interrupt must get its turn.
            self._check_time_moves()
        while not (news := self.world.take_news()) and (until is None or until > self._agenda.now):
            self._jump(self._next_stop(until))
        return news

    def submit(self, commands: Sequence[Command]) -> None:
        self.world.submit(commands)

    def publish(self, statuses: Sequence[Status]) -> None:
        self.world.publish(statuses)

    def _next_stop(self, wake: Millis | None) -> Millis:
        due = self.world.next_due()
        stop = wake if due is None else due if wake is None else min(due, wake)
        if self._end is not None:
            if stop is None or stop > self._end:
                self._jump(self._end)
                raise Exhausted
        elif stop is None or (not self.world.has_work and stop > self._agenda.progressed + PATIENCE):
            raise Exhausted
        return stop

    def _jump(self, to: Millis) -> None:
        self._polls_when_time_moved = self._polls
        self.world.advance(to)

    def _check_time_moves(self) -> None:
        polls = self._polls - self._polls_when_time_moved
        if polls > _POLLS_AT_ONE_INSTANT + _POLLS_PER_OBJECT * len(self.world.store):
            at = format_duration(self._agenda.now - self.world.start)
            raise Livelock(f"virtual time is stuck at {at}: the scheduler has not settled in {polls} rounds")
