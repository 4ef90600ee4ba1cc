"""What each queue uses, deserves and borrows, now and over time. The scheduler alone says what a queue deserves."""

import math
import time
from collections import Counter
from collections.abc import Iterator

from ...events.batch import ROOT_QUEUE
from ...events.history import CLUSTER, QueueShare
from ...events.quantity import UNIT
from ...events.resources import Amounts, Resources, accumulate
from ...events.time import SECOND, Millis
from ...projections.cache import Cache
from ...projections.cards import CardTable, slices_of
from ...projections.tasks import ALLOCATED
from ...projections.usage import SHARED_GPU, borrowed, slice_amounts
from ..scheduler.decide import open_session
from ..scheduler.framework.queues import QueueState
from ..scheduler.framework.session import Session
from ..scheduler.framework.verdicts import Standing
from .index import Index
from .rewind import Rewind

_ROWS_PER_SAVE = 20_000


def standing_of(session: Session, queue: QueueState) -> Standing | None:
    """Return the queue's share and what it deserves, or None if no plugin divides the cluster."""
    return next((plugin.standing(queue) for plugin in session.tiers.entitlements), None)


def borrowed_by(queue: QueueState, used: Amounts, standing: Standing | None) -> Resources:
    """Return what the queue borrows. The root of a tree has nobody to borrow from."""
    if standing is None or (queue.name == ROOT_QUEUE and queue.children):
        return {}
    return borrowed(used, standing.deserved)


def shared_gpus(session: Session) -> dict[str, Resources]:
    """Return how much of the shared cards each queue uses, with the queues beneath it, and the `CLUSTER` in all."""
    cache, found = session.cache, dict[str, Resources]()
    table = cache.cards.table(cache.nodes.table)
    for job, amount in table.passing("shared GPUs by job", lambda: _shared_by_job(table)).items():
        lineage = session.ledger.queues[cache.jobs[job].queue].lineage if job else []
        for name in (CLUSTER, *(queue.name for queue in lineage)):
            accumulate(found.setdefault(name, {}), {SHARED_GPU: amount})
    return found


def _shared_by_job(table: CardTable) -> Counter[str]:
    """Pods that count for no queue, such as terminating ones, are under the empty key."""
    found: Counter[str] = Counter()
    for row in (~table.bare).nonzero()[0]:
        for task in table.nodes.loads[row].tasks.values():
            if slices := slices_of(task):
                job = task.job if task.state in ALLOCATED else ""
                found[job] += slice_amounts(slices, table.cards[row]).get(SHARED_GPU, 0)
    return found


def capacity(cache: Cache) -> Resources:
    """Return what the queues divide, with the shared cards of the nodes that take pods."""
    table = cache.cards.table(cache.nodes.table)
    cards = int((table.memory[:, table.nodes.open] > 0).sum())
    return cache.nodes.total | ({SHARED_GPU: cards * UNIT} if cards else {})


async def record_shares(index: Index, rewind: Rewind, most_seconds: float = math.inf) -> None:
    """Bring the index's table of shares up to the end of the log.

    This rebuilds the scheduler's state second by second, so it is done only when a question needs it.
    After `most_seconds` of that it stops, and the next call goes on from there.
    """
    store, mark = index.store, index.mark
    reached, position = store.shares_reach()
    if position >= mark.position:
        return
    # The last second that was saved may have gained entries since.
    since = max(reached, mark.start)
    unsaved_since = since - since % SECOND
    latest = {share.queue: share for share in store.shares_at(unsaved_since - 1)}
    rows: list[QueueShare] = []
    seen: tuple[Cache, int] | None = None
    deadline: float | None = None
    async for cache, at in rewind.each_second(mark, since):
        deadline = deadline or time.monotonic() + most_seconds
        if at > since and time.monotonic() > deadline:
            store.save_shares(rows, unsaved_since, (at, 0))
            return
        if len(rows) >= _ROWS_PER_SAVE:
            store.save_shares(rows, unsaved_since, (at, 0))
            rows, unsaved_since = [], at
        if seen != (seen := (cache, cache.revision)):
            rows += _changed_shares(open_session(cache, at), at, latest)
        index.show_progress(at - since, mark.end - since)
    store.save_shares(rows, unsaved_since, (mark.end, mark.position))


def _changed_shares(session: Session, at: Millis, latest: dict[str, QueueShare]) -> Iterator[QueueShare]:
    """Yield the shares that differ from the `latest`, and put them there."""
    present = _figures(session)
    for name in sorted(present.keys() | latest.keys()):
        before = latest.get(name) or QueueShare(name, at, {}, {}, {}, 0, {})
        figures = present.get(name, ({}, {}, {}, 0))
        if figures != (before.used, before.deserved, before.borrowed, before.waiting):
            latest[name] = QueueShare(name, at, *figures, before.borrowed_until(at))
            yield latest[name]


def _figures(session: Session) -> dict[str, tuple[Resources, Resources, Resources, int]]:
    """Return each queue's used, deserved and borrowed amounts, and its number of waiting jobs."""
    cache, queues, shared = session.cache, session.ledger.queues, shared_gpus(session)
    waiting: Counter[str] = Counter()
    for queue in queues.values():
        if count := sum(map(len, queue.load.waiting.values())):
            waiting.update(dict.fromkeys((CLUSTER, *(each.name for each in queue.lineage)), count))
    found = {CLUSTER: (cache.nodes.used | shared.get(CLUSTER, {}), capacity(cache), Resources(), waiting[CLUSTER])}
    for name, queue in queues.items():
        if name:
            standing = standing_of(session, queue)
            deserved = dict(standing.deserved) if standing else {}
            used = queue.allocated | shared.get(name, {})
            found[name] = (used, deserved, borrowed_by(queue, used, standing), waiting[name])
    return found
