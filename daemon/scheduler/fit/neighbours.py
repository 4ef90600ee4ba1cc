"""The pods on each node, as the cache has them and the session has moved them."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ....events.pods import Pod
from ....events.selectors import Labels
from ....projections.nodes import Ints
from ....projections.residents import MOST_TALLIES, Facet, Move, Query, add_moves
from ....projections.terms import CarriedTerm, TermIndex

if TYPE_CHECKING:
    from ..session import Session


@dataclass(slots=True)
class _FiledMoves:
    by_tag: dict[Hashable, list[Move]] = field(default_factory=dict)
    read: int = 0


@dataclass(slots=True)
class _Tally:
    counts: Ints
    facet: Facet
    read: dict[Hashable, int]
    """How far into each tag's moves it has counted."""


class Neighbours:
    def __init__(self, session: "Session") -> None:
        self._cache = session.cache
        self._moves = session.moves
        self._filed: dict[Facet, _FiledMoves] = {}
        self._tallies: dict[Query, _Tally] = {}
        self._arrived_terms = TermIndex()
        self._terms_read = 0
        self._last_asked: tuple[Labels, Collection[CarriedTerm]] | None = None
        """The pods of a gang come one after another, mostly with the same labels."""

    def counts(self, query: Query) -> Ints:
        """By row. It is good until the session moves on, and the caller must not write to it."""
        tally = self._tallies.get(query) or self._start(query)
        moves = self._moves_by(tally.facet)
        for tag, read in tally.read.items():
            if len(tagged := moves.get(tag, ())) > read:
                add_moves(tally.counts, self._cache.nodes.table, query, tagged[read:])
                tally.read[tag] = len(tagged)
        return tally.counts

    def _start(self, query: Query) -> _Tally:
        if len(self._tallies) >= MOST_TALLIES:
            self._tallies.clear()
        facet, tags = query.where()
        counts = self._cache.indexes.residents.counts(query, self._cache.nodes).copy()
        tally = self._tallies[query] = _Tally(counts, facet, dict.fromkeys(tags, 0))
        return tally

    def _moves_by(self, facet: Facet) -> dict[Hashable, list[Move]]:
        filed = self._filed.get(facet) or self._filed.setdefault(facet, _FiledMoves())
        for move in self._moves[filed.read :]:
            for tag in facet(move[0].pod):
                filed.by_tag.setdefault(tag, []).append(move)
        filed.read = len(self._moves)
        return filed.by_tag

    def terms_concerning(self, pod: Pod) -> Collection[CarriedTerm]:
        """In no order, every term of a neighbour's that selects the pod's labels, and a few others."""
        if self._terms_read < len(self._moves):
            for task, sign in self._moves[self._terms_read :]:
                if sign > 0 and (task.pod.shape.anti_affinity or task.pod.shape.affinity):
                    self._arrived_terms.charge(task.pod, sign)
                    self._last_asked = None
            self._terms_read = len(self._moves)
        if self._last_asked is None or self._last_asked[0] != pod.labels:
            indexes = (self._cache.indexes.terms, self._arrived_terms)
            terms = {term for index in indexes if index for term in index.concerning(pod.labels)}
            self._last_asked = (pod.labels, terms)
        return self._last_asked[1]
