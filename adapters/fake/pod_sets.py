"""Plays Kubernetes' controllers of Jobs, Deployments, ReplicaSets and StatefulSets.

The PodGroup that Volcano's controller would make for their pods is made here too, as it lasts as long as its owner.
"""

from collections.abc import Iterator
from itertools import count, islice

from msgspec.structs import replace

from ...events.base import Owner
from ...events.batch import PodGroup
from ...events.pods import Pod, PodClaim
from ...events.storage import PVC
from ...events.time import MINUTE, SECOND
from ...events.workload import Completion, PodSet
from .accounts import quota_usage
from .admission import Priorities
from .agenda import Agenda, Ticket
from .bare_pods import bare_group_name
from .pods import PodRun, Pods, renamed
from .report import Ledger
from .store import Store
from .volumes import Volumes

_FIRST_BACKOFF = 10 * SECOND
_LONGEST_BACKOFF = 10 * MINUTE


def job_labels(name: str) -> dict[str, str]:
    return {"job-name": name, "batch.kubernetes.io/job-name": name}


def owner_of(spec: PodSet, uid: str) -> Owner:
    """A Deployment's pods belong to a ReplicaSet, which here has the Deployment's name."""
    return Owner("ReplicaSet" if spec.kind == "Deployment" else spec.kind, spec.group.name, uid)


def group_of(spec: PodSet, owner: Owner, pod: Pod) -> PodGroup:
    """Return the PodGroup that Volcano makes for the first of the owner's pods."""
    return replace(
        spec.group,
        name=bare_group_name(owner),
        uid="",
        created=0,
        owner=owner,
        priority_class=pod.shape.priority_class,
        min_resources={name: each * spec.group.min_member for name, each in quota_usage(pod.shape).items()},
    )


def pod_of(spec: PodSet, owner: Owner, number: int, index: int) -> tuple[Pod, list[PVC]]:
    """Return the pod `<owner>-<number>`, which fills the place `index`, with the claims that are made for it."""
    pod = renamed(spec.template, f"{owner.name}-{number}")
    labels = {}
    if spec.completion:
        labels = job_labels(owner.name)
        if spec.completion.indexed:
            labels["batch.kubernetes.io/job-completion-index"] = str(index)
    elif spec.kind == "StatefulSet":
        labels = {"statefulset.kubernetes.io/pod-name": pod.name, "apps.kubernetes.io/pod-index": str(index)}
    claims = [replace(claim, name=f"{claim.name}-{pod.name}") for claim in spec.claims]
    mounted = pod.claims + tuple(PodClaim(claim.name) for claim in claims)
    return replace(pod, owner=owner, labels=pod.labels | labels, claims=mounted), claims


class PodSets:
    """Runs the controllers that exist, one for each batch Job, Deployment, ReplicaSet and StatefulSet."""

    def __init__(
        self,
        store: Store,
        agenda: Agenda,
        pods: Pods,
        volumes: Volumes,
        priorities: Priorities,
        ledger: Ledger,
        schedulers: tuple[str, ...],
    ) -> None:
        self.store = store
        self.agenda = agenda
        self.pods = pods
        self.volumes = volumes
        self.priorities = priorities
        self.ledger = ledger
        self.schedulers = schedulers
        self.runs: dict[tuple[str, str], _Replicas] = {}
        """By kind and key."""

    def submit(self, spec: PodSet) -> None:
        """Start a controller, or update its namesake. A new template replaces all the pods at once."""
        identity = spec.kind, spec.group.key
        running = self.runs.get(identity)
        if running and (running.spec.template, running.spec.group.queue) != (spec.template, spec.group.queue):
            self.delete(*identity)
        if identity not in self.runs:
            self.runs[identity] = _Job(spec, self, spec.completion) if spec.completion else _Replicas(spec, self)
        self.runs[identity].update(spec)

    def delete(self, kind: str, key: str) -> None:
        if running := self.runs.pop((kind, key), None):
            running.delete()


