"""The limit on evictions a minute."""

from ....events.commands import Evict
from ....events.time import MINUTE
from ..session import Session


def allowance(session: Session) -> int | None:
    """How many more pods may be evicted now, or None for any number."""
    most = session.switches.max_evictions_per_minute
    if most is None:
        return None
    recent = [at for at in session.cache.inflight.evictions if at > session.now - MINUTE]
    return max(most - len(recent) - sum(isinstance(command, Evict) for command in session.commands), 0)


def wake_when_released(session: Session) -> None:
    recent = [at for at in session.cache.inflight.evictions if at > session.now - MINUTE]
    if recent:
        session.wake_at(recent[0] + MINUTE)
