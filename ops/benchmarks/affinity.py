"""What it costs to filter and score a pod with affinity or spread, as a ratio to a plain pod in the same run.

Each job's pods are placed in a session of their own and then bound, so the cost of opening a session and of keeping
the indexes up to date is counted too.
"""

import argparse
import gc
import time
from collections.abc import Callable

from msgspec.structs import replace

from tephra.daemon.config import DEFAULT_POLICY
from tephra.daemon.scheduler.decide import open_session
from tephra.daemon.scheduler.framework.nodes import NodeChoice
from tephra.daemon.scheduler.framework.statement import Step
from tephra.events.batch import PodGroup
from tephra.events.cluster import Node
from tephra.events.events import Changed, Configured
from tephra.events.objects import AnyObject
from tephra.events.pods import Pod, PodTerm, Shape, Spread, interned
from tephra.events.selectors import HOSTNAME, ZONE, Selector, selector_of
from tephra.projections.cache import Cache

GANG = 50
PLAIN = Shape(scheduler="volcano", requests={"cpu": 1000, "memory": 2 << 30})
RULES: dict[str, Callable[[Selector], Shape]] = {
    "plain": lambda _: PLAIN,
    "hostname anti-affinity": lambda own: replace(PLAIN, anti_affinity=(PodTerm(HOSTNAME, own),)),
    "preferred anti-affinity": lambda own: replace(PLAIN, anti_affinity=(PodTerm(HOSTNAME, own, weight=50),)),
    "zone spread": lambda own: replace(PLAIN, spread=(Spread(ZONE, 1, own),)),
}


def put(cache: Cache, *objects: AnyObject) -> None:
    for each in objects:
        cache.fold(Changed(each))
    cache.settle()


def submit(cache: Cache, job: str, rule: str) -> list[Pod]:
    labels = {"job": job, "role": "worker"}
    shape = interned(RULES[rule](selector_of(labels)))
    names = (f"{job}-{index}" for index in range(GANG))
    pods = [Pod(name=name, uid=name, namespace="ml", group=job, labels=labels, shape=shape) for name in names]
    put(cache, PodGroup(name=job, uid=job, namespace="ml", min_member=GANG), *pods)
    return pods


def cluster(nodes: int, pods: int) -> Cache:
    """Every pod that runs there repels the others of its job."""
    cache = Cache()
    cache.fold(Configured(DEFAULT_POLICY))
    names = [f"node-{index:05}" for index in range(nodes)]
    room = {"cpu": 64_000, "memory": 256 << 30, "pods": 110_000}
    for index, name in enumerate(names):
        put(cache, Node(name=name, uid=name, allocatable=room, labels={HOSTNAME: name, ZONE: f"zone-{index % 5}"}))
    for job in range(pods // GANG):
        members = enumerate(submit(cache, f"running-{job}", "hostname anti-affinity"), job * GANG)
        put(cache, *(replace(pod, node=names[index % nodes], phase="Running") for index, pod in members))
    return cache


def place(cache: Cache, job: str, rule: str) -> float:
    """The CPU seconds that it takes to place one more job."""
    pods = submit(cache, job, rule)
    started = time.process_time()
    session = open_session(cache, 0)
    for pod in pods:
        task = cache.tasks[pod.uid]
        choice = NodeChoice.of(session).choose(task)
        if choice is None:
            raise SystemExit(f"{pod.name} fits no node; give the cluster more nodes or fewer pods")
        session.statement.allocate(task, choice.row)
    spent = time.process_time() - started
    put(cache, *(replace(task.pod, node=task.node) for task in session.statement.tasks(Step.ALLOCATE)))
    return spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=50_000, help="already running")
    parser.add_argument("--jobs", type=int, default=20, help=f"of {GANG} pods, for each rule")
    options = parser.parse_args()
    cache = cluster(options.nodes, options.pods)
    gc.freeze()
    cold = sum(place(cache, f"first-{number}", rule) for number, rule in enumerate(RULES))
    spent = dict.fromkeys(RULES, 0.0)
    for turn in range(options.jobs):
        for number, rule in enumerate(RULES):
            spent[rule] += place(cache, f"job-{turn}-{number}", rule)
    print(f"{options.nodes:,} nodes holding {options.pods:,} pods")
    print(f"{'building the indexes':<25}{cold * 1e3:7.0f} ms, with the first job of each rule")
    for rule, seconds in spent.items():
        print(f"{rule:<25}{seconds / options.jobs / GANG * 1e6:7.0f} µs a pod {seconds / spent['plain']:6.1f} x plain")


if __name__ == "__main__":
    main()
