"""Use, backlog and evictions over a period, in few enough steps to draw."""

from collections.abc import Iterable, Sequence
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from ...adapters.history import Bookmark, Gap, HistoryStore, Outage
from ...events.batch import ROOT_QUEUE
from ...events.history import CLUSTER, Life
from ...events.quantity import UNIT, counts_bytes
from ...events.time import DAY, HOUR, MINUTE, SECOND, Millis
from .answers import Answer
from .figures import instant, seconds, worth_showing

MOST_STEPS = 240
_ROUND_STEPS = (
    *(count * unit for unit in (SECOND, MINUTE) for count in (1, 2, 5, 10, 15, 30)),
    *(count * HOUR for count in (1, 2, 3, 6, 12)),
)


class ResourceTrend(Answer, kw_only=True):
    resource: str
    used: list[float | None]
    available: list[float | None]
    """What the queue deserves. For the cluster it is the capacity, to which a closed node adds only what is in use."""


class Trends(Answer, kw_only=True):
    """Each list has a value for each step. That is a mean over the step, or null if nothing of it is known."""

    since: datetime
    until: datetime
    step: float
    edges: list[datetime]
    """Where each step begins, and where the last ends. The first and the last step may be short."""
    resources: list[ResourceTrend]
    waiting: list[float | None]
    """Jobs with something to schedule."""
    evictions: list[int]
    """A count of the pods that Tephra evicted."""
    indexed: float
    """The part of the log that has been read for this, from 0 to 1. Asking again reads on."""


def trends(store: HistoryStore, mark: Bookmark, since: Millis, until: Millis, known: Millis, queue: str) -> Trends:
    """Return the trends of a queue with those beneath it, or without one of the cluster.

    Nothing is told of the time after `known`, when the log's writer may have died, or after the shares recorded so far.
    """
    step = _step_for(until - since)
    edges = [since, *range(since - since % step + step, until, step), until] if until > since else [since]
    reached, position = store.shares_reach()
    complete = position >= mark.position
    blanks: list[Gap | Outage] = [*mark.gaps, *mark.outages]
    unknown = [(each.since, each.until or until) for each in blanks] + [(known if complete else reached, until)]
    shares = store.shares_between(queue or CLUSTER, since, until)
    steps = _Steps(edges, [share.at for share in shares], unknown)

    def trend(resource: str) -> ResourceTrend:
        unit = 1 if counts_bytes(resource) else UNIT
        return ResourceTrend(
            resource=resource,
            used=steps.means([share.used.get(resource, 0) for share in shares], unit),
            available=steps.means([share.deserved.get(resource, 0) for share in shares], unit),
        )

    named = {name for share in shares for amounts in (share.used, share.deserved) for name in amounts}
    found = map(trend, worth_showing(named))
    evicted = [pod.evicted or since for pod in _of_queue(store, store.evicted_between(since, until), queue)]
    return Trends(
        since=instant(since),
        until=instant(until),
        step=seconds(step),
        edges=[instant(edge) for edge in edges],
        resources=[each for each in found if any(each.used) or any(each.available)],
        waiting=steps.means([share.waiting for share in shares]),
        evictions=np.histogram(evicted, edges)[0].tolist() if until > since else [],
        indexed=1 if complete else min(max(reached - mark.start, 0) / max(mark.end - mark.start, 1), 0.99),
    )


def _step_for(period: Millis) -> Millis:
    """Steps are round and start at round times, so a chart keeps its shape as the log grows."""
    least = -(-period // MOST_STEPS)
    return next((step for step in _ROUND_STEPS if step >= least), -(-least // DAY) * DAY)


def _of_queue(store: HistoryStore, pods: Iterable[Life], queue: str) -> list[Life]:
    parents, subtree = store.queue_parents(), {queue}
    while children := {name for name, parent in parents.items() if (parent or ROOT_QUEUE) in subtree} - subtree:
        subtree |= children
    return [pod for pod in pods if not queue or pod.queue in subtree]


class _Steps:
    """Averages, over each step, a value that changes at given times. The `unknown` periods are left out."""

    def __init__(self, edges: Sequence[Millis], changes: Sequence[Millis], unknown: Sequence[tuple[Millis, Millis]]):
        # Between two neighbouring cuts the value, the step and whether anything is known all stay the same.
        cuts = np.unique(np.clip([*edges, *changes, *(end for each in unknown for end in each)], edges[0], edges[-1]))
        starts = cuts[:-1]
        self._lengths = np.diff(cuts).astype(np.float64)
        for since, until in unknown:
            self._lengths[(starts >= since) & (starts < until)] = 0
        self._changes_before = np.searchsorted(changes, starts, side="right")
        self._step = np.searchsorted(edges, starts, side="right") - 1
        self._known = self._summed(self._lengths)

    def means(self, values: Sequence[int], unit: int = 1) -> list[float | None]:
        """There is a value for each change. Before the first it is 0."""
        totals = self._summed(np.array([0, *values], np.float64)[self._changes_before] * self._lengths)
        pairs = zip(totals, self._known, strict=True)
        return [round(total / known / unit, 3) if known else None for total, known in pairs]

    def _summed(self, by_cut: NDArray[np.float64]) -> list[float]:
        totals: list[float] = np.bincount(self._step, by_cut).tolist()
        return totals
