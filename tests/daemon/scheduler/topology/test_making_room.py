"""Evictions, reservations and admission all keep to a job's topology."""

from tephra.events.reasons import Cause
from tests.support.network import hypernode, racks, racks_of, topology_config, training, within
from tests.support.world import World, group, pod, priority_class, queue

EVICTING = topology_config("enqueue, allocate, backfill, gangpreempt")
RESERVING = topology_config(arguments={"allocate": {"reserve-after": "1m"}})
CLASSES = [priority_class("low", 1), priority_class("middle", 5), priority_class("high", 10)]


def running(*nodes, priority="low", queue="default", **options):
    """A gang named after its first node."""
    name = f"on-{nodes[0]}"
    spec = {"priorityClassName": priority} if priority else {}
    members = [pod(f"on-{each}", group=name, nodeName=each, gpus=8, **options) for each in nodes]
    return [group(name, min_member=len(nodes), phase="Running", queue=queue, **spec), *members]


def each_running(*nodes, **options):
    return [running(each, **options) for each in nodes]


def urgent(pods, topology, **options):
    return training("urgent", pods, topology, priority_class="high", **options)


def evicted(world):
    return sorted(command.node for command in world.issued("evict"))


def test_the_rack_with_the_fewest_victims_is_cleared_and_kept():
    others = each_running("a-0", "a-1", "a-2", "b-0", "c-0", "c-1", stop_time="20s")
    world = World(EVICTING, CLASSES, racks(a=3, b=3, c=3), others, urgent(3, within(1)))
    world.settle()
    assert evicted(world) == ["b-0"]
    world.take_snapshot()
    world.run("1m")
    assert racks_of(world, "urgent") == "bbb"
    assert evicted(world) == ["b-0"]
    world.check_replay()


def test_victims_of_lower_priority_come_before_fewer_victims():
    others = [running("a-0", priority="middle"), each_running("b-0", "b-1")]
    world = World(EVICTING, CLASSES, racks(a=2, b=2), others, urgent(2, within(1)))
    world.run("1m")
    assert evicted(world) == ["b-0", "b-1"]
    assert racks_of(world, "urgent") == "bb"


def test_a_small_gang_goes_before_a_large_one_that_reaches_beyond_the_rack():
    others = [running("a-0", "a-1", "c-0", "d-0"), running("b-0", "b-1")]
    world = World(EVICTING, CLASSES, racks(a=2, b=2, c=1, d=1), others, urgent(2, within(1)))
    world.run("1m")
    assert evicted(world) == ["b-0", "b-1"]


def test_nobody_is_evicted_if_no_one_rack_can_be_cleared():
    others = [each_running("a-0", "b-0"), each_running("a-1", "b-1", priority="high")]
    world = World(EVICTING, CLASSES, racks(a=2, b=2), others, urgent(2, within(1)))
    world.run("1m")
    assert evicted(world) == []
    assert world.why("urgent").cause == Cause.TOPOLOGY


def test_each_partition_gets_a_rack_by_eviction():
    others = [each_running("a-0", "a-1", "b-0", "c-0"), running("c-1", priority="high")]
    job = urgent(4, None, partitions=(2, 2, within(1)))
    world = World(EVICTING, CLASSES, racks(a=2, b=2, c=2), others, job)
    world.run("1m")
    assert evicted(world) == ["a-0", "a-1", "b-0"]
    assert racks_of(world, "urgent") == "aabb"
    assert world.pod("urgent-w-0")["node"][0] == world.pod("urgent-w-1")["node"][0]
    world.check_replay()


def test_reclaim_takes_its_share_within_one_rack():
    others = [each_running(f"{rack}-0", f"{rack}-1", priority="", queue="greedy") for rack in "ab"]
    world = World(
        topology_config("enqueue, allocate, reclaim"),
        racks(a=2, b=2),
        queue("greedy"),
        others,
        training("train", 2, within(1)),
    )
    world.run("1m")
    assert evicted(world) == ["a-0", "a-1"]
    assert racks_of(world, "train") == "aa"


def test_a_spare_partition_is_evicted_whole_and_the_job_runs_on():
    victim = training("elastic", 4, partitions=(2, 1, None), priority_class="low")
    world = World(EVICTING, CLASSES, racks(a=4), victim, urgent(1, None, at="10s"))
    world.run("1m")
    gone = sorted(command.pod[-1] for command in world.issued("evict"))
    assert gone in (["0", "1"], ["2", "3"])
    assert (len(world.placed("urgent")), len(world.placed("elastic"))) == (1, 2)


def test_kept_room_is_let_go_when_the_rack_is_split():
    others = each_running("a-0", "a-1", stop_time="20s")
    world = World(EVICTING, CLASSES, racks(a=2), others, urgent(2, within(1)))
    world.settle()
    world.add(hypernode("a", 1, nodes=["a-0"]), training("small", 1))
    world.run("1m")
    assert world.placed("urgent") == []
    assert len(world.placed("small")) == 1


def reserved(world, name):
    return sorted(placement.node for placement in world.job(name).state.reservation.placements)


def test_a_job_that_has_waited_reserves_the_rack_with_the_most_free_room():
    others = each_running("a-0", "a-1", "b-0", priority="", runtime="10m")
    world = World(RESERVING, racks(a=3, b=3, c=2), others, training("train", 3, within(1)))
    world.run("2m")
    assert reserved(world, "train") == ["b-0", "b-1", "b-2"]

    world.take_snapshot()
    world.add([training(f"small-{index}", 1) for index in range(4)])
    world.run("1m")
    assert sorted(racks_of(world, f"small-{index}") for index in range(4)) == ["", "a", "c", "c"]
    world.run("10m")
    assert racks_of(world, "train") == "bbb"
    world.check_replay()


def test_a_reservation_moves_when_its_rack_loses_a_node():
    others = each_running("a-0", "a-1", "b-0", "b-1", priority="")
    world = World(RESERVING, racks(a=2, b=2), others, training("train", 2, within(1)))
    world.run("2m")
    assert reserved(world, "train") == ["a-0", "a-1"]
    world.add(hypernode("a", 1, nodes=["a-0"]))
    world.settle()
    assert reserved(world, "train") == ["b-0", "b-1"]


def test_a_job_that_no_rack_could_ever_hold_reserves_nothing():
    world = World(RESERVING, racks(a=2, b=2), training("train", 3, within(1)))
    world.run("5m")
    assert world.job("train").state.reservation is None


def test_a_job_without_pods_is_admitted_past_a_stuck_one_only_if_a_rack_holds_it():
    stuck = training("stuck", 6, within(1))
    later = [training("wide", 4, within(1), at="10s"), training("narrow", 3, within(1), at="20s")]
    world = World(topology_config(), racks(a=3, b=3), stuck, later)
    world.run("40s")
    assert world.phase("wide") == "Pending"
    assert racks_of(world, "narrow") == "aaa"
