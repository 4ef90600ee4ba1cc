"""Gangs that no single pass places, on clusters too large and too varied to try node by node."""

from collections import Counter

import pytest

from tephra.daemon.scheduler.framework.nodes import NodeChoice
from tephra.daemon.scheduler.topology.arrangement import GAVE_UP, SHARED_STEPS, STEPS_A_POD, Budget
from tephra.events.wording import describe
from tests.support.cards import card_node, slice_pod
from tests.support.devices import (
    attribute,
    claiming,
    device,
    device_class,
    from_template,
    request,
    resource_claim,
    resource_slice,
    template,
)
from tests.support.fit import HOSTNAME, ZONE, repelling
from tests.support.world import (
    World,
    claim,
    config,
    gang,
    group,
    job,
    manifest,
    node,
    plugin,
    pod,
    priority_class,
    queue,
    storage_class,
    task,
)

CONFIG = config("enqueue, allocate", ["priority", "gang"], ["predicates", "nodeorder", "network-topology-aware"])


@pytest.fixture
def steps(monkeypatch):
    """The steps of each search."""
    spent, spend = Counter(), Budget.spend
    monkeypatch.setattr(Budget, "spend", lambda budget, count: spent.update({budget: count}) or spend(budget, count))
    return spent


def settled(*manifests):
    world = World(CONFIG, *manifests)
    world.settle()
    return world


def zones(**sizes):
    """No two nodes of a zone are alike."""
    return [
        node(f"{zone}-{index}", cpu=100 - index, gpus=8, labels={ZONE: zone})
        for zone, size in sizes.items()
        for index in range(size)
    ]


