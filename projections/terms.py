"""The affinity terms that pods on nodes hold against newcomers, found by a newcomer's labels."""

from collections.abc import Collection, Hashable, Iterator, Mapping

import msgspec

from ..events.pods import Pod, PodTerm
from ..events.selectors import Requirement, Selector
from .residents import Facet
from .tasks import Task


class CarriedTerm(msgspec.Struct, frozen=True, gc=False, cache_hash=True):
    """A term as pods of one namespace carry it. As a query, it counts those pods."""

    term: PodTerm
    namespace: str
    repels: bool

    def where(self) -> tuple[Facet, Collection[Hashable]]:
        return carried_by, (self,)

    def counts(self, task: Task) -> bool:
        pod = task.pod
        terms = pod.shape.anti_affinity if self.repels else pod.shape.affinity
        return pod.namespace == self.namespace and self.term in terms


def carried_by(pod: Pod) -> Collection[CarriedTerm]:
    """A required affinity binds only the pod that has it, so it is not among them."""
    shape = pod.shape
    if not (shape.affinity or shape.anti_affinity):
        return ()
    repelling = {CarriedTerm(term, pod.namespace, True) for term in shape.anti_affinity}
    return repelling.union(CarriedTerm(term, pod.namespace, False) for term in shape.affinity if term.weight)


def anchors(selector: Selector) -> list[Requirement]:
    """The requirements that name the values a label must have."""
    return [rule for rule in selector if rule.operator == "In"]


class TermIndex:
    def __init__(self) -> None:
        self._carriers: dict[CarriedTerm, int] = {}
        self._by_label: dict[tuple[str, str] | None, set[CarriedTerm]] = {}

    def __bool__(self) -> bool:
        return bool(self._carriers)

    def charge(self, pod: Pod, sign: int) -> None:
        for carried in carried_by(pod):
            before = self._carriers.pop(carried, 0)
            if before + sign:
                self._carriers[carried] = before + sign
            if not before:
                self._file(carried)
            elif not before + sign:
                self._unfile(carried)

    def concerning(self, labels: Mapping[str, str]) -> Iterator[CarriedTerm]:
        """Every term that selects these labels, and a few that do not."""
        for label in (None, *labels.items()):
            yield from self._by_label.get(label, ())

    def _file(self, carried: CarriedTerm) -> None:
        """Under its least crowded label: many jobs' terms share `role=worker`, and few share a job's name."""
        options = [[(rule.key, value) for value in rule.values] for rule in anchors(carried.term.selector or ())]
        crowd = self._by_label
        labels = min(options, key=lambda option: sum(len(crowd.get(label, ())) for label in option), default=None)
        for label in labels or (None,):
            crowd.setdefault(label, set()).add(carried)

    def _unfile(self, carried: CarriedTerm) -> None:
        rules = anchors(carried.term.selector or ())
        for label in (None, *((rule.key, value) for rule in rules for value in rule.values)):
            if terms := self._by_label.get(label):
                terms.discard(carried)
                if not terms:
                    del self._by_label[label]
