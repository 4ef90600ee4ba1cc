"""Works on a real etcd and kube-apiserver."""

import statistics
import time
from collections.abc import Collection
from dataclasses import replace

from tests.support import kube

from . import client
from .clusters import GANG, Cluster, Member
from .results import Result, Setting
from .schedulers import BARE, ON_JETSTREAM, ON_SQLITE, PEER, RELEASE, Scheduler, scheduling
from .stage import Stage, staged
from .usage import mebibytes

RATE, START_TO_END, CPU = "pods a second", "seconds from start to last bind", "CPU seconds in all"
FIRST_BIND, MEDIAN, PEAK = "seconds from start to first bind", "median ms from created to bound", "peak MiB"
_BETWEEN_ARRIVALS = 0.25
_CHURN_ROUNDS = 10


def backlog(setting: Setting) -> Result:
    """Drain 5,000 pods onto 1,000 nodes."""
    return _drain(setting, Cluster(setting.scaled(1000, 5), setting.scaled(100)))


def anti_affinity(setting: Setting) -> Result:
    """Drain 10,000 pods onto 5,000 nodes, no two of a gang on one node."""
    return _drain(setting, Cluster(setting.scaled(5000, GANG), setting.scaled(200), apart=True))


def shapes(setting: Setting) -> Result:
    """Drain 5,000 pods that all differ in their requests onto 1,000 nodes."""
    return _drain(setting, Cluster(setting.scaled(1000, 5), setting.scaled(100), distinct=True))


def devices(setting: Setting) -> Result:
    """Drain 1,000 pods, each with a claim from a template, onto 1,000 nodes of 8 devices."""
    schedulers = tuple(name for name in setting.contenders if name not in (BARE, RELEASE))
    cluster = Cluster(setting.scaled(1000, 7), setting.scaled(20), devices=True)
    return _drain(replace(setting, contenders=schedulers), cluster)


def arrival(setting: Setting) -> Result:
    """Single pods arrive at a quiet cluster of 5,000 nodes and 50,000 pods."""
    cluster = Cluster(setting.scaled(5000, 5), setting.scaled(1000), running=True)
    newcomers = [Member(f"new-{number}", f"new-{number}") for number in range(1 + setting.scaled(40, 5))]
    result = Result(f"{cluster}; {len(newcomers) - 1} more arrive, one at a time")
    for name in setting.contenders:
        with staged(cluster, setting.folder, name) as stage:
            if name == BARE:
                result.runs[name] = _arrive_bare(stage, cluster, newcomers)
            else:
                with scheduling(name, stage, setting) as scheduler:
                    result.runs[name] = _arrive(stage, scheduler, cluster, newcomers)
            result.faults += [f"{name}: {each}" for each in cluster.faults(client.placements(stage), *newcomers)]
    for log in (ON_SQLITE, ON_JETSTREAM):
        result.compare(MEDIAN, log, PEER)
    for figure in (MEDIAN, FIRST_BIND, CPU):
        result.compare(figure, ON_SQLITE, RELEASE)
    return result


def churn(setting: Setting) -> Result:
    """The daemon's memory while 20,000 pods come and go; --scale 25 makes it 500,000."""
    cluster = Cluster(setting.scaled(200, 5), setting.scaled(40))
    result = Result(f"{_CHURN_ROUNDS} rounds of {cluster}")
    empty, pods = Cluster(cluster.nodes, 0), cluster.gangs * GANG
    with staged(empty, setting.folder, ON_SQLITE) as stage, scheduling(ON_SQLITE, stage, setting) as scheduler:
        for number in range(1, _CHURN_ROUNDS + 1):
            client.create(stage, cluster.workload())
            stage.wait_for_binds(number * pods, scheduler.check)
            result.faults += cluster.faults(client.placements(stage))
            client.remove(stage, cluster.workload())
            scheduler.finish_writing()
            result.runs[f"round {number}"] = {"resident MiB": mebibytes(scheduler.pid, "VmRSS")}
    result.compare("resident MiB", f"round {_CHURN_ROUNDS}", "round 2")
    return result


