"""What Tephra's role must allow, as data for the chart and for a check before starting."""

from typing import NamedTuple

from ..manifests import API_KINDS
from .api import Api


class Permission(NamedTuple):
    verb: str
    group: str
    resource: str
    """As in a Role: `pods`, or `pods/binding`."""
    purpose: str
    namespace: str = ""
    """Where it is needed; empty for everywhere."""

    def __str__(self) -> str:
        resource = f"{self.resource} ({self.group})" if self.group else self.resource
        return f"{self.verb} {resource}" + (f" in {self.namespace}" if self.namespace else "")


_VOLCANO = "scheduling.volcano.sh"
_TO_SCHEDULE = (
    Permission("create", "", "pods/binding", "bind pods"),
    Permission("get", "", "pods", "settle a bind whose outcome is unclear, and update a pod's status"),
    Permission("update", "", "pods/status", "say why a pod waits or is evicted"),
    Permission("delete", "", "pods", "evict pods"),
    Permission("create", "", "events", "record Events"),
    Permission("update", "", "persistentvolumes", "reserve a volume for a claim"),
    Permission("update", "", "persistentvolumeclaims", "ask for a volume on a node"),
    Permission("update", _VOLCANO, "podgroups", "admit jobs and write their status"),
    Permission("create", _VOLCANO, "queues", "create the root and default queues"),
    Permission("update", _VOLCANO, "queues/status", "show what a queue has allocated"),
)


def needed_permissions(*, shadow: bool = False, lease_namespace: str = "", node_lock: bool = False) -> list[Permission]:
    """`lease_namespace` is given with leader election, and `node_lock` with deviceshare's NodeLockEnable."""
    needed = [
        Permission(verb, served.api_version.rpartition("/")[0], served.plural, "follow the cluster")
        for served in API_KINDS.values()
        for verb in ("list", "watch")
    ]
    if shadow:
        return needed
    needed += _TO_SCHEDULE
    if lease_namespace:
        needed += [
            Permission(verb, "coordination.k8s.io", "leases", "elect a leader", lease_namespace)
            for verb in ("get", "create", "update")
        ]
    if node_lock:
        needed.append(Permission("update", "", "nodes", "take the vGPU device plugin's lock"))
    return needed


async def is_allowed(api: Api, permission: Permission) -> bool:
    resource, _, subresource = permission.resource.partition("/")
    attributes = {
        "verb": permission.verb,
        "group": permission.group,
        "resource": resource,
        "subresource": subresource,
        "namespace": permission.namespace,
    }
    review = {"spec": {"resourceAttributes": attributes}}
    reply = await api.ask("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review)
    return bool(reply.json()["status"]["allowed"])
