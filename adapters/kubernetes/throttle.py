"""The client's own rate limit."""

import asyncio
from time import monotonic


class Throttle:
    """A token bucket. A `qps` of zero or less means no limit."""

    def __init__(self, qps: float, burst: int) -> None:
        self._interval = 1 / qps if qps > 0 else 0.0
        self._credit = self._interval * max(burst - 1, 0)
        self._next_turn = 0.0

    async def wait_turn(self) -> None:
        """First come, first served. Within the burst this does not even yield."""
        now = monotonic()
        turn = max(self._next_turn, now - self._credit)
        self._next_turn = turn + self._interval
        if turn > now:
            await asyncio.sleep(turn - now)
