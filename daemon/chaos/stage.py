"""What all replicas share: the cluster, the log and virtual time."""

import heapq
from collections.abc import Callable, Sequence
from itertools import count

from msgspec.structs import replace
from structlog.testing import capture_logs

from ...adapters.fake import FakeCluster
from ...adapters.logs import MemoryLog
from ...events.backend import Observation
from ...events.commands import RevertVolumes
from ...events.events import Answered, Configured
from ...events.policy import Policy
from ...events.time import Millis
from ...events.workload import Workload
from ..service.retention import Retention
from .faults import Dice, Fault
from .referee import Order, Referee


class Stage:
    def __init__(self, workload: Workload, policy: Policy, seed: int) -> None:
        self.cluster = FakeCluster(workload, policy.flags)
        self.world = self.cluster.world
        self.log = MemoryLog()
        self.dice = Dice(seed, workload)
        self.policy = policy
        """What a replica that starts now would read."""
        self.referee = Referee(self.world, policy)
        self.audience: list[Callable[[Sequence[Observation]], None]] = []
        self.log_back_at: Millis = 0
        self.clock_error: Millis = 0
        """How far the clock that replicas read is ahead of true time."""
        self._timers: list[tuple[Millis, int, Callable[[], None]]] = []
        self._serial = count()

    @property
    def now(self) -> Millis:
        return self.cluster.now()

    def step_clock(self, by: Millis) -> None:
        self.clock_error += by

    def after(self, delay: Millis, action: Callable[[], None]) -> None:
        heapq.heappush(self._timers, (self.now + delay, next(self._serial), action))

    def next_timer(self) -> Millis | None:
        return self._timers[0][0] if self._timers else None

    def fire_timer(self) -> bool:
        """Fire one that is due, if any is."""
        if not self._timers or self._timers[0][0] > self.now:
            return False
        heapq.heappop(self._timers)[2]()
        return True

    def spread_news(self) -> None:
        """Call it after anything that may have changed the cluster."""
        if news := self.world.take_news():
            for item in news:
                if isinstance(item, Configured):
                    self.policy = replace(item.policy, flags=self.policy.flags)
            for listener in self.audience:
                listener(news)

    async def retain(self, age: Millis = 0, size: int = 0) -> bool:
        """Enforce these limits on the log as the daemon does. Returns whether retention asks for a snapshot."""
        with capture_logs():
            return await Retention(self.log, age, size).enforce()

    def execute(self, order: Order) -> Answered:
        """A refusal is final, for whichever replica sends the command and however often."""
        command = order.command
        if order.refused is None:
            order.refused = command.type != RevertVolumes.type and self.dice.fires(Fault.REFUSED_COMMAND)
        if order.refused:
            return Answered(command.type, command.uid, "refused", "denied by an admission webhook")
        self.referee.landing = order
        answer = self.world.requests.execute(command)
        self.referee.landing = None
        return answer