def near(labels, key=ZONE):
    term = {"labelSelector": {"matchLabels": labels}, "topologyKey": key}
    return {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def hypernode(name, tier, *children):
    nodes = [{"type": "Node", "selector": {"regexMatch": {"pattern": f"^{name}-"}}}]
    members = [{"type": "HyperNode", "selector": {"exactMatch": {"name": child}}} for child in children] or nodes
    return manifest("topology.volcano.sh/v1alpha1", "HyperNode", name, spec={"tier": tier, "members": members})


def racks(**sizes):
    return [*zones(**sizes), *(hypernode(name, 1) for name in sizes)]


def homes(world, name="g"):
    return Counter(each.partition("-")[0] for each in world.placed(name))


def test_a_chain_of_followers_takes_the_one_zone_that_holds_it(steps):
    tasks = [
        task("a-engine", pods=30, gpus=8, affinity=near({"part": "cache"})),
        task("b-cache", pods=2, labels={"part": "cache"}, affinity=near({"part": "router"})),
        task("c-router", labels={"part": "router"}),
    ]
    assert homes(settled(*zones(a=29, b=29, c=30), job("g", tasks=tasks))) == {"c": 33}
    assert max(steps.values()) < 33 * STEPS_A_POD


def test_followers_of_two_leaders_draw_them_to_the_two_largest_zones():
    tasks = [
        task("engine", pods=24, gpus=8, affinity=near({"part": "router"})),
        task("router", pods=2, labels={"part": "router"}),
    ]
    assert homes(settled(*zones(a=11, b=11, c=11, d=12, e=12), job("g", tasks=tasks))) == {"d": 13, "e": 13}


def test_a_gang_that_no_zone_holds_is_ruled_out_by_counting(steps):
    own = {"app": "g"}
    world = settled(*zones(a=20, b=20, c=20), job("g", pods=21, gpus=8, labels=own, affinity=near(own)))
    assert describe(world.why("g")).startswith("only 20 of the gang's 21 pods fit")
    assert max(steps.values()) == 1


def test_a_gang_too_large_for_the_nodes_is_neither_searched_nor_scored(steps, monkeypatch):
    monkeypatch.setattr(NodeChoice, "_ranking", lambda *_: pytest.fail("a node was scored"))
    world = settled(*zones(a=20), job("g", pods=21, gpus=5))
    assert describe(world.why("g")).startswith("only 20 of the gang's 21 pods fit; no node can take the next")
    assert not steps


@pytest.mark.parametrize(
    ("nodes", "cores", "pods"),
    [(20, 10, {5: 20, 3: 20, 2: 20}), (20, 8, {4: 20, 3: 20, 2: 10}), (12, 16, {7: 12, 6: 6, 5: 12, 2: 6})],
)
def test_unlike_members_fill_the_cluster_to_the_last_core(nodes, cores, pods):
    tasks = [task(f"size{cpu}", pods=count, cpu=cpu) for cpu, count in pods.items()]
    world = settled(node("n", cpu=cores, replicas=nodes), job("g", tasks=tasks))
    assert len(world.placed("g")) == sum(pods.values())


def test_a_launcher_leaves_its_workers_their_nodes():
    own = {"app": "g"}
    tasks = [
        task("launcher", labels=own, affinity=repelling(own)),
        task("worker", pods=40, gpus=8, labels=own, affinity=repelling(own)),
    ]
    assert homes(settled(*zones(a=40), node("small-0", cpu=2), job("g", tasks=tasks))) == {"a": 40, "small": 1}


@pytest.mark.parametrize(("nodes", "placed"), [(12, 0), (13, 13)])
def test_a_launcher_that_its_workers_repel_is_counted_as_needing_a_node_of_its_own(steps, nodes, placed):
    own = {"app": "g"}
    tasks = [task("launcher", labels=own), task("worker", pods=12, gpus=8, labels=own, affinity=repelling(own))]
    assert len(settled(*zones(a=nodes), job("g", tasks=tasks)).placed("g")) == placed
    assert max(steps.values(), default=0) <= len(tasks)


def test_pods_of_two_roles_that_lack_zones_between_them_are_ruled_out_by_counting(steps):
    own = {"app": "g"}
    apart = {"pods": 3, "labels": own, "affinity": repelling(own, ZONE)}
    tasks = [task("small", cpu=1, **apart), task("large", cpu=2, **apart)]
    assert not settled(*zones(a=9, b=9, c=9), job("g", tasks=tasks, min_available=4)).placed("g")
    assert max(steps.values()) == len(tasks)


@pytest.mark.parametrize(("pods", "placed"), [(5, {"b": 5}), (6, {})])
def test_pods_that_share_a_device_are_counted_as_needing_one_node(steps, pods, placed):
    nodes = [node(f"a-{index}", cpu=4, gpus=1) for index in range(12)] + [node("b-0", cpu=5)]
    slices = [resource_slice(each["metadata"]["name"], 1) for each in nodes]
    members = job("g", pods=pods, cpu=1, **claiming("shared"))
    assert homes(settled(*nodes, *slices, device_class(), resource_claim("shared"), members)) == placed
    assert placed or max(steps.values()) <= 2


def test_a_gang_with_too_few_matching_devices_is_not_tried_in_every_order(steps):
    names = [f"a-{index}" for index in range(12)]
    models = [device(model, attributes={"model": model}) for model in ("old", "new")]
    cluster = [each for name in names for each in (node(name), resource_slice(name, models))]
    wish = template("new", request(f"{attribute('model')} == 'new'"))
    tasks = [task("launcher"), task("worker", pods=13, **from_template("new"))]
    world = settled(*cluster, device_class(), wish, job("g", tasks=tasks))
    assert not world.placed("g") and GAVE_UP not in world.why("g").detail
    assert max(steps.values()) == len(tasks) + 13


def test_no_victims_are_sought_for_workers_whose_launcher_is_kept_out_for_good(steps):
    preempting = config("enqueue, allocate, preempt", ["priority", "gang"], ["predicates"])
    guard = pod("guard", labels={"app": "guard"}, nodeName="a-0", schedulerName="default-scheduler")
    low = gang("low", pods=12, min_member=1, gpus=8, annotations={"volcano.sh/preemptable": "true"})
    world = World(preempting, *zones(a=12), priority_class("high", 10), guard, low)
    world.settle()
    tasks = [task("launcher", affinity=repelling({"app": "guard"}, ZONE)), task("worker", pods=6, gpus=8)]
    world.add(job("g", tasks=tasks, priority_class="high"))
    world.settle()
    assert not world.issued("evict")
    assert max(steps.values()) <= STEPS_A_POD


def test_a_small_slice_leaves_the_large_ones_their_cards():
    sharing = config("allocate", ["gang"], ["predicates", plugin("deviceshare", {"deviceshare.VGPUEnable": True})])
    nodes = [card_node("a", cards=2, labels={"pool": "a"}), card_node("b", cards=2)]
    world = World(sharing, *nodes, slice_pod("other", 3000, nodeSelector={"pool": "a"}))
    world.settle()
    workers = [slice_pod(f"worker-{index}", 5000, group="g") for index in range(4)]
    world.add(group("g", min_member=5), slice_pod("launcher", 3000, group="g", nodeSelector={"pool": "a"}), *workers)
    world.settle()
    assert sorted(world.placed("g")) == ["a", "a", "a", "b", "b"]


def test_nodes_of_two_models_are_not_taken_to_be_alike():
    flavors = {"resource-flavors": {"nvidia.com/gpu": "model"}}
    nodes = [node(name, gpus=2, labels={"model": model}) for name, model in {"a": "new", "b": "old"}.items()]
    own = {"role": "worker"}
    tasks = [task("launcher", gpus=1), task("worker", pods=2, gpus=1, labels=own, affinity=repelling(own))]
    world = World(config("allocate", ["gang"], ["predicates", "capacity"], tephra=flavors), *nodes)
    world.add(queue("team", capability={"nvidia.com/gpu.new": 1}), job("g", queue="team", tasks=tasks))
    world.settle()
    assert sorted(world.placed("g")) == ["a", "b", "b"]


def test_a_spread_that_one_zone_cannot_keep_up_with_is_ruled_out_by_counting(steps):
    rule = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    spread = [rule | {"labelSelector": {"matchLabels": {"app": "g"}}}]
    members = job("g", pods=18, gpus=8, labels={"app": "g"}, topologySpreadConstraints=spread)
    assert settled(*zones(a=20, b=20, c=5), members).why("g").have == 17
    assert max(steps.values()) == 1


def test_a_search_that_stops_at_its_limit_says_so_and_costs_less_from_then_on(steps):
    """The nodes have enough of each resource in all, and no two pods or nodes trade them off alike."""
    nodes = [node(f"n{index}", cpu=100 + index, memory=f"{112 - index}Gi") for index in range(12)]
    sizes = [{"cpu": 20 + 3 * index, "memory": f"{58 - 3 * index}Gi"} for index in range(13)]
    pods = [pod(f"g-{i}-{copy}", group="g", **size) for i, size in enumerate(sizes) for copy in range(2)]
    world = settled(*nodes, group("g", min_member=26), *pods)
    world.add(gang("plain", pods=1))
    world.settle()
    assert GAVE_UP in describe(world.why("g"))
    assert world.placed("plain")
    first, *later = steps.values()
    assert SHARED_STEPS < first < SHARED_STEPS + 27 * STEPS_A_POD
    assert max(later) < first / 8


@pytest.mark.parametrize(("mode", "gpus", "expected"), [("ReadWriteMany", 8, 3), ("ReadWriteOnce", 2, 1)])
def test_a_claim_that_the_gang_shares_is_provisioned_where_the_gang_fits(mode, gpus, expected):
    small = [node(f"a-{index}", cpu=200, gpus=2 * (mode == "ReadWriteOnce") or 8, labels={ZONE: "a"}) for index in "01"]
    shared = [storage_class("files"), claim("data", storage_class="files", accessModes=[mode])]
    world = settled(*small, *zones(b=3), *shared, job("g", pods=3, gpus=gpus, claims=["data"]))
    world.run("1m")
    assert homes(world) == {"b": 3}
    assert len(set(world.placed("g"))) == expected
    assert not world.issued("revert-volumes")
    world.check_replay()


def test_a_gang_is_admitted_past_a_stuck_job_if_any_arrangement_fits():
    nodes = [node("fat", cpu=32, memory="512Gi"), node("thin", cpu=24, memory="64Gi")]
    stuck = job("stuck", queue="team", cpu=30, nodeSelector={"pool": "none"})
    world = World(*nodes, queue("team", capability={"cpu": 40}), stuck)
    world.settle()
    pods = [pod("g-0", group="g", cpu=20), pod("g-1", group="g", cpu=16, memory="400Gi")]
    world.add(group("g", min_member=2, queue="team", minResources={"cpu": 36}), *pods)
    world.settle()
    assert world.placed("g") == ["fat", "thin"]
    assert world.issued("admit")[-1].how == "past-stuck"


SOFT = {"networkTopology": {"mode": "soft"}}


def test_of_two_spines_a_job_takes_the_one_where_it_spans_fewer_racks():
    spines = [hypernode("s1", 2, *"abcd"), hypernode("s2", 2, *"efg")]
    world = settled(*racks(a=2, b=2, c=2, d=2, e=1, f=4, g=4), *spines, job("g", pods=8, gpus=8, spec=SOFT))
    assert homes(world) == {"f": 4, "g": 4}


@pytest.mark.parametrize("minimum", [1, 4, 6])
def test_surplus_pods_keep_a_job_in_the_fewest_racks(minimum):
    world = settled(*racks(a=1, b=1, c=2, d=3, e=3), job("g", pods=6, gpus=8, min_available=minimum, spec=SOFT))
    assert homes(world) == {"d": 3, "e": 3}


def test_sub_groups_of_unlike_sizes_find_the_racks_that_hold_them():
    """Neither in order nor with the largest first, each in the fullest rack, do they all fit."""
    sizes = {"p": 4, "q": 3, "r": 3, "s": 2, "t": 2}
    hard = {"mode": "hard", "highestTierAllowed": 1}
    policies = [
        {"name": name, "subGroupSize": size, "minSubGroups": 1, "matchLabelKeys": [name], "networkTopology": hard}
        for name, size in sizes.items()
    ]
    pods = [
        pod(f"g-{name}{index}", group="g", gpus=8, labels={name: "0"})
        for name, size in sizes.items()
        for index in range(size)
    ]
    world = settled(*racks(a=5, b=9), group("g", min_member=14, subGroupPolicy=policies), *pods)
    assert homes(world) == {"a": 5, "b": 9}
    for name, size in sizes.items():
        assert len({world.pod(f"g-{name}{index}")["node"][0] for index in range(size)}) == 1


def test_pods_that_pair_up_on_nodes():
    pairs = [
        each
        for index in range(6)
        for each in (
            task(f"a{index}", gpus=8, cpu=4, affinity=near({"pair": str(index)}, HOSTNAME)),
            task(f"b{index}", cpu=4, labels={"pair": str(index)}),
        )
    ]
    world = settled(node("plain", cpu=64, replicas=20), node("gpu", gpus=8, replicas=6), job("g", tasks=pairs))
    assert homes(world) == {"gpu": 12}


def test_a_gang_whose_other_pods_have_succeeded_needs_no_room_for_them():
    hard = {"mode": "hard", "highestTierAllowed": 1}
    whole = group("g", min_member=3, minResources={"nvidia.com/gpu": 6}, networkTopology=hard)
    pods = [pod(f"g-{index}", group="g", gpus=2, runtime="10s" if index else "1h") for index in range(3)]
    world = settled(racks(a=1, b=1), whole, pods)
    world.run("10s")
    world.delete("pod", "g-0")
    world.add([pod(name, gpus=5, nodeName=f"{name}-0", schedulerName="default-scheduler") for name in "ab"])
    world.add(pod("g-3", group="g", gpus=2, at="2s"))
    world.settle()
    assert homes(world) == {"a": 1}


def test_a_pod_is_not_bound_beside_a_partner_that_still_waits_for_its_node():
    world = settled(node("a", cpu=5, labels={ZONE: "a"}), pod("old", cpu=4, stop_time="30s"))
    world.delete("pod", "old")
    world.add(gang("leader", pods=1, cpu=3, labels={"app": "db"}))
    world.add(gang("follower", pods=1, affinity=near({"app": "db"}), at="1s"))
    world.settle()
    assert world.placed("follower") == []
    world.run("30s")
    assert world.placed("leader") == world.placed("follower") == ["a"]
