"""The time of the log and of all timers, which goes on at the real pace when the cluster's clock steps."""

import time
from collections.abc import Callable

from ..events.time import MINUTE, SECOND, Millis

SMALLEST_STEP: Millis = 2 * SECOND
"""The cluster's clock is simply followed through any smaller correction."""
TRUSTED_AFTER: Millis = 10 * MINUTE
"""A step forward that has stood this long was a correction, and is followed."""
_SLEW = 100
"""While it is ahead of the cluster's clock, the steady one loses one millisecond in this many."""
_PROMPT: Millis = 100
_MONOTONIC = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def uptime() -> Millis:
    """A count that no setting of the clock changes, and that goes on while the machine is suspended."""
    return time.clock_gettime_ns(_MONOTONIC) // 1_000_000


class SteadyClock:
    """Follows `read`, the cluster's clock, but leaves out its steps and never runs backwards.

    A step is a change of `read` that `elapsed` does not share, and `on_step` is told its size.
    Use it from one thread only.
    """

    def __init__(
        self,
        read: Callable[[], Millis],
        elapsed: Callable[[], Millis] = uptime,
        on_step: Callable[[Millis], None] = lambda _: None,
    ) -> None:
        self.offset: Millis = 0
        """How far this clock is ahead of the cluster's, as last read."""
        self._read = read
        self._elapsed = elapsed
        self._on_step = on_step
        self._reading, self._tick = self._sample()
        self._stepped_at = self._tick
        self._latest = self._reading

    def now(self) -> Millis:
        reading, tick = self._sample()
        step = (reading - self._reading) - (tick - self._tick)
        if self.offset > 0:
            self.offset = max(self.offset - (tick // _SLEW - self._tick // _SLEW), 0)
        if abs(step) > SMALLEST_STEP:
            self.offset -= step
            self._stepped_at = tick
            if abs(self.offset) <= SMALLEST_STEP:
                self.offset = 0
            self._on_step(step)
        self._reading, self._tick = reading, tick
        self._latest = max(self._latest, reading + self.offset)
        return self._latest

    def resume_from(self, instant: Millis) -> None:
        """Go on from this instant if it lies ahead, as the end of a log does that a faster clock has written."""
        if instant > self.now():
            self.offset, self._latest = instant - self._reading, instant

    def follow_lasting_step(self) -> Millis:
        """Jump forward to the cluster's clock if that has stayed ahead for long enough. Returns by how much."""
        self.now()
        if self.offset >= 0 or self._tick - self._stepped_at < TRUSTED_AFTER:
            return 0
        jump, self.offset = -self.offset, 0
        return jump

    def on_cluster_clock(self, instant: Millis) -> Millis:
        """What the cluster's clock will read when this one reaches the instant."""
        return self._reading if instant <= self.now() else instant - self.offset

    def _sample(self) -> tuple[Millis, Millis]:
        """Read both sources at one moment. A pause between the two readings would look like a step."""
        while True:
            before, reading, tick = self._elapsed(), self._read(), self._elapsed()
            if tick - before <= _PROMPT:
                return reading, tick
