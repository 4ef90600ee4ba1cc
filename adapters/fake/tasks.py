"""The pods of one task of a Volcano Job."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from ...events.base import Owner
from ...events.batch import PodGroup
from ...events.pods import Pod
from ...events.resources import Resources, accumulate
from ...events.time import Millis
from ...events.workload import USUAL, Task
from .accounts import quota_usage
from .pods import PodRun, Pods, renamed
from .store import Store

PARTITION = "volcano.sh/partition-id"
JOB_NAME = "volcano.sh/job-name"


class Incident(NamedTuple):
    """Something that a Job's policies may answer. `event` is Volcano's name for it."""

    event: str
    task: "TaskRun | None" = None
    replica: int = 0
    exit_code: int = 0


class Supervisor(Protocol):
    owner: Owner
    namespace: str

    def notify(self, incident: Incident) -> None: ...

    def revisit(self) -> None: ...


class TaskRun:
    """Keeps the numbered pods of one task, and tells its Job when one starts, fails, completes or is evicted."""

    def __init__(self, job: Supervisor, spec: Task, store: Store, pods: Pods) -> None:
        self.spec = spec
        self.runs: dict[int, PodRun] = {}
        self.phases = dict.fromkeys(("Pending", "Running", "Succeeded", "Failed", "Unknown"), 0)
        self.dismissed: set[int] = set()
        """Pods that the controller itself is deleting: their going is no eviction."""
        self._job = job
        self._store = store
        self._pods = pods
        self._missing = list(range(spec.replicas))

    @property
    def incomplete(self) -> bool:
        return bool(self._missing)

    @property
    def ready(self) -> bool:
        """Whether tasks that depend on this one may start."""
        return self.phases["Running"] + self.phases["Succeeded"] >= self.spec.min_available

    def resize(self, spec: Task) -> None:
        self.spec = spec
        self.dismiss([index for index in self.runs if index >= spec.replicas])
        self._missing = [index for index in range(spec.replicas) if index not in self.runs]

    def adopt(self) -> None:
        """Take charge of the pods that the Job had already made when the cluster was dumped."""
        owner = self._job.owner
        for index in self._missing:
            run = self._pods.runs.get(f"{self._job.namespace}/{self._name(index)}")
            if run and not run.controller and made_by(run.pod, owner):
                run.controller, run.index = self, index
                self.runs[index] = run
                self.phases[run.pod.phase] += 1
                if run.behaviour == USUAL:
                    self._pods.set_behaviour(run, self.spec.behaviour)
        self.resize(self.spec)

    def create_missing(self, template: Pod, now: Millis, most: int | None = None) -> list[int]:
        """Create the missing pods, and return their numbers. One whose name is taken waits for it."""
        missing, self._missing = sorted(self._missing), []
        size = self.spec.partition_size
        created: list[int] = []
        for position, index in enumerate(missing):
            if len(created) == most:
                self._missing += missing[position:]
                break
            name = self._name(index)
            if (key := f"{template.namespace}/{name}") in self._pods.runs:
                self._missing.append(index)
                self._pods.successors[key] = self._job.revisit
                continue
            if size and template.labels.get(PARTITION) != (partition := str(index // size)):
                template = replace(template, labels=template.labels | {PARTITION: partition})
            pod = renamed(template, name, self._store.new_uid(), now)
            self.runs[index] = self._pods.create(pod, self.spec.behaviour, self, index)
            created.append(index)
        self.phases[template.phase] += len(created)
        return created

    def dismiss(self, indexes: Iterable[int]) -> None:
        for index in list(indexes):
            if run := self.runs.get(index):
                self.dismissed.add(index)
                self._pods.delete(run)

    def pod_changed(self, run: PodRun, old: Pod, new: Pod | None) -> None:
        self.phases[old.phase] -= 1
        if new is None:
            self._pod_gone(run.index)
            return
        self.phases[new.phase] += 1
        if new.phase == old.phase:
            return
        if new.phase == "Running":
            self._job.notify(Incident("PodRunning", self, run.index))
        elif new.phase == "Failed":
            self._job.notify(Incident("PodFailed", self, run.index, run.behaviour.exit_code))
        elif self.phases["Succeeded"] == self.spec.replicas:
            self._job.notify(Incident("TaskCompleted", self, run.index))
        else:
            self._job.revisit()

    def _pod_gone(self, index: int) -> None:
        del self.runs[index]
        if index < self.spec.replicas:
            self._missing.append(index)
        if index in self.dismissed:
            self.dismissed.remove(index)
            self._job.revisit()
        else:
            self._job.notify(Incident("PodEvicted", self, index))

    def _name(self, index: int) -> str:
        return f"{self._job.owner.name}-{self.spec.name}-{index}"


def made_by(made: Pod | PodGroup, job: Owner) -> bool:
    return made.owner is not None and made.owner in (job, Owner(job.kind, job.name))


def min_resources(tasks: list[tuple[Task, Pod]], min_available: int) -> Resources:
    """Return the sum of the `min_available` pods that Volcano counts. Each task comes with its admitted template."""
    ranked = sorted(tasks, key=lambda pair: -(pair[1].shape.priority or 0))
    usages = [(task, quota_usage(pod.shape, task.counted)) for task, pod in ranked]
    if min_available < sum(task.min_available for task, _ in ranked):
        offers = [(usage, task.replicas) for task, usage in usages]
    else:
        offers = [(usage, task.min_available) for task, usage in usages]
        offers += [(usage, max(0, task.replicas - task.min_available)) for task, usage in usages]
    total: Resources = {}
    for usage, offered in offers:
        if taken := min(offered, min_available):
            accumulate(total, usage, taken)
            min_available -= taken
    return total
