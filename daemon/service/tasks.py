"""How the daemon runs things side by side: groups of tasks, and the one thread for sessions."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import Future
from contextlib import asynccontextmanager
from queue import SimpleQueue
from typing import Any, TypeAlias, TypeVar

import anyio
from anyio.abc import TaskGroup

T = TypeVar("T")
Work: TypeAlias = Callable[[], Coroutine[Any, Any, object]]


@asynccontextmanager
async def alongside(*helpers: Work) -> AsyncIterator[TaskGroup]:
    """Run the helpers for as long as the block does, and wait until they have ended before leaving it.

    The first error, of the block or of a helper, cancels the rest and is raised as it is, outside any group.
    """
    try:
        async with anyio.create_task_group() as group:
            for helper in helpers:
                group.start_soon(helper)
            yield group
            group.cancel_scope.cancel()
    except BaseExceptionGroup as errors:
        first = errors.exceptions[0]
        raise first from first.__cause__


async def run_until(finished: Work, work: Work) -> None:
    """Do the work, and cancel it if `finished` returns first."""

    async def cancel_when_finished() -> None:
        await finished()
        group.cancel_scope.cancel()

    async with alongside(cancel_when_finished) as group:
        await work()


class SessionThread:
    """The only thread that touches the cache, so that the lease and health checks never wait for a session.

    Unlike a pool's thread, it does not hold up the process's exit when a plugin hangs.
    """

    def __init__(self) -> None:
        self._queue: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._busy_since: float | None = None
        threading.Thread(target=self._work, name="sessions", daemon=True).start()

    async def __call__(self, work: Callable[[], T], /) -> T:
        return await self.submit(work)

    def submit(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """Queue the work behind all that was submitted before."""
        future: Future[T] = Future()
        self._queue.put((work, future))
        return asyncio.wrap_future(future)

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
