import pytest

from tests.support.world import World, config, gang, job, node, priority_class, queue

RESTARTS = {"policies": [{"event": "PodEvicted", "action": "RestartJob"}]}


def cluster(nodes, **options):
    """nodeorder spreads, so each small job gets a node of its own."""
    tiers = (["priority", "gang"], ["predicates", "capacity", "nodeorder"])
    return [config("enqueue, allocate, consolidate", *tiers, **options), [node(name) for name in nodes]]


def moves(world):
    return sorted((each.pod.removeprefix("default/"), each.to_node) for each in world.issued("evict"))


def test_the_job_that_loses_least_work_moves():
    small = [job("old", cpu=1), job("large", cpu=4, at="50m"), job("young", cpu=2, at="55m")]
    world = World(cluster("abc"), small, job("whole", cpu=8, at="1h"))
    world.run_to("61m")
    assert moves(world) == [("young-main-0", "a")]
    assert (world.placed("whole"), world.placed("young")) == (["c"], ["a"])
    assert world.run("1h") == []


def test_nothing_moves_unless_every_pod_has_a_place():
    world = World(cluster("abc"), job("five", cpu=5, replicas=3), job("whole", cpu=8, at="1m"))
    world.run_to("1h")
    assert moves(world) == []


@pytest.mark.parametrize(
    "stays",
    [
        gang("small", pods=1, cpu=2, at="10s"),
        job("small", cpu=2, at="10s", annotations={"volcano.sh/preemptable": "false"}),
        job("small", cpu=2, at="10s", priority_class="high"),
        job("small", cpu=2, at="10s", nodeSelector={"kubernetes.io/hostname": "b"}),
    ],
    ids=["no controller", "not preemptable", "higher priority", "no other node"],
)
def test_a_pod_that_may_not_move_stays_although_it_would_lose_less(stays):
    world = World(cluster("ab"), priority_class("high", 9), job("large", cpu=4), stays, job("whole", cpu=8, at="1m"))
    world.run_to("2m")
    assert (moves(world), world.placed("whole")) == ([("large-main-0", "b")], ["a"])


@pytest.mark.parametrize("spec", [{}, RESTARTS], ids=["the same group", "a new group"])
def test_the_place_is_held_from_jobs_that_rank_first(spec):
    small = [job("stays", cpu=4), job("moves", cpu=4, at="10s", stop_time="2m", spec=spec)]
    rival = job("rival", cpu=4, priority_class="high", at="90s")
    world = World(cluster("ab"), priority_class("high", 9), small, job("whole", cpu=8, at="1m"), rival)
    world.run_to("2m")
    assert "whose pods are being moved there" in world.report["jobs"]["default/rival"]["reason"]
    world.take_snapshot()
    world.run_to("4m")
    assert [world.placed(name) for name in ("moves", "whole", "rival")] == [["a"], ["b"], []]
    world.check_replay()


def test_a_place_is_let_go_if_no_successor_comes():
    small = [job("stays", cpu=4), job("moves", cpu=4, at="10s", stop_time="20s", delete_at="70s")]
    world = World(cluster("ab"), small, job("whole", cpu=8, at="1m"), job("next", cpu=4, at="2m"))
    world.run_to("7m")
    assert world.placed("next") == ["a"]


def test_a_gang_moves_whole():
    anchors = [job("anchor", cpu=2, annotations={"volcano.sh/preemptable": "false"})]
    world = World(cluster("abc"), anchors, job("pair", pods=2, cpu=3, at="10s"), job("whole", pods=2, cpu=8, at="1m"))
    world.run_to("2m")
    assert (world.placed("pair"), world.placed("whole")) == (["a", "a"], ["b", "c"])


def test_moves_keep_to_the_eviction_limit_and_the_later_places_are_held_too():
    limited = cluster("abcd", tephra={"max-evictions-per-minute": 1})
    small, rival = job("small", cpu=4, replicas=4, every="1s"), job("rival", cpu=4, at="70s")
    world = World(limited, small, job("whole", pods=2, cpu=8, at="1m"), rival)
    world.run_to("110s")
    assert len(moves(world)) == 1
    world.take_snapshot()
    world.run_to("3m")
    world.check({"pods": "small-*", "running": 4}, {"pods": "whole-*", "running": 2}, {"pods": "rival-*", "running": 0})
    world.check_replay()


def test_moves_wait_for_the_minimum_run_time():
    patient = queue("default")
    patient["metadata"]["annotations"] |= {"tephra.sh/min-runtime": "30m"}
    world = World(cluster("ab"), patient, job("small", cpu=2, replicas=2), job("whole", cpu=8, at="1m"))
    world.run_to("29m")
    assert (moves(world), "until 2026-01-01T00:30:00Z" in world.report["jobs"]["default/whole"]["reason"]) == ([], True)
    world.run_to("31m")
    assert len(world.placed("whole")) == 1


def test_a_pod_is_not_moved_back():
    def pinned(name, at):
        return job(f"on-{name}", cpu=6, at=at, runtime="5m", nodeSelector={"kubernetes.io/hostname": name})

    world = World(cluster("ab"), job("small", cpu=4), pinned("a", "1m"), pinned("b", "10m"))
    world.run_to("1h")
    assert moves(world) == [("small-main-0", "b")]


def test_a_job_that_its_queue_holds_back_moves_nobody():
    small = job("small", queue="capped", cpu=2, replicas=2)
    world = World(cluster("ab"), queue("capped", capability={"cpu": 10}), small)
    world.add(gang("whole", pods=1, queue="capped", cpu=8, at="1m"))
    world.run_to("1h")
    assert moves(world) == []


def test_a_job_stays_if_a_gang_that_must_move_anyway_leaves_room_enough():
    running = [job("pair", pods=2, cpu=2), job("single", cpu=2, at="55m")]
    small = [node(name, cpu=2, at="59m") for name in "xyz"]
    world = World(cluster("abc"), running, small, job("whole", pods=2, cpu=8, at="1h"))
    world.run_to("61m")
    assert [name for name, _ in moves(world)] == ["pair-main-0", "pair-main-1"]
    assert (world.placed("whole"), world.placed("single")) == (["a", "b"], ["c"])
