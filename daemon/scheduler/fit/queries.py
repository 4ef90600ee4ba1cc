"""Descriptions of pods by label and namespace, for the indexes to count."""

from collections.abc import Collection, Hashable

import msgspec

from ....events.pods import Pod
from ....events.selectors import Selector, selects
from ....projections.residents import Facet
from ....projections.tasks import State, Task
from ....projections.terms import anchors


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
