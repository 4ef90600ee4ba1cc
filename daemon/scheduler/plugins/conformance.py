"""The cluster's own pods are never evicted."""

from collections.abc import Sequence

from ....projections.tasks import Task
from ..hooks import Bid
from ..protection import Protection

_CRITICAL = ("system-cluster-critical", "system-node-critical")


class Conformance(Protection):
    name = "conformance"
    judges_gang_actions = True

    def protects(self, bid: Bid, victims: Sequence[Task]) -> bool:
        return any(t.pod.namespace == "kube-system" or t.pod.shape.priority_class in _CRITICAL for t in victims)
