"""How many tasks each node could take at most. A bound may be loose, but never rules out what would work."""

from collections.abc import Sequence

from ....events.selectors import selects
from ....projections.nodes import Ints, Mask
from ....projections.tasks import Task
from ..fit.labels import domains, everywhere
from ..session import Session
from .scout import slots


def by_shape(tasks: Sequence[Task]) -> list[list[Task]]:
    kinds: dict[str, list[Task]] = {}
    for task in tasks:
        kinds.setdefault(task.pod.shape.key, []).append(task)
    return list(kinds.values())


def seats(session: Session, tasks: Sequence[Task], free: Ints, *, clearing: bool) -> Ints:
    """For tasks of one shape. With `clearing`, the pods that are in their way may yet go."""
    first = tasks[0].pod
    most = slots(session.room.needs(first.shape), free)
    if all(task.pod.role == first.role and task.pod.annotations == first.annotations for task in tasks):
        for refusal in session.nodes.filters(tasks[0]):
            if not (refusal.personal or (clearing and refusal.eviction_helps)):
                most[refusal.nodes] = 0
    for single in _taking_one(session, tasks):
        most[single & (most > 1)] = 1
    return most


def _taking_one(session: Session, tasks: Sequence[Task]) -> list[Mask]:
    """The nodes that no two of the tasks can share, as they would clash or repel each other."""
    shape, table = tasks[0].pod.shape, session.room.table
    predicates = session.tiers.named("predicates")
    if predicates is None or not predicates.config.switches.get("enablePredicate", True):
        return []
    if shape.ports and predicates.argument("predicate.NodePortsEnable"):
        return [everywhere(table)]
    return [
        domains(table, term.topology_key).labelled
        for term in shape.anti_affinity
        if predicates.argument("predicate.PodAffinityEnable")
        and not (term.weight or term.namespaces or term.namespace_selector)
        and all(selects(term.selector, task.pod.labels) for task in tasks)
    ]
