"""Each queue's totals as one session has changed them."""

from collections.abc import Container, Iterator
from contextlib import contextmanager

from ....events.batch import GroupPhase
from ....events.resources import Amounts, Resources, accumulate, excess
from ....projections.cache import Cache
from ....projections.jobs import Promise
from ....projections.queues import EVERY_QUEUE
from .job import Job
from .queues import QueueState, QueueStates


class Ledger:
    def __init__(self, cache: Cache, over_budget: Container[str]) -> None:
        self.queues = QueueStates(cache, over_budget)
        self.hierarchical = self.queues.tree.hierarchical
        everything = cache.queues.subtrees(self.queues.tree)[EVERY_QUEUE]
        self.promised = dict(everything.promised)
        self.promised_to_stuck = dict(everything.promised_to_stuck)
        self.allocated = dict(everything.allocated)
        self.charged: list[Job] = []
        """The job of each charge, for those who keep something worked out from the totals."""
        self.version = 0
        """Rises with each charge and each admission."""
        self.supposed: Job | None = None
        """A job whose minResources counts in its queue's request, although it may have no pods."""
        self._accounts = cache.queues.accounts
        self._posted: dict[str, tuple[Promise, bool]] = {}
        self._unposted: dict[str, Job] = {}

    def charge(self, job: Job, amounts: Amounts, sign: int) -> None:
        accumulate(job.allocated, amounts, sign)
        accumulate(self.allocated, amounts, sign)
        self.charged.append(job)
        for queue in job.queue.lineage:
            accumulate(queue.allocated, amounts, sign)
            queue.version += 1
        self.version += 1
        self._unposted[job.key] = job

    def set_phase(self, job: Job, phase: GroupPhase) -> None:
        job.phase = phase
        self.version += 1
        self._unposted[job.key] = job

    def post_promises(self) -> None:
        """Bring `promised` and `elastic` up to date. Only admission reads them, so placing does not."""
        for job in self._unposted.values():
            account = self._accounts[job.key]
            before = self._posted.get(job.key, (account.promise, account.stuck))
            present = job.record.promise(job.phase, job.allocated, job.members)
            if job.evicted:
                # Else a victim's pods would turn into a promise, and evicting them would free nothing.
                present = present._replace(unused=account.promise.unused)
            after = self._posted[job.key] = (present, account.stuck)
            for (promise, stuck), sign in ((before, -1), (after, +1)):
                to_stuck = promise.unused if stuck else {}
                accumulate(self.promised, promise.unused, sign)
                accumulate(self.promised_to_stuck, to_stuck, sign)
                for queue in job.queue.lineage:
                    accumulate(queue.promised, promise.unused, sign)
                    accumulate(queue.promised_to_stuck, to_stuck, sign)
                    accumulate(queue.elastic, promise.elastic, sign)
        self._unposted.clear()

    @contextmanager
    def supposing(self, job: Job) -> Iterator[None]:
        self.supposed = job
        try:
            yield
        finally:
            self.supposed = None

    def request(self, queue: QueueState, supposing: Job | None = None) -> Resources:
        """What the queue's own jobs hold and ask for, as the session found it."""
        total = dict(queue.load.allocated)
        accumulate(total, queue.load.requested)
        if supposing:
            accumulate(total, excess(supposing.unused_minimum, supposing.record.requested))
        return total
