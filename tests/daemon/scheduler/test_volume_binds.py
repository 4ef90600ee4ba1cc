import pytest

from tests.support.world import World, claim, gang, group, node, pod, storage_class, volume

SLOW = [storage_class("slow", provision_time="40s"), claim("data", storage_class="slow")]


def reverts(world):
    return [(command.pod, command.cause) for command in world.issued("revert-volumes")]


def test_a_held_node_that_another_scheduler_fills_is_not_overbooked():
    intruder = pod("intruder", cpu=6, nodeName="a", schedulerName="default-scheduler", at="10s", runtime="2m")
    world = World(node("a"), SLOW, gang("g", pods=1, cpu=4, claims=["data"]), intruder)
    world.run("3m")
    assert reverts(world) == [("default/g-0", "node-full")]
    assert world.pod("g-0")["boundAt"] == 130
    world.check_replay()


def test_a_gang_lets_go_of_its_nodes_when_a_waiting_member_is_deleted():
    world = World(node("a"), SLOW, gang("g", pods=1, min_member=2), pod("g-1", group="g", claims=["data"]))
    world.settle()
    world.delete("pod", "g-1")
    world.settle()
    assert reverts(world) == [("default/g-0", "gang")]
    assert world.issued("bind") == []


def test_a_gang_is_not_bound_once_a_member_has_lost_the_claim_that_it_had_all_along():
    quick = [storage_class("quick"), claim("own", storage_class="quick"), pod("first", claims=["own"], runtime="1s")]
    world = World(node("a"), SLOW, quick)
    world.run("10s")
    world.add(gang("g", pods=1, min_member=2, claims=["own"]), pod("g-1", group="g", claims=["data"]))
    world.run("10s")
    world.delete("claim", "own")
    world.run("1m")
    assert reverts(world) == [("default/g-0", "claim-lost"), ("default/g-1", "gang")]
    assert world.placed("g") == []
    world.check_replay()


def test_a_surplus_pods_volume_does_not_hold_up_the_minimum():
    world = World(node("a"), SLOW, gang("g", pods=2), pod("g-2", group="g", claims=["data"]))
    world.run("1m")
    assert [world.pod(f"g-{index}")["boundAt"] for index in range(3)] == [0, 0, 40]


def test_a_surplus_pod_does_not_start_alone_while_the_minimum_waits():
    minimum = gang("g", pods=2, claims=["data"])
    world = World(node("a"), SLOW, minimum, pod("g-2", group="g"))
    world.run("1m")
    assert [world.pod(f"g-{index}")["boundAt"] for index in range(3)] == [40, 40, 40]
    assert reverts(world) == []


@pytest.mark.parametrize("other_claims", [[], ["data"]])
def test_a_gang_leaves_a_node_to_the_member_whose_volume_is_there(other_claims):
    on_a = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["a"]}]}
    disk = volume("disk", storage_class="slow", nodeAffinity={"required": {"nodeSelectorTerms": [on_a]}})
    tied = [disk, claim("tied", storage_class="slow", volumeName="disk")]
    members = [pod("g-0", group="g", cpu=8, claims=other_claims), pod("g-1", group="g", cpu=8, claims=["tied"])]
    world = World(node("a"), node("b"), SLOW, tied, group("g", min_member=2), members)
    world.run("1m")
    assert [world.pod(f"g-{index}")["node"] for index in range(2)] == ["b", "a"]
    world.check_replay()


def test_a_gang_starts_after_a_revert_that_left_one_member_tied_to_a_node():
    flaky = [storage_class("flaky", provision_fails_on="n-0"), claim("c", storage_class="flaky", replicas=2)]
    members = [pod(f"g-{index}", group="g", cpu=8, claims=[f"c-{index}"]) for index in range(2)]
    world = World(node("n-0"), node("n-1"), node("n-2"), flaky, group("g", min_member=2), members)
    world.run("1m")
    assert world.placed("g") == ["n-1", "n-2"]


def test_more_nodes_help_a_claim_without_a_provisioner_only_if_some_volume_suits_it():
    local = storage_class("local", provisioner="kubernetes.io/no-provisioner")
    world = World(node("a"), local, claim("data", storage_class="local"), pod("p", claims=["data"]))
    world.settle()
    assert not world.why("p").more_nodes_help

    in_pool = {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["empty"]}]}
    world.add(volume("disk", storage_class="local", nodeAffinity={"required": {"nodeSelectorTerms": [in_pool]}}))
    world.settle()
    assert world.why("p").more_nodes_help


def test_a_held_pod_is_not_bound_once_its_sub_group_has_lost_the_rest():
    def member(name, part, **options):
        return pod(name, group="g", labels={"part": part}, **options)

    pairs = [{"name": "pair", "subGroupSize": 2, "minSubGroups": 1, "labelSelector": {}, "matchLabelKeys": ["part"]}]
    members = [member(f"{part}-{index}", part) for part in "ab" for index in range(2)]
    world = World(node("a"), SLOW, group("g", min_member=2, subGroupPolicy=pairs), members)
    world.settle()
    world.delete("pod", "b-0")
    world.add(member("b-2", "b", claims=["data"], at="2s"))
    world.settle()
    world.delete("pod", "b-1")
    world.run("1m")
    assert (reverts(world), world.placed("g")) == ([("default/b-2", "gang")], ["a", "a"])


def test_held_pods_are_not_bound_once_their_group_is_gone():
    world = World(node("a"), SLOW, gang("g", pods=2, claims=["data"]), pod("g-2", group="g"))
    world.settle()
    world.delete("group", "g")
    world.run("1m")
    assert (reverts(world), world.issued("bind")) == ([(f"default/g-{index}", "gang") for index in range(3)], [])
