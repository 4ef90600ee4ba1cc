"""What can go wrong, and when it does."""

import random
from enum import StrEnum

from ...events.time import SECOND, Millis
from ...events.workload import Workload

LONGEST_LAG: Millis = 5 * SECOND
LONGEST_404: Millis = 10 * SECOND
LONGEST_BLINDNESS: Millis = LONGEST_404 + 2 * LONGEST_LAG
"""A running replica's view is never further behind than this: the 404s, the gap before a relist, and its lag."""


class Fault(StrEnum):
    CRASH_BEFORE_APPEND = "crash-before-append"
    CRASH_MID_APPEND = "crash-mid-append"
    CRASH_AFTER_APPEND = "crash-after-append"
    CRASH_MID_SUBMIT = "crash-mid-submit"
    CRASH_BEFORE_OUTCOME = "crash-before-outcome"
    TWO_LEADERS = "two-leaders"
    LOG_OUTAGE = "log-outage"
    LOST_ACK = "lost-ack"
    REPEATED_ACK = "repeated-ack"
    REFUSED_COMMAND = "refused-command"
    TIMED_OUT_COMMAND = "timed-out-command"
    WATCH_LAG = "watch-lag"
    RELIST = "relist"
    PROXY_404 = "proxy-404"
    CLOCK_STEP = "clock-step"
    RETENTION = "retention"
    NODE_VANISHES = "node-vanishes"
    POD_VANISHES = "pod-vanishes"


_USUAL_ODDS = 0.03
_ODDS = {
    Fault.CRASH_MID_SUBMIT: 0.08,
    Fault.CRASH_BEFORE_OUTCOME: 0.05,
    Fault.REFUSED_COMMAND: 0.08,
    Fault.TIMED_OUT_COMMAND: 0.15,
    Fault.REPEATED_ACK: 0.1,
    Fault.WATCH_LAG: 0.25,
    Fault.PROXY_404: 0.01,
    Fault.CLOCK_STEP: 0.01,
    Fault.RETENTION: 0.01,
}
_USUAL_LIMIT = 5
_LIMITS = {Fault.WATCH_LAG: 200, Fault.TIMED_OUT_COMMAND: 50, Fault.REPEATED_ACK: 50, Fault.REFUSED_COMMAND: 20}
"""A new replica's own appends can start more replicas; with no limit a run would be little else."""
_SMALL_WORKLOAD = 50


class Crash(BaseException):
    """Ends a replica wherever it stands. Like a kill, no handler for errors sees it."""


class Dice(random.Random):
    """Each seed has its own mix: with every fault at once, the milder ones would never get to matter."""

    def __init__(self, seed: int, workload: Workload) -> None:
        super().__init__(seed)
        self.active = True
        self.fired = dict.fromkeys(Fault, 0)
        # A long run gets about as many faults as a short one, spread over its length.
        thinning = min(1, _SMALL_WORKLOAD / max(len(workload.steps), 1))
        self._odds = {fault: _ODDS.get(fault, _USUAL_ODDS) * thinning * self.choice((0, 1, 1, 3)) for fault in Fault}

    def fires(self, fault: Fault) -> bool:
        if self.active and self.fired[fault] < _LIMITS.get(fault, _USUAL_LIMIT) and self.random() < self._odds[fault]:
            self.fired[fault] += 1
            return True
        return False

    def delay(self, longest: Millis) -> Millis:
        """As often a few milliseconds as a few seconds."""
        return int(longest ** self.random()) if self.random() < 0.5 else self.randint(1, longest)
