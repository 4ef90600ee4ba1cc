"""The busy cluster on a real API server, as a simulation of it stands after its warm-up.

No kubelet, provisioner or Job controller runs. So an evicted pod is gone at once and does not come back, no claim gets
a new volume, and a Job that is admitted makes no pods.
"""

import asyncio
import json
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tephra.adapters.fake import parse_scenario
from tephra.adapters.manifests import to_manifest
from tephra.daemon.config import read_policy
from tephra.daemon.simulate import Simulation
from tephra.events.quantity import parse_amount
from tests.support import kube
from tests.support.control_plane import ControlPlane

from . import client
from .busy import WARM_UP, busy_size
from .busy_scenario import CONFIGURATION, GPU, Size, Workload
from .client import Manifest
from .live import MEDIAN, PEAK, latencies
from .results import Result, Setting, Spoilt
from .schedulers import ON_SQLITE, RELEASE, Scheduler, scheduling
from .stage import Stage, staged
from .usage import TEPHRA, falls_quiet, mebibytes

CPU = "CPU seconds for each round"
_GROUP, _SPARE = "scheduling.k8s.io/group-name", "spare"
_TAINT = {"key": _SPARE, "effect": "NoSchedule"}
_AFTER_THE_END = 0.3
_PATIENCE = 30
"""The most seconds that a scheduler gets to fall quiet, after its start and after each round."""
_KINDS = ("Namespace", "PriorityClass", "StorageClass", "Queue", "Node")
_KINDS_WITH_STATUS = ("PersistentVolume", "PersistentVolumeClaim", "Pod")


@dataclass(frozen=True)
class BusyCluster:
    """It has one more node, which is empty and which only the newcomers tolerate."""

    size: Size

    def __str__(self) -> str:
        return str(self.size)

    def load(self, plane: ControlPlane) -> None:
        text = json.dumps({"apiVersion": "v1", "kind": "List", "items": list(Workload(self.size).manifests())})
        scenario = parse_scenario(text, "busy.json", lambda *source: read_policy(*source).policy)
        simulation = Simulation(scenario.workload, scenario.policy)
        asyncio.run(simulation.play(1000 * WARM_UP))
        manifests = [to_manifest(each) for table in simulation.cache.objects.values() for each in table.values()]
        manifests = [_creatable(each) for each in manifests if "deletionTimestamp" not in each["metadata"]]
        manifests.append(kube.node(_SPARE, cpu=64, labels={"pool": _SPARE}, taints=[_TAINT]))
        manifests.append(kube.queue(_SPARE, parent="root", deserved={"cpu": "1"}))
        for kind in (*_KINDS, "PodGroup", *_KINDS_WITH_STATUS):
            present = {each["metadata"]["name"] for each in client.listed(plane, kind)}
            new = [each for each in manifests if each["kind"] == kind and each["metadata"]["name"] not in present]
            client.create(plane, new)
            if kind in _KINDS_WITH_STATUS:
                client.set_statuses(plane, (each for each in new if "status" in each))


def busy_live(setting: Setting) -> Result:
    """That cluster on a real API server: a new pod for a free node, 0.3 s after a job has ended."""
    cluster, rounds = BusyCluster(busy_size(setting)), setting.scaled(5, 2)
    result = Result(f"{cluster}; in each of {rounds} rounds a job ends and a pod arrives")
    conf = setting.folder / "busy.conf"
    conf.write_text(CONFIGURATION)
    for name in (name for name in setting.contenders if name in (ON_SQLITE, RELEASE)):
        with staged(cluster, setting.folder, name) as stage:
            with scheduling(name, stage, setting, f"--scheduler-conf={conf}") as scheduler:
                result.runs[name] = _rounds(stage, scheduler, rounds, tail=setting.scaled(_PATIENCE))
            result.faults += [f"{name}: {fault}" for fault in _overbooked(stage)]
        if name == ON_SQLITE:
            result.runs[name]["sessions replayed"] = _replay(stage.folder / "tephra.db")
            if not result.runs[name]["waiting pods bound"]:
                result.faults.append(f"{name}: no waiting pod took the place of the jobs that ended")
    for figure in (MEDIAN, CPU):
        result.compare(figure, RELEASE, ON_SQLITE)
    return result


