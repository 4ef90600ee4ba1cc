"""What a job's pods owe each other: a whole minimum, whole sub-groups, and a hard topology."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

import re2  # type: ignore[import-untyped]

from ....events.batch import HyperNode, Member, PodGroup, SubGroupPolicy, Topology
from ....events.cluster import Node
from ....events.pods import Pod
from ....events.selectors import selects
from .model import Cluster

_SubGroup = tuple[SubGroupPolicy, str, list[Pod]]

_QUIET = re2.Options()
_QUIET.log_errors = False


def shortfall(group: PodGroup, members: Collection[Pod]) -> str | None:
    """What these members lack to be the group's minimum."""
    if len(members) < group.min_member:
        return f"{len(members)} of its {group.min_member} members"
    # As in Volcano, the roles' minimums count only if they fit within the group's.
    if group.min_roles and sum(group.min_roles.values()) <= group.min_member:
        roles = Counter(pod.role for pod in members)
        for role, least in group.min_roles.items():
            if roles[role] < least:
                return f"{roles[role]} of its {least} members in the role {role}"
    subgroups = _subgroups(group, members)
    for policy in group.subgroups:
        whole = sum(each is policy and len(pods) >= policy.size for each, _, pods in subgroups)
        if whole < policy.min_groups:
            return f"{whole} of its {policy.min_groups} sub-groups {policy.name}"
    return None


def torn_subgroup(group: PodGroup, members: Collection[Pod], touched: Iterable[Pod]) -> str | None:
    """A sub-group of one of the touched pods that has some of its members and not enough."""
    names = {name for _, name, _ in _subgroups(group, touched)}
    for policy, name, pods in _subgroups(group, members):
        if name in names and len(pods) < policy.size and not all(pod.finished for pod in pods):
            return f"{len(pods)} of the {policy.size} pods of its sub-group {name}"
    return None


def incomplete(group: PodGroup, members: Collection[Pod], touched: Iterable[Pod]) -> str | None:
    """What the job is left with, if binding or evicting the touched pods leaves it running in part."""
    return shortfall(group, members) or torn_subgroup(group, members, touched)


def broken_topology(cluster: Cluster, group: PodGroup, running: list[Pod]) -> str | None:
    hypernodes, nodes = cluster.of(HyperNode), cluster.of(Node)
    if not (hypernodes and cluster.configuration.has("network-topology-aware", "enabledHyperNodeGradient")):
        return None
    parts = [(group.key, group.topology, running)] + [
        (f"sub-group {name} of {group.key}", policy.topology, pods) for policy, name, pods in _subgroups(group, running)
    ]
    for name, topology, pods in parts:
        tier, used = _tier_limit(topology, hypernodes), sorted({pod.node for pod in pods} & nodes.keys())
        if tier is None or not used:
            continue
        domains = (each.name for each in hypernodes.values() if each.tier <= tier)
        if not any(all(_holds(domain, nodes[node], hypernodes) for node in used) for domain in domains):
            return f"{name} is on {', '.join(used)}, which no HyperNode of tier {tier} or lower holds"
    return None


def _subgroups(group: PodGroup, pods: Iterable[Pod]) -> list[_SubGroup]:
    found: dict[tuple[str, ...], _SubGroup] = {}
    for pod in pods if group.subgroups else ():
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
        with suppress(re2.error):
            return re2.search(member.pattern, node.name, _QUIET) is not None
        return False
    return member.name == node.name or selects(member.selector, node.labels)
