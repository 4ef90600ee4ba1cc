"""Carrying out commands: many at once, in order for each UID, and again until the outcome is certain."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from itertools import count
from time import monotonic

import anyio
import structlog

from ...events.commands import Command, ReserveClaim
from ...events.events import Answered
from .api import Refused, Retry
from .tuning import Tuning

log = structlog.get_logger()

_WARNING_INTERVAL = 10


@dataclass(slots=True)
class OpenCommand:
    """A command, and what its attempts so far have left behind."""

    command: Command
    failures: int = 0
    in_doubt_until: float = 0
    """Until then, an attempt that got no answer may still land."""
    node_lock: str = ""
    """The value that we wrote in the node's lock."""
    follower: "OpenCommand | None" = None
    """The next command for the same UID, which waits for this one's outcome."""

    @property
    def in_doubt(self) -> bool:
        return monotonic() < self.in_doubt_until


class Dispatcher:
    """Attempts each command until it is done or certainly refused, and then answers it once.

    A command that must wait gives up its worker, so that it holds up no other.
    """

    def __init__(
        self,
        attempt: Callable[[OpenCommand], Awaitable[None]],
        answer: Callable[[Command, Answered], None],
        on_idle: Callable[[], None],
        tuning: Tuning,
    ) -> None:
        self.open = 0
        """Submitted and not yet answered."""
        self.active = 0
        """Being sent or next in line, as opposed to waiting for a retry."""
        self.retries = 0
        self._attempt = attempt
        self._answer = answer
        self._on_idle = on_idle
        self._tuning = tuning
        self._ready: asyncio.PriorityQueue[tuple[bool, int, OpenCommand]] = asyncio.PriorityQueue()
        self._turns = count()
        self._last_for_uid: dict[str, OpenCommand] = {}
        self._next_warning = 0.0

    def submit(self, command: Command, *, inherited: bool = False) -> None:
        """Queue a command. If it is `inherited`, an earlier process may have sent it, and that may still land."""
        pending = OpenCommand(command, in_doubt_until=monotonic() + self._tuning.doubt if inherited else 0)
        self.open += 1
        if ahead := self._last_for_uid.get(command.uid):
            ahead.follower = pending
        else:
            self._enqueue(pending)
        self._last_for_uid[command.uid] = pending

    async def run(self) -> None:
        """Carry out commands until cancelled."""
        async with anyio.create_task_group() as self._tasks:
            for _ in range(self._tuning.command_workers):
                self._tasks.start_soon(self._work)

    async def _work(self) -> None:
        while True:
            *_, pending = await self._ready.get()
            rest = await self._try(pending)
            self.active -= 1
            if not self.active:
                self._on_idle()
            if rest:
                await anyio.sleep(rest)

    async def _try(self, pending: OpenCommand) -> float:
        """Returns how long the server should be left alone."""
        command = pending.command
        try:
            await self._attempt(pending)
        except Retry as failure:
            self._postpone(pending, failure)
            return failure.after
        except Refused as refusal:
            if refusal.for_good or not pending.in_doubt:
                self._finish(pending, Answered(command.type, command.uid, "refused", str(refusal)))
            else:
                self._postpone(pending, Retry(f"{refusal}, but an earlier attempt may still land"))
        else:
            self._finish(pending, Answered(command.type, command.uid))
        return 0

    def _enqueue(self, pending: OpenCommand) -> None:
        """Claims go last, so that a gang whose claims are written is bound before those of a whole backlog are."""
        self.active += 1
        self._ready.put_nowait((isinstance(pending.command, ReserveClaim), next(self._turns), pending))

    def _postpone(self, pending: OpenCommand, failure: Retry) -> None:
        now = monotonic()
        if failure.unsure:
            pending.in_doubt_until = now + self._tuning.doubt
        if pending.failures >= 2 and now >= self._next_warning:
            self._next_warning = now + _WARNING_INTERVAL
            log.warning("commands are being retried", type=pending.command.type, cause=str(failure), open=self.open)
        delay = max(failure.after, self._tuning.backoff(pending.failures))
        pending.failures += 1
        self.retries += 1
        self._tasks.start_soon(self._retry_after, delay, pending)

    async def _retry_after(self, seconds: float, pending: OpenCommand) -> None:
        await anyio.sleep(seconds)
        self._enqueue(pending)

    def _finish(self, pending: OpenCommand, outcome: Answered) -> None:
        self.open -= 1
        self._answer(pending.command, outcome)
        if pending.follower:
            self._enqueue(pending.follower)
        else:
            del self._last_for_uid[pending.command.uid]
