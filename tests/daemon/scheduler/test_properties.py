"""What holds on any cluster, queue tree and configuration. The checks keep their own books, from the log alone."""

import os
import random
from collections import Counter
from dataclasses import dataclass

import pytest

from tephra.events.batch import PodGroup, Queue
from tephra.events.cluster import Node
from tephra.events.commands import Bind, Evict
from tephra.events.events import Changed, Decided, Deleted
from tephra.events.pods import Pod
from tests.support.world import World, config, job, node, plugin, priority_class, queue, task

SEEDS = range(int(os.environ.get("TEPHRA_PROPERTY_SEEDS", "60")))
GPU = "nvidia.com/gpu"
STOP_TIMES = (1, 20, 90)


@dataclass
class Case:
    manifests: list
    hierarchical: bool
    can_run: list
    """The jobs that fit the empty cluster and their queues' limits."""


def random_config(chance, shares):
    evicting = chance.sample(["preempt", "reclaim", "gangpreempt", "gangreclaim"], chance.choice([0, 1, 2, 2]))
    later = chance.sample(["backfill", *evicting], len(evicting) + 1)
    gang = plugin("gang", enablePreemptable=chance.random() < 0.6, enableReclaimable=chance.random() < 0.6)
    second = [
        *(["overcommit"] if chance.random() < 0.5 else []),
        *([plugin("drf", enablePreemptable=chance.random() < 0.5)] if chance.random() < 0.7 else []),
        "predicates",
        shares,
        chance.choice(["nodeorder", "binpack"]),
    ]
    actions = ", ".join([*(["enqueue"] if chance.random() < 0.85 else []), "allocate", *later])
    patience = {"reserve-after": chance.choice(["1m", "15m", "never"]), "reserve-for": chance.choice(["5m", "1h"])}
    return config(actions, ["priority", gang, "conformance"], second, arguments={"allocate": patience})


