"""`Unschedulable` buys nodes, so a job that no new node would help never has it."""

import json

import pytest

from tephra.events.annotations import NODEGROUP_LIMITS
from tephra.projections.status import condition_reason
from tests.support.world import World, config, group, node, pod, queue

NODE_GROUP = {"volcano.sh/nodegroup-name": "gpu"}


def pods_first(pods, minimum=None):
    """A gang of 8-cpu pods that exist before their group is admitted, as KubeRay's do."""
    spec = {"minResources": minimum} if minimum else {}
    return [group("g", min_member=pods, queue="q", **spec), pod("g", group="g", cpu=8, replicas=pods)]


@pytest.mark.parametrize("minimum", [{"cpu": "32"}, {"memory": "1Ti"}, None])
@pytest.mark.parametrize(("capability", "expected"), [(24, "Waiting"), (32, "Unschedulable")])
def test_a_gang_asks_for_nodes_only_within_its_queues_capability(minimum, capability, expected):
    world = World(node("a"), queue("q", capability={"cpu": capability}), pods_first(4, minimum))
    world.settle()
    assert condition_reason(world.why("g")) == expected


@pytest.mark.parametrize("minimum", [{"cpu": "32"}, None])
@pytest.mark.parametrize(
    ("groups", "limit", "expected"),
    [(["gpu"], 24, "Waiting"), (["gpu"], 32, "Unschedulable"), (["gpu", "spare"], 24, "Unschedulable")],
)
def test_a_gang_asks_for_nodes_only_within_its_node_groups_limits(minimum, groups, limit, expected):
    limited = queue("q", affinity={"nodeGroupAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": groups}})
    limited["metadata"]["annotations"] = {NODEGROUP_LIMITS: json.dumps({"gpu": {"cpu": limit}})}
    tiers = config("enqueue, allocate", ["gang"], ["overcommit", "predicates", "nodegroup"])
    world = World(tiers, node("a", labels=NODE_GROUP), limited, pods_first(4, minimum))
    world.settle()
    assert condition_reason(world.why("g")) == expected
