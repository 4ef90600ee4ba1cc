"""Random scenarios, crowded enough that jobs wait, evict and revert.

Each seed draws a few features, since with all of them at once hardly any pod would fit. Most clusters are small, which
keeps a seed cheap and a failure readable, and some have tens of nodes.
"""

import json
import random
from enum import Enum, auto
from typing import Any, TypeAlias

from ...adapters.fake import parse_scenario
from ...events.annotations import MIN_RUNTIME
from ..config import DEFAULT_POLICY, KEY, read_policy
from .director import ChaosResult, run_chaos

Manifest: TypeAlias = dict[str, Any]

_GPU = "nvidia.com/gpu"
_HOSTNAME = "kubernetes.io/hostname"
_ZONE = "topology.kubernetes.io/zone"
_JOB_NAME = "volcano.sh/job-name"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_DISK = {"storageClassName": "disks", "accessModes": ["ReadWriteOnce"]}
_TAINT = {"key": "dedicated", "value": "ml", "effect": "NoSchedule"}
_CARD_MEMORY = 8000
_VERSIONS = {
    "Queue": "scheduling.volcano.sh/v1beta1",
    "Job": "batch.volcano.sh/v1alpha1",
    "HyperNode": "topology.volcano.sh/v1alpha1",
    "PodDisruptionBudget": "policy/v1",
    "PriorityClass": "scheduling.k8s.io/v1",
    "StorageClass": "storage.k8s.io/v1",
    **dict.fromkeys(("DeviceClass", "ResourceSlice", "ResourceClaim", "ResourceClaimTemplate"), "resource.k8s.io/v1"),
}
_DRIVER = "devices.example.com"
_ASKS: dict[str, Manifest] = {
    "card": {"exactly": {"deviceClassName": "card"}},
    "half": {"exactly": {"deviceClassName": "half"}},
    "either": {"firstAvailable": [{"name": name, "deviceClassName": name} for name in ("card", "half")]},
    "link": {"exactly": {"deviceClassName": "link", "capacity": {"requests": {"speed": "40"}}}},
}
_EVICTING = ((), ("preempt",), ("reclaim",), *[("preempt", "reclaim")] * 3, ("gangpreempt", "gangreclaim"))


class _Feature(Enum):
    POOLS = auto()
    """Labels and taints on nodes, and pods that select and tolerate them."""
    AFFINITY = auto()
    PORTS = auto()
    VOLUMES = auto()
    CARDS = auto()
    RACKS = auto()
    QUEUE_TREE = auto()
    GUARANTEES = auto()
    PROTECTIONS = auto()
    CHANGES = auto()
    """Nodes, queues and the configuration change while jobs run."""


class _Policy(Enum):
    """They are drawn apart from all else, so that a seed's cluster and jobs are the same with and without them."""

    MODELS = auto()
    USAGE = auto()
    FAIRSHARE = auto()
    BUDGETS = auto()


def random_scenario(seed: int) -> str:
    """As text that `tephra simulate` reads."""
    return "\n---\n".join(json.dumps(each) for each in _Author(seed).manifests()) + "\n"


async def play_seed(seed: int) -> ChaosResult:
    """The same as `tephra simulate --chaos SEED` on `random_scenario(seed)`."""
    scenario = parse_scenario(random_scenario(seed), f"seed-{seed}", lambda *source: read_policy(*source).policy)
    return await run_chaos(scenario.workload, scenario.policy or DEFAULT_POLICY, seed)


def _manifest(kind: str, name: str, annotations: dict[str, str] | None = None, **fields: Any) -> Manifest:
    metadata = {"name": name, "annotations": annotations or {}}
    return {"apiVersion": _VERSIONS.get(kind, "v1"), "kind": kind, "metadata": metadata, **fields}


def _later(manifest: Manifest, seconds: int, **changes: Any) -> Manifest:
    metadata = manifest["metadata"]
    annotations = metadata["annotations"] | {"sim.tephra/at": f"{seconds}s"}
    return manifest | changes | {"metadata": metadata | {"annotations": annotations}}


