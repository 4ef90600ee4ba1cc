"""`tephra shadow-report`, beside a scheduler played by hand and beside the real kube-scheduler."""

import json
from contextlib import contextmanager

import pytest

from tephra.adapters.kubernetes import needed_permissions
from tephra.events.commands import Admit, Bind, Evict
from tephra.events.policy import Flags
from tests.support import kube as real
from tests.support.cli import tephra
from tests.support.daemon import Daemon
from tests.support.kube import Kube, eventually
from tests.support.programs import require
from tests.support.recordings import record
from tests.support.servers import Process
from tests.support.world import World, config, gang, job, node, pod, priority_class


class Beside(World):
    """A shadow's world, in which the test is the other scheduler."""

    def __init__(self, *manifests):
        super().__init__(*manifests, flags=Flags(shadow=True))
        self.run("1s")

    def admit(self, name):
        group = self.job(name).group
        self._do(Admit(uid=group.uid, job=group.key))

    def bind(self, name, on="a"):
        self._do(Bind(node=on, **self._pod(name)))

    def evict(self, name):
        self._do(Evict(node="", action="", rule="", **self._pod(name)))

    async def shadow_report(self, folder):
        await self.save(folder / "shadow.db")
        return report_on(folder / "shadow.db")

    def _pod(self, name):
        return {"pod": f"default/{name}", "uid": self.cache.objects["pod"][f"default/{name}"].uid}

    def _do(self, command):
        assert self.cluster.world.requests.execute(command).result == "done"
        self.run("1s")


def report_on(log, *flags):
    done = tephra("shadow-report", log, *flags, "--output", "json")
    assert done.status == 0, done.err
    return done.json


def differences(report):
    return {(each["kind"], each["job"].partition("/")[2]): each for each in report["differences"]}


async def test_like_decisions_agree(tmp_path):
    world = Beside(node("a"), node("b"), job("train", pods=2, cpu=8))
    world.admit("train")
    world.bind("train-main-0", on="a")
    world.bind("train-main-1", on="b")

    report = await world.shadow_report(tmp_path)
    assert report["agreed"] == {"admit": 1, "bind": 2, "sameNode": 2, "evict": 0}
    assert report["differences"] == []


async def test_a_job_that_the_other_scheduler_left_waiting(tmp_path):
    world = Beside(node("a"), pod("small"))
    world.run_to("1m")
    world.admit("small")
    world.bind("small")

    found = differences(await world.shadow_report(tmp_path))
    assert {kind: (each["at"], each["followedAt"]) for (kind, _), each in found.items()} == {
        "would-admit": (0, 60),
        "would-start": (0, 61),
    }
    text = tephra("shadow-report", tmp_path / "shadow.db").out
    assert "would have started 1 pod of 1 job sooner" in text and "1m1s later" in text
    assert report_on(tmp_path / "shadow.db", "--tolerance", "2m")["differences"] == []


async def test_room_that_the_shadow_promised_twice_is_no_difference(tmp_path):
    world = Beside(node("a"), gang("first", pods=1, cpu=8), gang("second", pods=1, cpu=8, at="1s"))
    assert len(world.issued("bind")) == 2
    world.admit("first")
    world.bind("first-0")
    world.admit("second")
    world.run("1m")

    assert (await world.shadow_report(tmp_path))["differences"] == []


async def test_a_job_that_tephra_would_not_have_admitted(tmp_path):
    world = Beside(node("a"), job("huge", cpu=64))
    world.admit("huge")

    [found] = (await world.shadow_report(tmp_path))["differences"]
    assert (found["kind"], found["job"], found["at"]) == ("would-not-admit", "default/huge", 1)
    assert "cpu" in found["reason"]


async def test_a_scheduler_that_knows_no_gangs_and_no_admission(tmp_path):
    group, first, second = gang("train", pods=2, cpu=8)
    world = Beside(node("a"), group, first)
    world.bind("train-0")
    world.add(second)
    world.run("1m")

    [found] = (await world.shadow_report(tmp_path))["differences"]
    assert (found["kind"], found["pods"], found["cause"]) == ("would-wait", ["default/train-0"], "missing-pods")


