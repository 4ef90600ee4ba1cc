"""Slims what several kinds have in common: metadata, amounts and selectors."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import TypedDict

from ...events.annotations import KEPT
from ...events.base import Owner
from ...events.quantity import parse_amount
from ...events.resources import Resources
from ...events.selectors import NodeTerm, Requirement, Selector, selector_of
from ...events.time import Millis, parse_instant
from .wire import common as wire

DEFAULT_NAMESPACE = "default"


class Identity(TypedDict):
    name: str
    uid: str
    namespace: str
    created: Millis


@lru_cache(maxsize=2**15)
def shared(text: str) -> str:
    """Return one copy of a string that many objects repeat. Unlike `sys.intern`, it forgets."""
    return text


def shared_mapping(mapping: Mapping[str, str]) -> dict[str, str]:
    """Return one copy, in order of key, of labels or annotations that many objects repeat."""
    return _shared_mapping(tuple(mapping.items()))


@lru_cache(maxsize=2**12)
def _shared_mapping(items: tuple[tuple[str, str], ...]) -> dict[str, str]:
    return {shared(key): shared(value) for key, value in sorted(items)}


instant = lru_cache(maxsize=2**12)(parse_instant)
_shared_owner = lru_cache(maxsize=2**12)(Owner)


def identity(metadata: wire.Metadata, *, namespaced: bool = False) -> Identity:
    return {
        "name": metadata.name,
        "uid": metadata.uid,
        "namespace": shared(metadata.namespace or DEFAULT_NAMESPACE) if namespaced else "",
        "created": instant(metadata.creation_timestamp) if metadata.creation_timestamp else 0,
    }


def controller(metadata: wire.Metadata) -> Owner | None:
    for owner in metadata.owner_references:
        if owner.controller:
            return _shared_owner(owner.kind, owner.name, owner.uid)
    return None


def kept_annotations(kind: str, annotations: Mapping[str, str]) -> dict[str, str]:
    kept = KEPT[kind]
    return shared_mapping({key: value for key, value in annotations.items() if key in kept})


def amounts(quantities: wire.Quantities) -> Resources:
    """Parse quantities into amounts, in order of name. Explicit zeros are kept."""
    return {shared(name): parse_amount(name, written) for name, written in sorted(quantities.items())}


def in_order(requirements: Iterable[Requirement]) -> Selector:
    return tuple(sorted(set(requirements), key=lambda rule: (rule.key, rule.operator, rule.values)))


def requirement(expression: wire.LabelExpression | wire.NodeExpression) -> Requirement:
    return Requirement(expression.key, expression.operator, tuple(sorted(set(expression.values))))


def selector(labels: wire.LabelSelector | None) -> Selector | None:
    if labels is None:
        return None
    return in_order([*selector_of(labels.match_labels), *map(requirement, labels.match_expressions)])


def node_term(term: wire.NodeSelectorTerm) -> NodeTerm:
    return NodeTerm(in_order(map(requirement, term.match_expressions)), in_order(map(requirement, term.match_fields)))


def node_terms(nodes: wire.NodeSelector | None) -> tuple[NodeTerm, ...] | None:
    return None if nodes is None else tuple(map(node_term, nodes.node_selector_terms))
