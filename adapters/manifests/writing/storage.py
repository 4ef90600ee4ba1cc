"""Writes claims, volumes and what CSI drivers report."""

from typing import Any

from ....events.pods import InlineVolume
from ....events.quantity import to_quantity
from ....events.storage import PVC, Attachment, CSIDriver, CSINode, StorageCapacity, StorageClass, Volume
from ..disks import MIGRATIONS
from ..storage import BIND_COMPLETED, DRIVER_PARAMETER, SELECTED_NODE
from ..wire import storage as wire
from ..wire.common import Requirements
from . import parts


def disk_source(disk: InlineVolume) -> dict[str, Any]:
    """Return the field of a DiskSource that names this disk."""
    if migration := MIGRATIONS.get(disk.in_tree_plugin):
        return {migration.source: migration.disk(disk.handle)}
    return {"csi": wire.CsiDisk(disk.driver, disk.handle)} if disk.driver else {}


def write_claim(claim: PVC) -> wire.PVC:
    annotations = parts.given(
        {BIND_COMPLETED: "yes" if claim.bind_completed else "", SELECTED_NODE: claim.selected_node}
    )
    spec = wire.ClaimSpec(
        storage_class_name=claim.storage_class,
        resources=Requirements(requests=parts.quantities({"storage": claim.size})),
        access_modes=tuple(map(parts.choice, claim.access_modes)),
        volume_mode=parts.choice(claim.volume_mode),
        volume_attributes_class_name=claim.attributes_class,
        selector=parts.label_selector(claim.selector or None),
        volume_name=claim.volume,
    )
    metadata = parts.metadata(claim, annotations=annotations, owner=claim.owner, terminating=claim.terminating)
    return wire.PVC(metadata, spec, wire.Phase(claim.phase))


def write_volume(volume: Volume) -> wire.Volume:
    claim = None
    if volume.claim:
        namespace, _, name = volume.claim.key.partition("/")
        claim = wire.ClaimReference(name, namespace, volume.claim.uid)
    spec = wire.VolumeSpec(
        **disk_source(InlineVolume(volume.driver, volume.handle, volume.in_tree_plugin)),
        storage_class_name=volume.storage_class,
        capacity=parts.quantities({"storage": volume.size}),
        access_modes=tuple(map(parts.choice, volume.access_modes)),
        volume_mode=parts.choice(volume.volume_mode),
        volume_attributes_class_name=volume.attributes_class,
        node_affinity=wire.VolumeAffinity(parts.node_selector(volume.nodes)),
        claim_ref=claim,
    )
    metadata = parts.metadata(volume, labels=volume.labels, terminating=volume.terminating)
    return wire.Volume(metadata, spec, wire.Phase(volume.phase))


def write_storage_class(storage: StorageClass) -> wire.StorageClass:
    return wire.StorageClass(
        parts.metadata(storage),
        provisioner=storage.provisioner,
        parameters={} if storage.driver == storage.provisioner else {DRIVER_PARAMETER: storage.driver},
        volume_binding_mode="WaitForFirstConsumer" if storage.waits_for_consumer else "Immediate",
        allowed_topologies=tuple(
            wire.TopologyTerm(tuple(wire.TopologyExpression(rule.key, rule.values) for rule in term))
            for term in storage.allowed_topologies
        ),
    )


def write_csi_node(node: CSINode) -> wire.CSINode:
    drivers = tuple(wire.NodeDriver(name, wire.AttachLimit(count)) for name, count in node.limits.items())
    return wire.CSINode(parts.metadata(node), wire.CSINodeSpec(drivers))


def write_csi_driver(driver: CSIDriver) -> wire.CSIDriver:
    return wire.CSIDriver(parts.metadata(driver), wire.CSIDriverSpec(driver.reports_capacity))


def write_capacity(capacity: StorageCapacity) -> wire.StorageCapacity:
    return wire.StorageCapacity(
        parts.metadata(capacity),
        storage_class_name=capacity.storage_class,
        node_topology=parts.label_selector(capacity.nodes),
        capacity=_size(capacity.capacity),
        maximum_volume_size=_size(capacity.largest_volume),
    )


def write_attachment(attachment: Attachment) -> wire.Attachment:
    spec = wire.AttachmentSpec(attachment.driver, attachment.node, wire.AttachmentSource(attachment.volume))
    return wire.Attachment(parts.metadata(attachment), spec)


def _size(size: int | None) -> str | None:
    return None if size is None else to_quantity("storage", size)
