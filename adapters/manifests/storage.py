"""Slims claims, volumes and what CSI drivers report."""

from ...events.pods import InlineVolume
from ...events.quantity import parse_amount
from ...events.selectors import HOSTNAME, Requirement, Selector
from ...events.storage import PVC, Attachment, ClaimRef, CSIDriver, CSINode, StorageCapacity, StorageClass, Volume
from . import parts
from .disks import MIGRATIONS, disk_of
from .wire import storage as wire

BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
DRIVER_PARAMETER = "csi.storage.k8s.io/csi-driver-name"
_BETA_CLASS = "volume.beta.kubernetes.io/storage-class"


def slim_claim(claim: wire.PVC) -> PVC:
    metadata, spec = claim.metadata, claim.spec
    return PVC(
        **parts.identity(metadata, namespaced=True),
        storage_class=parts.shared(metadata.annotations.get(_BETA_CLASS, spec.storage_class_name)),
        size=_bytes(spec.resources.requests.get("storage")) or 0,
        access_modes=tuple(sorted(set(spec.access_modes))),
        volume_mode=spec.volume_mode,
        attributes_class=spec.volume_attributes_class_name,
        selector=parts.selector(spec.selector) or (),
        volume=spec.volume_name,
        bind_completed=BIND_COMPLETED in metadata.annotations,
        selected_node=metadata.annotations.get(SELECTED_NODE, ""),
        phase=parts.shared(claim.status.phase or "Pending"),
        owner=parts.controller(metadata),
        terminating=metadata.deletion_timestamp is not None,
    )


def slim_volume(volume: wire.Volume) -> Volume:
    metadata, spec = volume.metadata, volume.spec
    disk = disk_of(spec) or InlineVolume(driver="")
    claim = spec.claim_ref
    return Volume(
        **parts.identity(metadata),
        storage_class=parts.shared(metadata.annotations.get(_BETA_CLASS, spec.storage_class_name)),
        size=_bytes(spec.capacity.get("storage")) or 0,
        access_modes=tuple(sorted(set(spec.access_modes))),
        volume_mode=spec.volume_mode,
        attributes_class=spec.volume_attributes_class_name,
        labels=parts.shared_mapping(metadata.labels),
        nodes=parts.node_terms(spec.node_affinity.required),
        claim=ClaimRef(f"{claim.namespace or parts.DEFAULT_NAMESPACE}/{claim.name}", claim.uid) if claim else None,
        driver=parts.shared(disk.driver),
        handle=disk.handle,
        in_tree_plugin=disk.in_tree_plugin,
        phase=parts.shared(volume.status.phase or "Available"),
        terminating=metadata.deletion_timestamp is not None,
    )


def slim_storage_class(storage: wire.StorageClass) -> StorageClass:
    migration = MIGRATIONS.get(storage.provisioner)
    return StorageClass(
        **parts.identity(storage.metadata),
        provisioner=storage.provisioner,
        driver=storage.parameters.get(DRIVER_PARAMETER) or (migration.driver if migration else storage.provisioner),
        waits_for_consumer=storage.volume_binding_mode == "WaitForFirstConsumer",
        allowed_topologies=tuple(map(_topology, storage.allowed_topologies)),
    )


def _topology(term: wire.TopologyTerm) -> Selector:
    rules = [Requirement(each.key, "In", tuple(sorted(set(each.values)))) for each in term.match_label_expressions]
    # An empty term allows no node, whereas an empty selector would allow all.
    return parts.in_order(rules) or (Requirement(HOSTNAME, "In", ()),)


def slim_csi_node(node: wire.CSINode) -> CSINode:
    limits = {driver.name: driver.allocatable.count for driver in node.spec.drivers or ()}
    return CSINode(
        **parts.identity(node.metadata),
        limits=dict(sorted(limits.items())),
    )


def slim_csi_driver(driver: wire.CSIDriver) -> CSIDriver:
    return CSIDriver(**parts.identity(driver.metadata), reports_capacity=driver.spec.storage_capacity)


def slim_capacity(capacity: wire.StorageCapacity) -> StorageCapacity:
    return StorageCapacity(
        **parts.identity(capacity.metadata, namespaced=True),
        storage_class=capacity.storage_class_name,
        nodes=parts.selector(capacity.node_topology),
        capacity=_bytes(capacity.capacity),
        largest_volume=_bytes(capacity.maximum_volume_size),
    )


def slim_attachment(attachment: wire.Attachment) -> Attachment:
    spec = attachment.spec
    return Attachment(
        **parts.identity(attachment.metadata),
        driver=parts.shared(spec.attacher),
        node=parts.shared(spec.node_name),
        volume=spec.source.persistent_volume_name,
    )


def _bytes(quantity: str | None) -> int | None:
    return None if quantity is None else parse_amount("storage", quantity)
