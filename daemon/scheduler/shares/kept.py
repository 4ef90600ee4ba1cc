"""Room that stands free and is kept from other queues: unused guarantees, and what running groups were admitted for.

A ceiling holds against one queue at a time. These limits hold against all of them together, so they move with every
placement.
"""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import TypeAlias

import numpy as np

from ....events.reasons import Cause
from ....events.resources import PODS, Amounts, Resources, accumulate, excess, highest
from ....events.time import Millis
from ....projections.nodes import Ints, Mask
from ..framework.job import Job
from ..framework.nodes import NodeChoice
from ..framework.queues import QueueState
from ..framework.session import Session
from ..framework.verdicts import Limit, Sharing
from .usable import UsableCapacity

GUARANTEED = "less what other queues are guaranteed"
_PROMISED = "less what running jobs of other queues were admitted for"

_MOST_PLANNED = 8
_PARTS = 1000

_ByQueue: TypeAlias = Callable[[QueueState], Amounts]


class _Unused:
    """What is kept for each queue and those beneath it, beyond what they have allocated."""

    def __init__(self, unused: _ByQueue, promised: Mapping[QueueState, Amounts], queues: Iterable[QueueState]):
        self._unused_guarantee = unused
        self._promised = promised
        self._own: dict[QueueState, Resources] = {}
        self._beneath: dict[QueueState | None, Resources] = {}
        for queue in queues:
            self.update(queue)

    def update(self, queue: QueueState) -> None:
        for level in queue.lineage:
            within = self._beneath.get(level) or self._promised.get(level, {})
            unused = highest(self._unused_guarantee(level), within)
            if unused != (before := self._own.get(level, {})):
                self._own[level], total = unused, self._beneath.setdefault(level.parent, {})
                accumulate(total, unused)
                accumulate(total, before, -1)

    def beside(self, queue: QueueState) -> Resources:
        """What is kept for its siblings."""
        return excess(self._beneath.get(queue.parent, {}), self._own.get(queue, {}))


