"""Where a pod could keep a reserved one off its node by something other than its size."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from ...events.pods import Pod
from ...events.selectors import selects
from ...projections.nodes import Mask
from .fit.labels import surroundings

if TYPE_CHECKING:
    from .session import Session


def closed_to(session: "Session", rival: Pod, contested: Iterable[tuple[Pod, int]]) -> Mask:
    """The nodes that the rival must keep off, given reserved pods and their rows."""
    table, affinity = session.room.table, session.nodes.affinity
    closed = np.zeros(len(table), np.bool_)
    rows_by_key: dict[str, list[int]] = {}
    for pod, row in contested:
        for key in affinity.keys_between(pod, rival):
            rows_by_key.setdefault(key, []).append(row)
        closed[row] |= _want_the_same(pod, rival) or _spread_apart(pod, rival)
    for key, rows in rows_by_key.items():
        closed |= surroundings(table, key, rows)
    return closed


def are_rivals_by_label(session: "Session", first: Pod, second: Pod) -> bool:
    return bool(session.nodes.affinity.keys_between(first, second)) or _spread_apart(first, second)


def _want_the_same(first: Pod, second: Pod) -> bool:
    """A host port, or an attach slot."""
    if {port.port for port in first.shape.ports} & {port.port for port in second.shape.ports}:
        return True
    return all(pod.claims or pod.shape.inline_volumes for pod in (first, second))


def _spread_apart(first: Pod, second: Pod) -> bool:
    pairs = ((first, second), (second, first))
    return any(s.required and selects(s.selector, other.labels) for pod, other in pairs for s in pod.shape.spread)
