"""Which CSI driver serves a disk, and under what name."""

from typing import NamedTuple

from ...events.pods import InlineVolume
from .wire.storage import AzureDisk, CloudDisk, DiskSource, GceDisk


class Migration(NamedTuple):
    source: str
    """The field of DiskSource that names such a disk."""
    disk: type[AzureDisk | CloudDisk | GceDisk]
    driver: str


MIGRATIONS = {
    "kubernetes.io/aws-ebs": Migration("aws_elastic_block_store", CloudDisk, "ebs.csi.aws.com"),
    "kubernetes.io/azure-disk": Migration("azure_disk", AzureDisk, "disk.csi.azure.com"),
    "kubernetes.io/cinder": Migration("cinder", CloudDisk, "cinder.csi.openstack.org"),
    "kubernetes.io/gce-pd": Migration("gce_persistent_disk", GceDisk, "pd.csi.storage.gke.io"),
    "kubernetes.io/portworx-volume": Migration("portworx_volume", CloudDisk, "pxd.portworx.com"),
}
"""The in-tree plugins whose disks kube-scheduler counts against a CSI driver's limit."""


def disk_of(source: DiskSource) -> InlineVolume | None:
    if source.csi:
        return InlineVolume(source.csi.driver, source.csi.volume_handle)
    for plugin, (field, _, driver) in MIGRATIONS.items():
        if disk := getattr(source, field):
            handle = disk.handle.rpartition("/")[2] if disk.handle.startswith("aws://") else disk.handle
            return InlineVolume(driver, handle, plugin)
    return None
