"""The real process, on a real API server."""

import asyncio
import json
import time

from tephra.adapters.kubernetes import needed_permissions
from tephra.adapters.logs import open_log
from tephra.events.annotations import QUEUE_GATE
from tests.support.control_plane import PROGRAMS, ControlPlane
from tests.support.daemon import Daemon, replayed, run_tephra
from tests.support.kube import Kube, condition, eventually, gang, group, node, pod, queue, role
from tests.support.logs import read_all
from tests.support.nats import NatsServer
from tests.support.programs import require

RECLAIMING = """
actions: enqueue, allocate, reclaim, backfill
tiers:
- plugins: [{name: priority}, {name: gang}]
- plugins: [{name: predicates}, {name: proportion}]
"""


def stored(address):
    async def read():
        async with open_log(address, "read") as log:
            return b"".join(message.body for message in await read_all(log))

    return asyncio.run(read())


def versions(kube):
    kinds = ("Pod", "PodGroup", "Queue", "Event")
    return [each["metadata"]["resourceVersion"] for kind in kinds for each in kube.list(kind)]


def settled(observe, seconds=1):
    before = observe()
    time.sleep(seconds)
    return observe() == before


def test_a_gang_binds_whole_once_it_fits_and_the_log_answers_for_it(kube, start, nats_server):
    secret = "hunter2-in-the-environment"
    kube.create(node("a", gpus=8), node("b", gpus=8), *gang("train", pods=3, gpus=8, env={"PASSWORD": secret}))
    daemon = start("--log", nats_server.address())

    waiting = eventually(lambda: condition(kube.get("Pod", "train-2"), "PodScheduled"))
    assert waiting["status"] == "False"
    assert "nvidia.com/gpu" in waiting["message"]
    assert kube.placements() == {}

    kube.create(node("c", gpus=8))
    eventually(lambda: sorted(kube.placements().values()) == ["a", "b", "c"])
    eventually(lambda: kube.get("PodGroup", "train")["status"]["phase"] == "Running")

    def written():
        return daemon.status["position"], versions(kube)

    eventually(lambda: settled(written))
    assert settled(written, seconds=3)
    assert daemon.stop() == 0
    assert replayed(nats_server.address())["sessions"] >= 2
    log = stored(nats_server.address())
    assert b"train-2" in log
    assert secret.encode() not in log


def test_a_queue_reclaims_its_share(kube, start, tmp_path):
    (tmp_path / "conf").write_text(RECLAIMING)
    preemptable = {"volcano.sh/preemptable": "true"}
    borrowers = [pod(f"borrower-{index}", group="borrower", cpu=2, annotations=preemptable) for index in range(2)]
    kube.create(node("a", cpu=4), queue("first"), queue("second"), group("borrower", queue="first"), *borrowers)
    daemon = start("--scheduler-conf", "conf")
    eventually(lambda: len(kube.placements()) == 2)
    kube.set_phase("Running", "borrower-0", "borrower-1")

    kube.create(*gang("owner", pods=1, cpu=2, queue="second"))
    [victim] = eventually(lambda: [each for each in kube.list("Pod") if "deletionTimestamp" in each["metadata"]])
    assert condition(victim, "DisruptionTarget")["reason"] == "PreemptionByScheduler"
    assert "owner-0" not in kube.placements()

    kube.reap()
    eventually(lambda: "owner-0" in kube.placements())
    assert len(kube.placements()) == 2
    assert daemon.metric("volcano_eviction_transactions_total", action="reclaim") == 1
    assert daemon.stop() == 0
    replayed(tmp_path / "tephra.db")


def test_a_shadow_needs_only_to_read_and_leaves_no_trace(control_plane, kube, tmp_path):
    kube.create(*role("limited", needed_permissions(shadow=True)), node("a"), *gang("train", pods=2))
    before = versions(kube)
    flags = ("--kubeconfig", control_plane.kubeconfig_for("limited"), "--shadow", "--leader-elect")
    with Daemon(tmp_path, *flags) as daemon:
        eventually(lambda: daemon.metric("tephra_commands_total", type="bind") == 2)
        assert daemon.status["role"] == "shadow"
        assert not [sample.name for sample in daemon.samples() if sample.name.startswith("volcano_")]
        assert daemon.stop() == 0
    assert versions(kube) == before
    assert replayed(tmp_path / "tephra.db")["sessions"] == 1


