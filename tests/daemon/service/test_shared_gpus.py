"""Shared GPUs on a real API server, with the test playing the device plugin."""

import time

from tephra.daemon.config import KEY
from tests.support.cards import (
    ASSIGNED,
    REGISTER,
    RENAMED,
    card_node,
    card_pod,
    device_config,
    renamed_node,
    sharing,
    slice_pod,
)
from tests.support.daemon import replayed
from tests.support.kube import condition, eventually, group


def member(name, memory):
    return [group(name), slice_pod(name, memory, 25, group=name)]


def test_a_bind_carries_the_cards_and_takes_the_lock_and_a_restart_remembers_both(kube, start, tmp_path):
    (tmp_path / "scheduler.conf").write_text(sharing(NodeLockEnable=True)["data"][KEY])
    flags = ("--scheduler-conf", "scheduler.conf", "--log", tmp_path / "log.db")
    kube.create(card_node("a", cards=2), card_node("broken", annotations={REGISTER: "GPU-0,10"}))
    kube.create(*member("first", 5000))
    daemon = start(*flags)

    eventually(lambda: kube.placements() == {"first": "a"})
    written = kube.get("Pod", "first")["metadata"]["annotations"]
    assert written[ASSIGNED] == written["volcano.sh/devices-to-allocate"] == "a1,NVIDIA,5000,25:"
    assert (written["volcano.sh/vgpu-node"], written["volcano.sh/bind-phase"]) == ("a", "allocating")
    assert written["volcano.sh/vgpu-time"] == written["volcano.sh/bind-time"]
    assert 0 <= time.time() - int(written["volcano.sh/vgpu-time"]) < 120
    assert "hamivgpu" in kube.get("Node", "a")["metadata"]["annotations"]

    def warnings():
        events = kube.request("GET", "/api/v1/events?fieldSelector=involvedObject.name=broken")["items"]
        return [event["message"] for event in events if event["type"] == "Warning"]

    assert "should have at least 5 fields" in eventually(warnings)[0]

    daemon.stop()
    kube.create(*member("second", 5000))
    daemon = start(*flags)
    eventually(lambda: "locked" in condition(kube.get("Pod", "second"), "PodScheduled").get("message", ""))

    kube.patch("Node", "a", {"metadata": {"annotations": {"hamivgpu": None}}})
    eventually(lambda: kube.placements().get("second") == "a")
    assert kube.get("Pod", "second")["metadata"]["annotations"][ASSIGNED] == "a0,NVIDIA,5000,25:"
    daemon.stop()
    replayed(tmp_path / "log.db")


def test_the_config_map_is_read_before_the_first_bind_and_each_card_has_its_metrics(kube, start, tmp_path):
    configured = sharing(KnownGeometriesCMNamespace=kube.namespace)
    (tmp_path / "scheduler.conf").write_text(configured["data"][KEY])
    config_map = device_config(namespace=kube.namespace, **RENAMED)
    kube.request("POST", f"/api/v1/namespaces/{kube.namespace}/configmaps", config_map)
    kube.create(
        renamed_node("a"), group("p"), card_pod("p", {"example.com/cards": "1", "example.com/percent": "50"}, group="p")
    )
    daemon = start("--scheduler-conf", "scheduler.conf", "--log", tmp_path / "log.db")

    eventually(lambda: kube.placements() == {"p": "a"})
    assert kube.get("Pod", "p")["metadata"]["annotations"][ASSIGNED] == "a0,NVIDIA,4000,0:"
    expected = {"shared_number": 1, "allocated_memory": 4000, "allocated_cores": 0, "memory_limit": 8000}
    assert {n: daemon.metric(f"volcano_vgpu_device_{n}", devID="a0", NodeName="a") for n in expected} == expected
    assert daemon.metric("volcano_vgpu_device_memory_allocation_for_a_certain_pod", podName="p") == 4000
    eventually(
        lambda: (
            kube.get("Queue", "default").get("status", {}).get("allocated", {}).get("example.com/memory")
            in ("4k", "4000")
        )
    )
    daemon.stop()
    replayed(tmp_path / "log.db")
