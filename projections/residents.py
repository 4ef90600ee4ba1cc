"""How many pods of some description are on each node.

Nothing is kept until a filter asks. From then on changes go to a journal, and each count catches up when it is next
read. A full journal is dropped with all that hangs on it, so what nobody asks for again costs nothing.
"""

from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np

from ..events.pods import Pod
from .filing import Filing
from .nodes import Ints, Nodes, NodeTable
from .tasks import Task

JOURNAL_LIMIT = 32_768
MOST_FACETS = 64
MOST_TALLIES = 256

Move: TypeAlias = tuple[Task, int]
Facet: TypeAlias = Callable[[Pod], Collection[Hashable]]
"""One way to file pods: it gives a pod's distinct tags. Equal facets must hash alike."""


class Query(Hashable, Protocol):
    """A description of pods."""

    def where(self) -> tuple[Facet, Collection[Hashable]]:
        """Where to look: each pod that counts has exactly one of these tags."""

    def counts(self, task: Task) -> bool: ...


def add_moves(counts: Ints, table: NodeTable, query: Query, moves: Iterable[Move]) -> None:
    for task, sign in moves:
        if query.counts(task) and (row := table.rows.get(task.node)) is not None:
            counts[row] += sign


@dataclass(slots=True)
class _Filed:
    tasks: Filing[Hashable, Task]
    read: int


@dataclass(slots=True)
class _Tally:
    table: NodeTable
    counts: Ints
    read: int


class Residents:
    def __init__(self) -> None:
        self._journal: list[Move] = []
        self._facets: dict[Facet, _Filed] = {}
        self._tallies: dict[Query, _Tally] = {}

    def charge(self, task: Task, sign: int) -> None:
        if self._facets:
            self._journal.append((task, sign))
            if len(self._journal) > JOURNAL_LIMIT:
                self._journal.clear()
                self._facets.clear()
                self._tallies.clear()

    def counts(self, query: Query, nodes: Nodes) -> Ints:
        """By row of the node table. The caller must not write to it."""
        table, end = nodes.table, len(self._journal)
        facet, tags = query.where()
        filed = self._filed(facet, nodes)
        candidates = [filed[tag] for tag in tags]
        tally = self._tallies.pop(query, None)
        moves: Iterable[Move]
        if tally and tally.table is table and end - tally.read <= sum(map(len, candidates)):
            counts, moves = tally.counts, self._journal[tally.read :]
        else:
            counts = np.zeros(len(table), np.int64)
            moves = ((task, +1) for tasks in candidates for task in tasks.values())
        add_moves(counts, table, query, moves)
        self._tallies[query] = _Tally(table, counts, end)
        if len(self._tallies) > MOST_TALLIES:
            del self._tallies[next(iter(self._tallies))]
        return counts

    def pods(self, query: Query, nodes: Nodes) -> list[Task]:
        """In no order."""
        facet, tags = query.where()
        filed = self._filed(facet, nodes)
        return [task for tag in tags for task in filed[tag].values() if query.counts(task)]

    def _filed(self, facet: Facet, nodes: Nodes) -> Filing[Hashable, Task]:
        filed = self._facets.pop(facet, None)
        moves: Iterable[Move]
        if filed:
            tasks, moves = filed.tasks, self._journal[filed.read :]
        else:
            tasks = Filing()
            moves = ((task, +1) for load in nodes.loads.values() for task in load.tasks.values())
        for task, sign in moves:
            for tag in facet(task.pod):
                tasks.file(tag, task.pod.uid, task, sign)
        self._facets[facet] = _Filed(tasks, len(self._journal))
        if len(self._facets) > MOST_FACETS:
            del self._facets[next(iter(self._facets))]
        return tasks