def random_queues(chance, cores, hierarchical):
    """The queues, and the cores that each leaf can have when all others are idle."""
    manifests, parents = [], {"root": cores}
    for name in ["org-a", "org-b"][: chance.randint(1, 2)] if hierarchical else []:
        parents[name] = chance.randint(cores // 2, cores)
        limits = {"capability": {"cpu": parents[name]}, "deserved": {"cpu": parents[name] // 2}}
        manifests.append(queue(name, parent="root", **limits))
    guaranteed = chance.choice([0, 0, 1])
    leaves = {}
    for index in range(chance.randint(1, 4)):
        parent, capability = chance.choice(sorted(parents)), chance.randint(cores // 3 + 1, 2 * cores)
        spec = {
            "weight": chance.randint(1, 3),
            "priority": chance.choice([0, 0, 5]),
            "reclaimable": chance.random() < 0.9,
            "capability": {"cpu": capability},
            "deserved": {"cpu": chance.randint(0, capability // 2), GPU: chance.randint(0, 4)},
            "guarantee": {"resource": {"cpu": guaranteed * (index == 0)}},
        }
        manifests.append(queue(f"q{index}", parent=parent, **spec))
        leaves[f"q{index}"] = min(capability, parents[parent] - guaranteed)
    return manifests, leaves


def random_case(seed, *, jobs_end):
    chance = random.Random(seed)
    sizes = [(chance.choice([4, 8]), chance.choice([0, 4])) for _ in range(chance.randint(1, 4))]
    hierarchical = chance.random() < 0.35
    shares = plugin("capacity", enableHierarchy=True) if hierarchical else chance.choice(["capacity", "proportion"])
    queues, leaves = random_queues(chance, sum(cpu for cpu, _ in sizes), hierarchical)
    manifests = [
        random_config(chance, shares),
        *(priority_class(name, value) for name, value in (("low", 1), ("mid", 10), ("high", 100))),
        *(node(f"n{index}", cpu=cpu, memory="256Gi", gpus=gpus) for index, (cpu, gpus) in enumerate(sizes)),
        *queues,
    ]
    can_run = []
    for index in range(chance.randint(3, 12)):
        pods, cpu, gpus = chance.randint(1, 5), chance.choice([1, 1, 2, 3, 4]), chance.choice([0, 0, 1, 2])
        minimum, leaf = chance.choice([pods, chance.randint(1, pods)]), chance.choice(sorted(leaves))
        ports = chance.random() < 0.1
        workers = task("w", pods=pods, cpu=cpu, gpus=gpus) | {"minAvailable": minimum}
        if ports:
            workers["template"]["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
        timing = {"at": chance.randint(0, 300), "stop_time": chance.choice(STOP_TIMES)}
        if jobs_end:
            timing["runtime"] = chance.choice([30, 200, 1500])
        rank = chance.choice(["low", "mid", "high"])
        manifests.append(job(f"j{index}", queue=leaf, priority_class=rank, tasks=[workers], **timing))
        slots = (min(c // cpu, g // gpus if gpus else c, 1 if ports else c) for c, g in sizes)
        if sum(slots) >= minimum and minimum * cpu <= leaves[leaf]:
            can_run.append(f"j{index}")
    return Case(manifests, hierarchical, can_run)


class Books:
    def __init__(self, hierarchical):
        self.hierarchical = hierarchical
        self.objects = {kind: {} for kind in ("pod", "node", "group", "queue")}
        self.binding = {}
        self.evicted = set()
        self.owed = {}
        """When each job that others were evicted for is due to have started."""

    def read(self, entry):
        assert all(due >= entry.at for due in self.owed.values()), f"evicted in vain for {self.owed}"
        for event in entry.events:
            match event:
                case Changed(object=Pod() | Node() | PodGroup() | Queue() as new):
                    self.objects[new.kind][new.key] = new
                case Deleted() if event.kind in self.objects:
                    self.objects[event.kind].pop(event.key)
                    self.owed.pop(event.key, None)
                case Decided():
                    self.judge(event.commands, entry.at)

    def judge(self, commands, now):
        binds = [command for command in commands if isinstance(command, Bind)]
        self.binding.update((bind.uid, bind.node) for bind in binds)
        for key in {self.job_of(bind.pod) for bind in binds}:
            self.owed.pop(key, None)
            self.check_gang(key)
        for name in {bind.node for bind in binds}:
            used = self.total(pod for pod in self.live() if self.node_of(pod) == name)
            room = self.objects["node"][name].allocatable
            assert all(amount <= room.get(r, 0) for r, amount in used.items()), f"{name} is overbooked"
        for command in commands:
            if isinstance(command, Evict):
                self.evicted.add(command.uid)
                self.owed[command.for_job] = now + 1000 * (max(STOP_TIMES) + 1)
                # Losing pods of its own changes what a job was planned on.
                self.owed.pop(self.job_of(command.pod), None)
        for name in {level for bind in binds for level in self.lineage(self.job_of(bind.pod))}:
            pods = (pod for pod in self.staying() if name in self.lineage(self.job_of(pod.key)))
            used, capability = self.total(pods), self.objects["queue"][name].capability
            assert all(used[r] <= most for r, most in capability.items()), f"{name} is beyond its capability"

    def check_gang(self, key):
        pods = [pod for pod in self.objects["pod"].values() if self.job_of(pod.key) == key]
        started = [p for p in pods if self.node_of(p) and not p.terminating and p.uid not in self.evicted]
        assert len(started) >= self.objects["group"][key].min_member, f"{key} starts below its minimum"

    def job_of(self, pod_key):
        return f"default/{self.objects['pod'][pod_key].group}"

    def lineage(self, job_key):
        name = self.objects["group"][job_key].queue
        parent = self.objects["queue"][name].parent
        return [name, parent] if self.hierarchical and parent != "root" else [name]

    def node_of(self, pod):
        return pod.node or self.binding.get(pod.uid)

    def live(self):
        return (pod for pod in self.objects["pod"].values() if self.node_of(pod) and not pod.finished)

    def staying(self):
        return (pod for pod in self.live() if not pod.terminating and pod.uid not in self.evicted)

    @staticmethod
    def total(pods):
        return sum((Counter(pod.shape.footprint) for pod in pods), Counter())


def check_safety_and_replay(world, case):
    books = Books(case.hierarchical)
    for entry in world.entries:
        books.read(entry)
    assert not books.owed, f"evicted in vain for {books.owed}"
    world.check_replay()


@pytest.mark.parametrize("seed", SEEDS)
def test_evictions_stop_when_nothing_new_comes(seed):
    case = random_case(seed, jobs_end=False)
    world = World(*case.manifests)
    world.run("200s")
    world.take_snapshot()
    world.run_to("3h")
    assert [command for command in world.run("6h") if command.type == "evict"] == []
    check_safety_and_replay(world, case)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_job_that_can_fit_runs_once_the_others_end(seed):
    case = random_case(seed, jobs_end=True)
    world = World(*case.manifests)
    world.run("250s")
    world.take_snapshot()
    world.run_to("12h")
    jobs = world.report["jobs"]
    unfinished = {name: jobs[f"default/{name}"] for name in case.can_run if world.phase(name) != "Completed"}
    assert unfinished == {}
    check_safety_and_replay(world, case)
