"""The query process. It reads the log by itself, yields to the scheduler, and ends when its server does."""

import asyncio
import os
import sys
import threading
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

import msgspec

from ...adapters.logs import open_log, redact
from ...events.errors import BadInput
from ...events.log import DamagedLog, LogUnavailable
from ..query.local import open_query
from ..query.questions import NotFound, Questions
from .wire import HEAD, Question, Reply, Source

_NICENESS = 10


class _Reader:
    """Opens the log at the first question, or at the next one if that fails."""

    def __init__(self, source: Source, closing: AsyncExitStack) -> None:
        self._source = source
        self._closing = closing
        self._query: Questions | None = None

    async def answer(self, question: Question) -> Reply:
        try:
            self._query = self._query or await self._open()
            answer = await getattr(self._query, question.method)(**question.arguments)
            return Reply(200, msgspec.json.encode(answer))
        except NotFound as error:
            return Reply.error(404, error)
        except BadInput as error:
            return Reply.error(400 if self._query else 503, error)
        except LogUnavailable as error:
            return Reply.error(503, f"{redact(self._source.address)}: {error}")
        except DamagedLog as error:
            return Reply.error(500, f"the log is damaged at {error}")
        except Exception as error:
            return Reply.error(500, f"this is a bug in Tephra: {error!r}")

    async def _open(self) -> Questions:
        source = self._source
        files: dict[str, Any] = {name: Path(path) for name, path in source.nats_files.items()}
        log = await self._closing.enter_async_context(open_log(source.address, "read", **files))
        return self._closing.enter_context(open_query(log, source.address, live=source.live))


async def _serve() -> NoReturn:
    lines: asyncio.Queue[bytes] = asyncio.Queue()
    threading.Thread(target=_listen, args=(asyncio.get_running_loop(), lines), daemon=True).start()
    replies = _take_stdout()
    source = msgspec.json.decode(await lines.get(), type=Source)
    if source.live:
        _lower_priority()
    async with AsyncExitStack() as closing:
        reader = _Reader(source, closing)
        while True:
            status, body = await reader.answer(msgspec.json.decode(await lines.get(), type=Question))
            replies.write(HEAD.pack(status, len(body)) + body)
            replies.flush()


def _listen(loop: asyncio.AbstractEventLoop, lines: asyncio.Queue[bytes]) -> NoReturn:
    """Pass on each line, and exit when the pipe closes, even in the middle of a query."""
    for line in sys.stdin.buffer:
        loop.call_soon_threadsafe(lines.put_nowait, line)
    os._exit(0)


def _take_stdout() -> BinaryIO:
    """Keep stdout for the replies. Whatever a logger or a plugin prints goes to stderr."""
    taken = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return taken


def _lower_priority() -> None:
    """Make the kernel favour the scheduler when CPU or memory is short."""
    os.nice(_NICENESS)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


if __name__ == "__main__":
    asyncio.run(_serve())
