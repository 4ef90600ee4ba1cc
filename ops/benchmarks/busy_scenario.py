"""A seeded scenario of a full, shared cluster with a varied backlog.

At 0 s jobs arrive that fill the cluster; at 10 s, `waiting` more; from 20 s on, about as many as end. The jobs are
Spark (elastic, some with a claim for each executor), Ray (pods exist before admission), PyTorch (GPU gangs, one pod to
a node) and single pods. Each has its own labels and size. Every ten queues have one parent.
"""

import random
from typing import NamedTuple

GPU, HOST, ZONE = "nvidia.com/gpu", "kubernetes.io/hostname", "topology.kubernetes.io/zone"
VOLCANO = "scheduling.volcano.sh/v1beta1"
POOLS = {  # name: (part of the nodes, cores, GiB, GPUs)
    "general": (0.55, 32, 128, 0),
    "highmem": (0.20, 64, 512, 0),
    "a100": (0.15, 96, 1024, 8),
    "l4": (0.10, 48, 192, 4),
}
MEAN_RUNTIME = 1800
CONFIGURATION = """\
actions: "enqueue, allocate, preempt, reclaim, backfill"
tiers:
- plugins: [{name: priority}, {name: gang}, {name: conformance}]
- plugins:
  - name: drf
  - name: predicates
  - {name: capacity, enableHierarchy: true}
  - name: nodeorder
  - name: binpack
"""


class Size(NamedTuple):
    nodes: int
    queues: int
    waiting: int
    seed: int = 1
    seconds: int = 600
    """How long jobs go on arriving."""

    def __str__(self) -> str:
        return f"{self.nodes:,} full nodes, {self.queues} queues, {self.waiting:,} waiting jobs"


def manifest(version, kind, name, sim=None, metadata=None, **fields):
    metadata = {"name": name, **(metadata or {})}
    if sim:
        metadata["annotations"] = metadata.get("annotations", {}) | {f"sim.tephra/{k}": v for k, v in sim.items()}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}


