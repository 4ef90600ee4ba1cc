"""One description of each Kubernetes kind: its path, reading, writing, anonymizing and RBAC.

To add a kind, write its slim object and name it in `events/objects.py`, write its wire form with a reader and a
writer, and describe it here. Watches, permissions, snapshots, scenarios and exports follow from the description.
"""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

from ...events.devices import DeviceClass, is_extended_resource
from ...events.objects import AnyObject
from ...events.pods import Pod
from . import batch, cards, cluster, devices, pods, storage
from .wire import batch as batch_wire
from .wire import cluster as cluster_wire
from .wire import devices as devices_wire
from .wire import pods as pods_wire
from .wire import storage as storage_wire
from .wire.common import ApiObject
from .writing import batch as batch_writing
from .writing import cluster as cluster_writing
from .writing import devices as devices_writing
from .writing import pods as pods_writing
from .writing import storage as storage_writing


class Form(NamedTuple):
    """A kind's struct on the wire, the function that slims it, and the one that writes it again."""

    wire: type[ApiObject]
    slim: Callable[[Any], AnyObject]
    write: Callable[[Any], ApiObject]


class Right(NamedTuple):
    """What scheduling does to a kind, beyond listing and watching it."""

    verb: str
    purpose: str
    subresource: str = ""


@dataclass(frozen=True)
class ApiKind:
    kind: str
    api_kind: str
    api_version: str
    plural: str
    form: Form
    _: KW_ONLY
    namespaced: bool = False
    texts: Mapping[str, str] = field(default_factory=dict)
    """The sort of text in each field of the slim object, by which `daemon/export/rules.py` anonymizes it."""
    rights: tuple[Right, ...] = ()
    watched: bool = True
    """False for a kind that only scenarios need, or that is polled."""
    needed_by: Callable[[AnyObject], bool] | None = None
    """For an optional kind: its watch begins with the first object, of any kind, for which this is true."""

    @property
    def group(self) -> str:
        return _group(self.api_version)


def _uses_devices(seen: AnyObject) -> bool:
    if isinstance(seen, Pod):
        return bool(seen.resource_claims or seen.extended_claim)
    return isinstance(seen, DeviceClass)


def _may_use_devices(seen: AnyObject) -> bool:
    """Only the classes can tell whether devices serve the extended resource that a waiting pod asks for."""
    waits = isinstance(seen, Pod) and not seen.node and any(map(is_extended_resource, seen.shape.requests))
    return waits or _uses_devices(seen)


_STORAGE = "storage.k8s.io/v1"
_VOLCANO = "scheduling.volcano.sh/v1beta1"
_RESOURCE = "resource.k8s.io/v1"
_STORAGE_TEXTS = {
    "storage_class": "name",
    "attributes_class": "name",
    "access_modes": "word",
    "volume_mode": "word",
    "phase": "word",
}

