"""What a job's pods owe each other: whole sub-groups, and a hard topology."""

from collections.abc import Iterable, Iterator, Mapping

from ...events.batch import Group, HyperNode, Member, SubGroupPolicy, Topology
from ...events.cluster import Node
from ...events.pods import Pod
from ...events.selectors import selects
from ...projections.hypernodes import matcher, pattern_error

_SubGroup = tuple[SubGroupPolicy, str, list[Pod]]


def broken_subgroups(group: Group, bound: Iterable[Pod]) -> Iterator[str]:
    subgroups = _subgroups(group, bound)
    for policy, name, pods in subgroups:
        if len(pods) < policy.size:
            yield f"sub-group {name} of {group.key} is left with {len(pods)} of {policy.size} pods bound"
    for policy in group.subgroups:
        if (started := sum(each is policy for each, _, _ in subgroups)) < policy.min_groups:
            yield f"{group.key} runs with {started} of its {policy.min_groups} sub-groups {policy.name}"


def broken_topologies(
    group: Group, running: list[Pod], hypernodes: Mapping[str, HyperNode], nodes: Mapping[str, Node]
) -> Iterator[str]:
    parts = [(group.key, group.topology, running)] + [
        (f"sub-group {name} of {group.key}", policy.topology, pods) for policy, name, pods in _subgroups(group, running)
    ]
    for name, topology, pods in parts:
        tier = _tier_limit(topology, hypernodes)
        used = sorted({pod.node for pod in pods})
        if (
            tier is not None
            and used
            and not any(
                each.tier <= tier and all(_holds(each.name, nodes[node], hypernodes) for node in used)
                for each in hypernodes.values()
            )
        ):
            yield f"{name} is on {', '.join(used)}, which no HyperNode of tier {tier} or lower holds"


def _subgroups(group: Group, pods: Iterable[Pod]) -> list[_SubGroup]:
    found: dict[tuple[str, ...], _SubGroup] = {}
    for pod in pods:
        for policy in group.subgroups:
            key = (policy.name, *(pod.labels.get(label, "") for label in policy.label_keys))
            if all(key[1:]) and selects(policy.selector, pod.labels):
                found.setdefault(key, (policy, "-".join(key), []))[2].append(pod)
                break
    return list(found.values())


def _tier_limit(topology: Topology | None, hypernodes: Mapping[str, HyperNode]) -> int | None:
    """None if the pods may span the whole cluster."""
    if topology is None or not topology.hard:
        return None
    tier = topology.highest_tier
    if tier is None and (name := topology.highest_tier_name):
        tier = max((each.tier for each in hypernodes.values() if each.tier_name == name), default=None)
    return tier if tier is not None and any(each.tier >= tier for each in hypernodes.values()) else None


def _holds(name: str, node: Node, hypernodes: Mapping[str, HyperNode]) -> bool:
    below = {key: each for key, each in hypernodes.items() if key != name}
    return name in hypernodes and any(
        _selects(member, node) if member.is_node else _holds(member.name, node, below)
        for member in hypernodes[name].members
    )


def _selects(member: Member, node: Node) -> bool:
    if member.pattern:
        return not pattern_error(member.pattern) and bool(matcher((member.pattern,))(node.name))
    return member.name == node.name or selects(member.selector, node.labels)