def test_no_credential_is_ever_shown(control_plane, kube, tmp_path):
    require("nats-server")
    password, token = "nats-password-1234", "page-token-5678"
    kube.create(node("a"), *gang("train", pods=1))
    with NatsServer(tmp_path / "nats", f'authorization {{ user: tephra, password: "{password}" }}') as nats:
        address = nats.address().replace("://", f"://tephra:{password}@")
        flags = ("--kubeconfig", control_plane.kubeconfig, "--log", address, "-v=9")
        with Daemon(tmp_path, *flags, environment={"TEPHRA_TOKEN": token}) as daemon:
            eventually(kube.placements)
            shown = stored(address).decode()
            nats.kill()
            daemon.wait_for("out of reach")
            for path in ("/readyz", "/statusz", "/metrics"):
                shown += daemon.get(path, {"Authorization": f"Bearer {token}"})[1]
            assert daemon.stop() == 0
            shown += daemon.output
    refused = run_tephra("run", *flags, cwd=tmp_path)
    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)
    assert nats.address() in refused.stderr
    for secret in (password, token, control_plane.token):
        assert secret not in shown + refused.stderr


def test_it_rides_out_a_late_crd_and_a_restart_of_the_api_server(tmp_path):
    require(*PROGRAMS)
    election = (
        "--leader-elect-lease-duration=4s",
        "--leader-elect-renew-deadline=3s",
        "--leader-elect-retry-period=1s",
    )
    with ControlPlane(tmp_path / "plane", crds=False) as plane, Kube(plane) as kube:
        flags = ("--kubeconfig", plane.kubeconfig, "--leader-elect", "--leader-elect-resource-namespace=default")
        with Daemon(tmp_path, *flags, *election) as daemon:
            kube.create(node("a", cpu=4), pod("alone"))
            eventually(lambda: "alone" in kube.placements())

            plane.install_crds()
            eventually(lambda: kube.get("Queue", "default"))
            kube.create(*gang("first", pods=2))
            eventually(lambda: len(kube.placements()) == 3)

            plane.stop_api_server()
            daemon.wait_for("no longer leading")
            assert daemon.get("/healthz")[0] == 200
            refused = run_tephra("run", "--kubeconfig", plane.kubeconfig, cwd=tmp_path)
            assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)
            assert plane.url in refused.stderr

            plane.restart_api_server()
            kube.create(*gang("second", pods=1))
            eventually(lambda: "second-0" in kube.placements(), timeout=60)
            assert daemon.stop() == 0
    replayed(tmp_path / "tephra.db")


def preflight(kubeconfig, *flags):
    done = run_tephra("preflight", "--kubeconfig", kubeconfig, "--output", "json", *flags)
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["ok"] else 1)
    return [(each["check"], each["detail"]) for each in report["checks"] if each["result"] == "failed"]


def test_preflight_names_what_stands_in_the_way(control_plane, kube, start, tmp_path):
    assert preflight(control_plane.kubeconfig) == []

    allowed = [each for each in needed_permissions(lease_namespace=kube.namespace) if each.resource != "pods/binding"]
    volcano = pod("volcano-scheduler", schedulerName="default-scheduler")
    volcano["spec"]["containers"][0]["image"] = "volcanosh/vc-scheduler:v1.13.0"
    gated = pod("gated", annotations={QUEUE_GATE: "true"}, schedulingGates=[{"name": QUEUE_GATE}])
    kube.create(*role("limited", allowed), volcano, gated)
    (tmp_path / "conf").write_text("actions: allocate\ntiers:\n- plugins: [{name: numa-aware}]\n")
    election = ("--leader-elect", "--leader-elect-resource-namespace", kube.namespace)
    start(*election).wait_for("leading")

    limited = control_plane.kubeconfig_for("limited")
    failures = preflight(limited, *election, "--scheduler-conf", tmp_path / "conf")
    expected = [
        ("configuration", "numa-aware"),
        ("permissions", "create pods/binding"),
        ("pods", kube.key("gated")),
        ("other schedulers", "holds the lease"),
        ("other schedulers", kube.key("volcano-scheduler")),
    ]
    assert len(failures) == len(expected), failures
    for (check, detail), (expected_check, words) in zip(failures, expected, strict=True):
        assert check == expected_check
        assert words in detail
    assert preflight(limited, "--shadow", "--allow-unsupported") == []
