import pytest

from tephra.daemon.config import read_policy
from tephra.events.errors import BadInput
from tephra.events.reasons import Cause
from tests.support.fit import ZONE, fit, repelling
from tests.support.world import World, config, gang, node, plugin, pod, queue

GROUP = "volcano.sh/nodegroup-name"
LIMITS = "volcano.sh/nodegroup-resource-limits"


def with_plugins(*plugins):
    return config("enqueue, allocate, backfill", ["gang", "predicates", *plugins])


def test_a_gang_that_cannot_start_leaves_no_anti_affinity_behind():
    web = {"app": "web"}
    crowd = gang("crowd", pods=3, labels=web, affinity=repelling(web))
    world = World(node("a"), node("b"), crowd, gang("pair", pods=2, labels=web))
    world.settle()
    assert world.placed("crowd") == []
    assert world.placed("pair") == ["a", "b"]
    world.check_replay()


def test_a_pod_whose_resource_claim_is_missing_waits_and_says_why():
    world = World(node("a"), pod("dra", resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}]))
    world.settle()
    assert world.placed("dra") == []
    assert "its resource claim gpu does not exist" in world.pod("dra")["reason"]
    assert not world.why("dra").more_nodes_help


def test_a_node_that_is_not_ready_takes_nothing_even_without_predicates():
    down = node("a")
    down["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
    world = World(config("enqueue, allocate", ["gang"]), down, pod("new"))
    world.settle()
    assert [each.why for each in world.why("new").nodes] == ["not ready"]


@pytest.mark.parametrize(("effect", "nodes"), [("NoSchedule", ["a"]), ("NoExecute", [])])
def test_a_node_that_is_not_ready_takes_a_pod_that_tolerates_its_taint(effect, nodes):
    down = node("a")
    down["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
    toleration = {"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": effect}
    world = World(with_plugins(), down, pod("new", tolerations=[toleration]))
    world.settle()
    assert world.placed("new") == nodes


def test_an_autoscalers_timestamp_is_kept_out_of_the_reason():
    draining = node("a", taints=[{"key": "ToBeDeleted", "value": "1767225600", "effect": "NoSchedule"}])
    assert fit(draining, pod("new"))["rejected"] == {"a": ["tainted ToBeDeleted:NoSchedule"]}


def test_a_replica_sets_pods_spread_over_zones_unasked():
    replicas = [pod(f"web-{index}", group="web") for index in range(2)]
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "web", "controller": True}
    for each in replicas:
        each["metadata"]["ownerReferences"] = [owner]
    nodes = [node(name, labels={ZONE: zone}) for name, zone in (("a", "x"), ("b", "x"), ("c", "y"))]
    world = World(nodes, gang("web", pods=2)[0], replicas)
    world.settle()
    assert world.placed("web") == ["a", "c"]


def test_plain_pods_keep_off_nodes_with_scarce_resources():
    avoid = {"sra": {"enable": True, "resources": "nvidia.com/gpu", "weight": 10}}
    world = World(with_plugins(plugin("resource-strategy-fit", avoid)), node("a", gpus=8), node("b"), pod("plain"))
    world.settle()
    assert world.placed("plain") == ["b"]


def test_a_strategy_annotation_that_cannot_be_read_leaves_the_pod_to_the_configuration():
    def placed(weights):
        own = {
            "volcano.sh/resource-strategy-scoring-type": "MostAllocated",
            "volcano.sh/resource-strategy-weight": weights,
        }
        cluster = [with_plugins("resource-strategy-fit"), node("a"), node("b"), pod("old", nodeName="a")]
        world = World(cluster, pod("new", annotations=own))
        world.settle()
        return world.placed("new")

    assert placed('{"cpu": 1}') == ["a"]
    assert placed('{"cpu": ') == placed('{"cpu": -1}') == ["b"]


def test_a_queue_inherits_its_parents_node_groups_in_a_hierarchy():
    affinity = {"nodeGroupAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": ["blue"]}}
    world = World(
        with_plugins(plugin("nodegroup", enableHierarchy=True)),
        [node("a", labels={GROUP: "red"}), node("b", labels={GROUP: "blue"})],
        [queue("org", affinity=affinity), queue("team", parent="org")],
        gang("work", pods=2, queue="team"),
    )
    world.settle()
    assert world.placed("work") == ["b", "b"]


def test_node_group_limits_count_pods_that_run_and_admit_nothing_when_unreadable():
    def team(limits):
        made = queue(
            "team", affinity={"nodeGroupAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": ["red"]}}
        )
        made["metadata"]["annotations"][LIMITS] = limits
        return made

    world = World(with_plugins("nodegroup"), node("a", labels={GROUP: "red"}), team('{"red": {"cpu": "2"}}'))
    world.add(gang("first", pods=2, queue="team"), gang("second", pods=1, queue="team", at="2s"))
    world.settle()
    assert world.why("second").nodes[0].why == "over the cpu limit of queue team in node group red"

    world.add(team('{"red": {"cpu": "lots"}}'))
    world.settle()
    assert "cannot be read" in world.why("second").nodes[0].why


@pytest.mark.parametrize(
    ("name", "arguments", "complaint"),
    [
        ("nodeorder", "{leastrequested.weight: -1}", "leastrequested.weight"),
        ("binpack", "{binpack.resources.nvidia.com/gpu: -2}", "nvidia.com/gpu"),
        ("predicates", "{volumebinding.bindTimeoutSeconds: 0}", "at least 1"),
        ("resource-strategy-fit", "{resources: {cpu: {type: Fullest}}}", "Fullest"),
        ("resource-strategy-fit", "{resources: {'*/gpu': {weight: 1}}}", "may only end a prefix"),
    ],
)
def test_a_bad_argument_is_refused_by_name(name, arguments, complaint):
    with pytest.raises(BadInput, match=complaint):
        read_policy(f"actions: allocate\ntiers: [{{plugins: [{{name: {name}, arguments: {arguments}}}]}}]", "conf", 1)


def test_a_surplus_pod_does_not_wait_behind_one_whose_room_is_being_released():
    leaving = pod("leaving", cpu=8, nodeName="a", delete_at="5s", stop_time="10m")
    surplus = [pod("g-1", group="g", cpu=8, at="10s"), pod("g-2", group="g", at="10s")]
    world = World(with_plugins(), node("a"), node("b"), leaving, gang("g", pods=1), surplus)
    world.run("11m")
    assert [world.pod(f"g-{index}")["boundAt"] for index in range(3)] == [0, 605, 10]
    world.check_replay()


@pytest.mark.parametrize(("min_member", "cause"), [(2, Cause.NO_NODES), (3, Cause.CAPABILITY)])
def test_more_nodes_help_a_gang_only_if_its_minimum_is_within_its_queues_capability(min_member, cause):
    team = [queue("team", capability={"cpu": 4}), gang("g", pods=3, min_member=min_member, cpu=2, queue="team")]
    world = World(with_plugins("capacity"), node("a", cpu=1), team)
    world.settle()
    assert (world.why("g").cause, world.why("g").more_nodes_help) == (cause, cause == Cause.NO_NODES)
