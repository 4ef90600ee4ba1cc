"""Every kind of object that the scheduler watches."""

from typing import TypeAlias, get_args

from .batch import Group, HyperNode, Queue
from .cluster import Budget, Namespace, Node, PriorityClass, Quota
from .pods import Pod
from .storage import Attachment, Claim, CSIDriver, CSINode, StorageCapacity, StorageClass, Volume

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
    | Claim
    | Attachment
    | Group
    | Pod
)

KINDS: dict[str, type[AnyObject]] = {cls.kind: cls for cls in get_args(AnyObject)}
"""By name, in the order in which simultaneous changes are logged: what is referred to comes first."""
