"""Volcano's queue gate, which the scheduler removes once a pod's queue has room."""

from tephra.events.annotations import QUEUE_GATE
from tephra.events.wording import describe
from tests.support.world import World, config, gang, node, pod, queue

GATED = {"annotations": {QUEUE_GATE: "true"}, "schedulingGates": [{"name": QUEUE_GATE}]}


def capped(*manifests, cpu=4):
    policy = config("enqueue, allocate, backfill", ["priority", "gang"], ["predicates", "capacity"])
    world = World(policy, queue("team", capability={"cpu": str(cpu)}), *manifests)
    world.settle()
    return world


def ungated(world):
    return sorted(command.pod.removeprefix("default/") for command in world.issued("ungate"))


def test_a_gang_passes_whole_once_its_queue_has_room():
    first, second = (gang(name, pods=3, cpu=1, queue="team", runtime="1m", **GATED) for name in ("first", "second"))
    world = capped(node("a", cpu=16), first, second)
    assert ungated(world) == ["first-0", "first-1", "first-2"]
    assert world.placed("first") == ["a"] * 3
    assert "until its queue has room" in describe(world.why("second"))

    world.take_snapshot()
    world.run("1m")
    assert world.placed("second") == ["a"] * 3
    world.check_replay()


def test_the_room_of_a_pod_that_has_passed_is_kept_until_its_node_comes():
    large = gang("large", pods=1, cpu=3, queue="team", **GATED)
    later = [
        gang("gated", pods=1, cpu=2, queue="team", at="1s", **GATED),
        gang("plain", pods=1, cpu=2, queue="team", at="1s"),
    ]
    world = capped(node("small", cpu=2), large, later)
    assert (ungated(world), world.issued("bind")) == (["large-0"], [])
    assert world.why("large").more_nodes_help
    assert "passed the queue gate" in describe(world.why("plain"))

    world.take_snapshot()
    world.add(node("new", cpu=4))
    world.settle()
    assert [bind.pod for bind in world.issued("bind")] == ["default/large-0"]
    assert world.run("10m") == []
    world.check_replay()


def test_pods_beyond_the_minimum_pass_as_far_as_there_is_room():
    world = capped(node("a", cpu=16), gang("elastic", pods=6, min_member=2, cpu=1, queue="team", **GATED))
    assert len(ungated(world)) == len(world.placed("elastic")) == 4


def test_a_pod_passes_although_the_cluster_has_no_nodes_yet():
    assert ungated(capped(pod("p", cpu=1, **GATED))) == ["p"]


def test_a_pod_that_does_not_opt_in_or_has_another_gate_stays_gated():
    both = GATED | {"schedulingGates": [{"name": QUEUE_GATE}, {"name": "example.com/quota"}]}
    world = capped(node("a"), pod("unasked", schedulingGates=GATED["schedulingGates"]), pod("both", **both))
    assert ungated(world) == []
    assert "lacks the annotation" in describe(world.why("unasked"))


def test_a_large_backlog_passes_in_order_of_age_as_room_comes():
    jobs = [gang(f"j{at:03}", pods=1, cpu=1, queue="team", runtime="10s", **GATED) for at in range(100)]
    world = capped(node("a", cpu=16), jobs, cpu=10)
    assert len(ungated(world)) == 10
    world.run("30s")
    assert ungated(world) == [f"j{at:03}-0" for at in range(40)]
    world.check_replay()
