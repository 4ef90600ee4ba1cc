"""One scheduler process: the production loop and journal, on a log that fails."""

from collections.abc import AsyncIterator, Callable, Sequence

from ...events.log import LogUnavailable, Message
from ...events.time import SECOND, Millis
from ..clock import SteadyClock
from ..journal import Journal
from ..loop import Loop
from .faults import Crash, Fault
from .link import Link, suspend
from .stage import Stage

_LONGEST_OUTAGE: Millis = 40 * SECOND
_LONGEST_FREEZE: Millis = 30 * SECOND


class Replica:
    """It is also the `EventLog` that its journal sees. `depose` starts a rival, as if the lease had run out."""

    def __init__(self, stage: Stage, name: str, standby: Millis, depose: Callable[[], None]) -> None:
        self.link = Link(stage)
        self._stage = stage
        self._log = stage.log
        self._depose = depose
        self._asleep_until: Millis | None = stage.now
        # Often enough that most runs start a replica from a snapshot.
        self.journal = Journal(self, snapshot_every=stage.dice.choice((50, 200, 1000)), pause=self._pause)
        self.steps = self._live(name, standby)

    @property
    def due(self) -> Millis | None:
        """When it next has something to do."""
        return self.link.due if self.link.polling else self._asleep_until

    async def bounds(self) -> tuple[int, int]:
        self._check_reachable()
        return await self._log.bounds()

    async def append(self, messages: Sequence[Message]) -> None:
        stage, dice = self._stage, self._stage.dice
        await self._chance(Fault.CRASH_BEFORE_APPEND)
        if stage.now >= stage.log_back_at and dice.fires(Fault.LOG_OUTAGE):
            stage.log_back_at = stage.now + dice.delay(_LONGEST_OUTAGE)
        self._check_reachable()
        if len(messages) > 1 and dice.fires(Fault.CRASH_MID_APPEND):
            await self._store(messages[: dice.randrange(1, len(messages))])
            raise Crash
        if dice.fires(Fault.LOST_ACK):
            await self._store(messages[: dice.randint(1, len(messages))])
            raise LogUnavailable("no answer")
        await self._store(messages)
        self.link.position = messages[-1].position
        if dice.fires(Fault.RETENTION):
            self.journal.snapshot_wanted = await stage.retain(size=await self._log.size() // dice.randint(2, 8))
        await self._chance(Fault.CRASH_AFTER_APPEND)

    def read(self, start: int, follow: bool = False) -> AsyncIterator[Message]:
        return self._log.read(start)

    async def last_of(self, kind: str, before: int | None = None) -> int | None:
        return await self._log.last_of(kind, before)

    async def drop_before(self, position: int) -> None:
        await self._log.drop_before(position)

    async def size(self) -> int:
        return await self._log.size()

    async def _store(self, messages: Sequence[Message]) -> None:
        await self._log.append(messages)
        self._stage.referee.read(messages, self.link.polled_at)

    async def _live(self, name: str, standby: Millis) -> None:
        await self.journal.catch_up()
        await self._sleep(standby)
        clock = SteadyClock(self.link.now, elapsed=lambda: self._stage.now)
        await Loop(self.link, self.journal, self._stage.policy, writer=name, clock=clock).run()

    async def _chance(self, crash: Fault) -> None:
        dice = self._stage.dice
        if dice.fires(crash):
            raise Crash
        if dice.fires(Fault.TWO_LEADERS):
            self._depose()
            # It either freezes here and wakes up deposed, or runs on beside its rival.
            await self._sleep(dice.choice((0, dice.delay(_LONGEST_FREEZE))))

    def _check_reachable(self) -> None:
        if self._stage.now < self._stage.log_back_at:
            raise LogUnavailable("the log is down")

    async def _pause(self, seconds: float) -> None:
        await self._sleep(int(seconds * SECOND))

    async def _sleep(self, duration: Millis) -> None:
        self._asleep_until = self._stage.now + duration
        await suspend()
