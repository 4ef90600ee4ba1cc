"""Nodes' labels as vectors. All results are memos, so callers never write to them."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from ....events.selectors import NodeTerm, Requirement, Selector
from ....projections.nodes import Ints, Mask, NodeTable

_T = TypeVar("_T")


class Domains:
    """The nodes grouped by their value of one label. Domain 0 is those that lack it."""

    def __init__(self, values: Iterable[str | None]) -> None:
        self.numbers: dict[str | None, int] = {None: 0}
        self.of_row: Ints = np.array([self.numbers.setdefault(v, len(self.numbers)) for v in values], np.int64)
        self.values = list(self.numbers)
        self.labelled: Mask = self.of_row > 0

    def totals(self, counts: Ints) -> Ints:
        """Counts by node, summed by domain. Nodes without the label count for nothing."""
        totals = np.bincount(self.of_row, counts, len(self.values)).astype(np.int64)
        totals[0] = 0
        return totals

    def around(self, counts: Ints) -> Ints:
        """For each node, the total of its domain."""
        return self.totals(counts)[self.of_row]

    def meeting(self, rule: Requirement) -> Mask:
        if rule.operator in ("In", "NotIn"):
            accepted = np.full(len(self.values), rule.operator == "NotIn")
            accepted[[self.numbers[value] for value in rule.values if value in self.numbers]] ^= True
        elif rule.operator in ("Exists", "DoesNotExist"):
            return self.labelled if rule.operator == "Exists" else ~self.labelled
        else:
            accepted = np.array([rule.accepts(value) for value in self.values], np.bool_)
        return accepted[self.of_row]


def domains(table: NodeTable, key: str) -> Domains:
    if key not in label_keys(table):
        return table.memo("no domains", lambda: Domains([None] * len(table)))
    return table.memo(("domains", key), lambda: Domains(node.labels.get(key) for node in table.nodes))


def label_keys(table: NodeTable) -> set[str]:
    return table.memo("label keys", lambda: set[str]().union(*(node.labels for node in table.nodes)))


def surroundings(table: NodeTable, key: str, rows: Sequence[int]) -> Mask:
    """The nodes that have the same value of a label as any of these."""
    counts = np.bincount(rows, minlength=len(table))
    return domains(table, key).around(counts) > 0


def named(table: NodeTable) -> Domains:
    """Each node as a domain of its own, for terms that select on `metadata.name`."""
    return table.memo("names", lambda: Domains(table.names))


def everywhere(table: NodeTable) -> Mask:
    return table.memo("everywhere", lambda: np.ones(len(table), np.bool_))


def selected(table: NodeTable, selector: Selector) -> Mask:
    mask = everywhere(table)
    for rule in selector:
        mask = mask & domains(table, rule.key).meeting(rule)
    return mask


def matching(table: NodeTable, terms: Sequence[NodeTerm], by_name: bool = True) -> Mask:
    """The nodes that match any of the terms."""
    mask = np.zeros(len(table), np.bool_)
    for term in terms:
        if term.labels or term.fields:
            matches = selected(table, term.labels)
            for rule in term.fields if by_name else ():
                matches = matches & named(table).meeting(rule)
            mask |= matches
    return mask


def versioned(table: NodeTable, key: Hashable, version: int, compute: Callable[[], _T]) -> _T:
    """A memo of something worked out from the nodes and from other objects, whose changes `version` counts."""
    slot: dict[int, Any] = table.memo(key, dict)
    if version not in slot:
        slot.clear()
        slot[version] = compute()
    return cast(_T, slot[version])
