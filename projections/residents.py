"""How many pods of some description are on each node.

Nothing is kept until a filter asks. From then on changes go to a journal, and each count catches up when it is next
read. A full journal is dropped with all that hangs on it, so what nobody asks for again costs nothing.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol, TypeAlias, cast

import msgspec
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
        """Where to look. A pod counts once for each of these tags that it has or, in a mapping, by their weights."""

    def counts(self, task: Task) -> bool: ...


class LabelValues(msgspec.Struct, frozen=True, gc=False):
    """The facet that files pods by their values of some labels."""

    keys: tuple[str, ...]

    def __call__(self, pod: Pod) -> Collection[Hashable]:
        values = tuple(map(pod.labels.get, self.keys))
        return () if None in values else (values,)


def _label_keys(pod: Pod) -> Collection[Hashable]:
    return (frozenset(pod.labels),)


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
    facet: Facet
    weights: Mapping[Hashable, int]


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

    def where(self, query: Query) -> tuple[Facet, Mapping[Hashable, int]]:
        """The query's facet, and the weight of each of its tags."""
        if tally := self._tallies.get(query):
            return tally.facet, tally.weights
        facet, tags = query.where()
        return facet, tags if isinstance(tags, dict) else dict.fromkeys(tags, 1)

    def counts(self, query: Query, nodes: Nodes) -> Ints:
        """By row of the node table. The caller must not write to it."""
        table, end = nodes.table, len(self._journal)
        facet, weights = self.where(query)
        tally = self._tallies.pop(query, None)
        if tally and tally.table is table and tally.read == end:
            self._tallies[query] = tally
            return tally.counts
        filed = self._filed(facet, nodes)
        moves: Iterable[Move]
        if tally and tally.table is table and end - tally.read <= sum(len(filed[tag]) for tag in weights):
            counts, changes = tally.counts, self._journal[tally.read :]
            moves = ((task, sign * weights[tag]) for task, sign in changes for tag in facet(task.pod) if tag in weights)
        else:
            counts = np.zeros(len(table), np.int64)
            moves = [(task, weight) for tag, weight in weights.items() for task in filed[tag].values()]
            if not moves:
                return counts  # It is as quick to find again, and would push out a count that is not.
        add_moves(counts, table, query, moves)
        self._tallies[query] = _Tally(table, counts, end, facet, weights)
        if len(self._tallies) > MOST_TALLIES:
            del self._tallies[next(iter(self._tallies))]
        return counts

    def pods(self, query: Query, nodes: Nodes) -> list[Task]:
        """In no order."""
        facet, tags = query.where()
        filed = self._filed(facet, nodes)
        return list({uid: task for tag in tags for uid, task in filed[tag].items() if query.counts(task)}.values())

    def _filed(self, facet: Facet, nodes: Nodes) -> Filing[Hashable, Task]:
        filed = self._facets.pop(facet, None)
        moves: Iterable[Move]
        if filed:
            tasks, moves = filed.tasks, self._journal[filed.read :]
        elif isinstance(facet, LabelValues):
            tasks, by_keys = Filing(), self._filed(_label_keys, nodes)
            having = [keys for keys in by_keys.tags() if cast(frozenset[str], keys).issuperset(facet.keys)]
            if not having:
                return tasks
            moves = ((task, +1) for keys in having for task in by_keys[keys].values())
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
