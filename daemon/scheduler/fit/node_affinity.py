"""A pod's node selector, and its required and preferred node affinity."""

from collections.abc import Iterator

import numpy as np

from ....events.pods import Shape
from ....events.selectors import Requirement, selector_of
from ....projections.nodes import Ints, Mask, NodeTable
from ..framework.verdicts import Refusal
from .labels import Domains, domains, everywhere, matching, named


def refusals(table: NodeTable, shape: Shape) -> Iterator[Refusal]:
    """Where there is only one way to match, each requirement gets a refusal in its own words."""
    for rule in selector_of(shape.node_selector):
        yield _failing(domains(table, rule.key), rule)
    terms = shape.required_nodes
    if terms is None:
        return
    if len(terms) == 1 and (terms[0].labels or terms[0].fields):
        yield from (_failing(domains(table, rule.key), rule) for rule in terms[0].labels)
        yield from (_failing(named(table), rule) for rule in terms[0].fields)
    else:
        yield Refusal(~matching(table, terms), "outside its node affinity")


def _failing(values: Domains, rule: Requirement) -> Refusal:
    def numbers(row: int) -> str:
        value = values.values[values.of_row[row]]
        return f"has no label {rule.key}" if value is None else f"has {rule.key}={value}"

    match rule.operator:
        case "Exists":
            why = f"not labelled {rule.key}"
        case "DoesNotExist":
            why = f"labelled {rule.key}"
        case "NotIn":
            why = f"excluded as {Requirement(rule.key, 'In', rule.values)}"
        case _:
            why = f"not {rule}"
    return Refusal(~values.meeting(rule), why, numbers=numbers)


def allowed(table: NodeTable, shape: Shape) -> Mask:
    mask = everywhere(table)
    for refusal in refusals(table, shape):
        mask = mask & ~refusal.nodes
    return mask


def preference(table: NodeTable, shape: Shape) -> Ints | None:
    """The weights of the preferred terms that each node matches, or None if the pod has none."""
    if not shape.preferred_nodes:
        return None
    weights = np.zeros(len(table), np.int64)
    for preferred in shape.preferred_nodes:
        weights += preferred.weight * matching(table, [preferred.term])
    return weights
