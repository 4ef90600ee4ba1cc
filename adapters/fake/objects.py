"""Reads a scenario's objects, with the defaults that an API server and a kubelet would give them."""

from dataclasses import dataclass
from typing import Any, TypeVar

from msgspec.structs import astuple, replace

from ...events.annotations import GROUP_NAME
from ...events.batch import PodGroup
from ...events.cluster import Node, PriorityClass
from ...events.objects import AnyObject
from ...events.pods import Pod, Shape, interned
from ...events.quantity import UNIT
from ...events.resources import PODS, plus
from ...events.selectors import HOSTNAME, Taint, Toleration
from ...events.storage import PVC, StorageClass
from ...events.time import Millis
from ...events.workload import USUAL, Behaviour
from ..manifests import Document, Unreadable, as_int, as_text, find, lenient, misspelt, parts, slim
from ..manifests.lenient import FieldPath
from ..manifests.wire import pods as pods_wire
from ..manifests.wire.common import ApiObject, Quantities, Wire
from .admission import SYSTEM_PRIORITIES
from .annotations import Annotations, mentions
from .volumes import as_bound

W = TypeVar("W", bound=Wire)

NOT_READY = Taint("node.kubernetes.io/not-ready", "NoSchedule")
QUEUE_NAME = "scheduling.volcano.sh/queue-name"
MIN_MEMBER = "scheduling.volcano.sh/group-min-member"
DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
_PODS_ON_A_NODE = 110


class _Overhead(Wire, frozen=True):
    pod_fixed: Quantities = {}


class _Scheduling(Wire, frozen=True):
    node_selector: dict[str, str] = {}
    tolerations: tuple[pods_wire.Toleration, ...] = ()


class _RuntimeClass(ApiObject, frozen=True):
    overhead: _Overhead = _Overhead()
    scheduling: _Scheduling = _Scheduling()


@dataclass(frozen=True)
class _Use:
    at: Millis
    document: Document
    path: FieldPath


def read_wire(struct: type[W], document: Document) -> W:
    try:
        return lenient.read(struct, document.body)
    except Unreadable as error:
        raise document.error(str(error), *error.path) from None


def looks_elsewhere(kind: str, body: dict[str, Any]) -> bool:
    """Return whether reading this object takes others, which may stand later in the files."""
    if kind != Pod.kind:
        return kind == PVC.kind
    bare = not find(body, "metadata", "annotations", GROUP_NAME)
    return bool(
        find(body, "spec", "runtimeClassName")
        or (bare and find(body, "metadata", "ownerReferences"))
        or mentions(find(body, "spec", "volumes"), "volumeClaimTemplate")
    )