class _Replicas:
    """Keeps a number of pods alive. Each pod fills one place, and the places are numbered from 0."""

    def __init__(self, spec: PodSet, sets: PodSets) -> None:
        self.spec = spec
        self._sets = sets
        self._owner = owner_of(spec, sets.store.new_uid(spec.group.uid))
        self._group_key = f"{spec.group.namespace}/{bare_group_name(self._owner)}"
        self._active: dict[int, PodRun] = {}
        """By place, the pods that have neither ended nor been told to stop."""
        self._numbers = count()
        self._over = False

    def update(self, spec: PodSet) -> None:
        self.spec = spec
        self._revisit()

    def delete(self) -> None:
        self._stop()

    def pod_changed(self, run: PodRun, old: Pod, new: Pod | None) -> None:
        if self._active.get(run.index) is not run:
            return
        if new is None or new.terminating or new.finished:
            del self._active[run.index]
            self._pod_left(run)
            self._revisit()
        elif self.spec.ordered:
            self._revisit()

    def _pod_left(self, run: PodRun) -> None:
        """Take note of a pod that has ended, or that somebody else has deleted."""

    def _revisit(self) -> None:
        self._sets.agenda.soon(self._sync)

    def _sync(self) -> None:
        if self._over:
            return
        replicas = self.spec.replicas
        self._dismiss([index for index in self._active if index >= replicas])
        if not replicas:
            self._sets.store.remove(PodGroup.kind, self._group_key)
        for index in range(replicas):
            if index not in self._active:
                self._create(index)
            if self.spec.ordered and not (index in self._active and self._active[index].pod.node):
                break

    def _create(self, index: int) -> None:
        sets, prefix = self._sets, f"{self.spec.group.key}-"
        if self.spec.kind != "StatefulSet":
            number = next(each for each in self._numbers if f"{prefix}{each}" not in sets.pods.runs)
        elif f"{prefix}{index}" in sets.pods.runs:
            sets.pods.successors[f"{prefix}{index}"] = self._revisit
            return
        else:
            number = index
        pod, claims = pod_of(self.spec, self._owner, number, index)
        pod = sets.priorities.admit(pod)
        for claim in claims:
            sets.volumes.ensure_claim(claim)
        if pod.shape.scheduler in sets.schedulers and not pod.group:
            if self._group_key not in sets.store.table(PodGroup):
                sets.store.apply(group_of(self.spec, self._owner, pod))
            pod = replace(pod, group=bare_group_name(self._owner))
        self._active[index] = sets.pods.create(sets.store.stamped(pod), self.spec.behaviour, self, index)

    def _dismiss(self, places: list[int]) -> None:
        for index in places:
            self._sets.pods.delete(self._active.pop(index))

    def _stop(self) -> None:
        self._over = True
        self._dismiss(list(self._active))
        self._sets.store.remove(PodGroup.kind, self._group_key)


class _Job(_Replicas):
    """Runs pods until enough have succeeded. A pod that is evicted counts as failed, as it does in Kubernetes."""

    def __init__(self, spec: PodSet, sets: PodSets, completion: Completion) -> None:
        super().__init__(spec, sets)
        self._completion = completion
        self._succeeded: set[int] = set()
        self._first_open = 0
        self._failures = self._failures_in_a_row = 0
        self._paused_until = 0
        self._ended: list[PodRun] = []
        self._timer: Ticket | None = None
        """For the deadline while the Job runs, and for its deletion afterwards."""

    def update(self, spec: PodSet) -> None:
        super().update(spec)
        if self._over or self._completion.deadline is None:
            return
        if not spec.replicas:
            self._sets.agenda.cancel(self._timer)
            self._timer = None
        elif not self._timer:
            self._timer = self._sets.agenda.after(self._completion.deadline, self._finish, "Failed")

    def delete(self) -> None:
        self._sets.agenda.cancel(self._timer)
        super().delete()
        for run in self._ended:
            if self._sets.pods.find(run.pod.key, run.pod.uid):
                self._sets.pods.delete(run)

    def _pod_left(self, run: PodRun) -> None:
        if run.pod.finished:
            self._ended.append(run)
        if run.pod.phase == "Succeeded":
            self._succeeded.add(run.index)
            self._failures_in_a_row = 0
            return
        backoff = min(_FIRST_BACKOFF << min(self._failures_in_a_row, 10), _LONGEST_BACKOFF)
        self._failures += 1
        self._failures_in_a_row += 1
        self._paused_until = self._sets.agenda.now + backoff
        self._sets.agenda.after(backoff, _Job._revisit, self)

    def _sync(self) -> None:
        if self._over:
            return
        successes, done = self._completion.successes, len(self._succeeded)
        if self._failures > self._completion.backoff_limit:
            self._finish("Failed")
        elif (done and not self._active) if successes is None else done >= successes:
            self._finish("Completed")
        else:
            self._dismiss(sorted(self._active)[self.spec.replicas :])
            if self._sets.agenda.now >= self._paused_until:
                for index in list(islice(self._open_places(), self.spec.replicas - len(self._active))):
                    self._create(index)

    def _open_places(self) -> Iterator[int]:
        """Without a number of successes to reach, no pod is started once one has succeeded."""
        while self._first_open in self._succeeded:
            self._first_open += 1
        end = self._completion.successes or (0 if self._succeeded else self.spec.replicas)
        places = range(self._first_open, end)
        return (index for index in places if index not in self._active and index not in self._succeeded)

    def _finish(self, outcome: str) -> None:
        sets, group = self._sets, self.spec.group
        sets.agenda.cancel(self._timer)
        self._stop()
        sets.ledger.note_job(group.key, group.queue, "Completed", outcome)
        if self._completion.time_to_live is not None:
            self._timer = sets.agenda.after(
                self._completion.time_to_live, lambda key: sets.delete("Job", key), group.key
            )
