"""The limit on evictions a minute."""

from collections.abc import Sequence
from typing import TypeAlias

from ....events.commands import Evict
from ....events.time import MINUTE, Millis
from ..session import Session

Batch: TypeAlias = tuple[Evict, ...]
"""Evictions that go together or not at all."""


def release(session: Session, batches: Sequence[Batch]) -> Sequence[Batch]:
    """Issue as many as the limit allows, in order, and return the rest. A session runs when more may go."""
    most = session.switches.max_evictions_per_minute
    if most is None:
        session.commands += (command for batch in batches for command in batch)
        return ()
    recent = _recent(session)
    for at, batch in enumerate(batches):
        if len(recent) + len(batch) > most:
            if recent:
                session.wake_at(recent[0] + MINUTE)
            return batches[at:]
        session.commands += batch
        recent += [session.now] * len(batch)
    return ()


def lets_through(session: Session, batch: Batch) -> bool:
    most = session.switches.max_evictions_per_minute
    return most is None or len(_recent(session)) + len(batch) <= most


def _recent(session: Session) -> list[Millis]:
    """The time of each eviction of the last minute, oldest first."""
    earlier = [at for at in session.cache.inflight.evictions if at > session.now - MINUTE]
    return earlier + [session.now for command in session.commands if isinstance(command, Evict)]
