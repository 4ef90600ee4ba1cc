"""Writes what several kinds have in common."""

from collections.abc import Mapping
from typing import Any

from ....events.base import Object, Owner
from ....events.quantity import to_quantity
from ....events.resources import Amounts
from ....events.selectors import NodeTerm, Selector
from ....events.time import SECOND, Millis, format_instant
from ..wire import common as wire


def metadata(
    obj: Object,
    *,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    owner: Owner | None = None,
    terminating: bool = False,
) -> wire.Metadata:
    owners = (wire.OwnerReference(owner.kind, owner.name, owner.uid, controller=True),) if owner else ()
    return wire.Metadata(
        name=obj.name,
        namespace=obj.namespace,
        uid=obj.uid,
        creation_timestamp=instant(obj.created) if obj.created else None,
        deletion_timestamp=instant(obj.created) if terminating else None,  # When is not kept.
        labels=dict(labels or {}),
        annotations=dict(annotations or {}),
        owner_references=owners,
    )


def given(annotations: Mapping[str, str]) -> dict[str, str]:
    """Return the entries that have a value."""
    return {key: value for key, value in annotations.items() if value}


def instant(moment: Millis) -> str:
    fraction = moment % SECOND
    return format_instant(moment).replace("Z", f".{fraction:03}Z" if fraction else "Z")


def quantities(amounts: Amounts) -> wire.Quantities:
    return {name: to_quantity(name, amount) for name, amount in amounts.items()}


def preemption_policy(may_preempt: bool) -> wire.PreemptionPolicy:
    return "PreemptLowerPriority" if may_preempt else "Never"


def label_selector(selector: Selector | None) -> wire.LabelSelector | None:
    if selector is None:
        return None
    labels: dict[str, str] = {}
    expressions = []
    for rule in selector:
        if rule.operator == "In" and len(rule.values) == 1 and rule.key not in labels:
            labels[rule.key] = rule.values[0]
        else:
            expressions.append(wire.LabelExpression(rule.key, choice(rule.operator), rule.values))
    return wire.LabelSelector(labels, tuple(expressions))


def node_term(term: NodeTerm) -> wire.NodeSelectorTerm:
    return wire.NodeSelectorTerm(_node_expressions(term.labels), _node_expressions(term.fields))


def _node_expressions(selector: Selector) -> tuple[wire.NodeExpression, ...]:
    return tuple(wire.NodeExpression(rule.key, rule.operator, rule.values) for rule in selector)


def node_selector(terms: tuple[NodeTerm, ...] | None) -> wire.NodeSelector | None:
    return None if terms is None else wire.NodeSelector(tuple(map(node_term, terms)))


def choice(text: str) -> Any:
    """Text that was one of a field's choices when it was slimmed."""
    return text
