"""Pacing requests: a token bucket, and the pauses that a struggling server asks for."""

import asyncio
from time import monotonic


class Throttle:
    def __init__(self, qps: float, burst: int) -> None:
        """A `qps` of zero or less means no limit."""
        self._interval = 1 / qps if qps > 0 else 0.0
        self._credit = self._interval * max(burst - 1, 0)
        self._next_turn = 0.0
        self._paused_until = 0.0

    def pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, monotonic() + seconds)

    async def wait_turn(self) -> None:
        """First come, first served. Within the burst this does not even yield."""
        now = monotonic()
        turn = max(self._next_turn, now - self._credit)
        self._next_turn = turn + self._interval
        while (wait := max(turn, self._paused_until) - now) > 0:
            await asyncio.sleep(wait)
            now = monotonic()
