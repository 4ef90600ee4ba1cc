"""The life of a pod: created, bound, running, ended or stopping, gone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from msgspec.structs import replace

from ...events.base import Owner
from ...events.cluster import Node
from ...events.commands import RevertVolumes
from ...events.pods import Pod, PodClaim
from ...events.storage import PVC
from ...events.workload import Behaviour
from .agenda import Agenda, Ticket
from .store import Store
from .volumes import Volumes


class Controller(Protocol):
    """The controller that answers for a pod."""

    def pod_changed(self, run: "PodRun", old: Pod, new: Pod | None) -> None: ...


@dataclass(slots=True)
class PodRun:
    pod: Pod
    behaviour: Behaviour
    controller: Controller | None = None
    index: int = 0
    """Its number among its controller's pods."""
    timer: Ticket | None = None
    reason: str | None = None
    reverted: RevertVolumes | None = None
    """The last revert, so that a repeat of it is not reported twice."""


def renamed(pod: Pod, name: str, uid: str = "", created: int = 0) -> Pod:
    """Return a copy of a template. Ephemeral claims are named after their pod."""
    claims = pod.claims
    if claims and any(claim.ephemeral for claim in claims):
        claims = tuple(
            PodClaim(name + claim.name.removeprefix(pod.name), True) if claim.ephemeral else claim for claim in claims
        )
    return replace(pod, name=name, uid=uid, created=created, claims=claims)


class Pods:
    """Plays the kubelets, and the collector of a deleted node's pods."""

    def __init__(self, store: Store, agenda: Agenda, volumes: Volumes) -> None:
        self.runs: dict[str, PodRun] = {}
        self.successors: dict[str, Callable[[], None]] = {}
        """What to do once a name is free again."""
        self._store = store
        self._agenda = agenda
        self._volumes = volumes
        self._on_node: dict[str, dict[str, PodRun]] = {}
        store.watch(Node, self._node_changed)

    def find(self, key: str, uid: str) -> PodRun | None:
        run = self.runs.get(key)
        return run if run and run.pod.uid == uid else None

    def create(self, pod: Pod, behaviour: Behaviour, controller: Controller | None = None, index: int = 0) -> PodRun:
        """Add a pod that has its UID and its priority, and whose name is free."""
        if pod.node:
            pod = replace(pod, scheduled=pod.scheduled or self._agenda.now)
        run = self.runs[pod.key] = PodRun(pod, behaviour, controller, index)
        self._store.put(pod)
        for claim in behaviour.ephemeral_claims:
            name = claim.name if PodClaim(claim.name, True) in pod.claims else f"{pod.name}-{claim.name}"
            owned = replace(claim, name=name, owner=Owner("Pod", pod.name, pod.uid))
            self._volumes.ensure_claim(owned)
        if pod.node:
            self._on_node.setdefault(pod.node, {})[pod.uid] = run
        if pod.node or pod.terminating:
            self._set_timer(run)
        return run

    def respecify(self, run: PodRun, new: Pod, behaviour: Behaviour) -> None:
        """Take a new spec. A pod that is on a node stays there, with what its Binding gave it."""
        old = run.pod
        new = replace(new, uid=old.uid, created=old.created, group=new.group or old.group)
        new = replace(new, resource_claims=old.resource_claims, extended_claim=old.extended_claim)
        node, annotations = new.node, old.annotations | new.annotations if old.node else new.annotations
        self.update(run, replace(new, node=old.node, phase=old.phase, scheduled=old.scheduled, annotations=annotations))
        self.set_behaviour(run, behaviour)
        if node and not old.node:
            self.bind(run, node, {})

    def set_behaviour(self, run: PodRun, behaviour: Behaviour) -> None:
        run.behaviour = behaviour
        self._set_timer(run)

    def bind(self, run: PodRun, node: str, annotations: dict[str, str]) -> None:
        pod = run.pod
        annotations = pod.annotations | annotations if annotations else pod.annotations
        run.reason = None
        self._on_node.setdefault(node, {})[pod.uid] = run
        self.update(run, replace(pod, node=node, phase="Running", scheduled=self._agenda.now, annotations=annotations))
        self._set_timer(run)

    def delete(self, run: PodRun) -> None:
        """Tell a pod to stop. One that has no node, or has ended, is gone at once."""
        pod = run.pod
        if pod.terminating:
            return
        if pod.finished or not pod.node:
            self._remove(run)
        else:
            self.update(run, replace(pod, terminating=True))
            self._set_timer(run)

    def _set_timer(self, run: PodRun) -> None:
        pod, agenda, runtime = run.pod, self._agenda, run.behaviour.runtime
        if run.timer:
            agenda.cancel(run.timer)
        if pod.terminating:
            run.timer = agenda.after(run.behaviour.stop_time, self._remove, run)
        elif runtime is not None and pod.phase == "Running" and pod.scheduled is not None:
            run.timer = agenda.after(max(0, pod.scheduled + runtime - agenda.now), self._end, run)

    def _end(self, run: PodRun) -> None:
        run.timer = None
        self.update(run, replace(run.pod, phase="Failed" if run.behaviour.exit_code else "Succeeded"))

    def update(self, run: PodRun, new: Pod) -> None:
        old, run.pod = run.pod, new
        self._store.put(new)
        if run.controller:
            run.controller.pod_changed(run, old, new)

    def _remove(self, run: PodRun) -> None:
        pod, key = run.pod, run.pod.key
        self._agenda.cancel(run.timer)
        del self.runs[key]
        self._on_node.get(pod.node, {}).pop(pod.uid, None)
        self._store.remove(Pod.kind, key)
        for claim in pod.claims:
            if claim.ephemeral:
                self._remove_owned_claim(f"{pod.namespace}/{claim.name}", pod)
        if run.controller:
            run.controller.pod_changed(run, pod, None)
        if successor := self.successors.pop(key, None):
            successor()

    def _remove_owned_claim(self, key: str, pod: Pod) -> None:
        claim = self._store.table(PVC).get(key)
        if claim and claim.owner and claim.owner.uid == pod.uid:
            self._store.remove(PVC.kind, key)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old and not new:
            for run in self._on_node.pop(old.name, {}).values():
                self.delete(run)
