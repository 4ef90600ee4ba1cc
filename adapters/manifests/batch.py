"""Slims Volcano's queues, pod groups and HyperNodes."""

from ...events.annotations import PREEMPTABLE
from ...events.batch import HyperNode, Member, NodeGroups, PodGroup, Queue, SubGroupPolicy, Topology
from . import parts
from .wire import batch as wire


def slim_queue(queue: wire.Queue) -> Queue:
    spec = queue.spec
    return Queue(
        **parts.identity(queue.metadata),
        parent=spec.parent,
        weight=spec.weight or 1,
        priority=spec.priority,
        capability=parts.amounts(spec.capability),
        deserved=parts.amounts(spec.deserved),
        guarantee=parts.amounts(spec.guarantee.resource),
        reclaimable=spec.reclaimable,
        state=queue.status.state or "Open",
        affinity=_node_groups(spec.affinity.node_group_affinity),
        anti_affinity=_node_groups(spec.affinity.node_group_anti_affinity),
        annotations=parts.kept_annotations("queue", queue.metadata.annotations),
    )


def _node_groups(groups: wire.NodeGroups | None) -> NodeGroups | None:
    return None if groups is None else NodeGroups(groups.required, groups.preferred)


def slim_group(group: wire.PodGroup) -> PodGroup:
    metadata, spec = group.metadata, group.spec
    label = {PREEMPTABLE: metadata.labels[PREEMPTABLE]} if PREEMPTABLE in metadata.labels else {}
    return PodGroup(
        **parts.identity(metadata, namespaced=True),
        queue=parts.shared(spec.queue),
        priority_class=parts.shared(spec.priority_class_name),
        min_member=spec.min_member,
        min_roles=dict(sorted(spec.min_task_member.items())),
        min_resources=None if spec.min_resources is None else parts.amounts(spec.min_resources),
        topology=_topology(spec.network_topology),
        subgroups=tuple(map(_subgroup, spec.sub_group_policy)),
        annotations=parts.kept_annotations("group", label | metadata.annotations),
        owner=parts.controller(metadata),
        phase=group.status.phase,
    )


def _topology(topology: wire.NetworkTopology | None) -> Topology | None:
    if topology is None:
        return None
    return Topology(topology.mode == "hard", topology.highest_tier_allowed, topology.highest_tier_name)


def _subgroup(policy: wire.SubGroupPolicy) -> SubGroupPolicy:
    return SubGroupPolicy(
        name=policy.name,
        size=policy.sub_group_size,
        min_groups=policy.min_sub_groups,
        selector=parts.selector(policy.label_selector) or (),  # Without one, the label keys alone decide.
        label_keys=policy.match_label_keys,
        topology=_topology(policy.network_topology),
    )


def slim_hypernode(hypernode: wire.HyperNode) -> HyperNode:
    spec = hypernode.spec
    return HyperNode(
        **parts.identity(hypernode.metadata),
        tier=spec.tier,
        tier_name=spec.tier_name,
        members=tuple(sorted(map(_member, spec.members), key=repr)),
    )


def _member(member: wire.Member) -> Member:
    return Member(
        is_node=member.type == "Node",
        name=member.selector.exact_match.name,
        pattern=member.selector.regex_match.pattern,
        selector=parts.selector(member.selector.label_match),
    )
