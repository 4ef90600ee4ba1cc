"""One replica's unreliable connection to the cluster."""

import types
from collections import deque
from collections.abc import Generator, Sequence
from functools import partial

from ...events.backend import Listing, Observation
from ...events.commands import Command
from ...events.events import Answered, Changed, Configured
from ...events.objects import KINDS
from ...events.status import Status
from ...events.time import SECOND, Millis
from .faults import LONGEST_404, LONGEST_LAG, Crash, Fault
from .referee import Order
from .stage import Stage

_LONGEST_TIMEOUT: Millis = 20 * SECOND


@types.coroutine
def suspend() -> Generator[None, None, None]:
    """Hand control back to the director."""
    yield


class Link:
    """A `Backend`. Like a real one, it keeps each kind's changes in order, and each UID's commands."""

    def __init__(self, stage: Stage) -> None:
        self.position = 0
        """The last message of the log that this replica knows to be stored."""
        self.polling = False
        self.polled_at: Millis | None = None
        """When the last poll returned, in true time."""
        self._stage = stage
        self._dice = stage.dice
        self._closed = False
        self._news: list[Observation] = []
        self._until: Millis | None = None
        self._lagging: dict[str, list[Observation]] = {}
        self._broken: set[str] = set()
        self._orders: dict[str, deque[Order]] = {}
        self._watching = False
        self._routed_at: Millis = 0
        """When the proxy in front of the API server has a route again."""

    @property
    def due(self) -> Millis | None:
        """When the poll under way returns, if nothing else happens."""
        return self._stage.now if self._news else self._until

    def now(self) -> Millis:
        return self._stage.now + self._stage.clock_error

    async def poll(self, until: Millis | None) -> Sequence[Observation]:
        if not self._watching:
            self._watching = True
            self._stage.spread_news()
            self._stage.audience.append(self._hear)
            self._news.append(Configured(self._stage.policy))
            for kind in KINDS:
                self._list(kind)
        elif not self._broken and self._dice.fires(Fault.PROXY_404):
            self._lose_route()
        # A real backend turns the time into a wait, which a later step of the clock does not change.
        self.polling, self._until = True, None if until is None else until - self._stage.clock_error
        await suspend()
        news, self._news, self.polling = self._news, [], False
        self.polled_at = self._stage.now
        if any(isinstance(item, Answered) for item in news) and self._dice.fires(Fault.CRASH_BEFORE_OUTCOME):
            raise Crash
        return news

    def submit(self, commands: Sequence[Command]) -> None:
        orders = [self._stage.referee.order_for(command, self.position) for command in commands]
        crashes = self._dice.fires(Fault.CRASH_MID_SUBMIT)
        if crashes:
            orders = self._dice.sample(orders, self._dice.randrange(len(orders)))
        for order in orders:
            line = self._orders.setdefault(order.command.uid, deque())
            line.append(order)
            if len(line) == 1:
                self._send(order)
        if crashes:
            raise Crash

    def publish(self, statuses: Sequence[Status]) -> None:
        self._stage.referee.see_statuses(statuses, self.position)
        self._stage.world.publish(statuses)

    def close(self) -> None:
        """The process is gone. What it has sent may still land."""
        self._closed = True
        if self._watching:
            self._stage.audience.remove(self._hear)

    def _lose_route(self) -> None:
        """A proxy answers 404 to everything. A backend does not believe it, tries again, and lists each kind anew."""
        outage = self._dice.delay(LONGEST_404)
        self._routed_at = self._stage.now + outage
        self._broken.update(KINDS)
        for kind in KINDS:
            self._stage.after(outage + self._dice.delay(LONGEST_LAG), partial(self._list, kind))

    def _send(self, order: Order) -> None:
        if not self._dice.fires(Fault.TIMED_OUT_COMMAND):
            self._finish(order)
            return
        # The first attempt is lost, or lands late and unanswered. The backend tries again until it is sure.
        timeout = self._dice.delay(_LONGEST_TIMEOUT)
        if self._dice.random() < 0.5:
            self._stage.after(self._dice.randint(0, timeout), partial(self._land_unanswered, order))
        self._stage.after(timeout, partial(self._finish, order))

    def _land_unanswered(self, order: Order) -> None:
        self._stage.execute(order)

    def _finish(self, order: Order) -> None:
        if self._closed:
            return
        if (wait := self._routed_at - self._stage.now) > 0:
            self._stage.after(wait, partial(self._finish, order))
            return
        answer = self._stage.execute(order)
        self._news += [answer, answer] if self._dice.fires(Fault.REPEATED_ACK) else [answer]
        line = self._orders[answer.uid]
        line.popleft()
        if line:
            self._send(line[0])
        else:
            del self._orders[answer.uid]

    def _hear(self, news: Sequence[Observation]) -> None:
        by_kind: dict[str, list[Observation]] = {}
        for item in news:
            if isinstance(item, Configured | Answered):
                self._news.append(item)
            else:
                by_kind.setdefault(item.object.kind if isinstance(item, Changed) else item.kind, []).append(item)
        for kind, changes in by_kind.items():
            if kind in self._broken:
                continue
            if self._dice.fires(Fault.RELIST):
                self._broken.add(kind)
                self._stage.after(self._dice.delay(LONGEST_LAG), partial(self._list, kind))
            else:
                self._deliver(kind, changes)

    def _list(self, kind: str) -> None:
        if not self._closed:
            self._broken.discard(kind)
            self._deliver(kind, [Listing(kind, list(self._stage.world.store.tables[kind].values()))])

    def _deliver(self, kind: str, items: list[Observation]) -> None:
        if kind in self._lagging:
            self._lagging[kind] += items
        elif self._dice.fires(Fault.WATCH_LAG):
            self._lagging[kind] = items
            self._stage.after(self._dice.delay(LONGEST_LAG), partial(self._catch_up, kind))
        else:
            self._news += items

    def _catch_up(self, kind: str) -> None:
        self._news += self._lagging.pop(kind)
