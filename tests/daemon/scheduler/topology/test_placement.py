import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tephra.events.reasons import Cause, NodeCount, Shortfall
from tephra.events.wording import describe
from tests.support.network import PLUGIN, hypernode, racks, racks_of, topology_config, training, within
from tests.support.world import World, config, group, job, node, plugin, pod, queue, task

GPU = "nvidia.com/gpu"


def settled(*manifests):
    world = World(*manifests)
    world.settle()
    return world


def squatter(name, gpus=8, **options):
    return pod(f"on-{name}", nodeName=name, gpus=gpus, schedulerName="other", **options)


def test_a_job_that_fits_no_rack_names_the_closest_and_what_it_lacks():
    world = settled(topology_config(), racks(a=2, b=4, c=1), squatter("b-0"), training("train", 4, within(1)))
    why = world.why("train")
    assert (why.cause, why.subject, why.have, why.need) == (Cause.TOPOLOGY, "b", 3, 4)
    assert why.shortfall == Shortfall(GPU, 32_000, 24_000, 32_000)
    assert why.nodes == (NodeCount(f"too few {GPU}", 4),)
    assert "b came closest" in describe(why)
    assert world.run("1m") == []

    world.delete("pod", "on-b-0")
    world.settle()
    assert racks_of(world, "train") == "bbbb"
    world.check_replay()


def test_a_rack_that_only_looks_big_enough_is_passed_over_without_a_trace():
    spread = {"topologyKey": "row", "labelSelector": {"matchLabels": {"app": "x"}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [spread]}}
    rows = {"a-0": "1", "a-1": "1", "b-0": "2", "b-1": "3"}
    world = settled(
        topology_config(),
        [node(name, labels={"row": row}) for name, row in rows.items()],
        [hypernode(name, 1, patterns=[f"^{name}-"]) for name in "ab"],
        job("pair", pods=2, labels={"app": "x"}, affinity=apart, spec={"networkTopology": within(1)}),
    )
    assert world.placed("pair") == ["b-0", "b-1"]
    assert world.why("pair") is None
    assert len(world.issued("bind")) == 2


@pytest.mark.parametrize(("enabled", "placed"), [(True, ["b-0", "b-1"]), (False, ["a-0", "a-0"])])
def test_pods_with_a_host_port_need_a_rack_with_a_node_for_each(enabled, placed):
    pair = job("pair", pods=2, spec={"networkTopology": within(1)})
    [container] = pair["spec"]["tasks"][0]["template"]["spec"]["containers"]
    container["ports"] = [{"containerPort": 22, "hostPort": 22}]
    predicates = plugin("predicates", {"predicate.NodePortsEnable": enabled})
    world = settled(config("enqueue, allocate", ["gang", predicates, PLUGIN]), racks(a=1, b=2), pair)
    assert world.placed("pair") == placed


def test_a_full_queue_is_blamed_and_not_the_topology():
    members = [pod(f"p-{index}", group="train", gpus=8) for index in range(2)]
    world = settled(
        topology_config(),
        racks(a=2, b=2),
        queue("small", capability={GPU: "8"}),
        group("train", min_member=2, queue="small", networkTopology=within(1)),
        members,
    )
    assert (world.why("train").cause, world.why("train").queue) == (Cause.CAPABILITY, "small")


@pytest.mark.parametrize(
    ("topology", "placed"), [(within("rack"), ""), (within("hall"), "aab"), (within(1, "soft"), "aab")]
)
def test_only_a_hard_limit_at_a_known_tier_is_enforced(topology, placed):
    world = settled(topology_config(), racks(a=2, b=2), training("train", 3, topology))
    assert racks_of(world, "train") == placed


@pytest.mark.parametrize("broken", [False, True])
def test_a_hard_topology_with_no_known_tier_is_neither_searched_for_nor_paused(broken):
    cycle = [hypernode("x", 2, children=["x"])] if broken else []
    jobs = [training("free", 2, within("hall")), training("bound", 1, within("rack"), at="1s")]
    world = settled(topology_config(), racks(a=1, b=3), cycle, jobs)
    assert racks_of(world, "free") == "ab"
    assert racks_of(world, "bound") == ("" if broken else "b")