class Workload(random.Random):
    def __init__(self, size):
        super().__init__(size.seed)
        self.size = size
        self.counts = {pool: max(1, round(part * size.nodes)) for pool, (part, *_) in POOLS.items()}
        self.leaves = [f"team-{i}" for i in range(size.queues)]
        self.demand = [self.lognormvariate(0, 1) for _ in self.leaves]
        self.made = 0

    def manifests(self):
        configuration = {"volcano-scheduler.conf": CONFIGURATION}
        yield manifest("v1", "ConfigMap", "volcano-scheduler-configmap", data=configuration)
        for name, value in (("low", 10), ("normal", 100), ("high", 1000)):
            yield manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value)
        yield manifest(
            "storage.k8s.io/v1",
            "StorageClass",
            "scratch",
            {"provision-time": "3s"},
            provisioner="disk.example.com",
            volumeBindingMode="WaitForFirstConsumer",
        )
        yield from self.nodes()
        yield from self.queues()
        for pool, (_, cores, _, gpus) in POOLS.items():
            room = self.counts[pool] * (gpus or cores)
            while room > 0:
                objects, taken = self.job(0, pool)
                room -= taken
                yield from objects
        rate = self.made / MEAN_RUNTIME
        for _ in range(self.size.waiting):
            yield from self.job(10)[0]
        at = 20.0
        while (at := at + self.expovariate(rate)) < self.size.seconds:
            yield from self.job(round(at, 1))[0]

    def nodes(self):
        for pool, (_, cores, memory, gpus) in POOLS.items():
            for i in range(self.counts[pool]):
                labels = {"pool": pool, ZONE: f"zone-{i % 3}", "rack": f"{pool}-{i // 20}"}
                room = {"cpu": str(cores), "memory": f"{memory}Gi", "pods": "110"} | ({GPU: str(gpus)} if gpus else {})
                spec = {"taints": [{"key": GPU, "effect": "NoSchedule"}]} if gpus else {}
                yield manifest(
                    "v1",
                    "Node",
                    f"{pool}-{i}",
                    None,
                    {"labels": labels},
                    spec=spec,
                    status={"allocatable": room, "capacity": room},
                )

    def queues(self):
        """What a team deserves follows what it asks for, give or take a half."""
        total = [sum(self.counts[pool] * POOLS[pool][column] for pool in POOLS) for column in (1, 2, 3)]
        weights = [each * self.uniform(0.5, 1.5) for each in self.demand]
        deserved = [[int(amount * weight / sum(weights)) for amount in total] for weight in weights]

        def queue(name, parent, cores, memory, gpus):
            amounts = {"cpu": str(cores), "memory": f"{memory}Gi", GPU: str(gpus)}
            return manifest(VOLCANO, "Queue", name, spec={"parent": parent, "reclaimable": True, "deserved": amounts})

        for first in range(0, len(self.leaves), 10):
            yield queue(f"org-{first // 10}", "root", *map(sum, zip(*deserved[first : first + 10], strict=True)))
        for i, name in enumerate(self.leaves):
            yield queue(name, f"org-{i // 10}", *deserved[i])

    def job(self, at, pool=None):
        """Its manifests, and the GPUs or else the cores that it takes."""
        pool = pool or self.choices(list(POOLS), (62, 22, 7, 9))[0]
        if POOLS[pool][3]:
            kind = self.choices(("pytorch", "single"), (60, 40))[0]
        else:
            kind = self.choices(("spark", "ray", "single"), (45, 15, 40))[0]
        name, self.made = f"{kind}-{self.made}", self.made + 1
        queue = self.choices(self.leaves, self.demand)[0]
        priority = self.choices(("low", "normal", "high"), (25, 65, 10))[0]
        roles, least = getattr(self, kind)(name, pool)
        for role, _, template in roles:
            template["metadata"]["labels"] |= {"app": name, "role": role, "team": queue}
            template["spec"] |= {"priorityClassName": priority, "schedulerName": "volcano"}
        sim = {"at": f"{at}s", "runtime": f"{20 + self.expovariate(1 / MEAN_RUNTIME):.1f}s"}
        spec = {"queue": queue, "priorityClassName": priority}
        asks = [(count, template["spec"]["containers"][0]["resources"]["requests"]) for _, count, template in roles]
        taken = sum(count * (int(ask.get(GPU, 0)) or int(ask["cpu"][:-1]) / 1000) for count, ask in asks)
        if kind != "ray":
            spec |= {
                "minAvailable": least,
                "schedulerName": "volcano",
                "ttlSecondsAfterFinished": 0,
                "tasks": [{"name": role, "replicas": n, "template": template} for role, n, template in roles],
            }
            return [manifest("batch.volcano.sh/v1alpha1", "Job", name, sim, {"namespace": queue}, spec=spec)], taken
        least_room = {
            "cpu": f"{sum(n * int(ask['cpu'][:-1]) for n, ask in asks)}m",
            "memory": f"{sum(n * int(ask['memory'][:-2]) for n, ask in asks)}Mi",
        }
        spec |= {"minMember": least, "minResources": least_room}
        objects = [manifest(VOLCANO, "PodGroup", name, {"at": sim["at"]}, {"namespace": queue}, spec=spec)]
        for role, count, template in roles:
            metadata = template["metadata"] | {
                "namespace": queue,
                "annotations": {"scheduling.k8s.io/group-name": name},
            }
            objects.append(
                manifest("v1", "Pod", f"{name}-{role}", sim | {"replicas": str(count)}, metadata, spec=template["spec"])
            )
        return objects, taken

    def template(self, pool, cores, labels=None, gpus=0, zone=None):
        per_core = POOLS[pool][2] * 1024 / POOLS[pool][1]
        memory = int(cores * per_core * self.uniform(0.4, 1.2)) // 128 * 128 + 384
        requests = {"cpu": f"{int(cores * 1000)}m", "memory": f"{memory}Mi"} | ({GPU: str(gpus)} if gpus else {})
        resources = {"requests": requests} | ({"limits": {GPU: str(gpus)}} if gpus else {})
        spec = {
            "containers": [{"name": "main", "image": f"registry/app:{self.randrange(200)}", "resources": resources}],
            "nodeSelector": {"pool": pool} | ({ZONE: zone} if zone else {}),
        }
        if gpus:
            spec["tolerations"] = [{"key": GPU, "operator": "Exists"}]
        return {"metadata": {"labels": dict(labels or {})}, "spec": spec}

    def single(self, name, pool):
        gpus = self.choice((1, 1, 2)) if POOLS[pool][3] else 0
        return [("main", 1, self.template(pool, self.choice((0.5, 1, 2, 3, 4, 6, 8, 12)), gpus=gpus))], 1

    def spark(self, name, pool):
        zone = f"zone-{self.randrange(3)}" if self.random() < 0.4 else None
        count = min(60, 2 + int(self.lognormvariate(1.5, 0.9)))
        driver = self.template(pool, self.choice((1, 2, 4)), {"spark-role": "driver"}, zone=zone)
        executor = self.template(pool, self.choice((2, 3, 4, 5, 7, 8)), {"spark-role": "executor"}, zone=zone)
        if self.random() < 0.3:
            claim = {
                "storageClassName": "scratch",
                "accessModes": ["ReadWriteOnce"],
                "resources": {"requests": {"storage": f"{self.choice((50, 100, 500))}Gi"}},
            }
            executor["spec"]["volumes"] = [{"name": "spill", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}}]
        return [("driver", 1, driver), ("exec", count, executor)], 1 + (count + 1) // 2

    def ray(self, name, pool):
        count = self.randint(1, 10)
        head = self.template(pool, self.choice((2, 4)), {"ray.io/node-type": "head"})
        worker = self.template(pool, self.choice((4, 6, 8, 14, 16)), {"ray.io/node-type": "worker"})
        apart = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": name}}}
        soft = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 50, "podAffinityTerm": apart}]}
        worker["spec"]["affinity"] = {"podAntiAffinity": soft}
        return [("head", 1, head), ("worker", count, worker)], 1 + count

    def pytorch(self, name, pool):
        count, gpus = self.choice((2, 2, 2, 4, 4, 8)), self.choice((1, 2, POOLS[pool][3] // 2, POOLS[pool][3]))
        worker = self.template(pool, gpus * self.choice((4, 6, 8, 10)) * 0.75, gpus=gpus)
        apart = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": name}}}
        worker["spec"]["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
        return [("worker", count, worker)], count
