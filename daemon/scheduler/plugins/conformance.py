"""The cluster's own pods are never evicted."""

from collections.abc import Sequence

from ....projections.tasks import Task
from ..framework.plugin import Protection, Reads
from ..framework.verdicts import Preemptor

_CRITICAL = ("system-cluster-critical", "system-node-critical")


class Conformance(Protection):
    name = "conformance"
    reads = Reads.VICTIM_IDENTITY
    filters_gang_actions = True

    def protects(self, preemptor: Preemptor, victims: Sequence[Task]) -> bool:
        return any(t.pod.namespace == "kube-system" or t.pod.shape.priority_class in _CRITICAL for t in victims)