@pytest.mark.parametrize("network", ["binpack", plugin(PLUGIN, enabledHyperNodeGradient=False)])
def test_without_the_plugin_nothing_is_enforced(network):
    world = settled(topology_config(network=network), racks(a=2, b=2), training("train", 3, within(1)))
    assert len(world.placed("train")) == 3


def test_a_pod_that_returns_waits_for_its_own_rack():
    world = settled(topology_config(), racks(a=2, b=2), training("train", 2, within(1)))
    world.add(node("a-1", gpus=8, unschedulable=True))
    world.delete("pod", next(n for n in ("train-w-0", "train-w-1") if world.pod(n)["node"] == "a-1"))
    world.run("20s")
    assert world.placed("train") == ["a-0"]
    assert (world.why("train").subject, world.why("train").have) == ("a", 1)

    world.add(node("a-2", gpus=8))
    world.settle()
    assert world.placed("train") == ["a-0", "a-2"]


def test_a_job_already_spread_too_far_gets_no_more_pods():
    members = [pod(f"old-{rack}", group="train", gpus=8, nodeName=f"{rack}-0") for rack in "ab"]
    world = settled(
        topology_config(),
        racks(a=2, b=2),
        group("train", min_member=2, networkTopology=within(1)),
        members,
        pod("new", group="train", gpus=8),
    )
    assert "holds all the placed pods" in world.why("train").detail
    assert not world.issued("bind")


def test_idle_room_in_another_rack_beats_room_that_is_being_released():
    leaving = squatter("a-0", delete_at="1s", stop_time="5m", terminationGracePeriodSeconds=300)
    world = settled(topology_config(), racks(a=2, b=3), leaving, training("one", 2, within(1), at="2s"))
    world.add(training("two", 2, within(1)))
    world.settle()
    assert racks_of(world, "one") == "bb"
    assert world.why("two").cause == Cause.RELEASING
    world.run("5m")
    assert racks_of(world, "two") == "aa"


def test_a_driver_starts_only_in_a_rack_that_would_hold_its_executors():
    def app(name, gpus):
        spec = {"minResources": {GPU: str(gpus)}, "networkTopology": within(1)}
        return [group(name, **spec), pod(f"{name}-driver", group=name)]

    world = settled(topology_config(), racks(a=1, b=3, c=2), app("fits", 24))
    assert racks_of(world, "fits") == "b"
    world = settled(topology_config(), racks(a=1, b=3, c=2), app("huge", 32))
    assert (world.why("huge").subject, world.why("huge").shortfall.wanted) == ("b", 32_000)


@pytest.mark.parametrize(("enabled", "rack"), [(True, "b"), (False, "a")])
def test_pods_without_a_topology_fill_the_rack_that_is_already_in_use(enabled, rack):
    network = plugin(PLUGIN, {"hypernode.binpack.normal-pod.enable": enabled})
    world = settled(topology_config(network=network), racks(a=2, b=2), squatter("b-1"), job("web"))
    assert racks_of(world, "web") == rack


@pytest.mark.parametrize(("arguments", "rack"), [({}, "a"), ({f"hypernode.binpack.resources.{GPU}": 9}, "b")])
def test_the_fullest_rack_is_judged_by_the_configured_weights(arguments, rack):
    network = plugin(PLUGIN, {"hypernode.binpack.resources": GPU, **arguments})
    load = [squatter("a-0", gpus=0, cpu=8, memory="32Gi"), squatter("b-0", gpus=6)]
    world = settled(topology_config(network=network), racks(a=2, b=2), load, training("train", 1, within(1)))
    assert racks_of(world, "train") == rack


def test_a_partition_that_fits_no_rack_is_named():
    world = settled(topology_config(), racks(a=3, b=1), training("train", 4, partitions=(2, 2, within(1))))
    why = world.why("train")
    assert (why.cause, why.have, why.need) == (Cause.TOPOLOGY, 1, 2)
    assert "sub-group w/1" in why.detail
    assert world.placed("train") == []


