"""Affinity and anti-affinity between pods: the newcomer's terms, and those of the pods already there."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from operator import and_

import numpy as np

from ....events.cluster import Namespace
from ....events.pods import Pod, PodTerm
from ....events.selectors import selects
from ....projections.nodes import Ints, Mask
from ....projections.residents import Move
from ....projections.tasks import Task
from ....projections.terms import Carriers
from ..framework.session import Session, View
from ..framework.verdicts import Refusal
from .labels import domains, label_keys, surroundings
from .neighbours import Neighbours, Provisional, Selection, describe, pods


class PodAffinity(View):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._cache = session.cache
        self._table = session.capacity.table
        self._keys = label_keys(self._table)
        self._neighbours = Neighbours.of(session)
        self._selections: dict[tuple[PodTerm, str], Selection] = {}

    def follow(self, moves: Sequence[Move]) -> None:
        Neighbours.of(self.session)

    def applies(self, pod: Pod) -> bool:
        return bool(pod.shape.affinity or pod.shape.anti_affinity or self._neighbours.terms_selecting(pod))

    def refusals(self, task: Task) -> Iterator[Refusal]:
        pod = task.pod
        if wanted := self.wanted_by(pod):
            counts = self._neighbours.counts(wanted)
            yield from self._too_far(pod, wanted, counts)
            # Another job's pipelined pod may never arrive, so the terms must also hold without it.
            if self.session.awaiting and counts.any() and (promised := self._pipelined_rows(wanted, task.job)):
                yield from self._too_far(pod, wanted, counts - np.bincount(promised, minlength=len(counts)))
        for term in pod.shape.anti_affinity:
            if not term.weight and self._finds_any(term, pod.namespace):
                why = f"in the same {term.topology_key} as a pod with {describe(term.selector)}"
                found = [(self.selection(term, pod.namespace), term.topology_key)]
                yield _too_near(self._around(term, pod.namespace), why, partial(self._neighbours.near, found))
        if against := self.barring(pod):
            carriers = partial(self._neighbours.near, [(each, each.topology_key) for each in against])
            near = reduce(np.add, map(self._carriers, against))
            yield _too_near(near, "barred by other pods' anti-affinity", carriers)

    def keys_between(self, first: Pod, second: Pod) -> set[str]:
        """The topology keys in which the two may not be together."""
        return {
            term.topology_key
            for pod, other in ((first, second), (second, first))
            for term in pod.shape.anti_affinity
            if not term.weight and self.selection(term, pod.namespace).includes(other)
        }

    def keys_against(self, pod: Pod) -> set[str]:
        """The topology keys in which any pod may keep this one out."""
        own = {term.topology_key for term in pod.shape.anti_affinity if not term.weight}
        return own.union(each.topology_key for each in self.barring(pod))

    def wanted_by(self, pod: Pod) -> Selection | None:
        """The pods that its required affinity asks for, if it has any."""
        wanted = [self.selection(term, pod.namespace) for term in pod.shape.affinity if not term.weight]
        return reduce(and_, wanted) if wanted else None

    def barring(self, pod: Pod) -> list[Carriers]:
        """The required anti-affinity terms of other pods that select this one."""
        return [each for each in self._neighbours.terms_selecting(pod) if each.required]

    def _pipelined_rows(self, wanted: Selection, beside: str) -> list[int]:
        """The row of each such pod that is pipelined, unless it is of this job."""
        others = (job for key, job in self.session.awaiting.items() if key != beside)
        return [self._table.rows[task.node] for job in others for task in job.awaiting.values() if wanted.counts(task)]

    def _too_far(self, pod: Pod, wanted: Selection, counts: Ints) -> Iterator[Refusal]:
        """One pod must match all the terms. The first of pods that want each other may go anywhere."""
        terms = (term for term in pod.shape.affinity if not term.weight)
        keys = {term.topology_key: domains(self._table, term.topology_key) for term in terms}
        near = {key: values.around(counts) for key, values in keys.items()}
        first = wanted.includes(pod) and not any(found.any() for found in near.values())
        for key, values in keys.items():
            yield Refusal(~values.labelled, f"not labelled {key}")
            if not first:
                why = f"not in the same {key} as a pod with {describe(wanted.selector)}"
                yield Provisional(values.labelled & (near[key] == 0), why, pod_specific=True)

    def preference(self, pod: Pod) -> Ints | None:
        """The weights for each node less those against it, or None if no preferred term has a bearing."""
        parts = [
            sign * term.weight * self._around(term, pod.namespace)
            for sign, terms in ((+1, pod.shape.affinity), (-1, pod.shape.anti_affinity))
            for term in terms
            if term.weight and term.topology_key in self._keys
        ]
        parts += (self._carriers(each) for each in self._neighbours.terms_selecting(pod) if not each.required)
        return reduce(np.add, parts) if parts else None

    def _finds_any(self, term: PodTerm, namespace: str) -> bool:
        if term.topology_key not in self._keys:
            return False
        return bool(np.count_nonzero(self._neighbours.counts(self.selection(term, namespace))))

    def _around(self, term: PodTerm, namespace: str) -> Ints:
        counts = self._neighbours.counts(self.selection(term, namespace))
        return domains(self._table, term.topology_key).around(counts)

    def _carriers(self, carriers: Carriers) -> Ints:
        return domains(self._table, carriers.topology_key).around(self._neighbours.counts(carriers))

    def selection(self, term: PodTerm, namespace: str) -> Selection:
        selection = self._selections.get((term, namespace))
        if selection is None:
            selection = self._selections[term, namespace] = Selection(term.selector, self._namespaces(term, namespace))
        return selection

    def _namespaces(self, term: PodTerm, own: str) -> frozenset[str] | None:
        if term.namespace_selector is None:
            return frozenset(term.namespaces or [own])
        if not term.namespace_selector:
            return None
        known = self._cache.of(Namespace).values()
        return frozenset(n.name for n in known if selects(term.namespace_selector, n.labels)).union(term.namespaces)


def _too_near(near: Ints, why: str, obstacles: Callable[[int], Iterable[Task]]) -> Refusal:
    return Refusal(
        near > 0, why, eviction_helps=True, pod_specific=True, numbers=lambda row: pods(near[row]), obstacles=obstacles
    )


def closed_to(session: Session, rival: Pod, contested: Iterable[tuple[Pod, int]]) -> Mask:
    """The nodes where the rival could keep one of these reserved pods off its row by more than its size."""
    table, affinity = session.capacity.table, PodAffinity.of(session)
    closed = np.zeros(len(table), np.bool_)
    rows_by_key: dict[str, list[int]] = {}
    for pod, row in contested:
        for key in affinity.keys_between(pod, rival):
            rows_by_key.setdefault(key, []).append(row)
        closed[row] |= _want_the_same(pod, rival) or _spread_apart(pod, rival)
    for key, rows in rows_by_key.items():
        closed |= surroundings(table, key, rows)
    return closed


def _want_the_same(first: Pod, second: Pod) -> bool:
    """A host port, or an attach slot."""
    if {port.port for port in first.shape.ports} & {port.port for port in second.shape.ports}:
        return True
    return all(pod.claims or pod.shape.inline_volumes for pod in (first, second))


def _spread_apart(first: Pod, second: Pod) -> bool:
    pairs = ((first, second), (second, first))
    return any(s.required and selects(s.selector, other.labels) for pod, other in pairs for s in pod.shape.spread)
