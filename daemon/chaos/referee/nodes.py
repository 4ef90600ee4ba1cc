"""Whether a pod may go on a node. Each rule is asked before the pod is there."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

from ....events.cluster import Namespace, Node
from ....events.devices import DeviceClass
from ....events.pods import HostPort, Pod, PodTerm
from ....events.quantity import format_amount
from ....events.selectors import Taint, selects
from ....events.storage import PVC, StorageClass, Volume
from .cards import cards
from .model import Cluster

NodeRule: TypeAlias = Callable[[Cluster, Pod, Node], Iterator[str]]

_CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
_DOWN = (Taint("node.kubernetes.io/not-ready", "NoSchedule"), Taint("node.kubernetes.io/unreachable", "NoSchedule"))
_ANY_ADDRESS = "0.0.0.0"


def resources(cluster: Cluster, pod: Pod, node: Node) -> Iterator[str]:
    used = cluster.used[node.name]
    for name, amount in pod.shape.footprint.items():
        total, most = used.get(name, 0) + amount, node.allocatable.get(name, 0)
        if total > most and (most or name not in served_by_dra(cluster)):
            yield f"the node is overbooked: {name} {format_amount(name, total)} of {format_amount(name, most)}"


def served_by_dra(cluster: Cluster) -> set[str]:
    """The extended resources that a node may have as devices, without listing them."""
    return {each.extended_resource for each in cluster.of(DeviceClass).values()}


def selectors(cluster: Cluster, pod: Pod, node: Node) -> Iterator[str]:
    if cluster.configuration.filters("NodeAffinity"):
        if not pod.shape.node_selector.items() <= node.labels.items():
            yield "its node selector does not match"
        terms = pod.shape.required_nodes
        if terms is not None and not any(term.matches(node.name, node.labels) for term in terms):
            yield "its required node affinity does not match"


def taints(cluster: Cluster, pod: Pod, node: Node) -> Iterator[str]:
    def tolerates(taint: Taint) -> bool:
        return any(toleration.tolerates(taint) for toleration in pod.shape.tolerations)

    if not (node.ready or any(map(tolerates, _DOWN))):
        yield "the node is not ready"
    if node.cordoned and not tolerates(_CORDON):
        yield "the node is cordoned"
    for taint in node.taints if cluster.configuration.filters("TaintToleration") else ():
        if taint.effect != "PreferNoSchedule" and not tolerates(taint):
            yield f"it does not tolerate {taint}"


def ports(cluster: Cluster, pod: Pod, node: Node) -> Iterator[str]:
    if pod.shape.ports and cluster.configuration.filters("NodePorts"):
        for other in cluster.residents[node.name].values():
            for port in pod.shape.ports:
                if any(_clash(port, taken) for taken in other.shape.ports):
                    yield f"{other.key} has host port {port.port}"


def _clash(first: HostPort, second: HostPort) -> bool:
    same_address = first.ip == second.ip or _ANY_ADDRESS in (first.ip, second.ip)
    return same_address and (first.port, first.protocol) == (second.port, second.protocol)


def affinity(cluster: Cluster, pod: Pod, node: Node) -> Iterator[str]:
    """A partner must match all the terms. The first of some pods that follow each other needs none."""
    terms = [term for term in pod.shape.affinity if not term.weight]
    if not (terms and cluster.configuration.filters("PodAffinity")):
        return
    partners = [other for other in cluster.placed() if all(_matches(cluster, pod, term, other) for term in terms)]
    homes = [home for other in partners if (home := cluster.of(Node).get(other.node))]
    goes_first = all(_matches(cluster, pod, term, pod) for term in terms) and not any(
        term.topology_key in home.labels for term in terms for home in homes
    )
    for term in terms:
        if term.topology_key not in node.labels or not (goes_first or any(_together(term, node, n) for n in homes)):
            yield f"its required affinity has no partner in the same {term.topology_key}"


def anti_affinity(cluster: Cluster, pod: Pod, node: Node) -> Iterator[str]:
    if cluster.configuration.filters("PodAffinity"):
        for other in cluster.placed():
            if (pod.shape.anti_affinity or other.shape.anti_affinity) and keeps_apart(cluster, pod, node, other):
                yield f"required anti-affinity keeps it apart from {other.key} on {other.node}"


def keeps_apart(cluster: Cluster, pod: Pod, node: Node, other: Pod) -> bool:
    """Whether either pod's required anti-affinity bars the first from this node."""
    home = cluster.of(Node).get(other.node)
    return home is not None and any(
        not term.weight and _together(term, node, home) and _matches(cluster, owner, term, target)
        for owner, target in ((pod, other), (other, pod))
        for term in owner.shape.anti_affinity
    )


def _together(term: PodTerm, first: Node, second: Node) -> bool:
    domain = first.labels.get(term.topology_key)
    return domain is not None and domain == second.labels.get(term.topology_key)


def _matches(cluster: Cluster, owner: Pod, term: PodTerm, target: Pod) -> bool:
    if not selects(term.selector, target.labels):
        return False
    if not term.namespaces and term.namespace_selector is None:
        return target.namespace == owner.namespace
    namespace = cluster.of(Namespace).get(target.namespace)
    return target.namespace in term.namespaces or selects(
        term.namespace_selector, namespace.labels if namespace else {}
    )


def claims_of(cluster: Cluster, pod: Pod) -> dict[str, PVC | None]:
    """The claims that bear on where the pod goes, by name. One that does not exist is None."""
    if not (pod.claims and cluster.configuration.filters("VolumeBinding")):
        return {}
    return {each.name: cluster.of(PVC).get(f"{pod.namespace}/{each.name}") for each in pod.claims}


def volumes(cluster: Cluster, pod: Pod, node: Node) -> Iterator[str]:
    for name, claim in claims_of(cluster, pod).items():
        if claim is None or claim.terminating:
            yield f"its claim {name} is missing"
        elif claim.bound:
            if not _reaches(cluster.of(Volume).get(claim.volume), node):
                yield f"the volume of its claim {name} cannot be mounted there"
        elif claim.selected_node not in ("", node.name):
            yield f"the volume of its claim {name} is being made for {claim.selected_node}"
        elif not ((kind := cluster.of(StorageClass).get(claim.storage_class)) and kind.waits_for_consumer):
            yield f"its claim {name} is not bound, and does not wait for a node"
        if claim and "ReadWriteOncePod" in claim.access_modes:
            for other in cluster.placed():
                if other.namespace == pod.namespace and any(each.name == name for each in other.claims):
                    yield f"{other.key} has the sole use of its claim {name}"


def _reaches(volume: Volume | None, node: Node) -> bool:
    return volume is not None and (volume.nodes is None or any(t.matches(node.name, node.labels) for t in volume.nodes))


SUITABILITY: tuple[NodeRule, ...] = (selectors, taints)
"""Rules that no other pod's coming or going can change."""
CAPACITY: tuple[NodeRule, ...] = (resources, ports, cards)
"""Rules that read only the node and its own pods, and that more pods can only make harder to meet."""
NODE_RULES: tuple[NodeRule, ...] = (*CAPACITY, *SUITABILITY, volumes, anti_affinity, affinity)


def objection(cluster: Cluster, pod: Pod, node: Node, rules: tuple[NodeRule, ...] = NODE_RULES) -> str | None:
    """The first thing that speaks against the pod going on the node."""
    for rule in rules:
        for found in rule(cluster, pod, node):
            return found
    return None
