"""Carrying out commands: many at once, in order for each UID, and again until the outcome is certain."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from time import monotonic

import anyio
import structlog

from ...events.commands import Command
from ...events.events import Answered
from .api import Refused, Retry
from .tuning import Tuning

log = structlog.get_logger()

_COMPLAINT_INTERVAL = 10


@dataclass(slots=True)
class Errand:
    """A command, and what its attempts so far have left behind."""

    command: Command
    failures: int = 0
    in_doubt_until: float = 0
    """Until then, an attempt that got no answer may still land."""
    node_lock: str = ""
    """The value that we wrote in the node's lock."""
    follower: "Errand | None" = None

    @property
    def in_doubt(self) -> bool:
        return monotonic() < self.in_doubt_until


class Dispatcher:
    """A command that must wait gives up its worker, so that it holds up no other."""

    def __init__(
        self,
        attempt: Callable[[Errand], Awaitable[None]],
        answer: Callable[[Command, Answered], None],
        on_lull: Callable[[], None],
        tuning: Tuning,
    ) -> None:
        self.open = 0
        """Submitted and not yet answered."""
        self.active = 0
        """Being sent or next in line, as opposed to waiting for a retry."""
        self.retries = 0
        self._attempt = attempt
        self._answer = answer
        self._on_lull = on_lull
        self._tuning = tuning
        self._ready: asyncio.Queue[Errand] = asyncio.Queue()
        self._last_for_uid: dict[str, Errand] = {}
        self._next_complaint = 0.0

    def submit(self, command: Command, *, inherited: bool = False) -> None:
        """`inherited`: an earlier process may have sent it, and that attempt may still land."""
        errand = Errand(command, in_doubt_until=monotonic() + self._tuning.doubt if inherited else 0)
        self.open += 1
        if ahead := self._last_for_uid.get(command.uid):
            ahead.follower = errand
        else:
            self._line_up(errand)
        self._last_for_uid[command.uid] = errand

    async def run(self) -> None:
        """Carry out commands until cancelled."""
        async with anyio.create_task_group() as self._tasks:
            for _ in range(self._tuning.command_workers):
                self._tasks.start_soon(self._work)

    async def _work(self) -> None:
        while True:
            rest = await self._try(await self._ready.get())
            self.active -= 1
            if not self.active:
                self._on_lull()
            if rest:
                await anyio.sleep(rest)

    async def _try(self, errand: Errand) -> float:
        """Returns how long the server should be left alone."""
        command = errand.command
        try:
            await self._attempt(errand)
        except Retry as failure:
            self._postpone(errand, failure)
            return failure.after
        except Refused as refusal:
            if refusal.for_good or not errand.in_doubt:
                self._finish(errand, Answered(command.type, command.uid, "refused", str(refusal)))
            else:
                self._postpone(errand, Retry(f"{refusal}, but an earlier attempt may still land"))
        else:
            self._finish(errand, Answered(command.type, command.uid))
        return 0

    def _line_up(self, errand: Errand) -> None:
        self.active += 1
        self._ready.put_nowait(errand)

    def _postpone(self, errand: Errand, failure: Retry) -> None:
        now = monotonic()
        if failure.unsure:
            errand.in_doubt_until = now + self._tuning.doubt
        if errand.failures >= 2 and now >= self._next_complaint:
            self._next_complaint = now + _COMPLAINT_INTERVAL
            log.warning("commands are being retried", type=errand.command.type, cause=str(failure), open=self.open)
        delay = max(failure.after, self._tuning.backoff(errand.failures))
        errand.failures += 1
        self.retries += 1
        self._tasks.start_soon(self._retry_after, delay, errand)

    async def _retry_after(self, seconds: float, errand: Errand) -> None:
        await anyio.sleep(seconds)
        self._line_up(errand)

    def _finish(self, errand: Errand, outcome: Answered) -> None:
        self.open -= 1
        self._answer(errand.command, outcome)
        if errand.follower:
            self._line_up(errand.follower)
        else:
            del self._last_for_uid[errand.command.uid]
