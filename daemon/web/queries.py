"""The server's end of the query process: one question at a time, a bounded queue, and a deadline."""

import asyncio
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import anyio
import msgspec

from .wire import HEAD, Question, Reply, Source

# -P keeps files in the working directory from being imported.
_WORKER = (sys.executable, "-P", "-m", f"{__package__}.worker")


@dataclass(frozen=True, kw_only=True)
class Limits:
    waiting: int = 16
    """Questions that may wait behind the one that is being answered."""
    patience: float = 30
    """Seconds until the asker is told to come back. The work goes on, since it may be building the index."""
    hung_after: float = 900
    """Seconds on one question, after which the process is ended."""
    idle_after: float = 900
    """Seconds without a question, after which the process is ended to free its memory."""


@dataclass
class _Request:
    question: Question
    answered: anyio.Event
    reply: Reply | None = None
    abandoned: bool = False


class QueryProcess:
    """Passes questions to a child process, one at a time, for as long as `run` runs.

    The process starts at the first question, and again whenever it has died or the source names another log.
    """

    def __init__(self, source: Callable[[], Source], limits: Limits = Limits()) -> None:
        self._source = source
        self._limits = limits
        self._enqueue, self._queue = anyio.create_memory_object_stream[_Request](limits.waiting)
        self._process: Process | None = None
        self._reading: Source | None = None

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    async def ask(self, question: Question) -> Reply:
        """Return the answer, or an error if too many wait already or it takes too long."""
        limits, request = self._limits, _Request(question, anyio.Event())
        try:
            self._enqueue.send_nowait(request)
            with anyio.move_on_after(limits.patience):
                await request.answered.wait()
        except anyio.ClosedResourceError:
            return Reply.error(503, "the server is stopping")
        except anyio.WouldBlock:
            return Reply.error(429, f"{limits.waiting} queries are waiting already; try again shortly")
        finally:
            request.abandoned = True
        too_late = f"no answer within {limits.patience:g}s; a large log takes a while to index, so try again"
        return request.reply or Reply.error(504, too_late)

    async def run(self) -> None:
        """Answer what is asked, until cancelled."""
        try:
            while True:
                with anyio.move_on_after(self._limits.idle_after) as idle:
                    request = await self._queue.receive()
                if idle.cancelled_caught:
                    await self._stop()
                elif not request.abandoned:
                    request.reply = await self._answer(request.question)
                    request.answered.set()
        finally:
            self._enqueue.close()
            self._queue.close()
            with anyio.CancelScope(shield=True):
                await self._stop()

    async def _answer(self, question: Question) -> Reply:
        if self._process and (self._process.returncode is not None or self._reading != self._source()):
            await self._stop()
        try:
            with anyio.fail_after(self._limits.hung_after):
                return await self._exchange(question)
        except (OSError, EOFError):
            await self._stop()
            return Reply.error(503, "the query process has ended; the next query starts another")

    async def _exchange(self, question: Question) -> Reply:
        lines: list[Source | Question] = [question]
        if self._process is None:
            # Its own session spares it a terminal's Ctrl-C, and the daemon's stderr stays lines of JSON.
            self._process = await asyncio.create_subprocess_exec(
                *_WORKER, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, start_new_session=True
            )
            self._reading = self._source()
            lines.insert(0, self._reading)
        questions, replies = self._process.stdin, self._process.stdout
        assert questions and replies
        questions.write(msgspec.json.Encoder().encode_lines(lines))
        status, length = HEAD.unpack(await replies.readexactly(HEAD.size))
        return Reply(status, await replies.readexactly(length))

    async def _stop(self) -> None:
        if self._process:
            with suppress(ProcessLookupError):
                self._process.kill()
            await self._process.communicate(b"")
            self._process = None
