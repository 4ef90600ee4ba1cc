"""Every kind of object that the scheduler watches. `adapters/manifests/kinds.py` describes each to Kubernetes."""

from typing import TypeAlias, get_args

from .batch import HyperNode, PodGroup, Queue
from .cards import CardConfig
from .cluster import Budget, Namespace, Node, NodeUsage, PriorityClass, Quota
from .devices import DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice
from .pods import Pod
from .storage import PVC, Attachment, CSIDriver, CSINode, StorageCapacity, StorageClass, Volume

_Optional: TypeAlias = DeviceClass | ResourceSlice | ResourceClaimTemplate | ResourceClaim | CardConfig | NodeUsage
"""A backend lists these only when they are needed, or never. A new kind goes here, since older logs lack it."""

AnyObject: TypeAlias = (
    Namespace
    | PriorityClass
    | Node
    | HyperNode
    | Queue
    | Budget
    | Quota
    | StorageClass
    | CSIDriver
    | CSINode
    | StorageCapacity
    | Volume
    | PVC
    | Attachment
    | _Optional
    | PodGroup
    | Pod
)

KINDS: dict[str, type[AnyObject]] = {cls.kind: cls for cls in get_args(AnyObject)}
"""By name, in the order in which simultaneous changes are logged: what is referred to comes first."""

REQUIRED_KINDS = frozenset(kind for kind, cls in KINDS.items() if cls not in get_args(_Optional))
"""No session runs until each of these has been listed."""

POLLED_KINDS = frozenset({CardConfig.kind, NodeUsage.kind})
"""A cluster has no list of these. The leader reads them from time to time, if its configuration needs them."""
