"""The real process on a real API server, beside what Volcano's controllers and chart do."""

import json
import time

from tephra.events.annotations import CARD_REGISTER
from tests.support.daemon import Daemon, run_tephra
from tests.support.kube import eventually, gang, group, node, pod

CONTROLLER_DELAY = 0.3


def test_a_gang_starts_grows_and_replaces_a_member_without_alarming_its_controller(kube, start):
    phases = set()

    def status():
        return kube.get("PodGroup", "job").get("status", {})

    def after_a_delay():
        time.sleep(CONTROLLER_DELAY)
        phases.add(status().get("phase"))

    def create(*names):
        for name in names:
            after_a_delay()
            kube.create(pod(name, group="job"))
        eventually(lambda: set(names) <= kube.placements().keys())
        kube.set_phase("Running", *names)

    kube.create(node("a"), group("job", min_member=2))
    daemon = start()
    eventually(lambda: status().get("phase") == "Inqueue")
    create("first", "second")
    eventually(lambda: status().get("running") == 2)

    kube.patch("PodGroup", "job", {"spec": {"minMember": 4}})
    create("third", "fourth")

    kube.delete("Pod", "first")
    after_a_delay()
    kube.reap()
    create("fifth")
    eventually(lambda: status().get("running") == 4)

    kube.create(pod("early", group="late"))
    after_a_delay()
    kube.create(group("late"))
    eventually(lambda: "early" in kube.placements())
    assert phases == {"Inqueue", "Running"}
    assert [(each["type"], each["status"]) for each in status()["conditions"]] == [("Scheduled", "True")]
    assert [event["message"] for event in kube.list("Event") if event["type"] == "Warning"] == []

    kube.create(pod("too-large", group="job", cpu=64))
    kube.patch("PodGroup", "job", {"spec": {"minMember": 5}})
    eventually(lambda: status()["phase"] == "Unknown")
    eventually(lambda: [message for kind, _, message in kube.events("job") if kind == "Warning" and "cpu" in message])
    assert [each["type"] for each in status()["conditions"] if each["status"] == "True"] == ["Unschedulable"]
    assert daemon.stop() == 0


def test_the_arguments_of_volcanos_chart_start_the_daemon(control_plane, kube, tmp_path):
    (tmp_path / "volcano-scheduler.conf").write_text("actions: enqueue, allocate\ntiers:\n- plugins: [{name: gang}]\n")
    kube.create(node("a"), *gang("train", pods=2))
    chart = ("--logtostderr", "--scheduler-conf=volcano-scheduler.conf", "--leader-elect=false", "-v=3", "2>&1")
    with Daemon(tmp_path, *chart, "--kubeconfig", control_plane.kubeconfig, command=()):
        eventually(lambda: len(kube.placements()) == 2)


def test_preflight_names_what_the_move_would_lose(control_plane, kube):
    def failures(*flags):
        done = run_tephra("preflight", "--shadow", "--kubeconfig", control_plane.kubeconfig, "-o", "json", *flags)
        return [each["detail"] for each in json.loads(done.stdout)["checks"] if each["result"] == "failed"]

    volcano = pod("volcano-scheduler", schedulerName="default-scheduler", env={"POOL": "pool:batch"})
    volcano["spec"]["containers"][0] |= {
        "image": "volcanosh/vc-scheduler:v1.15.1",
        "args": ["--logtostderr", "--node-selector=$(POOL)", "--scheduler-sharding-mode=hard", "-v=3", "2>&1"],
    }
    kube.create(volcano, node("renamed", annotations={CARD_REGISTER: "GPU-0,10,16000,NVIDIA-T4,true,hami-core:"}))
    names, sharding, selector = failures()
    assert "device plugin on renamed" in names
    assert "does not support sharding" in sharding
    assert selector == f"--node-selector is pool:batch for {kube.key('volcano-scheduler')}, but not set for Tephra"
    assert failures("--node-selector=pool:batch") == [names, sharding]
