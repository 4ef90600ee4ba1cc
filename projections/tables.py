"""Keeps the tables of waiting jobs and evictable pods in step with the cache.

A table is built when a session first asks for it. After that, only the jobs that have changed are entered again.
"""

from collections.abc import Callable, Hashable, Mapping

from .evictable import EvictableTable
from .jobs import JobRecord
from .nodes import Nodes, NodeTable
from .protections import Protections
from .queues import Queues
from .waiting import WaitingTable

_MOST_STALE = 50_000
"""A table that nobody has read for this many changes is dropped, so that its list of changes cannot grow for ever."""


class Tables:
    def __init__(self, jobs: Mapping[str, JobRecord], queues: Queues, nodes: Nodes, protections: Protections) -> None:
        self._protections = protections
        self._jobs = jobs
        self._queues = queues
        self._nodes = nodes
        self._layout: object = None
        self._waiting: WaitingTable | None = None
        self._evictable: EvictableTable | None = None
        self._stale_signatures: set[tuple[str, Hashable]] = set()
        self._stale_jobs: set[str] = set()

    def touch(self, key: str) -> None:
        """Call it before and after a job's account changes."""
        if self._waiting and (account := self._queues.accounts.get(key)) and account.waiting is not None:
            self._stale_signatures.add((account.queue, account.waiting))
            if len(self._stale_signatures) > _MOST_STALE:
                self._waiting = None
        if self._evictable:
            self._stale_jobs.add(key)
            if len(self._stale_jobs) > _MOST_STALE:
                self._evictable = None

    def drop(self) -> None:
        """Something has changed that every entry may depend on."""
        self._waiting = self._evictable = None

    def waiting(self, priority_of: Callable[[JobRecord], int]) -> WaitingTable:
        nodes, loads = self._node_table(), self._queues.loads
        if self._waiting is None or self._waiting.sparse:
            self._waiting = WaitingTable(nodes, priority_of)
            self._stale_signatures = {(name, signature) for name, load in loads.items() for signature in load.waiting}
        for queue, signature in self._stale_signatures:
            members = loads[queue].waiting.get(signature) if queue in loads else None
            self._waiting.put(queue, signature, (self._jobs[members[0][1]], members) if members else None)
        self._stale_signatures.clear()
        return self._waiting

    def evictable(self, priority_of: Callable[[JobRecord], int]) -> EvictableTable:
        nodes = self._node_table()
        if self._evictable is None or self._evictable.sparse:
            self._evictable, self._stale_jobs = EvictableTable(nodes, priority_of, self._protections), set(self._jobs)
        for key in self._stale_jobs:
            self._evictable.put(key, self._jobs.get(key))
        self._stale_jobs.clear()
        return self._evictable

    def _node_table(self) -> NodeTable:
        table = self._nodes.table
        if table.layout is not self._layout:
            self._layout = table.layout
            self.drop()
        return table
