"""The cluster as the rules see it: its objects, the pods on each node, the jobs and the configuration."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from msgspec import to_builtins

from ....events.base import Object
from ....events.batch import PodGroup
from ....events.cluster import PriorityClass
from ....events.objects import KINDS
from ....events.pods import Pod
from ....events.policy import Policy
from ....events.resources import Resources, accumulate, add_up, excess, is_quota_key
from ....events.time import Millis

T = TypeVar("T", bound=Object)

_MODELLED_PLUGINS = {
    *("priority", "gang", "conformance", "pdb", "cdp", "drf", "proportion", "capacity", "overcommit"),
    *("predicates", "nodeorder", "binpack", "fragmentation", "deviceshare", "network-topology-aware"),
    "fairshare",
}
_MODELLED_SWITCHES = {
    *("pass-stuck-jobs", "admit-by-eviction", "entitlement-share", "whole-gang-eviction", "elastic-cluster"),
    *("max-evictions-per-minute", "paused", "learned-run-times", "recover-for", "stale-gang-after"),
    *("resource-flavors", "usage-half-life"),
}


class Configuration:
    """The questions that rules ask of a policy."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.switches = policy.switches
        self._plugins = {plugin.name: plugin for tier in policy.tiers for plugin in tier}
        unknown = self._plugins.keys() - _MODELLED_PLUGINS or to_builtins(self.switches).keys() - _MODELLED_SWITCHES
        gated = self.argument("fairshare", "fairshare.enableEnqueueGate", False)
        self.modelled = not (unknown or gated or policy.flags.node_selector)
        """Whether the model knows every limit that the policy sets. If not, it cannot say that a job could start."""
        self.queue_tree = self.has("capacity", "enableHierarchy", default=False)
        self.queue_limits = any(self.has(name, "enabledAllocatable") for name in ("proportion", "capacity"))

    def has(self, plugin: str, switch: str = "", default: bool = True) -> bool:
        """Whether the plugin is listed, with this switch on."""
        return plugin in self._plugins and self._plugins[plugin].switches.get(switch, default)

    def argument(self, plugin: str, name: str, default: Any) -> Any:
        return self._plugins[plugin].arguments.get(name, default) if plugin in self._plugins else default

    def filters(self, name: str) -> bool:
        """Whether this filter of the predicates plugin is on."""
        return self.has("predicates", "enablePredicate") and self.argument(
            "predicates", f"predicate.{name}Enable", True
        )


def job_key(pod: Pod) -> str:
    return f"{pod.namespace}/{pod.group}"


def runs(pod: Pod) -> bool:
    """Whether it has a node and is not on its way out. Such a pod counts against its queue."""
    return bool(pod.node) and not (pod.terminating or pod.finished)


def waits(pod: Pod) -> bool:
    return not (pod.node or pod.terminating or pod.finished)


def is_member(pod: Pod) -> bool:
    """Whether it counts towards its gang's minimum."""
    return runs(pod) or pod.phase == "Succeeded"


def is_best_effort(pod: Pod) -> bool:
    return not (pod.shape.requests or pod.claims or pod.resource_claims)


def requests_of(pods: Iterable[Pod]) -> Resources:
    return add_up(pod.shape.requests for pod in pods)


class Job:
    """A PodGroup and its pods. It follows the cluster as that changes."""

    def __init__(self, group: PodGroup, pods: Mapping[str, Pod], default_queue: str) -> None:
        self.group = group
        self.key = group.key
        self.queue = group.queue or default_queue
        self.pods = pods.values()

    @property
    def identity(self) -> str:
        """It stays the same when a controller restarts the job with a new group."""
        return self.group.owner.uid if self.group.owner else self.key

    @property
    def running(self) -> list[Pod]:
        return [pod for pod in self.pods if runs(pod)]

    @property
    def waiting(self) -> list[Pod]:
        return [pod for pod in self.pods if waits(pod)]

    @property
    def members(self) -> list[Pod]:
        return [pod for pod in self.pods if is_member(pod)]

    @property
    def unused_minimum(self) -> Resources:
        """The part of its minResources that its pods do not hold."""
        minimum = self.group.min_resources or {}
        wanted = {name: amount for name, amount in minimum.items() if not is_quota_key(name)}
        return excess(wanted, add_up(pod.shape.footprint for pod in self.running))


class Cluster:
    def __init__(self, objects: Iterable[Object] = (), policy: Policy = Policy()) -> None:  # noqa: B008
        self.now: Millis = 0
        self.configuration = Configuration(policy)
        self.tables: dict[str, dict[str, Any]] = {kind: {} for kind in KINDS}
        self.residents: defaultdict[str, dict[str, Pod]] = defaultdict(dict)
        """By node and UID: the pods that take room there, terminating ones included."""
        self.used: defaultdict[str, Resources] = defaultdict(dict)
        """By node: what its residents take."""
        self._job_pods: defaultdict[str, dict[str, Pod]] = defaultdict(dict)
        for each in objects:
            self.put(each)

    def of(self, cls: type[T]) -> Mapping[str, T]:
        return self.tables[cls.kind]

    def put(self, new: Object) -> None:
        self.remove(new.kind, new.key)
        self.tables[new.kind][new.key] = new
        if isinstance(new, Pod):
            if new.shape.scheduler in self.configuration.policy.flags.scheduler_names:
                self._job_pods[job_key(new)][new.uid] = new
            if new.node and not new.finished:
                self.residents[new.node][new.uid] = new
                accumulate(self.used[new.node], new.shape.footprint)

    def remove(self, kind: str, key: str) -> None:
        if isinstance(old := self.tables[kind].pop(key, None), Pod):
            self._job_pods[job_key(old)].pop(old.uid, None)
            if self.residents[old.node].pop(old.uid, None):
                accumulate(self.used[old.node], old.shape.footprint, -1)

    @contextmanager
    def supposing(self, changed: Iterable[Pod] = (), gone: Iterable[Pod] = ()) -> Iterator[None]:
        """For a while, some pods are in another state and some are gone."""
        changed, gone = list(changed), list(gone)
        before = [self.of(Pod)[pod.key] for pod in (*changed, *gone)]
        for pod in changed:
            self.put(pod)
        for pod in gone:
            self.remove(Pod.kind, pod.key)
        try:
            yield
        finally:
            for pod in before:
                self.put(pod)

    def job(self, key: str) -> Job | None:
        group = self.of(PodGroup).get(key)
        return Job(group, self._job_pods[key], self.configuration.policy.flags.default_queue) if group else None

    def jobs(self) -> list[Job]:
        return [job for key in self.of(PodGroup) if (job := self.job(key))]

    def placed(self) -> Iterator[Pod]:
        """Every pod that takes room on a node, whoever put it there."""
        return (pod for pod in self.of(Pod).values() if pod.node and not pod.finished)

    def priority(self, job: Job) -> int:
        classes = self.of(PriorityClass) if self.configuration.policy.flags.priority_classes else {}
        if named := classes.get(job.group.priority_class):
            return named.value
        return min((each.value for each in classes.values() if each.global_default), default=0)
