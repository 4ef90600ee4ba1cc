import pytest

from tephra.daemon.config import KEY
from tests.support.cli import tephra
from tests.support.kube import Kube, claim, gang, node, pod, queue, storage_class

SECRET = "hunter2"
CONFIGURATION = f"""
actions: allocate
tiers:
- plugins: [{{name: gang}}, {{name: predicates}}, {{name: extender, arguments: {{extender.urlPrefix: {SECRET}}}}}]
metrics: {{password: {SECRET}}}
"""


@pytest.fixture(scope="module")
def cluster(control_plane):
    """Two 8-GPU nodes, of which one is half full, and two gangs, of which only the smaller fits."""
    with Kube(control_plane) as kube:
        nodes = [node(name, gpus=8) for name in ("snap-a", "snap-b")]
        kube.create(*nodes, queue("snap"), storage_class("snap"), claim("data", storage_class="snap"))
        for each in nodes:
            kube.patch("Node", each["metadata"]["name"], {"spec": {"taints": None}})
        kube.create(
            pod("resident", gpus=4, nodeName="snap-a", env={"TOKEN": SECRET}, annotations={"note": SECRET}),
            *gang("large", pods=2, gpus=8, queue="snap"),
            *gang("small", pods=1, gpus=8, queue="snap", claims=["data"], env={"TOKEN": SECRET}),
        )
        metadata = {"name": "scheduler", "namespace": kube.namespace}
        control_plane.apply(
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {KEY: CONFIGURATION}}
        )
        yield kube


@pytest.mark.parametrize("output", ["text", "json"])
def test_a_live_cluster_simulates_as_it_is_and_keeps_its_secrets(control_plane, cluster, output):
    before = cluster.list("Pod"), cluster.list("PodGroup"), cluster.list("Queue")
    flags = "--kubeconfig", control_plane.kubeconfig, "--config-map", cluster.key("scheduler")
    snapshot = tephra("snapshot", *flags, "--output", output)
    assert snapshot.status == 0
    assert SECRET not in snapshot.out + snapshot.err
    assert "does not support the plugin extender" in snapshot.err
    assert (cluster.list("Pod"), cluster.list("PodGroup"), cluster.list("Queue")) == before

    simulated = tephra("simulate", "-", "--output", "json", stdin=snapshot.out)
    assert (simulated.status, simulated.err) == (0, "")
    pods = simulated.json["pods"]
    nodes = {name: pods[cluster.key(name)]["node"] for name in ("resident", "small-0", "large-0", "large-1")}
    assert nodes == {"resident": "snap-a", "small-0": "snap-b", "large-0": None, "large-1": None}
    assert simulated.json["claims"][cluster.key("data")] == {"phase": "Bound"}


def test_a_missing_configuration_is_said(control_plane, cluster):
    result = tephra("snapshot", "--kubeconfig", control_plane.kubeconfig, "--config-map", cluster.key("absent"))
    assert result.status == 0
    assert "a simulation will use the default" in result.err


def test_a_kubeconfig_that_is_missing_is_bad_input(tmp_path):
    result = tephra("snapshot", "--kubeconfig", tmp_path / "absent")
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
