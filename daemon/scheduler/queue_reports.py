"""How each queue stands, for reports and metrics. No decision reads it."""

from typing import NamedTuple

from ...events.batch import Queue
from ...events.resources import Amounts
from ...events.time import Millis
from ...projections.cache import Cache
from .decide import open_session


class QueueReport(NamedTuple):
    share: float
    allocated: Amounts
    deserved: Amounts
    requested: Amounts
    promised: Amounts
    ceiling: Amounts
    weight: int
    overused: bool


def queue_reports(cache: Cache, now: Millis) -> dict[str, QueueReport]:
    session = open_session(cache, now)
    reports, rolled_up = {}, cache.queues.rolled_up(cache.of(Queue))
    for name, queue in session.ledger.queues.items():
        if not queue.exists:
            continue
        standing = next((plugin.standing(queue) for plugin in session.tiers.entitlements), None)
        reports[name] = QueueReport(
            share=standing.share if standing else 0.0,
            allocated=rolled_up.get(name, queue.allocated),
            deserved=standing.deserved if standing else {},
            requested=session.ledger.request(queue),
            promised=queue.promised,
            ceiling=standing.ceiling if standing else queue.capability,
            weight=queue.spec.weight,
            overused=session.tiers.overused(queue) is not None,
        )
    return reports
