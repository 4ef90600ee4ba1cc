"""Keeps the status of ResourceQuotas and PodDisruptionBudgets true to the pods."""

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from ...events.cluster import Budget, Quota
from ...events.pods import Pod, Shape
from ...events.quantity import UNIT
from ...events.resources import CPU, MEMORY, PODS, Resources, accumulate
from ...events.selectors import selects
from .agenda import Agenda
from .store import Store

_ANY_LABEL = ("", "")


def quota_usage(shape: Shape, requests: Resources | None = None) -> Resources:
    """Return what one pod counts for, under every key that a quota or a group's minResources may use.

    `requests` stand in for those of the shape.
    """
    requests = shape.requests if requests is None else requests
    usage = {**requests, PODS: UNIT, "count/pods": UNIT}
    usage |= {f"requests.{name}": amount for name, amount in requests.items()}
    limited = (CPU, MEMORY, "ephemeral-storage")
    return usage | {f"limits.{name}": shape.limits[name] for name in limited if name in shape.limits}


def _live_pods(store: Store, namespace: str) -> Iterator[Pod]:
    return (pod for pod in store.table(Pod).values() if pod.namespace == namespace and not pod.finished)


class Quotas:
    """Plays the quota controller: each quota's `used` is the sum over the unfinished pods of its namespace."""

    def __init__(self, store: Store, agenda: Agenda) -> None:
        self._store = store
        self._agenda = agenda
        self._used: dict[str, Resources] = {}
        """Of each namespace that has had a quota."""
        self._keys: dict[str, dict[str, None]] = {}
        self._stale: dict[str, None] = {}

    def apply(self, quota: Quota) -> None:
        if not self._used:
            self._store.watch(Pod, self._pod_changed)
        if quota.namespace not in self._used:
            used = self._used[quota.namespace] = {}
            for pod in _live_pods(self._store, quota.namespace):
                accumulate(used, quota_usage(pod.shape))
        self._keys.setdefault(quota.namespace, {})[quota.key] = None
        self._store.apply(quota)
        self._revisit(quota.namespace)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and new and old.shape is new.shape and old.finished == new.finished:
            return
        for pod, sign in ((old, -1), (new, 1)):
            if pod and not pod.finished and pod.namespace in self._used:
                accumulate(self._used[pod.namespace], quota_usage(pod.shape), sign)
                self._revisit(pod.namespace)

    def _revisit(self, namespace: str) -> None:
        self._stale[namespace] = None
        self._agenda.soon(self._sync)

    def _sync(self) -> None:
        for namespace in self._stale:
            used = self._used[namespace]
            for quota in filter(None, map(self._store.table(Quota).get, self._keys[namespace])):
                self._store.put(replace(quota, used={name: used[name] for name in quota.hard if name in used}))
        self._stale.clear()


@dataclass(slots=True)
class _Tally:
    expected: int = 0
    healthy: int = 0

    def count(self, pod: Pod, sign: int) -> None:
        self.expected += sign
        self.healthy += sign * (pod.phase == "Running" and not pod.terminating)


class Budgets:
    """Plays the disruption controller: each budget's `allowed` follows the health of the pods that it selects."""

    def __init__(self, store: Store, agenda: Agenda) -> None:
        self._store = store
        self._agenda = agenda
        self._budgets = store.table(Budget)
        self._tallies: dict[str, _Tally] = {}
        self._by_label: dict[str, dict[tuple[str, str], dict[str, None]]] = {}
        """In each namespace, budgets under a label that their pods must have, so that a pod meets few."""
        self._stale: dict[str, None] = {}
        store.watch(Budget, self._budget_changed)

    def apply(self, budget: Budget) -> None:
        if not self._by_label:
            self._store.watch(Pod, self._pod_changed)
        self._store.apply(replace(budget, disrupted=()))
        tally = self._tallies[budget.key] = _Tally()
        for pod in _live_pods(self._store, budget.namespace):
            if selects(budget.selector, pod.labels):
                tally.count(pod, 1)
        self._revisit(budget.key)

    def _budget_changed(self, old: Budget | None, new: Budget | None) -> None:
        if old:
            del self._by_label[old.namespace][_required_label(old)][old.key]
        if new:
            self._by_label.setdefault(new.namespace, {}).setdefault(_required_label(new), {})[new.key] = None

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        for pod, sign in ((old, -1), (new, 1)):
            if pod and not pod.finished and (index := self._by_label.get(pod.namespace)):
                for label in (_ANY_LABEL, *pod.labels.items()):
                    for key in index.get(label, ()):
                        if selects(self._budgets[key].selector, pod.labels):
                            self._tallies[key].count(pod, sign)
                            self._revisit(key)

    def _revisit(self, key: str) -> None:
        self._stale[key] = None
        self._agenda.soon(self._sync)

    def _sync(self) -> None:
        for budget in filter(None, map(self._budgets.get, self._stale)):
            self._store.put(replace(budget, allowed=_allowed(budget, self._tallies[budget.key])))
        self._stale.clear()


def _required_label(budget: Budget) -> tuple[str, str]:
    exact = (rule for rule in budget.selector or () if rule.operator == "In" and len(rule.values) == 1)
    return next(((rule.key, rule.values[0]) for rule in exact), _ANY_LABEL)


def _allowed(budget: Budget, tally: _Tally) -> int:
    if budget.max_unavailable is not None:
        desired = max(0, tally.expected - _scaled(budget.max_unavailable, tally.expected))
    else:
        desired = _scaled(budget.min_available or 0, tally.expected)
    return max(0, tally.healthy - desired)


def _scaled(bound: int | str, total: int) -> int:
    """Return a count, or a percentage of the total rounded up."""
    if isinstance(bound, str) and bound.endswith("%"):
        return -(-int(bound[:-1]) * total // 100)
    return int(bound)