class KeptCapacity:
    def __init__(self, session: Session, guarantee: _ByQueue, ceiling: _ByQueue) -> None:
        self._session = session
        self._guarantee = guarantee
        self._ceiling = ceiling
        ledger, keeping = session.ledger, session.cache.queues.kept
        self._counts_promises = "enqueue" in session.policy.actions
        self._guaranteed = [ledger.queues[name] for name in ledger.queues.tree.guaranteed]
        self._promised = {ledger.queues[name]: dict(kept) for name, kept in keeping.items() if self._counts_promises}
        self._changed: dict[str, Amounts] = {}
        """By job, the promises that this session may have changed."""
        self._followed = 0
        self._likely: Ints | None = None
        self._starts: dict[str, tuple[Millis, Millis, str]] = {}
        self._utmosts: dict[QueueState, Resources] = {}
        self._books = self._open_books(self._promised)

    def _unused_guarantee(self, queue: QueueState) -> Amounts:
        return excess(self._guarantee(queue), queue.allocated)

    def _open_books(self, promised: Mapping[QueueState, Amounts]) -> list[_Unused]:
        """One of promises alone and then, if any queue has a guarantee, one of both."""
        books = [_Unused(lambda _: {}, promised, promised)]
        if self._guaranteed:
            books.append(_Unused(self._unused_guarantee, promised, [*self._guaranteed, *promised]))
        return books

    def limits(self, queue: QueueState) -> list[Limit]:
        self._follow()
        return self._limits(queue, self._books) if self._guaranteed or self._promised else []

    def limits_on_promise(self, job: Job) -> list[Limit]:
        """The limits on a pod that its group was admitted for. Of two promises, that of the first to start is kept."""
        self._follow()
        session, queues = self._session, self._session.cache.queues
        earlier: dict[QueueState, Resources] = {}
        for key in queues.promised_to | self._changed.keys() if self._counts_promises else ():
            if (kept := self._kept_for(key)) and self._start(key) < self._start(job.key):
                accumulate(earlier.setdefault(session.ledger.queues[queues.accounts[key].queue], {}), kept)
        return self._limits(job.queue, self._open_books(earlier))

    def promises_to_others(self, queue: QueueState) -> bool:
        self._follow()
        return any(kept and other is not queue for other, kept in self._promised.items())

    def likely_nodes(self) -> Ints:
        """Where the oldest promises could be met, laid out as the node table is.

        The pods' sizes may not be known yet, so each promise lies on as few nodes as it can.
        """
        session, capacity = self._session, self._session.capacity
        if self._likely is None:
            self._likely = likely = np.zeros_like(capacity.future)
            jobs = (session.cache.jobs[key] for key in session.cache.queues.promised_to | self._changed.keys())
            kept = (job for job in jobs if self._kept_for(job.key))
            for job in heapq.nsmallest(_MOST_PLANNED, kept, key=lambda job: (job.created, job.key)):
                amounts = np.array(capacity.table.column(self._kept_for(job.key)), np.int64)
                like = min((job.pending or job.tasks).values(), key=lambda task: task.pod.name).pod.shape
                _lay_out(amounts, capacity.future, NodeChoice.of(session).eligible(like), likely)
        return self._likely

    def _kept_for(self, key: str) -> Amounts:
        return self._changed.get(key, self._session.cache.queues.accounts[key].kept)

    def _start(self, key: str) -> tuple[Millis, Millis, str]:
        if key not in self._starts:
            record, now = self._session.cache.jobs[key], self._session.now
            bound = (task.pod.scheduled for task in record.tasks.values() if task.pod.scheduled is not None)
            self._starts[key] = (min(bound, default=now), record.created, key)
        return self._starts[key]

    def _follow(self) -> None:
        charged = self._session.ledger.charged
        jobs, self._followed = dict.fromkeys(charged[self._followed :]), len(charged)
        for job in jobs:
            before = self._kept_for(job.key)
            kept = job.kept if self._counts_promises else before
            if kept != before:
                self._likely = None
                self._changed[job.key], total = kept, self._promised.setdefault(job.queue, {})
                accumulate(total, kept)
                accumulate(total, before, -1)
            for book in self._books if self._guaranteed or self._promised else ():
                book.update(job.queue)

    def _limits(self, queue: QueueState, books: list[_Unused]) -> list[Limit]:
        """A guarantee may be meant for nodes that nobody uses yet. A promise is for room that its group can use."""
        cluster = UsableCapacity.of(self._session)
        found = list(self._levels(queue, books[0], lambda: cluster.usable, _PROMISED))
        if len(books) > 1:
            found += self._levels(queue, books[1], lambda: cluster.ours, GUARANTEED)
        return found

    def _levels(self, queue: QueueState, book: _Unused, cluster: Callable[[], Amounts], why: str) -> Iterator[Limit]:
        """A limit under each ancestor, and then one in the cluster. What is guaranteed to the queue is always open."""
        session = self._session
        own: Resources = {}
        others: Resources = {}
        for level in queue.lineage:
            if level.spec.guarantee:
                own = highest(own, excess(self._unused_guarantee(level), others))
            accumulate(others, book.beside(level))
            if not others:
                continue
            if above := level.parent:
                whole, allocated, open_anyway = self._ceiling(above), above.allocated, own
            else:
                # A pod that takes a victim's place leaves no less free than there was.
                whole, allocated = cluster(), session.ledger.allocated
                open_anyway = highest(own, excess(session.freed, session.taken))
            most = {
                name: queue.allocated.get(name, 0)
                + max(whole[name] - allocated.get(name, 0) - kept, open_anyway.get(name, 0))
                for name, kept in others.items()
                if name in whole and name != PODS
            }
            if most:
                shared = Sharing(above, own, self._utmost(queue))
                yield Limit(queue, most, Cause.SHARE, why, grows_with_cluster=not above, shared=shared)

    @cached_property
    def _while_empty(self) -> _Unused:
        return _Unused(self._guarantee, {}, self._guaranteed)

    def _utmost(self, queue: QueueState) -> Resources:
        """What the guarantees of other queues leave to this one while nothing runs."""
        if queue not in self._utmosts:
            utmost = self._utmosts[queue] = {}
            own: Resources = {}
            others: Resources = {}
            for level in queue.lineage:
                own = highest(own, excess(self._guarantee(level), others))
                accumulate(others, self._while_empty.beside(level))
                whole = self._ceiling(level.parent) if level.parent else UsableCapacity.of(self._session).ours
                for name in others.keys() & whole.keys() - {PODS}:
                    left = max(whole[name] - others[name], own.get(name, 0))
                    utmost[name] = min(left, utmost.get(name, left))
        return self._utmosts[queue]


def _lay_out(amounts: Ints, free: Ints, eligible: Mask, taken: Ints) -> None:
    """Add the amounts to `taken`, in proportion, on the nodes that have room for the largest parts of them."""
    lines = np.flatnonzero(amounts)
    if not (len(lines) and len(eligible)):
        return
    parts = (np.maximum(free[lines] - taken[lines], 0) * _PARTS // amounts[lines, None]).min(axis=0) * eligible
    rows = parts.argmax(keepdims=True) if parts.max() >= _PARTS else np.argsort(-parts, kind="stable")
    used = np.diff(np.minimum(parts[rows].cumsum(), _PARTS), prepend=0)
    taken[:, rows[used > 0]] += np.outer(amounts, used[used > 0]) // _PARTS
