"""Claims, volumes and CSI's objects on the wire."""

from typing import Literal, TypeAlias

from msgspec import field

from .common import ApiObject, Count, LabelSelector, NodeSelector, Quantities, Quantity, Requirements, Wire

AccessMode: TypeAlias = Literal["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"]
VolumeMode: TypeAlias = Literal["Filesystem", "Block"]


class CsiDisk(Wire, frozen=True):
    driver: str
    volume_handle: str = ""


class CloudDisk(Wire, frozen=True):
    handle: str = field(name="volumeID")


class GceDisk(Wire, frozen=True):
    handle: str = field(name="pdName")


class AzureDisk(Wire, frozen=True):
    handle: str = field(name="diskURI")


class DiskSource(Wire, frozen=True):
    """The sources that can take an attach slot, which pods and PersistentVolumes name alike."""

    csi: CsiDisk | None = None
    aws_elastic_block_store: CloudDisk | None = None
    gce_persistent_disk: GceDisk | None = None
    azure_disk: AzureDisk | None = None
    cinder: CloudDisk | None = None
    portworx_volume: CloudDisk | None = None


class Phase(Wire, frozen=True):
    phase: str = ""


class ClaimSpec(Wire, frozen=True):
    storage_class_name: str = ""
    resources: Requirements = Requirements()
    access_modes: tuple[AccessMode, ...] = ()
    volume_mode: VolumeMode = "Filesystem"
    volume_attributes_class_name: str = ""
    selector: LabelSelector | None = None
    volume_name: str = ""


class PVC(ApiObject, frozen=True):
    spec: ClaimSpec = ClaimSpec()
    status: Phase = Phase()


class ClaimReference(Wire, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""


class VolumeAffinity(Wire, frozen=True):
    required: NodeSelector | None = None


class VolumeSpec(DiskSource, frozen=True):
    storage_class_name: str = ""
    capacity: Quantities = {}
    access_modes: tuple[AccessMode, ...] = ()
    volume_mode: VolumeMode = "Filesystem"
    volume_attributes_class_name: str = ""
    node_affinity: VolumeAffinity = VolumeAffinity()
    claim_ref: ClaimReference | None = None


class Volume(ApiObject, frozen=True):
    spec: VolumeSpec = VolumeSpec()
    status: Phase = Phase()


class TopologyExpression(Wire, frozen=True):
    key: str
    values: tuple[str, ...] = ()


class TopologyTerm(Wire, frozen=True):
    match_label_expressions: tuple[TopologyExpression, ...] = ()


class StorageClass(ApiObject, frozen=True):
    provisioner: str = ""
    parameters: dict[str, str] = {}
    volume_binding_mode: Literal["Immediate", "WaitForFirstConsumer"] = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] = ()


class AttachLimit(Wire, frozen=True):
    count: Count | None = None


class NodeDriver(Wire, frozen=True):
    name: str
    allocatable: AttachLimit = AttachLimit()


class CSINodeSpec(Wire, frozen=True):
    drivers: tuple[NodeDriver, ...] | None = None


class CSINode(ApiObject, frozen=True):
    spec: CSINodeSpec = CSINodeSpec()


class CSIDriverSpec(Wire, frozen=True):
    storage_capacity: bool = False


class CSIDriver(ApiObject, frozen=True):
    spec: CSIDriverSpec = CSIDriverSpec()


class StorageCapacity(ApiObject, frozen=True):
    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None


class AttachmentSource(Wire, frozen=True):
    persistent_volume_name: str = ""


class AttachmentSpec(Wire, frozen=True):
    attacher: str = ""
    node_name: str = ""
    source: AttachmentSource = AttachmentSource()


class Attachment(ApiObject, frozen=True):
    spec: AttachmentSpec = AttachmentSpec()