def _drain(setting: Setting, cluster: Cluster) -> Result:
    result = Result(str(cluster))
    for name in setting.contenders:
        with staged(cluster, setting.folder, name) as stage:
            if name == BARE:
                client.bind(stage, cluster.round_robin())
                stage.wait_for_binds(cluster.gangs * GANG, lambda: None)
                result.runs[name] = {RATE: _rate(stage.times()[1].values())}
            else:
                with scheduling(name, stage, setting) as scheduler:
                    result.runs[name] = _drain_with(stage, scheduler, cluster)
            faults = cluster.faults(placements := client.placements(stage))
            if cluster.devices:
                faults += cluster.device_faults(placements, client.listed(stage, "ResourceClaim"))
            if name in (ON_SQLITE, ON_JETSTREAM):
                faults += _unwritten(stage, cluster, result.runs[name])
            result.faults += [f"{name}: {fault}" for fault in faults]
    for log in (ON_SQLITE, ON_JETSTREAM):
        for figure, peer in ((RATE, PEER), (RATE, BARE), (FIRST_BIND, PEER), (START_TO_END, PEER), (CPU, PEER)):
            result.compare(figure, log, peer)
    for figure in (RATE, FIRST_BIND, START_TO_END, CPU):
        result.compare(figure, ON_SQLITE, RELEASE)
    return result


def _drain_with(stage: Stage, scheduler: Scheduler, cluster: Cluster) -> dict[str, float]:
    stage.wait_for_binds(cluster.gangs * GANG, scheduler.check)
    cpu_for_binds = scheduler.cpu()
    scheduler.finish_writing()
    quiet_after, cpu, dropped = time.time() - scheduler.started, scheduler.cpu(), scheduler.dropped()
    binds = stage.times()[1].values()
    told = {each["involvedObject"]["name"] for each in client.listed(stage, "Event") if _tells_of_bind(each)}
    return {
        RATE: _rate(binds),
        FIRST_BIND: min(binds) - scheduler.started,
        START_TO_END: max(binds) - scheduler.started,
        "seconds from start to quiet": quiet_after,
        "CPU seconds to last bind": cpu_for_binds,
        CPU: cpu,
        PEAK: mebibytes(scheduler.pid, "VmHWM"),
        "pods with their Event": len(told),
    } | ({} if dropped is None else {"writes dropped": dropped})


def _tells_of_bind(event: dict) -> bool:
    return event["reason"] == "Scheduled" and event["involvedObject"]["kind"] == "Pod"


def _rate(binds: Collection[float]) -> float:
    return (len(binds) - 1) / (max(binds) - min(binds))


def _unwritten(stage: Stage, cluster: Cluster, figures: dict[str, float]) -> list[str]:
    groups = client.listed(stage, "PodGroup")
    lacking = {
        "writes dropped": figures["writes dropped"],
        "pods without their Event": cluster.gangs * GANG - figures["pods with their Event"],
        "groups that do not say Running": sum(group["status"]["phase"] != "Running" for group in groups),
    }
    return [f"{what}: {count}" for what, count in lacking.items() if count]


def _arrive(stage: Stage, scheduler: Scheduler, cluster: Cluster, newcomers: list[Member]) -> dict[str, float]:
    """Each group comes a moment before its pod, as with a Job. The first pod only shows that start-up is over."""
    for number, member in enumerate(newcomers, 1):
        client.create(stage, [kube.group(member.gang)])
        time.sleep(_BETWEEN_ARRIVALS)
        client.create(stage, [cluster.pod(member)])
        stage.wait_for_binds(number, scheduler.check)
        if number == 1:
            scheduler.finish_writing()
        time.sleep(_BETWEEN_ARRIVALS)
    start_up = stage.times()[1][newcomers[0].name] - scheduler.started
    return latencies(stage, [member.name for member in newcomers[1:]]) | {
        FIRST_BIND: start_up,
        CPU: scheduler.cpu(),
        PEAK: mebibytes(scheduler.pid, "VmHWM"),
    }


def _arrive_bare(stage: Stage, cluster: Cluster, newcomers: list[Member]) -> dict[str, float]:
    for number, member in enumerate(newcomers):
        client.create_and_bind(stage, cluster.pod(member), f"node-{number % cluster.nodes}")
        time.sleep(_BETWEEN_ARRIVALS)
    return latencies(stage, [member.name for member in newcomers[1:]])


def latencies(stage: Stage, pods: list[str]) -> dict[str, float]:
    created, bound = stage.times()
    waits = [1000 * (bound[pod] - created[pod]) for pod in pods]
    return {MEDIAN: statistics.median(waits), "slowest ms": max(waits)}
