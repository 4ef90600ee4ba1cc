"""Evictions stay within PodDisruptionBudgets."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from ....events.cluster import Budget
from ....events.pods import Pod
from ....events.selectors import selects
from ....events.time import SECOND
from ....projections.tasks import Task
from ..framework.plugin import Protection, Reads
from ..framework.verdicts import Preemptor

_STATUS_LAG = 10 * SECOND
"""How long after an eviction a budget's status is not trusted to show it."""


class DisruptionBudgets(Protection):
    name = "pdb"
    reads = Reads.VICTIM_IDENTITY | Reads.CLOCK

    @cached_property
    def _budgets(self) -> dict[str, list[Budget]]:
        by_namespace: dict[str, list[Budget]] = {}
        for budget in self.session.cache.of(Budget).values():
            by_namespace.setdefault(budget.namespace, []).append(budget)
        return by_namespace

    def offers(self, preemptor: Preemptor, victims: Sequence[Task]) -> bool:
        """As in Volcano, a pod without labels is never offered."""
        return bool(victims[0].pod.labels) and not self.protects(preemptor, victims)

    def protects(self, preemptor: Preemptor, victims: Sequence[Task]) -> bool:
        for budget in self._budgets.get(victims[0].pod.namespace, ()):
            wanted = len(_charged(budget, victims))
            if wanted and not self._allows(budget, wanted + len(_charged(budget, self.session.evicted.values()))):
                return True
        return False

    def _allows(self, budget: Budget, evictions: int) -> bool:
        """A status does not say which terminating pods it has counted, so they count again while it may be behind."""
        leaving = _charged(budget, self.session.cache.nodes.releasing.values())
        terminating = sum(pod.terminating for pod in leaving)
        spare = budget.allowed - evictions - (len(leaving) - terminating)
        if spare < 0 or spare >= terminating:
            return spare >= 0
        return spare >= self._recent_evictions and not self._is_behind(budget)

    @cached_property
    def _recent_evictions(self) -> int:
        return sum(not self.session.has_come(at + _STATUS_LAG) for at in self.session.cache.inflight.evictions)

    @cached_property
    def _most_allowed(self) -> dict[str, int]:
        return {}

    def _is_behind(self, budget: Budget) -> bool:
        """Whether the status allows more than the pods do, even if every one that runs is ready."""
        if budget.key not in self._most_allowed:
            pods = [pod for pod in _selected(budget, self.session.cache.tasks.values()) if not pod.finished]
            healthy = sum(pod.phase == "Running" and not pod.terminating for pod in pods)
            self._most_allowed[budget.key] = healthy - _must_stay(budget, len(pods))
        return budget.allowed > self._most_allowed[budget.key]


def _selected(budget: Budget, tasks: Iterable[Task]) -> Iterable[Pod]:
    pods = (task.pod for task in tasks if task.pod.namespace == budget.namespace)
    return (pod for pod in pods if selects(budget.selector, pod.labels))


def _charged(budget: Budget, tasks: Iterable[Task]) -> list[Pod]:
    return [pod for pod in _selected(budget, tasks) if pod.name not in budget.disrupted]


def _must_stay(budget: Budget, pods: int) -> int:
    """A percentage is rounded up. A bound that cannot be read lets no pod go."""
    bound = budget.max_unavailable if budget.max_unavailable is not None else budget.min_available or 0
    if isinstance(bound, str):
        if not (bound.endswith("%") and bound[:-1].isdecimal()):
            return pods
        bound = -(-int(bound[:-1]) * pods // 100)
    return bound if budget.max_unavailable is None else pods - bound
