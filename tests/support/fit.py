"""Manifests about storage and affinity, and `tephra fit` for a test's question."""

from tests.support.cli import tephra
from tests.support.world import as_yaml, claim, manifest, volume

DRIVER = "disks.example.com"
HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
STORAGE = "storage.k8s.io/v1"


def fit(*manifests, pod="default/new"):
    result = tephra("fit", "-", "--output", "json", stdin=as_yaml(*manifests))
    assert result.status == 0, result.err
    return result.json[pod]


def slots(node, count, driver=DRIVER, **options):
    drivers = [{"name": driver, "nodeID": node, "allocatable": {"count": count}}]
    return manifest(STORAGE, "CSINode", node, spec={"drivers": drivers}, **options)


def bound(name, mode="ReadWriteOnce", **volume_options):
    """A claim and its volume, both of this name."""
    completed = {"pv.kubernetes.io/bind-completed": "yes"}
    reference = {"namespace": "default", "name": name}
    return [
        volume(name, storage_class="", accessModes=[mode], claimRef=reference, **volume_options),
        claim(name, storage_class="", accessModes=[mode], volumeName=name, annotations=completed),
    ]


def local(name, node, size="1Gi"):
    """A volume of the class `local` that only this node can mount."""
    term = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [node]}]}
    return volume(name, storage_class="local", size=size, nodeAffinity={"required": {"nodeSelectorTerms": [term]}})


def repelling(labels, key=HOSTNAME):
    term = {"labelSelector": {"matchLabels": labels}, "topologyKey": key}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
