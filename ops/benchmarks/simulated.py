"""Works for `tephra simulate` and `tephra replay`. The CPU is that of the whole command, fake cluster included."""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from tephra.daemon.config import DEFAULT_POLICY, write_policy
from tests.support import kube

from .client import Manifest
from .clusters import GANG
from .results import Result, Setting, Spoilt, progress
from .usage import Usage, run_tephra

CPU, PEAK, STEADY = "CPU seconds", "peak MiB", "CPU ms for each job that ends"
NET = "CPU seconds less start-up"
_EVICTING = replace(DEFAULT_POLICY, actions=("enqueue", "allocate", "preempt", "reclaim", "backfill"))


class Simulation(NamedTuple):
    usage: Usage
    commands: Counter[str]
    log: Path

    def figures(self) -> dict[str, float]:
        pods = self.commands["bind"]
        return {"pods bound": pods, **_figures(self.usage), "pods a CPU second": pods / self.usage.cpu}


class _Command(msgspec.Struct):
    type: str


class _Report(msgspec.Struct):
    commands: list[_Command]


def simulate(setting: Setting) -> Result:
    """Simulate 3,000 Jobs of 50 pods on 5,000 nodes with a log, and a tenth of that."""
    result = Result("All Jobs arrive at once, fit, and run on")
    start_up = _simulate(setting, [_nodes(1)]).usage.cpu
    for name, nodes, jobs in (("a tenth", 500, 300), ("whole", 5000, 3000)):
        played = _fill(setting, nodes, jobs)
        result.runs[name] = played.figures() | {NET: played.usage.cpu - start_up}
    for figure in (CPU, NET):
        result.compare(figure, "whole", "a tenth")
    return result


def replay(setting: Setting) -> Result:
    """Replay the log of that simulation, and of a full cluster with 1,000 jobs waiting."""
    result = Result("Each log is written by simulate, then replayed")
    runs = {
        "fill": lambda: _fill(setting, 5000, 3000),
        "turnover": lambda: _simulate(setting, _full_cluster(setting, 1000), f"--until={_horizons(setting)[1]}"),
    }
    for name, play in runs.items():
        played = play()
        result.runs[f"simulate {name}"] = _figures(played.usage)
        result.runs[f"replay {name}"] = _figures(_replay(played.log))
        result.compare(CPU, f"replay {name}", f"simulate {name}")
    return result


def waiting(setting: Setting) -> Result:
    """A full cluster where one job ends each second, with 10,000 jobs waiting and with 1,000."""
    result = Result(_turnover_title(setting))
    result.runs["few waiting"] = _turnover(setting, 1000)
    result.runs["many waiting"] = _turnover(setting, 10_000)
    for figure in (STEADY, CPU):
        result.compare(figure, "many waiting", "few waiting")
    return result


def evicting(setting: Setting) -> Result:
    """The same with 10,000 waiting, preempt and reclaim on and 200 queues, and without them."""
    result = Result(_turnover_title(setting))
    conf = setting.folder / "evicting.conf"
    conf.write_text(write_policy(_EVICTING))
    queues = setting.scaled(200, 2)
    result.runs["plain"] = _turnover(setting, 10_000)
    result.runs["queues"] = _turnover(setting, 10_000, queues)
    result.runs["queues and evictions"] = _turnover(setting, 10_000, queues, f"--scheduler-conf={conf}")
    for figure in (STEADY, CPU):
        for peer in ("plain", "queues"):
            result.compare(figure, "queues and evictions", peer)
    return result


def simulate_shapes(setting: Setting) -> Result:
    """Simulate 20,000 single pods on 5,000 nodes, all different and all alike."""
    count = setting.scaled(20_000)
    result = Result("Each pod is a job of its own")
    for name, memory in (("alike", "1Gi"), ("distinct", "$(i)1k")):
        pods = kube.pod("pod", memory=memory, annotations=_directions(replicas=count))
        result.runs[name] = _simulate(setting, [_nodes(setting.scaled(5000)), pods], binds=count).figures()
    result.compare(CPU, "distinct", "alike")
    return result


