"""Counts of the pods on each node, by label, namespace or host port, as the session has moved them."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import msgspec

from ....events.pods import HostPort, Pod, Shape
from ....events.selectors import Labels, Selector, selects
from ....projections.nodes import Ints
from ....projections.residents import MOST_TALLIES, Facet, Move, Query, add_moves
from ....projections.tasks import State, Task
from ....projections.terms import CarriedTerm, TermIndex, anchors
from ..framework.session import Session, View
from ..framework.verdicts import Refusal
from .labels import domains


@dataclass(slots=True)
class _Tally:
    counts: Ints
    facet: Facet
    read: dict[Hashable, int]
    """How far into each tag's moves it has counted."""


class Neighbours(View):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._cache = session.cache
        self._filed: dict[Facet, dict[Hashable, list[Move]]] = {}
        self._tallies: dict[Query, _Tally] = {}
        self._arrived_terms = TermIndex()
        self._last_asked: tuple[Labels, Collection[CarriedTerm]] | None = None
        """The pods of a gang come one after another, mostly with the same labels."""

    def follow(self, moves: Sequence[Move]) -> None:
        for facet, filed in self._filed.items():
            _file(facet, filed, moves)
        for task, sign in moves:
            if sign > 0 and (task.pod.shape.anti_affinity or task.pod.shape.affinity):
                self._arrived_terms.charge(task.pod, sign)
                self._last_asked = None

    def counts(self, query: Query) -> Ints:
        """By row. It is good until the session moves on, and the caller must not write to it."""
        tally = self._tallies.get(query) or self._start(query)
        moves = self._moves_by(tally.facet)
        for tag, read in tally.read.items():
            if len(tagged := moves.get(tag, ())) > read:
                add_moves(tally.counts, self._cache.nodes.table, query, tagged[read:])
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
        facet, tags = query.where()
        counts = self._cache.indexes.residents.counts(query, self._cache.nodes).copy()
        tally = self._tallies[query] = _Tally(counts, facet, dict.fromkeys(tags, 0))
        return tally

    def _moves_by(self, facet: Facet) -> dict[Hashable, list[Move]]:
        if facet not in self._filed:
            _file(facet, self._filed.setdefault(facet, {}), self.session.moves[: self.followed])
        return self._filed[facet]

    def terms_concerning(self, pod: Pod) -> Collection[CarriedTerm]:
        """In no order, every term of a neighbour's that selects the pod's labels, and a few others."""
        if self._last_asked is None or self._last_asked[0] != pod.labels:
            indexes = (self._cache.indexes.terms, self._arrived_terms)
            terms = {term for index in indexes if index for term in index.concerning(pod.labels)}
            self._last_asked = (pod.labels, terms)
        return self._last_asked[1]


def _file(facet: Facet, by_tag: dict[Hashable, list[Move]], moves: Iterable[Move]) -> None:
    for move in moves:
        for tag in facet(move[0].pod):
            by_tag.setdefault(tag, []).append(move)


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
                return _Labels(tuple(key for key, _ in pinned)), [tuple(value for _, value in pinned)]
            return _Labels((rules[0].key,)), {(value,) for value in rules[0].values}
        return (_no_facet, [None]) if self.namespaces is None else (_namespace, self.namespaces)

    def counts(self, task: Task) -> bool:
        return self.includes(task.pod) and (self.with_terminating or task.state is not State.RELEASING)

    def includes(self, pod: Pod) -> bool:
        return (self.namespaces is None or pod.namespace in self.namespaces) and selects(self.selector, pod.labels)

    def __and__(self, other: "Selection") -> "Selection":
        selector = None if self.selector is None or other.selector is None else self.selector + other.selector
        limits = [namespaces for namespaces in (self.namespaces, other.namespaces) if namespaces is not None]
        return Selection(selector, frozenset.intersection(*limits) if limits else None)


class _Labels(msgspec.Struct, frozen=True, gc=False):
    keys: tuple[str, ...]

    def __call__(self, pod: Pod) -> Collection[Hashable]:
        values = tuple(map(pod.labels.get, self.keys))
        return () if None in values else (values,)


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
