"""What a real API server is loaded with, and whether a placement of it is valid."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from tests.support import devices, kube
from tests.support.control_plane import ControlPlane

from . import client
from .client import Manifest

GANG = 50
NODE_MILLICORES, NODE_MIB, NODE_PODS = 32_000, 131_072, 110
NODE_DEVICES, _TEMPLATE = 8, "one-gpu"
_HOSTNAME = "kubernetes.io/hostname"


class Member(NamedTuple):
    name: str
    gang: str
    millicores: int = 1000
    mib: int = 2048


def _slice(node: str) -> Manifest:
    def card(index: int) -> Manifest:
        attributes = {"type": "gpu", "model": "H100", "uuid": f"GPU-{node}-{index}", "index": index, "numa": index // 4}
        return devices.device(f"gpu-{index}", attributes=attributes, capacity={"memory": "80Gi"})

    return devices.resource_slice(node, [card(index) for index in range(NODE_DEVICES)])


@dataclass(frozen=True)
class Cluster:
    nodes: int
    gangs: int
    running: bool = False
    """Whether the pods have their nodes already."""
    apart: bool = False
    """Whether the pods of a gang repel each other."""
    distinct: bool = False
    """Whether no two pods ask for the same."""
    devices: bool = False
    """Whether each node has devices, and each pod a claim to one of them from a template."""

    def __str__(self) -> str:
        traits = (("running", self.running), ("anti-affine", self.apart), ("distinct", self.distinct))
        pods = " ".join([*(word for word, holds in traits if holds), "pods"])
        nodes = f"nodes of {NODE_DEVICES} devices" if self.devices else "nodes"
        return f"{self.nodes:,} {nodes}, {self.gangs * GANG:,} {pods} in gangs of {GANG}"

    def members(self) -> Iterator[Member]:
        for number in range(self.gangs * GANG):
            gang, index = divmod(number, GANG)
            member = Member(f"gang-{gang}-{index}", f"gang-{gang}")
            if self.distinct:
                member = member._replace(millicores=500 + number % 997, mib=1024 + number % 2039)
            yield member

    def round_robin(self) -> dict[str, str]:
        """A valid placement that takes no thought."""
        return {member.name: f"node-{number % self.nodes}" for number, member in enumerate(self.members())}

    def load(self, plane: ControlPlane) -> None:
        client.create(plane, self.furniture())
        client.create(plane, self.workload())
        if self.devices:
            client.make_claims(plane, self.claim_for)

    def furniture(self) -> Iterator[Manifest]:
        yield kube.queue("root")
        yield kube.queue("default", parent="root")
        for number in range(self.nodes):
            yield kube.node(f"node-{number}", cpu=f"{NODE_MILLICORES}m", memory=f"{NODE_MIB}Mi", pods=NODE_PODS)
        if self.devices:
            yield devices.device_class(selector=f"{devices.attribute('type')} == 'gpu'")
            yield devices.template(_TEMPLATE)
            yield from (_slice(f"node-{number}") for number in range(self.nodes))

    def workload(self) -> Iterator[Manifest]:
        for gang in range(self.gangs):
            yield kube.group(f"gang-{gang}", min_member=GANG, phase="Running" if self.running else "Pending")
        nodes = self.round_robin() if self.running else {}
        for member in self.members():
            yield self.pod(member, nodes.get(member.name, ""))

    def pod(self, member: Member, node: str = "") -> Manifest:
        labels = {"gang": member.gang}
        term = {"topologyKey": _HOSTNAME, "labelSelector": {"matchLabels": labels}}
        repulsion = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
        return kube.pod(
            member.name,
            group=member.gang,
            cpu=f"{member.millicores}m",
            memory=f"{member.mib}Mi",
            labels=labels,
            nodeName=node,
            affinity=repulsion if self.apart else None,
            **devices.from_template(_TEMPLATE) if self.devices else {},
        )

    @staticmethod
    def claim_for(pod: Manifest) -> Manifest:
        """What the claim controller would make for a pod that exists."""
        name, uid = pod["metadata"]["name"], pod["metadata"]["uid"]
        claim = devices.resource_claim(f"{name}-gpu")
        owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid, "controller": True}
        claim["metadata"]["ownerReferences"] = [owner]
        return claim

    @staticmethod
    def device_faults(placements: Mapping[str, str], claims: Iterable[Manifest]) -> list[str]:
        given = {claim["metadata"]["ownerReferences"][0]["name"]: devices.devices_of(claim) for claim in claims}
        found = {
            "pods without a device of their node": [
                pod for pod, node in placements.items() if [each.split("/")[0] for each in given[pod]] != [node]
            ],
            "devices given twice": [each for each, count in Counter(chain(*given.values())).items() if count > 1],
        }
        return [f"{what}: {len(names)}, such as {names[0]}" for what, names in found.items() if names]

    def faults(self, placements: Mapping[str, str], *newcomers: Member) -> list[str]:
        """Judged from what the API server lists, with none of any scheduler's books."""
        nodes = {f"node-{number}" for number in range(self.nodes)}
        millicores, mib, pods, neighbours, short = (Counter() for _ in range(5))
        for member in (*self.members(), *newcomers):
            if (node := placements.get(member.name)) not in nodes:
                short[member.gang] += 1
                continue
            millicores[node] += member.millicores
            mib[node] += member.mib
            pods[node] += 1
            neighbours[node, member.gang] += 1
        found = {
            "gangs that are not whole": list(short),
            "overbooked nodes": [
                node
                for node in pods
                if millicores[node] > NODE_MILLICORES or mib[node] > NODE_MIB or pods[node] > NODE_PODS
            ],
            "nodes that break anti-affinity": [
                node for (node, _), count in neighbours.items() if self.apart and count > 1
            ],
        }
        return [f"{what}: {len(names)}, such as {names[0]}" for what, names in found.items() if names]