class ObjectReader:
    """Reads objects one by one, collects warnings, and remembers what later objects depend on, such as classes."""

    def __init__(self) -> None:
        self.warnings: dict[str, None] = {}
        self._runtime_classes: dict[str, _RuntimeClass] = {}
        self._min_members: dict[tuple[str, str, str], int] = {}
        self._default_storage_class = ""
        self._priority_classes: dict[str, Millis] = dict.fromkeys(SYSTEM_PRIORITIES, 0)
        self._priority_uses: dict[str, _Use] = {}

    def warn(self, document: Document, message: str, *path: str | int) -> None:
        self.warnings[f"{document.place(*path)}: {message}"] = None

    def note_runtime_class(self, document: Document) -> None:
        runtime_class = read_wire(_RuntimeClass, document)
        self._runtime_classes[runtime_class.metadata.name] = runtime_class

    def note_owner(self, document: Document) -> None:
        """An object of a kind that is not played can still set the size of its pods' gang."""
        if (size := Annotations(document).read(MIN_MEMBER, as_int)) is not None:
            metadata = read_wire(ApiObject, document).metadata
            namespace = metadata.namespace or parts.DEFAULT_NAMESPACE
            self._min_members[str(document.body["kind"]), namespace, metadata.name] = max(size, 1)

    def note_priority_use(self, name: str, at: Millis, document: Document, *path: str | int) -> None:
        if name and (name not in self._priority_uses or at < self._priority_uses[name].at):
            self._priority_uses[name] = _Use(at, document, (*path, "spec", "priorityClassName"))

    def warn_of_missing_priorities(self) -> None:
        for name, use in self._priority_uses.items():
            if self._priority_classes.get(name, use.at + 1) > use.at:
                when = " yet" if name in self._priority_classes else ""
                message = f"there is no PriorityClass {name}{when}, so the priority is 0"
                self.warn(use.document, message, *use.path)

    def read(self, kind: str, document: Document, at: Millis) -> tuple[AnyObject, Behaviour]:
        annotations = Annotations(document)
        behaviour = annotations.behaviour(USUAL)
        if kind == Pod.kind:
            pod, behaviour = self.read_pod(document, document.body, at, behaviour)
            return pod, self._with_group_terms(pod, annotations, behaviour)
        if kind == PVC.kind:
            return self.read_claim(document, document.body), behaviour
        match read := self.slim(kind, document, document.body):
            case Node():
                read = _with_node_defaults(read)
            case PriorityClass():
                self._priority_classes[read.name] = min(at, self._priority_classes.get(read.name, at))
            case PodGroup():
                self.note_priority_use(read.priority_class, at, document)
            case StorageClass() if annotations.read(DEFAULT_CLASS, as_text) == "true":
                self._default_storage_class = read.name
        return read, behaviour

    def slim(self, kind: str, document: Document, manifest: dict[str, Any], *path: str | int) -> Any:
        """Return the slim object for a manifest. Errors and warnings are placed under `path` in the document."""
        try:
            slimmed = slim(kind, manifest)
        except Unreadable as error:
            error.path = (*path, *error.path)
            raise document.error(str(error), *error.path) from None
        if not find(manifest, "metadata", "resourceVersion"):  # A server has checked the keys of a dump.
            for stray, meant in misspelt(kind, manifest):
                self.warn(document, f"unknown key {stray[-1]}; did you mean {meant}?", *path, *stray)
        return slimmed

    def read_pod(
        self, document: Document, manifest: dict[str, Any], at: Millis, behaviour: Behaviour, *path: str | int
    ) -> tuple[Pod, Behaviour]:
        pod: Pod = self.slim(Pod.kind, document, manifest, *path)
        if pod.shape.priority is None:
            self.note_priority_use(pod.shape.priority_class, at, document, *path)
        if pod.node and not find(manifest, "status", "phase"):
            pod = replace(pod, phase="Running")
        elif not pod.node and not pod.finished:
            pod = replace(pod, phase="Pending")
        if name := find(manifest, "spec", "runtimeClassName"):
            if runtime_class := self._runtime_classes.get(str(name)):
                has_overhead = bool(find(manifest, "spec", "overhead"))
                pod = replace(pod, shape=_in_runtime_class(pod.shape, runtime_class, has_overhead))
            elif not pod.uid:
                self.warn(document, f"there is no RuntimeClass {name}", *path, "spec", "runtimeClassName")
        if any(claim.ephemeral for claim in pod.claims):
            behaviour = replace(behaviour, ephemeral_claims=self._ephemeral(document, manifest, pod, path))
        return pod, behaviour

    def read_claim(self, document: Document, manifest: dict[str, Any], *path: str | int) -> PVC:
        claim: PVC = self.slim(PVC.kind, document, manifest, *path)
        if claim.uid:
            return claim
        if not claim.storage_class and find(manifest, "spec", "storageClassName") is None:
            claim = replace(claim, storage_class=self._default_storage_class)
        return as_bound(claim) if claim.volume and find(manifest, "status", "phase") != "Pending" else claim

    def _ephemeral(self, document: Document, manifest: dict[str, Any], pod: Pod, path: FieldPath) -> tuple[PVC, ...]:
        claims = []
        for index, volume in enumerate(manifest["spec"]["volumes"]):
            inside = ("ephemeral", "volumeClaimTemplate")
            if spec := find(volume, *inside, "spec"):
                wanted = {"metadata": {"name": volume.get("name"), "namespace": pod.namespace}, "spec": spec}
                claims.append(self.read_claim(document, wanted, *path, "spec", "volumes", index, *inside))
        return tuple(claims)

    def _with_group_terms(self, pod: Pod, annotations: Annotations, behaviour: Behaviour) -> Behaviour:
        queue = annotations.read(QUEUE_NAME, as_text) or behaviour.queue
        size = self._min_members.get((pod.owner.kind, pod.namespace, pod.owner.name), 1) if pod.owner else 1
        return behaviour if (queue, size) == (behaviour.queue, 1) else replace(behaviour, queue=queue, min_member=size)


def _with_node_defaults(node: Node) -> Node:
    """Add the defaults of a node, except for the hostname label, which must wait for a copy's name."""
    tainted = node.ready or any((each.key, each.effect) == astuple(NOT_READY)[:2] for each in node.taints)
    return replace(
        node,
        allocatable=dict(sorted(({PODS: _PODS_ON_A_NODE * UNIT} | node.allocatable).items())),
        taints=node.taints if tainted else (*node.taints, NOT_READY),
    )


def with_hostname(node: Node) -> Node:
    return node if HOSTNAME in node.labels else replace(node, labels=node.labels | {HOSTNAME: node.name})


def _in_runtime_class(shape: Shape, runtime_class: _RuntimeClass, has_overhead: bool) -> Shape:
    overhead = {} if has_overhead else parts.amounts(runtime_class.overhead.pod_fixed)
    tolerations = (Toleration(*astuple(each)) for each in runtime_class.scheduling.tolerations)
    return interned(
        replace(
            shape,
            requests=dict(sorted(plus(shape.requests, overhead).items())),
            limits={name: limit + overhead.get(name, 0) for name, limit in shape.limits.items()},
            node_selector=runtime_class.scheduling.node_selector | shape.node_selector,
            tolerations=tuple(dict.fromkeys((*shape.tolerations, *tolerations))),
        )
    )
