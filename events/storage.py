"""Claims, volumes, and what CSI drivers report."""

from typing import ClassVar

from .base import Object, Owner, Value
from .selectors import Labels, NodeTerm, Selector


class PVC(Object, frozen=True, kw_only=True, tag="claim"):
    """A PersistentVolumeClaim."""

    kind: ClassVar[str] = "claim"

    storage_class: str = ""
    size: int = 0
    access_modes: tuple[str, ...] = ()
    volume_mode: str = "Filesystem"
    attributes_class: str = ""
    selector: Selector = ()
    volume: str = ""
    bind_completed: bool = False
    selected_node: str = ""
    phase: str = "Pending"
    owner: Owner | None = None
    terminating: bool = False

    @property
    def bound(self) -> bool:
        return bool(self.volume) and self.bind_completed


class ClaimRef(Value, frozen=True):
    key: str
    uid: str = ""


class Volume(Object, frozen=True, kw_only=True, tag="volume"):
    """A PersistentVolume. An in-tree one carries its plugin, and the CSI driver it migrates to."""

    kind: ClassVar[str] = "volume"

    storage_class: str = ""
    size: int = 0
    access_modes: tuple[str, ...] = ()
    volume_mode: str = "Filesystem"
    attributes_class: str = ""
    labels: Labels = {}
    nodes: tuple[NodeTerm, ...] | None = None
    claim: ClaimRef | None = None
    driver: str = ""
    handle: str = ""
    in_tree_plugin: str = ""
    phase: str = "Available"
    terminating: bool = False


class StorageClass(Object, frozen=True, kw_only=True, tag="storageclass"):
    kind: ClassVar[str] = "storageclass"

    provisioner: str = ""
    driver: str = ""
    """The CSI driver that its volumes would have: a parameter's, a migration's, or the provisioner."""
    waits_for_consumer: bool = False
    allowed_topologies: tuple[Selector, ...] = ()


class CSINode(Object, frozen=True, kw_only=True, tag="csinode"):
    kind: ClassVar[str] = "csinode"

    limits: dict[str, int | None] = {}
    """Attach slots of each installed driver; None is unlimited."""


class CSIDriver(Object, frozen=True, kw_only=True, tag="csidriver"):
    kind: ClassVar[str] = "csidriver"

    reports_capacity: bool = False


class StorageCapacity(Object, frozen=True, kw_only=True, tag="storagecapacity"):
    """A CSIStorageCapacity."""

    kind: ClassVar[str] = "storagecapacity"

    storage_class: str = ""
    nodes: Selector | None = None
    capacity: int | None = None
    largest_volume: int | None = None


class Attachment(Object, frozen=True, kw_only=True, tag="attachment"):
    """A VolumeAttachment."""

    kind: ClassVar[str] = "attachment"

    driver: str = ""
    node: str = ""
    volume: str = ""


Claim = PVC
"""Its name in the first release, which backends and plugins of other packages may import."""
