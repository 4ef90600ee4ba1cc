"""What Tephra's role must allow, as data for the chart and for a check before starting."""

from collections.abc import Iterator
from typing import NamedTuple

from ...events.objects import REQUIRED_KINDS
from ..manifests import API_KINDS, WATCHED_KINDS, ApiKind
from ..manifests.kinds import Right
from . import metrics
from .api import Api


class Permission(NamedTuple):
    verb: str
    group: str
    resource: str
    """As in a Role: `pods`, or `pods/binding`."""
    purpose: str
    namespace: str = ""
    """Where it is needed; empty for everywhere."""
    optional_kind: str = ""
    """The optional kind that it is for. Without the permission, only what needs that kind waits."""

    def __str__(self) -> str:
        resource = f"{self.resource} ({self.group})" if self.group else self.resource
        return f"{self.verb} {resource}" + (f" in {self.namespace}" if self.namespace else "")


def needed_permissions(*, shadow: bool = False, lease_namespace: str = "", node_lock: bool = False) -> list[Permission]:
    """Return the permissions that a daemon with these settings asks for.

    `lease_namespace` is given with leader election, and `node_lock` with deviceshare's NodeLockEnable.
    """
    needed = [each for kind in WATCHED_KINDS for each in _permissions_for(API_KINDS[kind], shadow)]
    if shadow:
        return needed
    needed.append(Permission("create", "", "events", "record Events"))
    if lease_namespace:
        needed += [
            Permission(verb, "coordination.k8s.io", "leases", "elect a leader", lease_namespace)
            for verb in ("get", "create", "update")
        ]
    if node_lock:
        needed.append(Permission("update", "", "nodes", "take the vGPU device plugin's lock"))
    return needed


UNGATING = Permission("patch", "", "pods", "remove the queue gate from pods")


def optional_permissions(*, shadow: bool = False) -> list[Permission]:
    """Return the permissions that only some configurations and pods need."""
    return [
        Permission("get", "", "configmaps", "read the vGPU device plugin's ConfigMap"),
        *(Permission("get", metrics.GROUP, f"nodes/{name}", "read measured load") for name in metrics.NODE_METRICS),
        *(() if shadow else (UNGATING,)),
    ]


def _permissions_for(served: ApiKind, shadow: bool) -> Iterator[Permission]:
    optional_kind = "" if served.kind in REQUIRED_KINDS else served.kind
    following = (Right(verb, "follow the cluster") for verb in ("list", "watch"))
    for verb, purpose, subresource in (*following, *(() if shadow else served.rights)):
        resource = f"{served.plural}/{subresource}" if subresource else served.plural
        yield Permission(verb, served.group, resource, purpose, optional_kind=optional_kind)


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
