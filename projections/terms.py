"""The affinity terms that pods on nodes hold against newcomers, found by a newcomer's namespace and labels.

What a newcomer costs is bounded whatever the other pods carry. What is left out depends only on which pods are there.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

import msgspec

from ..events.pods import Pod, PodTerm
from ..events.selectors import Labels, Requirement, Selector, selects
from .pod_limits import MOST_POD_TERMS, MOST_SELECTOR_VALUES, excesses, size_of
from .residents import Facet
from .tasks import Task

MOST_CARRIED = 1024
"""Of the required terms that may concern one pod so many are applied, and as many of the preferred ones."""
_MOST_REMEMBERED = 256

_Path: TypeAlias = tuple[tuple[str, ...], ...]
"""What a pod must have for a term to select it: labels as a key and a value, or as a key alone."""


class CarriedTerm(msgspec.Struct, frozen=True, gc=False, cache_hash=True):
    """A term as pods of one namespace carry it."""

    term: PodTerm
    namespace: str
    repels: bool

    def selects(self, pod: Pod, namespace_labels: Labels | None) -> bool:
        term = self.term
        if term.namespace_selector is None:
            within = pod.namespace in (term.namespaces or (self.namespace,))
        else:
            selected = namespace_labels is not None and selects(term.namespace_selector, namespace_labels)
            within = selected or not term.namespace_selector or pod.namespace in term.namespaces
        return within and selects(term.selector, pod.labels)


class Carriers(msgspec.Struct, frozen=True, gc=False, cache_hash=True):
    """Terms of one topology key, all required or all preferred. As a query, it counts or weighs the pods with them."""

    topology_key: str
    required: bool
    terms: frozenset[CarriedTerm]

    def where(self) -> tuple[Facet, Mapping[Hashable, int]]:
        if self.required:
            return carried_by, dict.fromkeys(self.terms, 1)
        return carried_by, {each: -each.term.weight if each.repels else each.term.weight for each in self.terms}

    def counts(self, task: Task) -> bool:
        return True


def merged(found: Iterable[Carriers]) -> list[Carriers]:
    """One for each topology key and sort, so that many sources cost a pod no more vectors than one does."""
    alike: dict[tuple[str, bool], list[Carriers]] = {}
    for each in found:
        alike.setdefault((each.topology_key, each.required), []).append(each)
    return [
        Carriers(*key, first.terms.union(*(each.terms for each in rest))) if rest else first
        for key, (first, *rest) in alike.items()
    ]


def carried_by(pod: Pod) -> Collection[CarriedTerm]:
    """A required affinity binds only the pod that has it, so it is not among them.

    A pod past the limits, which another scheduler may have placed, keeps only its first required terms.
    """
    shape = pod.shape
    if not (shape.affinity or shape.anti_affinity):
        return ()
    if excesses(shape):
        first = [term for term in shape.anti_affinity if not term.weight][:MOST_POD_TERMS]
        return {CarriedTerm(term, pod.namespace, True) for term in first if size_of(term) <= MOST_SELECTOR_VALUES}
    repelling = {CarriedTerm(term, pod.namespace, True) for term in shape.anti_affinity}
    return repelling.union(CarriedTerm(term, pod.namespace, False) for term in shape.affinity if term.weight)


def anchors(selector: Selector) -> list[Requirement]:
    """The requirements that name the values a label must have."""
    return [rule for rule in selector if rule.operator == "In"]


def _paths(selector: Selector | None) -> set[_Path]:
    """A pod that the selector selects has all of exactly one of these."""
    if selector is None:
        return set()
    rules = anchors(selector)
    if pinned := {(rule.key, rule.values[0]) for rule in rules if len(rule.values) == 1}:
        return {tuple(sorted(pinned))}
    if rules:
        return {((rules[0].key, value),) for value in rules[0].values}
    return {tuple((rule.key,) for rule in selector if rule.operator == "Exists")[:1]}


class _Source(NamedTuple):
    required: bool
    namespace: str
    """Of the pods that carry the terms."""
    reaches_out: bool
    path: _Path


class _Shelf:
    """The terms of one source. It remembers which select a pod, by those of the pod's labels that they read."""

    def __init__(self, source: _Source) -> None:
        self.source = source
        self.terms: set[CarriedTerm] = set()
        self._keys: Counter[str] = Counter()
        self._selecting: dict[Hashable, list[Carriers]] = {}

    def file(self, carried: CarriedTerm, sign: int) -> None:
        (self.terms.add if sign > 0 else self.terms.remove)(carried)
        for rule in carried.term.selector or ():
            self._keys[rule.key] += sign
            if not self._keys[rule.key]:
                del self._keys[rule.key]
        self._selecting.clear()

    def selecting(self, pod: Pod, namespace_labels: Labels | None) -> list[Carriers]:
        read = frozenset(label for label in pod.labels.items() if label[0] in self._keys)
        key = (read, pod.namespace, None if namespace_labels is None else frozenset(namespace_labels.items()))
        if key not in self._selecting:
            if len(self._selecting) >= _MOST_REMEMBERED:
                self._selecting.clear()
            by_key: dict[str, set[CarriedTerm]] = {}
            for carried in self.terms:
                if carried.selects(pod, namespace_labels):
                    by_key.setdefault(carried.term.topology_key, set()).add(carried)
            self._selecting[key] = [Carriers(k, self.source.required, frozenset(v)) for k, v in by_key.items()]
        return self._selecting[key]


