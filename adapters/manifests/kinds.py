"""What the Kubernetes API calls each of our kinds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ApiKind:
    kind: str
    api_kind: str
    api_version: str
    plural: str
    namespaced: bool = False


_STORAGE = "storage.k8s.io/v1"
_VOLCANO = "scheduling.volcano.sh/v1beta1"

API_KINDS: dict[str, ApiKind] = {
    api.kind: api
    for api in (
        ApiKind("namespace", "Namespace", "v1", "namespaces"),
        ApiKind("priorityclass", "PriorityClass", "scheduling.k8s.io/v1", "priorityclasses"),
        ApiKind("node", "Node", "v1", "nodes"),
        ApiKind("hypernode", "HyperNode", "topology.volcano.sh/v1alpha1", "hypernodes"),
        ApiKind("queue", "Queue", _VOLCANO, "queues"),
        ApiKind("budget", "PodDisruptionBudget", "policy/v1", "poddisruptionbudgets", namespaced=True),
        ApiKind("quota", "ResourceQuota", "v1", "resourcequotas", namespaced=True),
        ApiKind("storageclass", "StorageClass", _STORAGE, "storageclasses"),
        ApiKind("csidriver", "CSIDriver", _STORAGE, "csidrivers"),
        ApiKind("csinode", "CSINode", _STORAGE, "csinodes"),
        ApiKind("storagecapacity", "CSIStorageCapacity", _STORAGE, "csistoragecapacities", namespaced=True),
        ApiKind("volume", "PersistentVolume", "v1", "persistentvolumes"),
        ApiKind("claim", "PersistentVolumeClaim", "v1", "persistentvolumeclaims", namespaced=True),
        ApiKind("attachment", "VolumeAttachment", _STORAGE, "volumeattachments"),
        ApiKind("group", "PodGroup", _VOLCANO, "podgroups", namespaced=True),
        ApiKind("pod", "Pod", "v1", "pods", namespaced=True),
    )
}
_BY_API_KIND = {api.api_kind: api for api in API_KINDS.values()}


def kind_of(api_version: str | None, api_kind: str) -> ApiKind | None:
    """Ours, in any version of its API group or with none given; None for another project's namesake."""
    api = _BY_API_KIND.get(api_kind)
    if api is None or (api_version and _group(api_version) != _group(api.api_version)):
        return None
    return api


def _group(api_version: str) -> str:
    return api_version.rpartition("/")[0]