def _node_terms(key: str, *values: str) -> Manifest:
    return {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": values}]}]}


def _pod_terms(key: str, labels: dict[str, str]) -> Manifest:
    return {_REQUIRED: [{"topologyKey": key, "labelSelector": {"matchLabels": labels}}]}


def _device_requests() -> list[Manifest]:
    """A class for each sort of device, a template for each way to ask, and a claim that pods share."""

    def device_class(name: str, **spec: str) -> Manifest:
        selector = {"cel": {"expression": f"device.attributes['{_DRIVER}'].sort == '{name}'"}}
        return _manifest("DeviceClass", name, spec={"selectors": [selector], **spec})

    def devices(request: Manifest) -> Manifest:
        return {"devices": {"requests": [{"name": "main", **request}]}}

    templates = (_manifest("ResourceClaimTemplate", name, spec={"spec": devices(each)}) for name, each in _ASKS.items())
    classes = (device_class("card", extendedResourceName=_GPU), device_class("half"), device_class("link"))
    return [*classes, *templates, _manifest("ResourceClaim", "shared", spec=devices(_ASKS["half"]))]


class _Author(random.Random):
    def __init__(self, seed: int) -> None:
        super().__init__(f"scenario {seed}")
        self._features = [feature for feature in _Feature if self._chance(0.3)]
        self._has_devices = seed % 5 == 4
        self._protections = random.Random(f"protections {seed}") if seed % 3 == 1 else None
        """Chooses the minimum run times, `consolidate` and `stale-gang-after`."""
        large = self._chance(0.1)
        count = self.randint(20, 40) if large else self.randint(2, 5)
        self._racks = [f"rack{index}" for index in range(max(2, count // 8))]
        self._nodes = [f"{self._racks[index % len(self._racks)]}-n{index}" for index in range(count)]
        self._jobs = self.randint(6, 10) if large else self.randint(3, 7)
        self._widest = count // 2 if large else 4
        """The most pods of one task."""
        self._leaves: list[str] = []
        self._policy_chance = random.Random(f"policies {seed}")
        self._policies = [policy for policy in _Policy if self._policy_chance.random() < 0.2]

    def manifests(self) -> list[Manifest]:
        nodes = [self._node(name) for name in self._nodes]
        cpu = sum(node["status"]["allocatable"]["cpu"] for node in nodes)
        queues = self._queues("root", cpu, depth=self.randint(1, 2) if self._uses(_Feature.QUEUE_TREE) else 0)
        manifests = [self._configuration(), *nodes, *queues, *self._priority_classes()]
        if self._uses(_Feature.RACKS):
            manifests += self._network()
        if self._has_devices:
            manifests += [*map(self._slice, self._nodes), *_device_requests()]
        if self._uses(_Feature.VOLUMES):
            manifests += [self._storage_class(), *map(self._volume, self._nodes[: self.randint(0, 2)])]
        if self._uses(_Feature.PROTECTIONS):
            spec = {"selector": {"matchLabels": {"app": "a"}}, "maxUnavailable": self.randint(0, 2)}
            manifests.append(_manifest("PodDisruptionBudget", "careful", spec=spec))
        if self._chance(0.3):
            manifests.append(self._foreign_pod())
        if self._uses(_Feature.CHANGES):
            manifests += self._changes(self.choice(nodes), self.choice(queues))
        return manifests + [self._job(f"job{index}") for index in range(self._jobs)]

    def _chance(self, odds: float) -> bool:
        return self.random() < odds

    def _uses(self, feature: _Feature, odds: float = 1) -> bool:
        return feature in self._features and self._chance(odds)

    def _slice(self, node: str) -> Manifest:
        """Two cards, each offered whole and in halves, and a link that pods share once it is attached."""

        def device(name: str, sort: str, **fields: Any) -> Manifest:
            return {"name": name, "attributes": {"sort": {"string": sort}}, **fields}

        def part(card: str, size: int) -> Manifest:
            return {"consumesCounters": [{"counterSet": card, "counters": {"halves": {"value": size}}}]}

        cards = ("card-0", "card-1")
        link = {"allowMultipleAllocations": True, "capacity": {"speed": {"value": 100}}}
        link |= {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Failed"]}
        spec = {
            "driver": _DRIVER,
            "nodeName": node,
            "pool": {"name": node},
            "sharedCounters": [{"name": card, "counters": {"halves": {"value": 2}}} for card in cards],
            "devices": [
                *(device(card, "card", **part(card, 2)) for card in cards),
                *(device(f"{card}-{half}", "half", **part(card, 1)) for card in cards for half in "ab"),
                device("link", "link", **link),
            ],
        }
        behaviour = {"sim.tephra/provision-time": self.choice(("1s", "8s"))}
        if node == self._nodes[0] and self._chance(0.3):
            behaviour["sim.tephra/provision-fails-on"] = node
        return _manifest("ResourceSlice", node, behaviour, spec=spec)

    def _configuration(self) -> Manifest:
        first: list[Manifest] = [{"name": "priority"}, {"name": "gang"}]
        shares: Manifest = {"name": self.choice(("proportion", "capacity"))}
        if self._uses(_Feature.QUEUE_TREE):
            shares = {"name": "capacity", "enableHierarchy": True}
        second: list[Manifest] = [
            {"name": "drf"},
            {"name": "predicates", "arguments": {"volumebinding.bindTimeoutSeconds": 20}},
            shares,
            {"name": self.choice(("nodeorder", "binpack"))},
        ]
        if self._chance(0.5):
            second.append({"name": "overcommit"})
        if self._uses(_Feature.CARDS):
            second.append({"name": "deviceshare", "arguments": {"deviceshare.VGPUEnable": True}})
        if self._uses(_Feature.RACKS):
            second.append({"name": "network-topology-aware"})
        if self._uses(_Feature.PROTECTIONS):
            first += [{"name": "conformance"}, {"name": "pdb"}, {"name": "cdp"}]
        if _Policy.FAIRSHARE in self._policies:
            first.append({"name": "fairshare", "arguments": {"fairshare.resourceKey": "cpu"}})
        configuration: Manifest = {
            "actions": ", ".join(("enqueue", "allocate", *self.choice(_EVICTING), "backfill")),
            "tiers": [{"plugins": first}, {"plugins": second}],
            "configurations": [
                {"name": "allocate", "arguments": {"reserve-after": self.choice(("20s", "15m", "15m"))}}
            ],
            "tephra": {"max-evictions-per-minute": 4} if self._uses(_Feature.PROTECTIONS, 0.3) else {},
        }
        configuration["tephra"] |= self._share_switches()
        if policies := self._protections:
            configuration["actions"] = configuration["actions"].replace("allocate", "allocate, consolidate")
            configuration["tephra"]["stale-gang-after"] = policies.choice(("5s", "20s", "never"))
            if {"name": "cdp"} in first:
                cdp = first[first.index({"name": "cdp"})]
                cdp["arguments"] = {"max-cooldown-time": policies.choice(("10s", "never"))}
        return _manifest("ConfigMap", "volcano-scheduler-configmap", data={KEY: json.dumps(configuration)})

    def _share_switches(self) -> Manifest:
        switches: dict[_Policy, Manifest] = {
            _Policy.MODELS: {"resource-flavors": {_GPU: "pool"}},
            _Policy.USAGE: {"usage-half-life": "1m"},
        }
        return {key: value for policy in self._policies for key, value in switches.get(policy, {}).items()}

    def _with_policies(self, queue: Manifest) -> Manifest:
        chance, spec = self._policy_chance, queue["spec"]
        if _Policy.MODELS in self._policies and chance.random() < 0.7:
            spec["deserved"][f"{_GPU}.new"] = deserved = chance.randint(0, 2)
            spec.setdefault("capability", {})[f"{_GPU}.new"] = deserved + chance.randint(0, 2)
        if _Policy.BUDGETS in self._policies and chance.random() < 0.7:
            budgets = ("cpu=10m per 1m", "cpu=50m per day", f"{_GPU}=5m per month", "lots")
            queue["metadata"]["annotations"]["tephra.sh/budget"] = chance.choice(budgets)
        return queue

    def _priority_classes(self) -> list[Manifest]:
        return [
            _manifest("PriorityClass", "high", value=10),
            _manifest("PriorityClass", "urgent", value=100),
            _manifest("PriorityClass", "patient", value=50, preemptionPolicy="Never"),
        ]

    def _node(self, name: str) -> Manifest:
        room = {"cpu": self.choice((4, 4, 8)), "memory": "16Gi", _GPU: self.choice((0, 2, 4))}
        annotations = {}
        if self._uses(_Feature.CARDS, 0.8):
            cards = (f"GPU-{name}-{index},3,{_CARD_MEMORY},NVIDIA-L4,true,hami-core:" for index in range(2))
            annotations["volcano.sh/node-vgpu-register"] = "".join(cards)
            room |= {
                "volcano.sh/vgpu-number": 6,
                "volcano.sh/vgpu-memory": 2 * _CARD_MEMORY,
                "volcano.sh/vgpu-cores": 200,
            }
        spec = {"taints": [_TAINT]} if self._uses(_Feature.POOLS, 0.3) else {}
        node = _manifest("Node", name, annotations, spec=spec, status={"allocatable": room})
        node["metadata"]["labels"] = {_ZONE: self.choice(("east", "west")), "pool": self.choice(("old", "new"))}
        return node

    def _queues(self, parent: str, cpu: int, depth: int) -> list[Manifest]:
        """Queues that divide this much cpu, each with `depth` levels beneath it or fewer."""
        weights = [self.randint(1, 3) for _ in range(self.randint(1, 2 if depth else 3))]
        queues = []
        for index, weight in enumerate(weights):
            name, part = f"{parent.replace('root', 'team')}-{index}", max(cpu * weight // sum(weights), 1)
            spec: Manifest = {"parent": parent, "weight": weight, "deserved": {"cpu": part}}
            if self._chance(0.3):
                spec["deserved"][_GPU] = part // 3
            if self._chance(0.3):
                spec["capability"] = {"cpu": max(part + self.randint(0, part), 4)}
            if self._uses(_Feature.GUARANTEES, 0.6):
                spec["guarantee"] = {"resource": {"cpu": self.randint(1, part)}}
            if self._uses(_Feature.PROTECTIONS, 0.2):
                spec["reclaimable"] = False
            least = self._protections and self._protections.choice(("", "", "0", "10s", "25s", "soon"))
            queues.append(
                self._with_policies(_manifest("Queue", name, {MIN_RUNTIME: least} if least else {}, spec=spec))
            )
            if depth and self._chance(0.8):
                queues += self._queues(name, part, depth - 1)
            else:
                self._leaves.append(name)
        return queues

    def _network(self) -> list[Manifest]:
        def hypernode(name: str, tier: int, kind: str, *selectors: Manifest) -> Manifest:
            members = [{"type": kind, "selector": selector} for selector in selectors]
            return _manifest("HyperNode", name, spec={"tier": tier, "members": members})

        leaves = [hypernode(rack, 1, "Node", {"regexMatch": {"pattern": f"^{rack}-"}}) for rack in self._racks]
        return [*leaves, hypernode("spine", 2, "HyperNode", *({"exactMatch": {"name": rack}} for rack in self._racks))]

    def _storage_class(self) -> Manifest:
        behaviour = {"sim.tephra/provision-time": self.choice(("1s", "8s", "25s"))}
        if self._chance(0.3):
            behaviour["sim.tephra/provision-fails-on"] = self._nodes[0]
        fields = {"provisioner": "disks.example.com", "volumeBindingMode": "WaitForFirstConsumer"}
        return _manifest("StorageClass", "disks", behaviour, **fields)

    def _volume(self, node: str) -> Manifest:
        place = {"local": {"path": "/disk"}, "nodeAffinity": {"required": _node_terms(_HOSTNAME, node)}}
        return _manifest("PersistentVolume", f"disk-of-{node}", spec={**_DISK, "capacity": {"storage": "1Gi"}, **place})

    def _foreign_pod(self) -> Manifest:
        container = {"name": "main", "image": "work", "resources": {"limits": {"cpu": 2}}}
        spec = {"nodeName": self.choice(self._nodes), "containers": [container]}
        return _later(_manifest("Pod", "foreign", {"sim.tephra/runtime": "1m"}, spec=spec), self.randint(0, 40))

    def _changes(self, node: Manifest, queue: Manifest) -> list[Manifest]:
        down = node["status"] | {"conditions": [{"type": "Ready", "status": "False"}]}
        upset = self.choice(({"spec": {"unschedulable": True}}, {"spec": {"taints": [_TAINT]}}, {"status": down}))
        lowered = queue["spec"] | {"capability": {"cpu": max(queue["spec"]["deserved"]["cpu"], 2)}}
        start = self.randint(1, 40)
        changes = (
            [_later(node, start, **upset), _later(node, start + 30)],
            [_later(queue, start, spec=lowered), _later(queue, start + 45)],
            [_later(self._configuration(), self.randint(1, 60))],
        )
        return [manifest for change in self.sample(changes, 2) for manifest in change]

    def _job(self, name: str) -> Manifest:
        # Jobs that come late to a full cluster, and outrank those before them, are the ones that evict.
        late = self._chance(0.5)
        priority = self.choice(("", "high", "urgent", "urgent", "patient") if late else ("", "", "", "high"))
        tasks = [self._task(name, "worker", self.randint(1, self._widest), priority)]
        spec: Manifest = {"queue": self.choice(self._leaves), "priorityClassName": priority, "tasks": tasks}
        if self._chance(0.15):
            partitions, least = self.choice(((1, 1), (2, 1), (2, 2), (3, 1), (3, 2)))
            policy = {"totalPartitions": partitions, "partitionSize": 2, "minPartitions": least}
            tasks[0] |= {"replicas": 2 * partitions, "minAvailable": 2 * least}
            tasks[0]["partitionPolicy"] = policy | self._topology()
        elif self._chance(0.35):
            tasks.append(self._task(name, "master", 1, priority))
        spec |= {"minAvailable": sum(task["minAvailable"] for task in tasks), **self._topology()}
        if self._chance(0.15):
            spec["policies"] = [{"event": "PodEvicted", "action": "RestartJob"}]
        behaviour = {
            "sim.tephra/at": f"{self.randint(5, 40) if late else self.choice((0, 0, 3))}s",
            "sim.tephra/runtime": f"{self.randint(10, 60) if late else self.randint(30, 120)}s",
            "sim.tephra/stop-time": f"{self.choice((1, 6))}s",
        }
        if self._chance(0.15):
            behaviour["sim.tephra/controller-delay"] = "1s"
        if self._chance(0.15):
            behaviour["sim.tephra/delete-at"] = f"{self.randint(41, 80)}s"
        job = _manifest("Job", name, behaviour, spec=spec)
        if _Policy.FAIRSHARE in self._policies:
            job["metadata"]["namespace"] = self._policy_chance.choice(("default", "guests"))
        return job

    def _task(self, job: str, role: str, replicas: int, priority: str) -> Manifest:
        annotations = {"volcano.sh/preemptable": "false" if self._uses(_Feature.PROTECTIONS, 0.2) else "true"}
        if self._uses(_Feature.PROTECTIONS, 0.2):
            annotations["volcano.sh/cooldown-time"] = "30s"
        if self._uses(_Feature.PROTECTIONS, 0.1):
            priority = "system-cluster-critical"
        spec = {"priorityClassName": priority, "containers": [self._container()], **self._constraints(job, replicas)}
        template = {"metadata": {"labels": {"app": self.choice("ab")}, "annotations": annotations}, "spec": spec}
        least = self.choice((replicas, self.randint(1, replicas)))
        return {"name": role, "replicas": replicas, "minAvailable": least, "template": template}

    def _topology(self) -> Manifest:
        if self._uses(_Feature.RACKS, 0.6):
            return {"networkTopology": {"mode": self.choice(("hard", "hard", "soft")), "highestTierAllowed": 1}}
        return {}

    def _container(self) -> Manifest:
        limits: Manifest = {"cpu": self.randint(1, 3 if self._widest <= 4 else 4), "memory": "1Gi"}
        if self._uses(_Feature.CARDS, 0.6):
            limits |= {"cpu": 1, "volcano.sh/vgpu-number": 1, "volcano.sh/vgpu-memory": self.choice((3000, 5000))}
        elif self._chance(0.3):
            limits[_GPU] = 1
        ports = [{"containerPort": 80, "hostPort": self.choice((80, 81))}] if self._uses(_Feature.PORTS, 0.4) else []
        return {"name": "main", "image": "work", "resources": {"requests": limits, "limits": limits}, "ports": ports}

    def _constraints(self, job: str, replicas: int) -> Manifest:
        affinity: Manifest = {}
        spec: Manifest = {"affinity": affinity}
        if self._uses(_Feature.POOLS, 0.3):
            spec["nodeSelector"] = {"pool": self.choice(("old", "new"))}
        elif self._uses(_Feature.POOLS, 0.3):
            affinity["nodeAffinity"] = {_REQUIRED: _node_terms(_ZONE, self.choice(("east", "west")))}
        if self._uses(_Feature.POOLS, 0.4):
            spec["tolerations"] = [_TAINT]
        if self._uses(_Feature.AFFINITY, 0.4):
            apart = self.choice(({_JOB_NAME: job}, {"app": self.choice("ab")}))
            affinity["podAntiAffinity"] = _pod_terms(self.choice((_HOSTNAME, _HOSTNAME, _ZONE)), apart)
        elif self._uses(_Feature.AFFINITY, 0.4):
            affinity["podAffinity"] = _pod_terms(_ZONE, self.choice(({_JOB_NAME: job}, {"app": self.choice("ab")})))
        if self._has_devices and (ask := self.choice((*_ASKS, "shared", ""))):
            source = "resourceClaimName" if ask == "shared" else "resourceClaimTemplateName"
            spec["resourceClaims"] = [{"name": "devices", source: ask}]
        if replicas <= 4 and self._uses(_Feature.VOLUMES, 0.5):
            claim = {**_DISK, "resources": {"requests": {"storage": "1Gi"}}}
            spec["volumes"] = [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}}]
        return spec
