"""The queue gate on a real API server, and what preflight says of the features around it."""

import json

from tephra.adapters.kubernetes import needed_permissions
from tephra.daemon.config import KEY
from tephra.events.annotations import QUEUE_GATE
from tests.support.cards import card_node, sharing
from tests.support.daemon import replayed, run_tephra
from tests.support.kube import eventually, group, node, pod, queue, role

GATED = {"annotations": {QUEUE_GATE: "true"}, "schedulingGates": [{"name": QUEUE_GATE}]}


def test_a_gate_is_removed_once_the_queue_has_room(kube, start, tmp_path):
    kube.create(node("a"), queue("team", capability={"cpu": "1"}), group("job", queue="team"))
    kube.create(pod("first", cpu=1, group="job", **GATED), pod("second", cpu=1, group="job", **GATED))
    daemon = start("--feature-gates=SchedulingGatesQueueAdmission=true", "--log", tmp_path / "log.db")
    eventually(lambda: kube.placements() == {"first": "a"})
    assert kube.get("Pod", "second")["spec"]["schedulingGates"] == GATED["schedulingGates"]

    kube.set_phase("Succeeded", "first")
    eventually(lambda: "second" in kube.placements())
    daemon.stop()
    replayed(tmp_path / "log.db")


def test_preflight_names_what_would_keep_pods_waiting(control_plane, kube, tmp_path):
    volcano = pod("volcano", schedulerName="default-scheduler", env={"MULTI_SCHEDULER_ENABLE": "true"})
    volcano["spec"]["containers"][0]["image"] = "volcanosh/vc-scheduler:v1.15.1"
    kube.create(*role("limited", needed_permissions()), volcano, card_node("divided", mode="mig"))
    kube.create(pod("gated", **GATED), group("tenant", queue="namespace/training"))
    source = "metrics: {type: prometheus_adaptor}"
    (tmp_path / "conf").write_text(sharing("usage")["data"][KEY] + source)

    flags = ("--kubeconfig", control_plane.kubeconfig_for("limited"), "--scheduler-conf", tmp_path / "conf")
    checks = json.loads(run_tephra("preflight", *flags, "--output", "json").stdout)["checks"]
    for result, words in [
        ("failed", "may not patch pods"),
        ("failed", "NamespaceQueues"),
        ("failed", "MULTI_SCHEDULER_ENABLE"),
        ("failed", "divided are in MIG mode"),
        ("warning", "may not get the ConfigMap kube-system/volcano-vgpu-device-config"),
        ("warning", "would have no samples"),
    ]:
        assert [each["result"] for each in checks if words in each["detail"]] == [result], (words, checks)
