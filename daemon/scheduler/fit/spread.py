"""Topology spread constraints: a filter where they are required, and a score where they are not."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from decimal import Context
from functools import lru_cache, partial

import msgspec
import numpy as np

from ....events.pods import Pod, Shape, Spread
from ....events.selectors import HOSTNAME, ZONE, selects
from ....projections.nodes import Ints, Mask, NodeTable
from ....projections.residents import Facet
from ....projections.tasks import State, Task
from ..framework.verdicts import Refusal
from . import node_affinity, taints
from .labels import domains, everywhere
from .neighbours import Neighbours, Provisional, Selection, pods

_DEFAULTS = (Spread(HOSTNAME, 3, required=False), Spread(ZONE, 5, required=False))
_SPREAD_BY_DEFAULT = frozenset({"ReplicaSet", "StatefulSet", "ReplicationController"})


class _Siblings(msgspec.Struct, frozen=True, gc=False):
    """The pods of one controller. They stand for its selector, which is not in the log."""

    owner: Hashable

    def where(self) -> tuple[Facet, Collection[Hashable]]:
        return _owner, (self.owner,)

    def counts(self, task: Task) -> bool:
        return self.owner in _owner(task.pod) and task.state is not State.RELEASING


def _owner(pod: Pod) -> tuple[Hashable, ...]:
    return ((pod.namespace, pod.owner),) if pod.owner else ()


def preferred(pod: Pod) -> Sequence[Spread]:
    if pod.shape.spread:
        return [constraint for constraint in pod.shape.spread if not constraint.required]
    return _DEFAULTS if pod.owner and pod.owner.kind in _SPREAD_BY_DEFAULT else ()


def refusals(table: NodeTable, neighbours: Neighbours, pod: Pod) -> Iterator[Refusal]:
    constraints = [constraint for constraint in pod.shape.spread if constraint.required]
    labelled = _labelled(table, constraints)
    for constraint in constraints:
        yield Refusal(~domains(table, constraint.topology_key).labelled, f"not labelled {constraint.topology_key}")
        eligible = labelled & _included(table, pod.shape, constraint)
        refusal = _skewed(table, pod, constraint, _counts(table, neighbours, pod, constraint), eligible)
        refusal.obstacles = partial(neighbours.near, [(counted(pod, constraint), constraint.topology_key)])
        yield refusal


def _skewed(table: NodeTable, pod: Pod, constraint: Spread, counts: Ints, eligible: Mask) -> Refusal:
    values = domains(table, constraint.topology_key)
    totals = values.totals(counts * eligible)
    present = totals[values.totals(eligible.astype(np.int64)) > 0]
    fewest = int(present.min()) if len(present) >= max(constraint.min_domains, 1) else 0
    after = totals[values.of_row] + selects(constraint.selector, pod.labels)

    def numbers(row: int) -> str:
        return f"{pods(after[row])} here against {fewest} in the emptiest, and maxSkew is {constraint.max_skew}"

    skewed = values.labelled & (after - fewest > constraint.max_skew)
    why = f"too crowded for its spread over {constraint.topology_key}"
    return Provisional(skewed, why, eviction_helps=True, pod_specific=True, numbers=numbers)


def most_within(table: NodeTable, neighbours: Neighbours, pod: Pod, constraint: Spread, own: Ints, coming: Ints) -> int:
    """How many pods like this one the skew allows, if the nodes take `own` of them and `coming` of those that count."""
    labelled = _labelled(table, [each for each in pod.shape.spread if each.required])
    eligible, values = labelled & _included(table, pod.shape, constraint), domains(table, constraint.topology_key)
    totals = values.totals(_counts(table, neighbours, pod, constraint) * eligible)
    fullest = (totals + values.totals(coming * eligible))[values.totals(eligible.astype(np.int64)) > 0]
    fewest = int(fullest.min()) if len(fullest) >= max(constraint.min_domains, 1) else 0
    allowed = np.clip(fewest + constraint.max_skew - totals, 0, values.totals(own * eligible))
    return int(allowed.sum() + own[~eligible].sum())


def counted(pod: Pod, constraint: Spread) -> Selection:
    return Selection(constraint.selector, frozenset([pod.namespace]), with_terminating=False)


def scores(table: NodeTable, neighbours: Neighbours, pod: Pod, rows: Ints) -> Ints:
    """From 0 to 100 over these nodes; the least crowded gets 100, and one that lacks a constraint's label 0."""
    constraints = preferred(pod)
    labelled = _labelled(table, constraints if pod.shape.spread else ())
    scored = rows[labelled[rows]]
    crowding = np.zeros(len(scored), np.float64)
    for constraint in constraints:
        values, counts = domains(table, constraint.topology_key), _counts(table, neighbours, pod, constraint)
        choices = len(scored)
        if constraint.topology_key != HOSTNAME:
            counts = values.around(counts * (labelled & _included(table, pod.shape, constraint)))
            choices = int(np.count_nonzero(np.bincount(values.of_row[scored])))
        crowding += (counts[scored] * _logarithm(choices + 2) + (constraint.max_skew - 1)) * values.labelled[scored]
    result = np.zeros(len(table), np.int64)
    if len(scored):
        rounded = (crowding + 0.5).astype(np.int64)
        least, most = int(rounded.min()), int(rounded.max())
        result[scored] = 100 * (most + least - rounded) // most if most else 100
    return result[rows]


@lru_cache(maxsize=8192)
def _logarithm(number: int) -> float:
    """The C library's last digit differs between machines, and a replay must not."""
    return float(Context(prec=30).ln(number))


def _counts(table: NodeTable, neighbours: Neighbours, pod: Pod, constraint: Spread) -> Ints:
    if not pod.shape.spread:
        return neighbours.counts(_Siblings(*_owner(pod)))
    if not constraint.selector:
        return np.zeros(len(table), np.int64)
    return neighbours.counts(counted(pod, constraint))


def _labelled(table: NodeTable, constraints: Sequence[Spread]) -> Mask:
    mask = everywhere(table)
    for constraint in constraints:
        mask = mask & domains(table, constraint.topology_key).labelled
    return mask


def _included(table: NodeTable, shape: Shape, constraint: Spread) -> Mask:
    """The nodes whose pods count, by the constraint's two policies."""

    def compute() -> Mask:
        mask = node_affinity.allowed(table, shape) if constraint.honor_affinity else everywhere(table)
        for refusal in taints.refusals(table, shape) if constraint.honor_taints else ():
            mask = mask & ~refusal.nodes
        return mask

    return table.memo(("spread over", shape.key, constraint.honor_affinity, constraint.honor_taints), compute)