async def test_evictions_on_either_side(tmp_path):
    preempting = config("enqueue, allocate, preempt", ["priority"], ["gang", "predicates"])
    world = Beside(preempting, node("a"), priority_class("urgent", 100), job("low", cpu=8), job("idle", cpu=0))
    for name in ("low", "idle"):
        world.admit(name)
        world.bind(f"{name}-main-0")
    world.evict("idle-main-0")
    world.add(pod("urgent", cpu=8, priorityClassName="urgent"))
    world.run("1m")

    found = differences(await world.shadow_report(tmp_path))
    assert found["would-evict", "low"]["pods"] == ["default/low-main-0"]
    assert "default/urgent" in found["would-evict", "low"]["reason"]
    assert found["would-not-evict", "idle"]["at"] == 5


async def test_it_says_so_when_no_pod_was_the_shadows(tmp_path):
    await Beside(node("a"), pod("web", schedulerName="default-scheduler")).shadow_report(tmp_path)
    assert "`--scheduler-name default-scheduler`" in tephra("shadow-report", tmp_path / "shadow.db").out


def test_a_leaders_log_is_refused(tmp_path):
    done = tephra("shadow-report", record(tmp_path, node("a"), pod("p")))
    assert done.status == 2
    assert "no shadow wrote this log" in done.err


@contextmanager
def kube_scheduler(control_plane, folder):
    flags = [f"--kubeconfig={control_plane.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
    process = Process("kube-scheduler", flags, folder)
    process.start()
    try:
        yield
    finally:
        process.kill()


@pytest.fixture
def kube(control_plane):
    require("kube-scheduler")
    with Kube(control_plane) as client:
        yield client


def written_by_tephra(control_plane, kube):
    """The server notes who wrote each field. The role allows no write, and a refused one would be logged."""
    leases = json.loads(control_plane.get("/apis/coordination.k8s.io/v1/leases"))["items"]
    objects = [*leases, *(each for kind in ("Pod", "PodGroup", "Node", "Event") for each in kube.list(kind))]
    return [each for each in objects if "tephra" in json.dumps(each).lower()]


def test_beside_the_real_kube_scheduler(control_plane, kube, tmp_path):
    permissions = needed_permissions(shadow=True)
    assert {permission.verb for permission in permissions} <= {"get", "list", "watch"}
    theirs = {"schedulerName": "default-scheduler"}
    kube.create(*real.role("limited", permissions), real.node("a", gpus=8), real.queue("default"))
    kube.create(real.pod("web", **theirs), *real.gang("train", pods=2, gpus=8, **theirs))
    earlier = written_by_tephra(control_plane, kube)
    flags = ("--kubeconfig", control_plane.kubeconfig_for("limited"), "--shadow", "--leader-elect")
    log, name = tmp_path / "tephra.db", kube.key

    with Daemon(tmp_path, *flags, "--scheduler-name", "default-scheduler") as daemon:
        eventually(lambda: daemon.ready)
        with kube_scheduler(control_plane, tmp_path):
            eventually(lambda: len(kube.placements()) == 2)
        eventually(lambda: tephra("events", log, "-o", "json").out.count('"node":"a"') >= 2)
        kube.set_phase("Succeeded", "web")
        eventually(lambda: "Succeeded" in tephra("events", log, "-o", "json").out)
        assert daemon.stop() == 0
        assert "forbidden" not in daemon.output.lower()

    assert written_by_tephra(control_plane, kube) == earlier
    assert kube.get("PodGroup", "train")["status"]["phase"] == "Pending"
    assert tephra("replay", log, "--output", "json").json["diverged"] == 0

    report = report_on(log, "--tolerance", "10m")
    half_a_gang = differences(report)["would-wait", "train"]
    assert len(half_a_gang["pods"]) == 1
    assert "nvidia.com/gpu" in half_a_gang["reason"]
    assert (report["agreed"]["bind"], report["unjudged"]["noGroup"]) == (1, 0)

    result = tephra("whatif", log, "--output", "json").json
    placed = [{pod for pod, entry in result[run]["pods"].items() if entry["node"]} for run in ("recorded", "whatif")]
    assert placed == [{name("web"), *half_a_gang["pods"]}, {name("web")}]
    assert result["whatif"]["pods"][name("web")]["phase"] == "Succeeded"
    assert not result["fidelity"]["exact"]

    assert "nvidia.com/gpu" in tephra("explain", log, f"job/{name('train')}", "--output", "json").json["reason"]
    assert tephra("export", log, tmp_path / "public.db", "--anonymize").status == 0
    assert kube.namespace.encode() not in (tmp_path / "public.db").read_bytes()