def shards(name, size, count, **fields):
    selection = {"labelSelector": {"matchLabels": {"shard": name}}, "matchLabelKeys": ["shard"]}
    return {"name": name, "subGroupSize": size, "minSubGroups": count, **selection, **fields}


def test_the_spine_whose_racks_the_partitions_fill_beats_the_fuller_spine():
    spines = [hypernode("left", 2, children="ab"), hypernode("right", 2, children="cde")]
    split = training("train", 4, within(2), partitions=(2, 2, within(1)))
    world = settled(topology_config(), racks(a=3, b=3, c=2, d=2, e=3), spines, split)
    assert racks_of(world, "train") == "ccdd"
    world.check_replay()


def test_a_small_sub_group_gives_up_the_only_rack_that_holds_a_large_one():
    sizes = {"few": 2, "many": 3}
    policies = [shards(name, size, 1, networkTopology=within(1)) for name, size in sizes.items()]
    members = [pod(name, replicas=size, gpus=8, group="train", labels={"shard": name}) for name, size in sizes.items()]
    roomy = [hypernode("b", 1, patterns=["^b-"]), node("b", replicas=2, cpu=64, memory="256Gi", gpus=8)]
    world = settled(topology_config(), racks(a=3), roomy, group("train", subGroupPolicy=policies), members)
    assert racks_of(world, "train") == "aaabb"


@pytest.mark.parametrize(("required", "placed"), [(0, 1), (1, 0)])
def test_a_policy_with_no_keys_matches_no_pod(required, placed):
    policy = shards("all", 1, required, matchLabelKeys=[])
    member = pod("p", group="serve", labels={"shard": "all"})
    world = settled(config(), racks(a=1), group("serve", subGroupPolicy=[policy]), member)
    assert len(world.placed("serve")) == placed
    assert placed or world.why("serve").cause == Cause.MISSING_PODS


def test_a_launcher_is_seated_before_a_spare_partition():
    workers = task("w", pods=4, gpus=8) | {"partitionPolicy": {"partitionSize": 2, "minPartitions": 1}}
    world = settled(config(), racks(a=4), job("mpi", tasks=[workers, task("launcher", gpus=8)]))
    running = sorted(name for name, each in world.report["pods"].items() if each["node"])
    assert running == ["default/mpi-launcher-0", "default/mpi-w-0", "default/mpi-w-1"]


@pytest.mark.parametrize(("required", "placed"), [(1, 2), (2, 0)])
def test_a_sub_group_that_lacks_a_pod_waits_for_it(required, placed):
    policy = {"name": "shard", "subGroupSize": 2, "minSubGroups": required, "matchLabelKeys": ["unit"]}
    members = [pod(f"p-{index}", group="serve", labels={"unit": str(index // 2)}) for index in range(3)]
    world = settled(config(), racks(a=1), group("serve", subGroupPolicy=[policy]), members)
    assert len(world.placed("serve")) == placed
    assert world.why("serve").cause == Cause.MISSING_PODS

    world.add(pod("p-3", group="serve", labels={"unit": "1"}))
    world.settle()
    assert len(world.placed("serve")) == 4


@settings(max_examples=25, deadline=None, derandomize=True)
@given(sizes=st.lists(st.integers(1, 5), min_size=4, max_size=4), size=st.integers(1, 3), count=st.integers(1, 3))
def test_partitions_start_under_one_spine_exactly_when_its_racks_hold_them(sizes, size, count):
    spines = {"left": "ab", "right": "cd"}
    nodes = dict(zip("abcd", sizes, strict=True))
    world = settled(
        topology_config(),
        racks(**nodes),
        [hypernode(name, 2, children=children) for name, children in spines.items()],
        training("train", size * count, within(2), partitions=(size, count, within(1))),
    )
    possible = any(sum(nodes[rack] // size for rack in children) >= count for children in spines.values())
    used = [(world.pod(f"train-w-{index}")["node"] or "")[:1] for index in range(size * count)]
    assert all(used) if possible else not any(used)
    assert all(len(set(used[at : at + size])) == 1 for at in range(0, len(used), size))
    assert any(all(rack in children for rack in used) for children in spines.values())
