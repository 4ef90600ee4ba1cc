"""Counts of the pods on each node, by label, namespace or host port, as the session has moved them."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import msgspec

from ....events.cluster import Namespace
from ....events.pods import HostPort, Pod, Shape
from ....events.selectors import Selector, selects
from ....projections.nodes import Ints
from ....projections.residents import MOST_TALLIES, Facet, LabelValues, Move, Query, add_moves
from ....projections.tasks import State, Task
from ....projections.terms import Carriers, TermIndex, anchors, carried_by, merged
from ..framework.session import Session, View
from ..framework.verdicts import Refusal
from .labels import domains, label_keys


@dataclass(slots=True)
class _Filed:
    by_tag: dict[Hashable, list[Move]]
    read: int = 0
    """How many of the session's moves it has seen."""
    count: int = 0
    """How many entries it has."""


@dataclass(slots=True)
class _Tally:
    counts: Ints
    facet: Facet
    weights: Mapping[Hashable, int]
    read: dict[Hashable, int]
    """How far into each tag's moves it has counted."""
    seen: int = 0
    """How many entries its facet had then."""


class Neighbours(View):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._cache = session.cache
        self._filed: dict[Facet, _Filed] = {}
        self._tallies: dict[Query, _Tally] = {}
        self._arrived_terms = TermIndex()
        """The terms that only pods placed in this session have carried."""
        self._arrived_shapes: set[tuple[str, str]] = set()
        self._last_asked: tuple[Pod, list[Carriers]] | None = None
        """The pods of a gang come one after another, mostly with the same labels."""

    def follow(self, moves: Sequence[Move]) -> None:
        for task, sign in moves:
            pod, shape = task.pod, task.pod.shape
            carries = sign > 0 and (shape.anti_affinity or shape.affinity)
            if carries and (shape.key, pod.namespace) not in self._arrived_shapes:
                self._arrived_shapes.add((shape.key, pod.namespace))
                self._last_asked = None
                for carried in carried_by(pod):
                    if carried not in self._cache.indexes.terms:
                        self._arrived_terms.count(carried, +1)

    def counts(self, query: Query) -> Ints:
        """By row. It is good until the session moves on, and the caller must not write to it."""
        tally = self._tallies.get(query) or self._start(query)
        filed = self._moves_by(tally.facet)
        if tally.seen < filed.count:
            tally.seen = filed.count
            for tag in tally.weights.keys() & filed.by_tag.keys():
                tagged, read, weight = filed.by_tag[tag], tally.read.get(tag, 0), tally.weights[tag]
                moves = ((task, sign * weight) for task, sign in tagged[read:])
                add_moves(tally.counts, self._cache.nodes.table, query, moves)
                tally.read[tag] = len(tagged)
        return tally.counts

    def near(self, queries: Iterable[tuple[Query, str]], row: int) -> Iterator[Task]:
        """The pods that the cache has, of each description, on nodes that share that label's value with this one.

        No node has the empty label, so with that they may be anywhere.
        """
        nodes = self._cache.nodes
        for query, key in queries:
            domain, rows = domains(nodes.table, key).of_row, nodes.table.rows
            pods = self._cache.indexes.residents.pods(query, nodes)
            yield from (task for task in pods if task.node in rows and domain[rows[task.node]] == domain[row])

    def _start(self, query: Query) -> _Tally:
        if len(self._tallies) >= MOST_TALLIES:
            self._tallies.clear()
        facet, tags = self._cache.indexes.residents.where(query)
        counts = self._cache.indexes.residents.counts(query, self._cache.nodes).copy()
        tally = self._tallies[query] = _Tally(counts, facet, tags, {})
        return tally

    def _moves_by(self, facet: Facet) -> _Filed:
        filed = self._filed.get(facet) or self._filed.setdefault(facet, _Filed({}))
        if filed.read < self.followed:
            for move in self.session.moves[filed.read : self.followed]:
                for tag in facet(move[0].pod):
                    filed.by_tag.setdefault(tag, []).append(move)
                    filed.count += 1
            filed.read = self.followed
        return filed

    def terms_selecting(self, pod: Pod) -> list[Carriers]:
        """In no order, the terms of neighbours that select the pod, in the topology keys that some node has."""
        if not (self._cache.indexes.terms or self._arrived_terms):
            return []
        last = self._last_asked
        if last is None or last[0].labels != pod.labels or last[0].namespace != pod.namespace:
            namespace, known = self._cache.of(Namespace).get(pod.namespace), label_keys(self._cache.nodes.table)
            indexes = (index for index in (self._cache.indexes.terms, self._arrived_terms) if index)
            found = (
                each for index in indexes for each in index.selecting(pod, namespace.labels if namespace else None)
            )
            last = self._last_asked = (pod, merged(each for each in found if each.topology_key in known))
        return last[1]


