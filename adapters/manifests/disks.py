"""Which CSI driver serves a disk, and under what name."""

from typing import NamedTuple

from ...events.pods import InlineVolume
from .wire.storage import DiskSource


class Migration(NamedTuple):
    source: str
    """The field of DiskSource that names such a disk."""
    driver: str


MIGRATIONS = {
    "kubernetes.io/aws-ebs": Migration("aws_elastic_block_store", "ebs.csi.aws.com"),
    "kubernetes.io/azure-disk": Migration("azure_disk", "disk.csi.azure.com"),
    "kubernetes.io/cinder": Migration("cinder", "cinder.csi.openstack.org"),
    "kubernetes.io/gce-pd": Migration("gce_persistent_disk", "pd.csi.storage.gke.io"),
    "kubernetes.io/portworx-volume": Migration("portworx_volume", "pxd.portworx.com"),
}
"""The in-tree plugins whose disks kube-scheduler counts against a CSI driver's limit."""


def disk_of(source: DiskSource) -> InlineVolume | None:
    if source.csi:
        return InlineVolume(source.csi.driver, source.csi.volume_handle)
    for plugin, (field, driver) in MIGRATIONS.items():
        if disk := getattr(source, field):
            handle = disk.handle.rpartition("/")[2] if disk.handle.startswith("aws://") else disk.handle
            return InlineVolume(driver, handle, plugin)
    return None
