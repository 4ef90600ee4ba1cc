"""Pods that are applied one by one, and that no Volcano Job makes."""

from collections import Counter
from functools import partial

from msgspec.structs import replace

from ...events.annotations import KEPT
from ...events.base import Owner
from ...events.batch import PodGroup
from ...events.pods import Pod
from ...events.workload import Behaviour
from .accounts import quota_usage
from .admission import Priorities
from .agenda import Agenda
from .pods import PodRun, Pods
from .store import Store


def bare_group_name(owner: Owner) -> str:
    return f"podgroup-{owner.uid or owner.name}"


class BarePods:
    """Plays Volcano's PodGroup controller: a pod with no group gets one, which goes with its last pod."""

    def __init__(
        self, store: Store, agenda: Agenda, pods: Pods, priorities: Priorities, schedulers: tuple[str, ...]
    ) -> None:
        self._store = store
        self._agenda = agenda
        self._pods = pods
        self._priorities = priorities
        self._schedulers = schedulers
        self._members: Counter[str] = Counter()
        self._group_of: dict[str, str] = {}
        self._namesakes: dict[str, tuple[Pod, Behaviour]] = {}

    def apply(self, pod: Pod, behaviour: Behaviour) -> None:
        run = self._pods.runs.get(pod.key)
        if not run:
            self._create(self._store.stamped(self._priorities.admit(pod)), behaviour)
        elif run.pod.terminating:
            self._namesakes[pod.key] = pod, behaviour
            self._pods.successors[pod.key] = partial(self._create_namesake, pod.key)
        else:
            self._pods.respecify(run, self._priorities.admit(pod), behaviour)

    def delete(self, key: str) -> None:
        """Delete a pod, and any namesake that waits for it to be gone."""
        self._namesakes.pop(key, None)
        if run := self._pods.runs.get(key):
            self._pods.delete(run)

    def _create_namesake(self, key: str) -> None:
        if key in self._namesakes:
            self.apply(*self._namesakes.pop(key))

    def _create(self, pod: Pod, behaviour: Behaviour) -> None:
        name = bare_group_name(_owner_of(pod))
        if pod.shape.scheduler not in self._schedulers or pod.group not in ("", name):
            self._pods.create(pod, behaviour)
        elif behaviour.controller_delay:
            self._agenda.after(behaviour.controller_delay, self._adopt, self._pods.create(pod, behaviour))
        else:
            self._join_group(pod, behaviour)
            self._pods.create(replace(pod, group=name), behaviour, self)

    def _adopt(self, run: PodRun) -> None:
        if self._pods.find(run.pod.key, run.pod.uid):
            self._join_group(run.pod, run.behaviour)
            run.controller = self
            self._pods.update(run, replace(run.pod, group=bare_group_name(_owner_of(run.pod))))

    def _join_group(self, pod: Pod, behaviour: Behaviour) -> None:
        owner = _owner_of(pod)
        key = self._group_of[pod.uid] = f"{pod.namespace}/{bare_group_name(owner)}"
        self._members[key] += 1
        if key not in self._store.table(PodGroup):
            self._store.apply(_group_for(pod, owner, behaviour))

    def pod_changed(self, run: PodRun, old: Pod, new: Pod | None) -> None:
        if new is None:
            key = self._group_of.pop(old.uid)
            self._members[key] -= 1
            if not self._members[key]:
                del self._members[key]
                self._store.remove(PodGroup.kind, key)


def _owner_of(pod: Pod) -> Owner:
    return pod.owner or Owner("Pod", pod.name, pod.uid)


def _group_for(pod: Pod, owner: Owner, behaviour: Behaviour) -> PodGroup:
    marked = pod.labels | pod.annotations
    return PodGroup(
        name=bare_group_name(owner),
        namespace=pod.namespace,
        uid="",
        created=pod.created,
        queue=behaviour.queue,
        priority_class=pod.shape.priority_class,
        min_member=behaviour.min_member,
        min_resources={name: each * behaviour.min_member for name, each in quota_usage(pod.shape).items()},
        annotations={key: value for key, value in marked.items() if key in KEPT["group"]},
        owner=owner,
    )
