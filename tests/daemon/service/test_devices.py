"""DRA by the real process, on a real API server with the real claim controller."""

import asyncio
import json
from math import inf

import pytest

from tephra.adapters.kubernetes import needed_permissions
from tests.support.daemon import Daemon, replayed, run_tephra
from tests.support.devices import (
    DRIVER,
    device_class,
    devices_of,
    from_template,
    request,
    resource_slice,
    template,
)
from tests.support.kube import condition, eventually, gang, node, role
from tests.support.kube_proxy import Proxy

SECRET = "hunter2-in-the-parameters"
CONFIG = [{"opaque": {"driver": DRIVER, "parameters": {"token": SECRET}}}]


def allocated(kube):
    return sorted(each for claim in kube.list("ResourceClaim") for each in devices_of(claim))


async def until(check):
    return await asyncio.to_thread(eventually, check)


def test_a_gang_gets_its_devices_and_gives_them_back(kube, start, control_plane, tmp_path):
    kube.create(node("a"), node("b"), resource_slice("a", 2), resource_slice("b", 2), device_class(config=CONFIG))
    kube.create(template("two", request(count=2), config=CONFIG), *gang("first", pods=2, **from_template("two")))
    daemon = start()
    eventually(lambda: sorted(kube.placements().values()) == ["a", "b"])
    assert allocated(kube) == ["a/gpu-0", "a/gpu-1", "b/gpu-0", "b/gpu-1"]
    for claim in kube.list("ResourceClaim"):
        (consumer,), allocation = claim["status"]["reservedFor"], claim["status"]["allocation"]
        assert claim["metadata"]["finalizers"] == ["resource.kubernetes.io/delete-protection"]
        assert [each["source"] for each in allocation["devices"]["config"]] == ["FromClass", "FromClaim"]
        (term,) = allocation["nodeSelector"]["nodeSelectorTerms"]
        assert term["matchFields"][0]["values"] == [kube.placements()[consumer["name"]]]

    kube.create(*gang("second", pods=2, **from_template("two")))
    eventually(lambda: DRIVER in (condition(kube.get("Pod", "second-0"), "PodScheduled") or {}).get("message", ""))
    (tmp_path / "cluster.yaml").write_text(run_tephra("snapshot", "--kubeconfig", control_plane.kubeconfig).stdout)
    report = json.loads(run_tephra("simulate", tmp_path / "cluster.yaml", "--until=5s", "--output=json").stdout)
    assert report["queues"]["default"]["allocated"][f"deviceclass/{DRIVER}"] == 4
    assert report["pods"][kube.key("second-0")]["phase"] == "Pending"

    kube.set_phase("Succeeded", "first-0", "first-1")
    eventually(lambda: len(kube.placements()) == 4)
    kube.set_phase("Succeeded", "second-0", "second-1")
    eventually(lambda: kube.list("ResourceClaim") == [])
    assert daemon.stop() == 0
    assert replayed(tmp_path / "tephra.db")["sessions"] >= 4
    assert not any(SECRET.encode() in path.read_bytes() for path in tmp_path.glob("tephra.db*"))


@pytest.mark.parametrize(
    ("last_request", "keeps_log"),
    [(r"PUT .*/resourceclaims/.*/status", True), (r"POST .*/binding", True), (r"POST .*/binding", False)],
)
async def test_a_daemon_that_is_killed_before_the_bind_finishes_the_job(
    kube, start, control_plane, tmp_path, last_request, keeps_log
):
    kube.create(node("a"), resource_slice("a", 2), device_class(), template("one"))
    kube.create(*gang("train", pods=2, **from_template("one")))
    async with Proxy(control_plane) as proxy:
        stopped = proxy.fail(last_request, status=429, times=inf)
        daemon = await asyncio.to_thread(start, "--master", proxy.url)
        await until(lambda: stopped.hits >= 2)
        daemon.kill()
    assert (kube.placements(), len(allocated(kube))) == ({}, 2 * ("binding" in last_request))

    log = "tephra.db" if keeps_log else "new.db"
    daemon = start("--log", log)
    eventually(lambda: len(kube.placements()) == 2)
    assert allocated(kube) == ["a/gpu-0", "a/gpu-1"]
    assert daemon.stop() == 0
    assert replayed(tmp_path / log)["sessions"]


async def test_a_gang_gives_all_its_devices_back_if_one_claim_is_refused(kube, start, control_plane):
    kube.create(node("a"), resource_slice("a", 2), device_class(), template("one"))
    kube.create(*gang("train", pods=2, **from_template("one")))
    async with Proxy(control_plane) as proxy:
        proxy.fail(r"PUT .*/resourceclaims/train-1.*/status", status=403, times=inf)
        await asyncio.to_thread(start, "--master", proxy.url)
        await until(lambda: len(proxy.seen(r"PUT .*/resourceclaims/train-0.*/status")) == 2 and not allocated(kube))
    assert kube.placements() == {}


def test_a_role_without_rights_to_devices_schedules_all_else(kube, control_plane, tmp_path):
    rights = [each for each in needed_permissions() if not each.optional_kind]
    kube.create(*role("limited", rights), node("a"), resource_slice("a"), device_class(), template("one"))
    kube.create(*gang("plain", pods=1), *gang("claiming", pods=1, **from_template("one")))
    kubeconfig = control_plane.kubeconfig_for("limited")
    with Daemon(tmp_path, "--kubeconfig", kubeconfig) as daemon:
        eventually(lambda: "DRA" in (condition(kube.get("Pod", "claiming-0"), "PodScheduled") or {}).get("message", ""))
        eventually(lambda: daemon.ready and kube.placements() == {"plain-0": "a"})
    checked = run_tephra("preflight", "--kubeconfig", kubeconfig)
    assert checked.returncode == 1
    assert "resourceslices cannot be listed" in " ".join(checked.stdout.split())
