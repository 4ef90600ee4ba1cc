"""Which waiting jobs a session looks at, so that its cost follows what has changed and not the depth of the backlog.

A job gets a turn if a *screen* passes it: a cheap test, made for all jobs at once, that every job which could start
would pass. It also gets one if it is *due*: it has changed, its timer has run out, or its recorded reason is in doubt.

What is too dear to screen for in each session, such as a search for victims, is done in *sweeps*. A sweep takes the
queues one after another and goes round once in a period, for as long as the cluster keeps changing. The log records
how far it has come.
"""

import heapq
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TypeAlias

import numpy as np

from ....events.resources import Amounts
from ....events.selectors import HOSTNAME
from ....events.time import MINUTE, SECOND, Millis
from ....projections.jobs import JobRecord
from ....projections.nodes import LARGEST, Ints, Mask
from ....projections.queues import Members
from ....projections.waiting import Eligibility, Entry
from .hooks import ELIGIBILITY
from .nodes import NodeChoice
from .queues import QueueState
from .session import Session, View
from .verdicts import Limit

FEW_SIGNATURES = 12
FEW_PODS = 64
"""With a backlog no larger than these two, every job is due in every session."""
MOST_DUE = 32
_BREATHER = 100
"""The jobs beyond that many wait for the next session, which follows within this many milliseconds."""

_SIGNATURES_A_SECOND = 20
_LONGEST_PERIOD = 64 * SECOND
_SWEPT_TOGETHER = 256
"""A queue with more signatures than this is spread over the period."""
_REVIEW_AGES = 10 * MINUTE * 4 ** np.arange(8)
"""At these ages a job is due even if nothing puts its reason in doubt."""

Head: TypeAlias = tuple[JobRecord, Members]
"""The jobs of one signature, with the oldest of them."""