class _Branch:
    """A node of a tree whose edges are labels, so that a pod meets only the terms whose whole path it has."""

    def __init__(self) -> None:
        self.shelves: dict[_Source, _Shelf] = {}
        self.branches: dict[tuple[str, ...], _Branch] = {}


class TermIndex:
    def __init__(self) -> None:
        self._carriers: dict[CarriedTerm, int] = {}
        self._root = _Branch()
        """Its edges are namespaces, and an empty one for the terms that reach beyond their own."""

    def __bool__(self) -> bool:
        return bool(self._carriers)

    def __contains__(self, carried: CarriedTerm) -> bool:
        return carried in self._carriers

    def charge(self, pod: Pod, sign: int) -> None:
        for carried in carried_by(pod):
            self.count(carried, sign)

    def count(self, carried: CarriedTerm, sign: int) -> None:
        before = self._carriers.pop(carried, 0)
        if before + sign:
            self._carriers[carried] = before + sign
        if not (before and before + sign):
            reaches_out = bool(carried.term.namespaces) or carried.term.namespace_selector is not None
            for path in _paths(carried.term.selector):
                self._file(carried, _Source(not carried.term.weight, carried.namespace, reaches_out, path), sign)

    def _file(self, carried: CarriedTerm, source: _Source, sign: int) -> None:
        edges = [() if source.reaches_out else (source.namespace,), *source.path]
        trail = [self._root]
        for edge in edges:
            trail.append(trail[-1].branches.get(edge) or trail[-1].branches.setdefault(edge, _Branch()))
        shelves = trail[-1].shelves
        shelf = shelves.get(source) or shelves.setdefault(source, _Shelf(source))
        shelf.file(carried, sign)
        if not shelf.terms:
            del shelves[source]
        while edges and not (trail[-1].shelves or trail[-1].branches):
            trail.pop()
            del trail[-1].branches[edges.pop()]

    def selecting(self, pod: Pod, namespace_labels: Labels | None) -> Iterator[Carriers]:
        """In no order, the terms that select the pod. Past `MOST_CARRIED`, the sources with the most are left out."""
        shelves = list(self._shelves(pod))
        if len(shelves) > 1:
            shelves.sort(key=lambda shelf: (len(shelf.terms), shelf.source))
        taken = [0, 0]
        for shelf in shelves:
            taken[shelf.source.required] += len(shelf.terms)
            if taken[shelf.source.required] <= MOST_CARRIED:
                yield from shelf.selecting(pod, namespace_labels)

    def _shelves(self, pod: Pod) -> Iterator[_Shelf]:
        edges = [*pod.labels.items(), *zip(pod.labels)]
        ahead = list(filter(None, map(self._root.branches.get, [(), (pod.namespace,)])))
        while ahead:
            branch = ahead.pop()
            yield from branch.shelves.values()
            if branch.branches:
                ahead += filter(None, map(branch.branches.get, edges))
