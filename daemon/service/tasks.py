"""Running things side by side."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


async def race(*contenders: Awaitable[object]) -> None:
    """Run until one of them returns or raises. The others are cancelled, and have ended before this does."""
    tasks = [asyncio.ensure_future(each) for each in contenders]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in tasks:
        if task in done:
            task.result()


class SessionThread:
    """The only thread that touches the cache, so that the lease and health checks never wait for a session.

    Unlike an executor's, it does not hold up the process's exit when a plugin hangs.
    """

    def __init__(self) -> None:
        self._queue: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._busy_since: float | None = None
        threading.Thread(target=self._work, name="sessions", daemon=True).start()

    async def __call__(self, work: Callable[[], T], /) -> T:
        future: Future[T] = Future()
        self._queue.put((work, future))
        return await asyncio.wrap_future(future)

    @property
    def busy_for(self) -> float:
        """Seconds spent on the present piece of work."""
        since = self._busy_since
        return 0 if since is None else time.monotonic() - since

    def close(self) -> None:
        self._queue.put(None)

    def _work(self) -> None:
        while item := self._queue.get():
            work, future = item
            if future.set_running_or_notify_cancel():
                self._busy_since = time.monotonic()
                try:
                    future.set_result(work())
                except BaseException as error:
                    future.set_exception(error)
                self._busy_since = None
