"""Writes Volcano's queues, pod groups and HyperNodes."""

from ....events.batch import HyperNode, Member, NodeGroups, PodGroup, Queue, SubGroupPolicy, Topology
from ..wire import batch as wire
from ..wire.common import Named
from . import parts


def write_queue(queue: Queue) -> wire.Queue:
    spec = wire.QueueSpec(
        parent=queue.parent,
        weight=queue.weight,
        priority=queue.priority,
        capability=parts.quantities(queue.capability),
        deserved=parts.quantities(queue.deserved),
        guarantee=wire.Guarantee(parts.quantities(queue.guarantee)),
        reclaimable=queue.reclaimable,
        affinity=wire.QueueAffinity(_node_groups(queue.affinity), _node_groups(queue.anti_affinity)),
    )
    return wire.Queue(parts.metadata(queue, annotations=queue.annotations), spec, wire.QueueStatus(queue.state))


def _node_groups(groups: NodeGroups | None) -> wire.NodeGroups | None:
    return None if groups is None else wire.NodeGroups(groups.required, groups.preferred)


def write_group(group: PodGroup) -> wire.PodGroup:
    spec = wire.GroupSpec(
        queue=group.queue,
        priority_class_name=group.priority_class,
        min_member=group.min_member,
        min_task_member=group.min_roles,
        min_resources=None if group.min_resources is None else parts.quantities(group.min_resources),
        network_topology=_topology(group.topology),
        sub_group_policy=tuple(map(_subgroup, group.subgroups)),
    )
    metadata = parts.metadata(group, annotations=group.annotations, owner=group.owner)
    return wire.PodGroup(metadata, spec, wire.GroupStatus(group.phase))


def _topology(topology: Topology | None) -> wire.NetworkTopology | None:
    if topology is None:
        return None
    return wire.NetworkTopology("hard" if topology.hard else "soft", topology.highest_tier, topology.highest_tier_name)


def _subgroup(policy: SubGroupPolicy) -> wire.SubGroupPolicy:
    return wire.SubGroupPolicy(
        name=policy.name,
        sub_group_size=policy.size,
        min_sub_groups=policy.min_groups,
        label_selector=parts.label_selector(policy.selector),
        match_label_keys=policy.label_keys,
        network_topology=_topology(policy.topology),
    )


def write_hypernode(hypernode: HyperNode) -> wire.HyperNode:
    spec = wire.HyperNodeSpec(hypernode.tier, hypernode.tier_name, tuple(map(_member, hypernode.members)))
    return wire.HyperNode(parts.metadata(hypernode), spec)


def _member(member: Member) -> wire.Member:
    labels = parts.label_selector(member.selector)
    selector = wire.MemberSelector(Named(member.name), wire.Pattern(member.pattern), labels)
    return wire.Member("Node" if member.is_node else "HyperNode", selector)