def log_size(setting: Setting) -> Result:
    """The bytes of SQLite log for each pod, over its whole life."""
    result = Result("Each pod is created, bound, runs, ends and is deleted")
    for name, size in ((f"gangs of {GANG}", GANG), ("single pods", 1)):
        played = _come_and_go(setting, setting.scaled(10_000 // size), size)
        pods = played.commands["bind"]
        result.runs[name] = {"pods": pods, "log bytes a pod": played.log.stat().st_size / pods}
    return result


def memory(setting: Setting) -> Result:
    """Peak memory over 500,000 pods that come and go, and over a tenth of them."""
    result = Result("replay holds only the scheduler's state; simulate also keeps every pod for its report")
    for name, jobs in (("a tenth", 1000), ("whole", 10_000)):
        played = _come_and_go(setting, setting.scaled(jobs), GANG)
        result.runs[name] = {
            "pods": played.commands["bind"],
            f"{PEAK} of replay": _replay(played.log).peak_mib,
            f"{PEAK} of simulate": played.usage.peak_mib,
        }
    for command in ("replay", "simulate"):
        result.compare(f"{PEAK} of {command}", "whole", "a tenth")
    return result


def _fill(setting: Setting, nodes: int, jobs: int) -> Simulation:
    jobs = setting.scaled(jobs)
    manifests = [_nodes(setting.scaled(nodes, jobs)), _job("job", GANG, {"cpu": "1"}, replicas=jobs)]
    return _simulate(setting, manifests, binds=jobs * GANG)


def _come_and_go(setting: Setting, jobs: int, size: int) -> Simulation:
    """Ten jobs come each second, and each stays for ten seconds."""
    stream = _job("job", size, {"cpu": "1"}, replicas=jobs, every="0.1s", runtime="10s")
    return _simulate(setting, [_nodes(100), stream], binds=jobs * size)


def _horizons(setting: Setting) -> tuple[int, int]:
    """In seconds. At full scale the later one is past the 15 minutes after which jobs reserve room."""
    early = setting.scaled(100)
    return early, early + setting.scaled(1000, 10)


def _turnover_title(setting: Setting) -> str:
    early, late = _horizons(setting)
    return f"{setting.scaled(1000)} full nodes for {late} s; the cost of a job is that of the time after {early} s"


def _turnover(setting: Setting, backlog: int, queues: int = 1, *flags: str) -> dict[str, float]:
    """Two runs that differ only in length, so that their difference leaves out the start."""
    early, late = _horizons(setting)
    manifests = _full_cluster(setting, backlog, queues)
    short, long = (_simulate(setting, manifests, f"--until={until}", *flags) for until in (early, late))
    return {
        "jobs waiting": setting.scaled(backlog),
        STEADY: 1000 * (long.usage.cpu - short.usage.cpu) / (late - early),
        "pods bound in that time": long.commands["bind"] - short.commands["bind"],
        "evictions": long.commands["evict"],
        **_figures(long.usage),
    }


def _full_cluster(setting: Setting, backlog: int, queues: int = 1) -> list[Manifest]:
    """Each job takes a node's worth of GPUs. One more arrives for each that ends, so the backlog stays as deep."""
    nodes, backlog = setting.scaled(1000), setting.scaled(backlog)
    plan = [(0, 1 + number) for number in range(nodes)] + [(0.5, nodes)] * backlog
    plan += [(second, nodes) for second in range(1, _horizons(setting)[1])]
    asks = {"cpu": "16", "nvidia.com/gpu": "4"}
    return [
        _nodes(nodes),
        *(kube.queue(f"queue-{number}") for number in range(queues)),
        *(
            _job(f"job-{number}", 2, asks, f"queue-{number % queues}", at=at, runtime=runtime)
            for number, (at, runtime) in enumerate(plan)
        ),
    ]


def _directions(**directions: object) -> dict[str, str]:
    return {f"sim.tephra/{name}": str(value) for name, value in directions.items()}


def _nodes(count: int) -> Manifest:
    room = {"cpu": "64", "memory": "256Gi", "nvidia.com/gpu": "8"}
    return kube.manifest("Node", "node", annotations=_directions(replicas=count), status={"allocatable": room})


def _job(name: str, size: int, asks: dict[str, str], queue: str = "default", **directions: object) -> Manifest:
    amounts = {"memory": "2Gi", **asks}
    container = {"name": "main", "image": "busybox", "resources": {"requests": amounts, "limits": amounts}}
    task = {"name": "worker", "replicas": size, "template": {"spec": {"containers": [container]}}}
    return {
        "apiVersion": "batch.volcano.sh/v1alpha1",
        "kind": "Job",
        "metadata": {"name": name, "annotations": _directions(**directions)},
        "spec": {"queue": queue, "ttlSecondsAfterFinished": 0, "tasks": [task]},
    }


def _simulate(setting: Setting, manifests: Iterable[Manifest], *flags: str, binds: int = 0) -> Simulation:
    """With `binds`, the run counts only if it bound that many pods."""
    scenario, log, report = (setting.folder / name for name in ("scenario.json", "run.db", "report.json"))
    scenario.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": list(manifests)}))
    log.unlink(missing_ok=True)
    progress(" ".join(["simulate", *flags]))
    usage = run_tephra("simulate", scenario, f"--log={log}", "--output=json", *flags, output=report)
    commands = Counter(each.type for each in msgspec.json.decode(report.read_bytes(), type=_Report).commands)
    if binds and commands["bind"] != binds:
        raise Spoilt(f"the simulation bound {commands['bind']:,} pods, not {binds:,}")
    return Simulation(usage, commands, log)


def _replay(log: Path) -> Usage:
    progress("replay")
    return run_tephra("replay", log, output=log.with_name("replay.txt"))


def _figures(usage: Usage) -> dict[str, float]:
    return {CPU: usage.cpu, PEAK: usage.peak_mib}