class Backlog(View):
    """Its masks have an element for each slot of the table of waiting jobs."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.table = session.cache.waiting
        self.jobs = self.table.jobs
        self.live: Mask = self.jobs.queue > 0
        self.few = len(self.table.slots) <= FEW_SIGNATURES and self.jobs.pods.sum() <= FEW_PODS
        self.queue_names = ["", *map(str, self.table.queues)]
        self._fitting: tuple[int, Mask] | None = None

    def heads_of(self, chosen: Mask, queue: QueueState) -> list[Head]:
        return [(entry.record, entry.members) for entry in self.entries(chosen & self.in_queue(queue))]

    def entries(self, chosen: Mask | Ints) -> list[Entry]:
        """In no order."""
        return [self.table.sheet.items[slot] for slot in chosen.nonzero()[0].tolist()]

    def in_queue(self, queue: QueueState) -> Mask:
        members: Mask = self.jobs.queue == self.table.queues.get(queue.name, -1)
        return members

    def slots_of(self, chosen: Mask, queue: QueueState) -> list[int]:
        slots: list[int] = (chosen & self.in_queue(queue)).nonzero()[0].tolist()
        return slots

    def queues_of(self, chosen: Mask) -> list[QueueState]:
        """The queues of these jobs, in order of name."""
        numbers = np.bincount(self.jobs.queue[chosen]).nonzero()[0].tolist()
        return [self.session.ledger.queues[name] for name in sorted(self.queue_names[n] for n in numbers)]

    def slot(self, key: str) -> int:
        account = self.session.cache.queues.accounts[key]
        return self.table.slots[account.queue, account.waiting]

    def entry(self, key: str) -> Entry:
        return self.table.sheet.items[self.slot(key)]

    def mask(self, keys: Iterable[str]) -> Mask:
        """The signatures of those of these jobs that wait."""
        accounts, mask = self.session.cache.queues.accounts, np.zeros_like(self.live)
        mask[[self.slot(key) for key in keys if key in accounts and accounts[key].waiting is not None]] = True
        return mask

    @cached_property
    def due(self) -> Mask:
        """The jobs that get a turn in every action, if only to be told why they wait."""
        if self.few:
            return self.live
        session, jobs = self.session, self.jobs
        timers = jobs.retry_at[jobs.retry_at > session.now]
        if len(timers):
            session.wake_at(int(timers.min()))
        owed = (jobs.unreviewed > 0) | ((jobs.retry_at > 0) & (jobs.retry_at <= session.now))
        if np.count_nonzero(owed) > self._most_due:
            session.wake_at(session.now + _BREATHER)
        due = self._oldest(owed) | self._oldest(self._in_doubt()) | (jobs.unsettled > 0)
        return due | self.mask(session.watched) if session.watched else due

    @cached_property
    def hopeful(self) -> Mask:
        """All jobs but those that wait for other pods, in a session that follows no upset. The sweep tries those."""
        session = self.session
        if self.few or not session.cache.upsets.answered or session.cache.changed_at < session.now:
            return self.live
        hopeful: Mask = self.live & ((self.jobs.follows == 0) | (self.jobs.unreviewed > 0) | self.due | self.swept)
        return hopeful

    @cached_property
    def _most_due(self) -> int:
        """Each session carries on the jobs that are in the middle of something. With many, it had better do more."""
        return MOST_DUE + (len(self.session.cache.marked) + int(self.jobs.unsettled.sum())) // 3

    def _oldest(self, chosen: Mask) -> Mask:
        if np.count_nonzero(chosen) <= self._most_due:
            return chosen
        entries, oldest = self.table.sheet.items, np.zeros_like(chosen)
        slots = np.flatnonzero(chosen).tolist()
        oldest[heapq.nsmallest(self._most_due, slots, key=lambda slot: entries[slot].members[0])] = True
        return oldest

    def _in_doubt(self) -> Mask:
        """Swept jobs whose reason is old, or tells autoscalers something that may no longer be so."""
        session, jobs, swept = self.session, self.jobs, self.swept
        if not swept.any():
            return swept
        born = jobs.created + self._jitter % _REVIEW_AGES[0]
        last, before = self._last_sweeps(session.now), self._last_sweeps(session.cache.swept_at)
        aged = _REVIEW_AGES.searchsorted(last - born) > _REVIEW_AGES.searchsorted(before - born)
        capped = ~self.within_limits(swept, lambda limit: not limit.grows_with_cluster)
        needs_nodes = (jobs.blames_limit > 0) & ~capped & ~self.fit()
        doubted: Mask = swept & (aged | np.where(jobs.more_nodes_help, capped, needs_nodes))
        return doubted

    @cached_property
    def swept(self) -> Mask:
        """The jobs that the sweep has come to, if anything has happened since it last did."""
        session, cache = self.session, self.session.cache
        if self.few:
            return self.live
        # A job that was paused when the cluster changed hears of it only when its pause is over.
        ends = self.jobs.paused_until * (self.jobs.paused_since <= session.changed_at)
        if len(coming := ends[ends > session.now]):
            session.wake_at(int(coming.min()) + self._period)
        news = np.maximum(ends * (ends <= session.now), session.changed_at)
        if news.max() > session.now - self._period:
            session.wake_at(session.now + self._period)
        if self._begins_round:
            return np.zeros_like(self.live)
        before = self._last_sweeps(cache.swept_at)
        swept: Mask = self.live & (before + self._period <= session.now) & (before <= news)
        return swept

    @property
    def _begins_round(self) -> bool:
        """After a quiet spell, one change is usually the first of several. The sweep waits for them."""
        session = self.session
        return session.changed_at == session.now and session.cache.swept_at < session.now - 2 * self._period

    @cached_property
    def _period(self) -> Millis:
        return min(SECOND << (len(self.table.slots) // _SIGNATURES_A_SECOND).bit_length(), _LONGEST_PERIOD)

    def _last_sweeps(self, until: Millis) -> Ints:
        return until - (until - self._offsets) % self._period

    @cached_property
    def _offsets(self) -> Ints:
        sizes = np.bincount(self.jobs.queue, minlength=len(self.queue_names))
        numbers = sorted(np.flatnonzero(sizes[1:]) + 1, key=self.queue_names.__getitem__)
        by_queue = np.zeros(len(sizes), np.int64)
        by_queue[numbers] = np.arange(len(numbers)) * self._period // len(numbers)
        offsets: Ints = by_queue[self.jobs.queue]
        if sizes[1:].max() > _SWEPT_TOGETHER:
            offsets += self._jitter % self._period * (sizes > _SWEPT_TOGETHER)[self.jobs.queue]
        return offsets

    @cached_property
    def _jitter(self) -> Ints:
        """Differs from job to job. It cannot be a hash of names, which an anonymized log must do without."""
        jitter: Ints = (self.jobs.created + self.table.least.sum(axis=0)) % 1_000_003 * 7919
        return jitter

    def progress(self) -> tuple[tuple[str, ...], bool]:
        """For the log: the changed jobs that this session has looked at, and whether it has swept any."""
        if self.few:
            return (), False
        reviewed = (entry.record.key for entry in self.entries(self.due * self.jobs.unreviewed))
        return tuple(sorted(reviewed)), bool(self.swept.any()) or self._begins_round

    @cached_property
    def need(self) -> Ints:
        """How many of each job's pods must fit for its turn to change anything."""
        tiers = self.session.tiers
        return self.jobs.need if tiers.gangs_start_whole else np.minimum(self.jobs.need, 1)

    def fit(self) -> Mask:
        """The screen of nodes: enough of the job's pods fit what will be free on the nodes that they may use."""
        capacity = self.session.capacity
        if self._fitting is None or self._fitting[0] != len(capacity.touched):
            fitting = self.table.fitting(capacity.future, self._eligibility)
            self._fitting = (len(capacity.touched), self.live & (fitting >= self.need))
        return self._fitting[1]

    @cached_property
    def has_nodes(self) -> Mask:
        """The jobs that have enough pods which may use some node, whatever runs there."""
        self.fit()
        return self.table.with_nodes() >= self.need

    @cached_property
    def _eligibility(self) -> Eligibility:
        nodes, table = NodeChoice.of(self.session), self.session.capacity.table
        named = table.memo("has hostnames", lambda: all(HOSTNAME in node.labels for node in table.nodes))
        filters = self.session.tiers.having(ELIGIBILITY)
        return Eligibility(nodes.eligible, named and any(plugin.enforces_anti_affinity for plugin in filters))

    def within_limits(self, chosen: Mask, counts: Callable[[Limit], bool]) -> Mask:
        """The screen of queues: those of these jobs whose next pods are within the limits that count."""
        tiers = self.session.tiers

        def headroom(queue: QueueState) -> Iterator[Amounts]:
            for limit in filter(counts, (*tiers.limits(queue), *tiers.shared_limits(queue))):
                yield {name: most - limit.queue.allocated.get(name, 0) for name, most in limit.amounts.items()}

        return self.within(chosen, self.table.least, headroom) if tiers.gangs_start_whole else chosen

    def within(self, chosen: Mask, wanted: Ints, headroom: Callable[[QueueState], Iterable[Amounts]]) -> Mask:
        """Those of these jobs that want no more than each of their queue's headrooms lists."""
        lines, most = self.session.capacity.table.lines, None
        for queue in self.queues_of(chosen):
            for amounts in headroom(queue):
                if most is None:
                    most = np.full((len(self.queue_names), len(lines)), LARGEST)
                column = most[self.table.queues[queue.name]]
                for name, amount in amounts.items():
                    if name in lines and amount < column[lines[name]]:
                        column[lines[name]] = max(amount, 0)
        if most is None:
            return chosen
        slots, within = np.flatnonzero(chosen), chosen.copy()
        within[slots] = (most[self.jobs.queue[slots]] >= wanted[:, slots].T).all(axis=1)
        return within
