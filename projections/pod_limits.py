"""Limits on the rules of one pod, which keep one tenant from taking up the scheduler's time."""

from ..events.pods import PodTerm, Shape
from ..events.selectors import Selector

MOST_POD_TERMS = 64
MOST_SELECTOR_VALUES = 512
MOST_SPREAD_CONSTRAINTS = 16
MOST_NODE_RULES = 1024
MOST_TOLERATIONS = 256
MOST_HOST_PORTS = 256

_MOST_REMEMBERED = 16_384
_known: dict[str, tuple[str, ...]] = {}


def excesses(shape: Shape) -> tuple[str, ...]:
    """The limits that pods of this shape pass, each in words that `are not supported` can follow."""
    found = _known.get(shape.key)
    if found is None:
        if len(_known) >= _MOST_REMEMBERED:
            _known.clear()
        found = _known[shape.key] = _count(shape)
    return found


def _count(shape: Shape) -> tuple[str, ...]:
    terms = (*shape.affinity, *shape.anti_affinity)
    values = sum(map(size_of, terms)) + sum(_values_in(each.selector) for each in shape.spread)
    node_terms = (*(shape.required_nodes or ()), *(each.term for each in shape.preferred_nodes))
    node_rules = len(shape.node_selector) + sum(len(term.labels) + len(term.fields) or 1 for term in node_terms)
    counts = (
        (len(terms), MOST_POD_TERMS, "pod affinity and anti-affinity terms"),
        (values, MOST_SELECTOR_VALUES, "values in selectors of pods"),
        (len(shape.spread), MOST_SPREAD_CONSTRAINTS, "topology spread constraints"),
        (node_rules, MOST_NODE_RULES, "node selector and node affinity requirements"),
        (len(shape.tolerations), MOST_TOLERATIONS, "tolerations"),
        (len(shape.ports), MOST_HOST_PORTS, "host ports"),
    )
    return tuple(f"pods with more than {most:,} {what}" for count, most, what in counts if count > most)


def size_of(term: PodTerm) -> int:
    """What it counts towards `MOST_SELECTOR_VALUES`."""
    return _values_in(term.selector) + _values_in(term.namespace_selector) + len(term.namespaces)


def _values_in(selector: Selector | None) -> int:
    return sum(len(rule.values) or 1 for rule in selector or ())
