"""From an object of any kind, as the API server sends it or as a file has it, to the slim one."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Generic

import msgspec

from ...events.objects import AnyObject
from . import batch, cluster, lenient, pods, storage
from .kinds import API_KINDS
from .lenient import W
from .parts import DEFAULT_NAMESPACE
from .unreadable import FieldPath, Unreadable
from .wire import batch as batch_wire
from .wire import cluster as cluster_wire
from .wire import pods as pods_wire
from .wire import storage as storage_wire
from .wire.common import ApiObject

_HOLDS_ROOM = {"resources", "allocatedResources", "overhead", "nodeName"}
_CONTAINERS = {"spec", "containers", "initContainers"}
_MOST_REPAIRS = 100


class _Slimmer(Generic[W]):
    def __init__(self, struct: type[W], slim: Callable[[W], AnyObject]) -> None:
        self.struct = struct
        self.decode = msgspec.json.Decoder(struct).decode
        self.slim = slim


_SLIMMERS: dict[str, _Slimmer[Any]] = {
    "namespace": _Slimmer(ApiObject, cluster.slim_namespace),
    "priorityclass": _Slimmer(cluster_wire.PriorityClass, cluster.slim_priority_class),
    "node": _Slimmer(cluster_wire.Node, cluster.slim_node),
    "hypernode": _Slimmer(batch_wire.HyperNode, batch.slim_hypernode),
    "queue": _Slimmer(batch_wire.Queue, batch.slim_queue),
    "budget": _Slimmer(cluster_wire.Budget, cluster.slim_budget),
    "quota": _Slimmer(cluster_wire.Quota, cluster.slim_quota),
    "storageclass": _Slimmer(storage_wire.StorageClass, storage.slim_storage_class),
    "csidriver": _Slimmer(storage_wire.CSIDriver, storage.slim_csi_driver),
    "csinode": _Slimmer(storage_wire.CSINode, storage.slim_csi_node),
    "storagecapacity": _Slimmer(storage_wire.StorageCapacity, storage.slim_capacity),
    "volume": _Slimmer(storage_wire.Volume, storage.slim_volume),
    "claim": _Slimmer(storage_wire.Claim, storage.slim_claim),
    "attachment": _Slimmer(storage_wire.Attachment, storage.slim_attachment),
    "group": _Slimmer(batch_wire.Group, batch.slim_group),
    "pod": _Slimmer(pods_wire.Pod, pods.slim_pod),
}


def slim(kind: str, manifest: dict[str, Any]) -> AnyObject:
    """Slim a manifest from a file, with the API server's defaults. Raises Unreadable."""
    slimmer = _SLIMMERS[kind]
    try:
        return slimmer.slim(lenient.read(slimmer.struct, manifest))
    except Unreadable as error:
        name, namespace = _text(manifest, "metadata", "name"), _text(manifest, "metadata", "namespace")
        error.key = f"{namespace or DEFAULT_NAMESPACE}/{name}" if name and API_KINDS[kind].namespaced else name
        error.uid = _text(manifest, "metadata", "uid")
        error.resource_version = _text(manifest, "metadata", "resourceVersion")
        raise


def decode(kind: str, raw: bytes | msgspec.Raw) -> tuple[AnyObject, str]:
    """Slim an object from the API server, and give its resourceVersion. Raises Unreadable.

    A pod that is on a node loses what cannot be read of it, unless that is its name or the room it holds.
    """
    slimmer = _SLIMMERS[kind]
    with suppress(ValueError, msgspec.DecodeError, RecursionError):
        wire = slimmer.decode(raw)
        return slimmer.slim(wire), wire.metadata.resource_version
    # The slow way takes what the fast one is too strict for, and knows where a fault is.
    try:
        manifest = msgspec.json.decode(raw)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise Unreadable(f"not JSON: {error}") from None
    on_a_node = kind == "pod" and _text(manifest, "spec", "nodeName")
    slimmed = _salvage_pod(manifest) if on_a_node else slim(kind, manifest)
    return slimmed, _text(manifest, "metadata", "resourceVersion")


def misspelt(kind: str, manifest: dict[str, Any]) -> Iterator[tuple[FieldPath, str]]:
    """The path of each unknown key that is very near one we read, and the key it probably stands for."""
    return lenient.near_misses(_SLIMMERS[kind].struct, manifest)


def _salvage_pod(manifest: dict[str, Any]) -> AnyObject:
    for _ in range(_MOST_REPAIRS):
        try:
            return slim("pod", manifest)
        except Unreadable as error:
            if not _drop(manifest, error.path):
                raise
    return slim("pod", manifest)


def _drop(manifest: Any, path: FieldPath) -> bool:
    """Blank the field at fault, or what lacks it, if the pod's identity and requests do not depend on it."""
    if _HOLDS_ROOM.intersection(path):
        return False
    if _find(manifest, path) is None:
        path = path[:-1]
    names = {step for step in path if isinstance(step, str)}
    if names <= _CONTAINERS or names <= {"metadata", "name", "namespace", "uid"}:
        return False
    _find(manifest, path[:-1])[path[-1]] = None
    return True


def _find(value: Any, path: FieldPath) -> Any:
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value


def _text(manifest: object, *path: str) -> str:
    value = _find(manifest, path)
    return value if isinstance(value, str) else ""
