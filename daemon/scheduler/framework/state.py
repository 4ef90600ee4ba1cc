"""The cluster as one session has changed it. Only a `Statement` changes it, and the cache is never touched."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from ....events.commands import Command
from ....events.resources import Resources
from ....events.time import Millis
from ....projections.cache import Cache
from ....projections.residents import Move
from ....projections.tasks import Task
from .capacity import NodeCapacity
from .job import Job
from .ledger import Ledger

_NEVER_EVICT = frozenset({"enqueue", "allocate", "backfill"})


class SessionState:
    def __init__(self, cache: Cache, now: Millis) -> None:
        self.cache = cache
        self.now = now
        self.policy = cache.policy
        self.switches = cache.policy.switches
        self.wake: Millis | None = None
        self.ledger = Ledger(cache, self._spent_budgets())
        self.jobs: dict[str, Job] = {}
        """The jobs that the session has looked at."""
        self.awaiting: dict[str, Job] = {}
        """Those of them that have pipelined tasks."""
        self.admitted: dict[str, list[Job]] = {}
        """By queue."""
        self.commands: list[Command] = []
        self.taken: Resources = {}
        """By the tasks allocated and pipelined so far."""
        self.evicted: dict[str, Task] = {}
        self.freed: Resources = {}
        """By those evictions."""
        self.is_looking_ahead = False
        self.moves: list[Move] = []
        """Each task that came to a node (+1) or left it (-1). It only grows: undoing adds the opposite move."""

    def _spent_budgets(self) -> set[str]:
        """The queues that have spent theirs. A session will run when one more has, or when one is renewed."""
        past_use, spent = self.cache.past_use, set()
        for name in past_use.budgets:
            term = past_use.term(name, self.now)
            if term.spent_at <= self.now:
                self.wake_at(term.end)
                spent.add(name)
            elif past_use.held(name):
                self.wake_at(term.spent_at)
        return spent

    @cached_property
    def capacity(self) -> NodeCapacity:
        return NodeCapacity(self.cache.nodes.table)

    @cached_property
    def _protection_ends(self) -> tuple[Millis, Millis | None]:
        matters = self.cache.protections.configured and not _NEVER_EVICT.issuperset(self.policy.actions)
        return self.cache.evictable.protection_ends(self.now) if matters else (0, None)

    @property
    def changed_at(self) -> Millis:
        """When something last happened that could change a decision. The end of a minimum run time is such a thing."""
        return max(self.cache.changed_at, self._protection_ends[0])

    @property
    def next_protection_end(self) -> Millis | None:
        return self._protection_ends[1]

    def job(self, key: str) -> Job:
        job = self.jobs.get(key)
        if job is None:
            record = self.cache.jobs[key]
            job = self.jobs[key] = Job(record, self.ledger.queues[record.queue], self.cache.priority_of(record))
        return job

    def signature_of(self, job: Job) -> Hashable:
        """Equal for waiting jobs that differ only in name, age and queue, as the session found them."""
        return self.cache.queues.accounts[job.key].waiting

    def argument(self, action: str, name: str, default: Any) -> Any:
        return self.policy.action_arguments.get(action, {}).get(name, default)

    def wake_at(self, when: Millis) -> None:
        self.wake = when if self.wake is None else min(self.wake, when)

    def has_come(self, when: Millis) -> bool:
        """Whether a time has come. If not, a session will run when it does."""
        if when > self.now:
            self.wake_at(when)
        return when <= self.now

    def provide(self, task: Task) -> Task:
        """The task with what it gets on its node beside plain amounts."""
        return task

    @contextmanager
    def looking_ahead(self) -> Iterator[None]:
        """Filters inside see the nodes as they will be once terminating pods are gone.

        Pods are evicted only in here. Afterwards they are back in sight, for they still hold their ports.
        """
        self.moves += ((task, -1) for task in self._leaving())
        self.is_looking_ahead = True
        try:
            yield
        finally:
            self.is_looking_ahead = False
            self.moves += ((task, +1) for task in self._leaving())

    def _leaving(self) -> list[Task]:
        return [*self.cache.nodes.releasing.values(), *self.evicted.values()]