class Provisional(Refusal):
    """A refusal that placing another pod can lift, as it can for affinity or spread."""

    __slots__ = ()


class Selection(msgspec.Struct, frozen=True, gc=False, cache_hash=True):
    selector: Selector | None
    namespaces: frozenset[str] | None
    """None means all."""
    with_terminating: bool = True

    def where(self) -> tuple[Facet, Collection[Hashable]]:
        if self.selector is None:
            return _no_facet, ()
        if rules := anchors(self.selector):
            pinned = sorted({(rule.key, rule.values[0]) for rule in rules if len(rule.values) == 1})
            if pinned:
                return LabelValues(tuple(key for key, _ in pinned)), [tuple(value for _, value in pinned)]
            return LabelValues((rules[0].key,)), {(value,) for value in rules[0].values}
        return (_no_facet, [None]) if self.namespaces is None else (_namespace, self.namespaces)

    def counts(self, task: Task) -> bool:
        return self.includes(task.pod) and (self.with_terminating or task.state is not State.RELEASING)

    def includes(self, pod: Pod) -> bool:
        return (self.namespaces is None or pod.namespace in self.namespaces) and selects(self.selector, pod.labels)

    def __and__(self, other: "Selection") -> "Selection":
        selector = None if self.selector is None or other.selector is None else self.selector + other.selector
        limits = [namespaces for namespaces in (self.namespaces, other.namespaces) if namespaces is not None]
        return Selection(selector, frozenset.intersection(*limits) if limits else None)


def _namespace(pod: Pod) -> Collection[Hashable]:
    return (pod.namespace,)


def _no_facet(pod: Pod) -> Collection[Hashable]:
    return (None,)


def describe(selector: Selector | None) -> str:
    return ",".join(map(str, selector)) if selector else "any labels" if selector == () else "no selector"


def pods(count: int) -> str:
    return "1 pod" if count == 1 else f"{count} pods"


_ANY_ADDRESS = "0.0.0.0"


class _Clashing(msgspec.Struct, frozen=True, gc=False):
    wanted: HostPort

    def where(self) -> tuple[Facet, Collection[Hashable]]:
        return _port_numbers, (self.wanted.port,)

    def counts(self, task: Task) -> bool:
        wanted = self.wanted
        return any(
            (held.port, held.protocol) == (wanted.port, wanted.protocol)
            and (held.ip == wanted.ip or _ANY_ADDRESS in (held.ip, wanted.ip))
            for held in task.pod.shape.ports
        )


def _port_numbers(pod: Pod) -> Collection[Hashable]:
    return {held.port for held in pod.shape.ports}


def ports_in_use(neighbours: Neighbours, shape: Shape) -> Iterator[Refusal]:
    for wanted in shape.ports:
        taken = neighbours.counts(_Clashing(wanted)) > 0
        yield Refusal(taken, f"with host port {wanted.port}/{wanted.protocol} in use", eviction_helps=True)
