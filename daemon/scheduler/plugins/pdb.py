"""Evictions stay within PodDisruptionBudgets."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from ....events.cluster import Budget
from ....events.selectors import selects
from ....projections.tasks import Task
from ..hooks import Bid
from ..protection import Protection


class DisruptionBudgets(Protection):
    name = "pdb"

    @cached_property
    def _budgets(self) -> dict[str, list[Budget]]:
        by_namespace: dict[str, list[Budget]] = {}
        for budget in self.session.cache.of(Budget).values():
            by_namespace.setdefault(budget.namespace, []).append(budget)
        return by_namespace

    def offers(self, bid: Bid, victims: Sequence[Task]) -> bool:
        """As in Volcano, a pod without labels is never offered."""
        return bool(victims[0].pod.labels) and not self.protects(bid, victims)

    def protects(self, bid: Bid, victims: Sequence[Task]) -> bool:
        session = self.session
        for budget in self._budgets.get(victims[0].pod.namespace, ()):
            if wanted := _spent(budget, victims):
                # The budget's status may not show yet what is terminating, so that counts until it is gone.
                leaving = _spent(budget, session.cache.nodes.releasing.values()) + _spent(
                    budget, session.evicted.values()
                )
                if wanted + leaving > budget.allowed:
                    return True
        return False


def _spent(budget: Budget, tasks: Iterable[Task]) -> int:
    pods = (task.pod for task in tasks if task.pod.namespace == budget.namespace)
    return sum(pod.name not in budget.disrupted and selects(budget.selector, pod.labels) for pod in pods)
