"""What each queue uses, deserves and borrows, now and over time. The scheduler alone says what a queue deserves."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TypeAlias

from ...events.batch import ROOT_QUEUE, Queue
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
_Figures: TypeAlias = tuple[Resources, Resources, Resources, int]
"""A queue's used, deserved and borrowed amounts, and its number of waiting jobs."""


def standing_of(session: Session, queue: QueueState) -> Standing | None:
    """Return the queue's share and what it deserves, or None if no plugin divides the cluster."""
    return next((plugin.standing(queue) for plugin in session.tiers.entitlements), None)


class Entitlements:
    """What a session says that each queue deserves, and from that, what each uses and borrows."""

    def __init__(self, session: Session) -> None:
        queues = session.ledger.queues
        self._inputs = self._inputs_of(session.cache)
        self._follows_demand = bool(session.tiers.entitlements) and not session.tiers.named("capacity")
        self._follows_demand |= bool(session.cache.past_use.budgets)
        self._lineages = {name: [each.name for each in queue.lineage] for name, queue in queues.items()}
        standings = {name: standing_of(session, queue) for name, queue in queues.items()}
        self.deserved = {name: dict(standing.deserved) for name, standing in standings.items() if standing}
        self._is_tree = ROOT_QUEUE in queues and bool(queues[ROOT_QUEUE].children)

    def hold_for(self, cache: Cache) -> bool:
        """Return whether a new session would say the same.

        Under `capacity`, jobs do not change what a queue deserves.
        """
        return not self._follows_demand and self._inputs == self._inputs_of(cache)

    @staticmethod
    def _inputs_of(cache: Cache) -> tuple[object, ...]:
        return cache, cache.policy, cache.versions[Queue.kind], dict(cache.nodes.total)

    def lineage(self, queue: str) -> list[str]:
        return self._lineages.get(queue) or [queue]

    def used(self, cache: Cache) -> defaultdict[str, Resources]:
        """Return what each queue uses with those beneath it, and the `CLUSTER` in all, shared cards included."""
        found = defaultdict[str, Resources](dict, {CLUSTER: dict(cache.nodes.used)})
        for queue, load in cache.queues.loads.items():
            for name in self.lineage(queue):
                accumulate(found[name], load.allocated)
        table = cache.cards.table(cache.nodes.table)
        for job, amount in table.passing("shared GPUs by job", lambda: _shared_by_job(table)).items():
            for name in (CLUSTER, *(self.lineage(cache.jobs[job].queue) if job else ())):
                accumulate(found[name], {SHARED_GPU: amount})
        return found

    def borrowed(self, queue: str, used: Amounts) -> Resources:
        """Return what a queue with this use borrows. The root of a tree has nobody to borrow from."""
        if queue not in self.deserved or (queue == ROOT_QUEUE and self._is_tree):
            return {}
        return borrowed(used, self.deserved[queue])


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
    entitled: Entitlements | None = None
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
            if not (entitled and entitled.hold_for(cache)):
                entitled = Entitlements(open_session(cache, at))
            rows += _changed_shares(_figures(cache, entitled), at, latest)
        index.show_progress(at - since, mark.end - since)
    store.save_shares(rows, unsaved_since, (mark.end, mark.position))


def _changed_shares(present: dict[str, _Figures], at: Millis, latest: dict[str, QueueShare]) -> Iterator[QueueShare]:
    """Yield the shares that differ from the `latest`, and put them there."""
    for name in sorted(present.keys() | latest.keys()):
        before = latest.get(name) or QueueShare(name, at, {}, {}, {}, 0, {})
        figures = present.get(name, ({}, {}, {}, 0))
        if figures != (before.used, before.deserved, before.borrowed, before.waiting):
            latest[name] = QueueShare(name, at, *figures, before.borrowed_until(at))
            yield latest[name]


def _figures(cache: Cache, entitled: Entitlements) -> dict[str, _Figures]:
    used, waiting = entitled.used(cache), Counter[str]()
    for queue, load in cache.queues.loads.items():
        if count := sum(map(len, load.waiting.values())):
            for name in (CLUSTER, *entitled.lineage(queue)):
                waiting[name] += count
    deserved = entitled.deserved | {CLUSTER: capacity(cache)}
    return {
        name: (used[name], deserved.get(name, {}), entitled.borrowed(name, used[name]), waiting[name])
        for name in {*used, *deserved} - {""}
    }
