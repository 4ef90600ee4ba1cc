"""A plugin: nodes that are still being burnt in take only the pods that test them."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np

from tephra.daemon.scheduler.hooks import Plugin, Reads, Refusal
from tephra.projections.tasks import Task

LABEL = "example.com/burn-in"


class BurnIn(Plugin):
    name = "burn-in"
    defaults: ClassVar[Mapping[str, Any]] = {"burn-in.namespace": "acceptance"}
    reads = Reads.SIGNATURES

    def refusals(self, task: Task) -> Iterable[Refusal]:
        if task.pod.namespace == self.argument("burn-in.namespace"):
            return ()
        table = self.session.capacity.table
        unproven = table.memo(LABEL, lambda: np.array([LABEL in node.labels for node in table.nodes], bool))
        # A pod of the same shape fares otherwise in another namespace.
        return [Refusal(unproven, "still in burn-in", pod_specific=True)]