_DESCRIPTIONS = (
    ApiKind(
        "namespace",
        "Namespace",
        "v1",
        "namespaces",
        Form(ApiObject, cluster.slim_namespace, cluster_writing.write_namespace),
        texts={"name": "namespace", "labels": "labels"},
    ),
    ApiKind(
        "priorityclass",
        "PriorityClass",
        "scheduling.k8s.io/v1",
        "priorityclasses",
        Form(cluster_wire.PriorityClass, cluster.slim_priority_class, cluster_writing.write_priority_class),
        texts={"name": "priority"},
    ),
    ApiKind(
        "node",
        "Node",
        "v1",
        "nodes",
        Form(cluster_wire.Node, cluster.slim_node, cluster_writing.write_node),
        texts={
            "name": "node",
            "allocatable": "amounts",
            "labels": "labels",
            "annotations": "annotations",
            "images": "images",
            "features": "ours",
        },
    ),
    ApiKind(
        "hypernode",
        "HyperNode",
        "topology.volcano.sh/v1alpha1",
        "hypernodes",
        Form(batch_wire.HyperNode, batch.slim_hypernode, batch_writing.write_hypernode),
        texts={"name": "hypernode", "tier_name": "other"},
    ),
    ApiKind(
        "queue",
        "Queue",
        _VOLCANO,
        "queues",
        Form(batch_wire.Queue, batch.slim_queue, batch_writing.write_queue),
        texts={
            "name": "queue",
            "parent": "queue",
            "capability": "amounts",
            "deserved": "amounts",
            "guarantee": "amounts",
            "state": "word",
            "annotations": "annotations",
        },
        rights=(
            Right("create", "create the root and default queues"),
            Right("update", "show what a queue has allocated", "status"),
        ),
    ),
    ApiKind(
        "budget",
        "PodDisruptionBudget",
        "policy/v1",
        "poddisruptionbudgets",
        Form(cluster_wire.Budget, cluster.slim_budget, cluster_writing.write_budget),
        namespaced=True,
        texts={"min_available": "bound", "max_unavailable": "bound", "disrupted": "name"},
    ),
    ApiKind(
        "quota",
        "ResourceQuota",
        "v1",
        "resourcequotas",
        Form(cluster_wire.Quota, cluster.slim_quota, cluster_writing.write_quota),
        namespaced=True,
        texts={"hard": "amounts", "used": "amounts"},
    ),
    ApiKind(
        "storageclass",
        "StorageClass",
        _STORAGE,
        "storageclasses",
        Form(storage_wire.StorageClass, storage.slim_storage_class, storage_writing.write_storage_class),
        texts={"provisioner": "driver", "driver": "driver"},
    ),
    ApiKind(
        "csidriver",
        "CSIDriver",
        _STORAGE,
        "csidrivers",
        Form(storage_wire.CSIDriver, storage.slim_csi_driver, storage_writing.write_csi_driver),
        texts={"name": "driver"},
    ),
    ApiKind(
        "csinode",
        "CSINode",
        _STORAGE,
        "csinodes",
        Form(storage_wire.CSINode, storage.slim_csi_node, storage_writing.write_csi_node),
        texts={"name": "node", "limits": "by_driver"},
    ),
    ApiKind(
        "storagecapacity",
        "CSIStorageCapacity",
        _STORAGE,
        "csistoragecapacities",
        Form(storage_wire.StorageCapacity, storage.slim_capacity, storage_writing.write_capacity),
        namespaced=True,
        texts={"storage_class": "name"},
    ),
    ApiKind(
        "volume",
        "PersistentVolume",
        "v1",
        "persistentvolumes",
        Form(storage_wire.Volume, storage.slim_volume, storage_writing.write_volume),
        texts=_STORAGE_TEXTS | {"driver": "driver", "handle": "other", "in_tree_plugin": "driver", "labels": "labels"},
        rights=(Right("update", "reserve a volume for a claim"),),
    ),
    ApiKind(
        "claim",
        "PersistentVolumeClaim",
        "v1",
        "persistentvolumeclaims",
        Form(storage_wire.PVC, storage.slim_claim, storage_writing.write_claim),
        namespaced=True,
        texts=_STORAGE_TEXTS | {"volume": "name", "selected_node": "node"},
        rights=(Right("update", "ask for a volume on a node"),),
    ),
    ApiKind(
        "attachment",
        "VolumeAttachment",
        _STORAGE,
        "volumeattachments",
        Form(storage_wire.Attachment, storage.slim_attachment, storage_writing.write_attachment),
        texts={"driver": "driver", "node": "node", "volume": "name"},
    ),
    ApiKind(
        "deviceclass",
        "DeviceClass",
        _RESOURCE,
        "deviceclasses",
        Form(devices_wire.DeviceClass, devices.slim_device_class, devices_writing.write_device_class),
        texts={"name": "device_class", "selectors": "device_selector", "extended_resource": "resource"},
        needed_by=_may_use_devices,
    ),
    ApiKind(
        "resourceslice",
        "ResourceSlice",
        _RESOURCE,
        "resourceslices",
        Form(devices_wire.ResourceSlice, devices.slim_slice, devices_writing.write_slice),
        texts={"name": "other", "driver": "driver", "pool": "other"},
        needed_by=_uses_devices,
    ),
    ApiKind(
        "resourceclaimtemplate",
        "ResourceClaimTemplate",
        _RESOURCE,
        "resourceclaimtemplates",
        Form(devices_wire.ResourceClaimTemplate, devices.slim_template, devices_writing.write_template),
        namespaced=True,
        watched=False,
    ),
    ApiKind(
        "resourceclaim",
        "ResourceClaim",
        _RESOURCE,
        "resourceclaims",
        Form(devices_wire.ResourceClaim, devices.slim_resource_claim, devices_writing.write_resource_claim),
        namespaced=True,
        rights=(
            Right("get", "read a resource claim again after a conflict"),
            Right("update", "protect a resource claim with its finalizer"),
            Right("update", "allocate devices", "status"),
            Right("update", "allocate devices, from Kubernetes 1.36", "binding"),
            Right("create", "serve an extended resource with devices"),
            Right("delete", "take back the devices that served an extended resource"),
        ),
        needed_by=_uses_devices,
    ),
    ApiKind(
        "cardconfig",
        "ConfigMap",
        "v1",
        "configmaps",
        Form(cards.ConfigMap, cards.slim_card_config, cards.write_card_config),
        namespaced=True,
        texts={"name": "config_map"},
        watched=False,
    ),
    ApiKind(
        "nodeusage",
        "NodeUsage",
        "tephra.sh/v1",
        "nodeusages",
        Form(cluster_wire.NodeUsage, cluster.slim_node_usage, cluster_writing.write_node_usage),
        texts={"name": "node"},
        watched=False,
    ),
    ApiKind(
        "group",
        "PodGroup",
        _VOLCANO,
        "podgroups",
        Form(batch_wire.PodGroup, batch.slim_group, batch_writing.write_group),
        namespaced=True,
        texts={
            "queue": "queue",
            "priority_class": "priority",
            "min_roles": "by_role",
            "family": "other",
            "min_resources": "amounts",
            "annotations": "annotations",
        },
        rights=(Right("update", "admit jobs and write their status"),),
    ),
    ApiKind(
        "pod",
        "Pod",
        "v1",
        "pods",
        Form(pods_wire.Pod, pods.slim_pod, pods_writing.write_pod),
        namespaced=True,
        texts={
            "labels": "labels",
            "annotations": "annotations",
            "group": "name",
            "role": "role",
            "gates": "gates",
            "family": "other",
            "node": "node",
            "extended_claim": "name",
            "nominated_node": "node",
        },
        rights=(
            Right("create", "bind pods", "binding"),
            Right("get", "settle a bind whose outcome is unclear, and update a pod's status"),
            Right("update", "say why a pod waits or is evicted", "status"),
            Right("delete", "evict pods"),
        ),
    ),
)

API_KINDS: dict[str, ApiKind] = {api.kind: api for api in _DESCRIPTIONS}
WATCHED_KINDS = tuple(api.kind for api in _DESCRIPTIONS if api.watched)
_BY_API_KIND = {api.api_kind: api for api in _DESCRIPTIONS}


def kind_of(api_version: str | None, api_kind: str) -> ApiKind | None:
    """Return the description of a kind, or None if it is unknown or belongs to another API group.

    Any version of the right group will do, and so will no `api_version` at all.
    """
    api = _BY_API_KIND.get(api_kind)
    if api is None or (api_version and _group(api_version) != api.group):
        return None
    return api


def _group(api_version: str) -> str:
    return api_version.rpartition("/")[0]