def _rounds(stage: Stage, scheduler: Scheduler, rounds: int, tail: int) -> dict[str, float]:
    """The first pod only shows that start-up is over. The CPU of the `tail` seconds counts, as work may be put off."""
    first, *newcomers = (f"new-{number}" for number in range(rounds + 1))
    _arrive(stage, scheduler, first)
    before, bound_before = scheduler.cpu(), len(stage.times()[1])
    for name in newcomers:
        group, pods = _largest_running_job(stage)
        client.remove(stage, [*pods, group])
        time.sleep(_AFTER_THE_END)
        _arrive(stage, scheduler, name)
    time.sleep(tail)
    scheduler.check()
    return latencies(stage, newcomers) | {
        CPU: (scheduler.cpu() - before) / rounds,
        "waiting pods bound": len(stage.times()[1]) - bound_before - rounds,
        PEAK: mebibytes(scheduler.pid, "VmHWM"),
    }


def _arrive(stage: Stage, scheduler: Scheduler, name: str) -> None:
    pod = kube.pod(name, group=name, nodeSelector={"pool": _SPARE}, tolerations=[_TAINT])
    client.create(stage, [kube.group(name, queue=_SPARE), pod], in_flight=1)
    stage.wait_for_pod(name, scheduler.check)
    falls_quiet(scheduler.pid, patience=_PATIENCE)


def _largest_running_job(stage: Stage) -> tuple[Manifest, list[Manifest]]:
    """Its group and its pods. It frees the most, so the backlog has something to do."""
    pods: dict[str, list[Manifest]] = {}
    for pod in client.listed(stage, "Pod", ""):
        pods.setdefault(pod["metadata"]["annotations"][_GROUP], []).append(pod)
    running = (name for name, members in pods.items() if all(pod["status"]["phase"] == "Running" for pod in members))
    name = max(running, key=lambda name: (sum(_requests(pod)["cpu"] for pod in pods[name]), name))
    (group,) = (each for each in client.listed(stage, "PodGroup", "") if each["metadata"]["name"] == name)
    return group, pods[name]


def _creatable(manifest: Manifest) -> Manifest:
    """Leave out what the server assigns, and add what it insists on."""
    metadata, spec = manifest["metadata"], manifest.get("spec", {})
    for field in ("uid", "creationTimestamp", "ownerReferences"):
        metadata.pop(field, None)
    spec.get("claimRef", {}).pop("uid", None)
    if manifest["kind"] == "Pod":
        spec["terminationGracePeriodSeconds"] = 0
        for resources in (container["resources"] for container in spec["containers"]):
            resources["limits"] = {name: amount for name, amount in resources["requests"].items() if name == GPU}
        for volume in spec.get("volumes", ()):
            del volume["ephemeral"]
            volume["persistentVolumeClaim"] = {"claimName": f"{metadata['name']}-{volume['name']}"}
    return manifest


def _amounts(written: dict[str, str]) -> Counter[str]:
    return Counter({name: parse_amount(name, amount) for name, amount in written.items()})


def _requests(pod: Manifest) -> Counter[str]:
    return sum((_amounts(each["resources"]["requests"]) for each in pod["spec"]["containers"]), Counter())


def _overbooked(stage: Stage) -> Iterator[str]:
    """Judged from what the API server lists."""
    free = {node["metadata"]["name"]: _amounts(node["status"]["allocatable"]) for node in client.listed(stage, "Node")}
    for pod in client.listed(stage, "Pod", ""):
        if node := pod["spec"].get("nodeName"):
            free[node].subtract(_requests(pod))
    return (f"{node} is overbooked" for node, left in free.items() if min(left.values()) < 0)


def _replay(log: Path) -> int:
    """The number of sessions, if each comes out as recorded."""
    done = subprocess.run([*TEPHRA, "replay", log, "--output=json"], capture_output=True, text=True, check=False)
    if done.returncode:
        raise Spoilt(f"the log does not replay:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return json.loads(done.stdout)["sessions"]
