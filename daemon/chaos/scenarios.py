"""Small random scenarios, crowded enough that jobs wait, evict and revert."""

import json
import random
from typing import Any, TypeAlias

from ...adapters.fake import parse_scenario
from ..config import DEFAULT_POLICY, KEY, read_policy
from .director import ChaosResult, run_chaos

Manifest: TypeAlias = dict[str, Any]

_GPU = "nvidia.com/gpu"
_HOSTNAME = "kubernetes.io/hostname"
_DISK = {"storageClassName": "disks", "accessModes": ["ReadWriteOnce"]}
_CARD_MEMORY = 8000
_VERSIONS = {
    "Queue": "scheduling.volcano.sh/v1beta1",
    "Job": "batch.volcano.sh/v1alpha1",
    "HyperNode": "topology.volcano.sh/v1alpha1",
    "PriorityClass": "scheduling.k8s.io/v1",
    "StorageClass": "storage.k8s.io/v1",
}
_EVICTING = ((), ("preempt",), ("reclaim",), ("preempt", "reclaim"), ("gangpreempt", "gangreclaim"))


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


class _Author(random.Random):
    def __init__(self, seed: int) -> None:
        super().__init__(f"scenario {seed}")
        self._volumes, self._cards, self._racks = (self.random() < 0.3 for _ in range(3))
        self._nodes = [f"rack{index % 2}-n{index}" for index in range(self.randint(2, 4))]
        self._queues = [f"team-{index}" for index in range(self.randint(1, 3))]

    def manifests(self) -> list[Manifest]:
        manifests = [self._configuration(), _manifest("PriorityClass", "urgent", value=100)]
        manifests += [*map(self._node, self._nodes), *map(self._queue, self._queues)]
        if self._racks:
            manifests += self._network()
        if self._volumes:
            manifests += [self._storage_class(), *map(self._volume, self._nodes[: self.randint(0, 2)])]
        if self.random() < 0.3:
            manifests.append(self._foreign_pod())
        if self.random() < 0.2:
            manifests += self._cordon(self.choice([each for each in manifests if each["kind"] == "Node"]))
        if self.random() < 0.2:
            manifests.append(self._later(self._configuration(), self.randint(1, 60)))
        return manifests + [self._job(f"job{index}") for index in range(self.randint(3, 7))]

    def _later(self, manifest: Manifest, seconds: int, **changes: Any) -> Manifest:
        metadata = manifest["metadata"]
        annotations = metadata["annotations"] | {"sim.tephra/at": f"{seconds}s"}
        return manifest | changes | {"metadata": metadata | {"annotations": annotations}}

    def _cordon(self, node: Manifest) -> list[Manifest]:
        start = self.randint(1, 40)
        return [self._later(node, start, spec={"unschedulable": True}), self._later(node, start + 30)]

    def _foreign_pod(self) -> Manifest:
        container = {"name": "main", "image": "work", "resources": {"limits": {"cpu": 2}}}
        spec = {"nodeName": self.choice(self._nodes), "containers": [container]}
        return self._later(_manifest("Pod", "foreign", {"sim.tephra/runtime": "1m"}, spec=spec), self.randint(0, 40))

    def _volume(self, node: str) -> Manifest:
        term = {"matchExpressions": [{"key": _HOSTNAME, "operator": "In", "values": [node]}]}
        spec = {
            **_DISK,
            "capacity": {"storage": "1Gi"},
            "local": {"path": "/disk"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        }
        return _manifest("PersistentVolume", f"disk-of-{node}", spec=spec)

    def _configuration(self) -> Manifest:
        plugins: list[Manifest] = [
            {"name": "drf"},
            {"name": "predicates", "arguments": {"volumebinding.bindTimeoutSeconds": 20}},
            {"name": self.choice(("proportion", "capacity"))},
            {"name": self.choice(("nodeorder", "binpack"))},
        ]
        if self.random() < 0.5:
            plugins.append({"name": "overcommit"})
        if self._cards:
            plugins.append({"name": "deviceshare", "arguments": {"deviceshare.VGPUEnable": True}})
        if self._racks:
            plugins.append({"name": "network-topology-aware"})
        configuration = {
            "actions": ", ".join(("enqueue", "allocate", *self.choice(_EVICTING), "backfill")),
            "tiers": [{"plugins": [{"name": "priority"}, {"name": "gang"}]}, {"plugins": plugins}],
            "configurations": [{"name": "allocate", "arguments": {"reserve-after": self.choice(("20s", "15m"))}}],
        }
        return _manifest("ConfigMap", "volcano-scheduler-configmap", data={KEY: json.dumps(configuration)})

    def _node(self, name: str) -> Manifest:
        room = {"cpu": self.choice((4, 4, 8)), "memory": "16Gi", _GPU: self.choice((0, 2, 4))}
        annotations = {}
        if self._cards:
            cards = (f"GPU-{name}-{index},3,{_CARD_MEMORY},NVIDIA-L4,true,hami-core:" for index in range(2))
            annotations["volcano.sh/node-vgpu-register"] = "".join(cards)
            room |= {
                "volcano.sh/vgpu-number": 6,
                "volcano.sh/vgpu-memory": 2 * _CARD_MEMORY,
                "volcano.sh/vgpu-cores": 200,
            }
        return _manifest("Node", name, annotations, status={"allocatable": room})

    def _queue(self, name: str) -> Manifest:
        spec: Manifest = {"weight": self.randint(1, 3), "deserved": {"cpu": self.randint(2, 6), "memory": "8Gi"}}
        if self.random() < 0.3:
            spec["capability"] = {"cpu": 8}
        return _manifest("Queue", name, spec=spec)

    def _network(self) -> list[Manifest]:
        def hypernode(name: str, tier: int, kind: str, *selectors: Manifest) -> Manifest:
            members = [{"type": kind, "selector": selector} for selector in selectors]
            return _manifest("HyperNode", name, spec={"tier": tier, "members": members})

        racks = ("rack0", "rack1")
        leaves = [hypernode(rack, 1, "Node", {"regexMatch": {"pattern": f"^{rack}-"}}) for rack in racks]
        return [*leaves, hypernode("spine", 2, "HyperNode", *({"exactMatch": {"name": rack}} for rack in racks))]

    def _storage_class(self) -> Manifest:
        behaviour = {"sim.tephra/provision-time": self.choice(("1s", "8s", "25s"))}
        if self.random() < 0.3:
            behaviour["sim.tephra/provision-fails-on"] = self._nodes[0]
        fields = {"provisioner": "disks.example.com", "volumeBindingMode": "WaitForFirstConsumer"}
        return _manifest("StorageClass", "disks", behaviour, **fields)

    def _job(self, name: str) -> Manifest:
        replicas = self.randint(1, 4)
        template = {"metadata": {"annotations": {"volcano.sh/preemptable": "true"}}, "spec": self._pod_spec(name)}
        spec: Manifest = {
            "queue": self.choice(self._queues),
            "minAvailable": self.choice((replicas, self.randint(1, replicas))),
            "tasks": [{"name": "w", "replicas": replicas, "template": template}],
        }
        if self.random() < 0.3:
            spec["priorityClassName"] = "urgent"
        spec |= self._topology()
        if self.random() < 0.25:
            partitions, least = self.choice(((1, 1), (2, 1), (2, 2), (3, 1), (3, 2)))
            policy = {"totalPartitions": partitions, "partitionSize": 2, "minPartitions": least}
            spec["tasks"][0] |= {"replicas": 2 * partitions, "partitionPolicy": policy | self._topology()}
            spec["minAvailable"] = 2 * least
        behaviour = {
            "sim.tephra/at": f"{self.choice((0, self.randint(1, 40)))}s",
            "sim.tephra/runtime": f"{self.randint(10, 90)}s",
            "sim.tephra/stop-time": f"{self.choice((1, 6))}s",
        }
        if self.random() < 0.15:
            behaviour["sim.tephra/delete-at"] = f"{self.randint(41, 80)}s"
        return _manifest("Job", name, behaviour, spec=spec)

    def _topology(self) -> Manifest:
        if self._racks and self.random() < 0.6:
            return {"networkTopology": {"mode": self.choice(("hard", "hard", "soft")), "highestTierAllowed": 1}}
        return {}

    def _pod_spec(self, job: str) -> Manifest:
        limits: Manifest = {"cpu": self.randint(1, 3), "memory": "1Gi"}
        if self._cards and self.random() < 0.6:
            limits |= {"cpu": 1, "volcano.sh/vgpu-number": 1, "volcano.sh/vgpu-memory": self.choice((3000, 5000))}
        elif self.random() < 0.3:
            limits[_GPU] = 1
        resources = {"requests": limits, "limits": limits}
        spec: Manifest = {"containers": [{"name": "main", "image": "work", "resources": resources}]}
        if self.random() < 0.15:
            apart = {"topologyKey": _HOSTNAME, "labelSelector": {"matchLabels": {"volcano.sh/job-name": job}}}
            spec["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
        if self._volumes and self.random() < 0.5:
            claim = {**_DISK, "resources": {"requests": {"storage": "1Gi"}}}
            spec["volumes"] = [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}}]
        return spec
