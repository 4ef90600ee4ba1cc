"""Learned run times in reservations, and the holds for limits, recovery, admission and maintenance."""

import random

import pytest

from tephra.events.annotations import EXPECTED_RUNTIME, MAINTENANCE
from tephra.events.reasons import Cause
from tephra.events.time import HOUR, MINUTE
from tephra.events.workload import EPOCH
from tests.support.cli import tephra
from tests.support.world import World, as_yaml, config, gang, group, job, node, pod, priority_class, queue

CAPACITY = (["priority", "gang"], ["predicates", "capacity", "nodeorder"])
SHORTEST_FIRST = (["priority", "gang", "shortest-first"], ["predicates", "nodeorder"])
RESTARTS = {"maxRetry": 9, "policies": [{"event": "PodEvicted", "action": "RestartJob"}]}


def impatient(*tiers, **switches):
    arguments = {"allocate": {"reserve-after": "1m"}}
    return config("enqueue, allocate, backfill", *tiers, arguments=arguments, tephra=switches)


def declared(name, runtime, **options):
    return job(name, runtime=runtime, annotations={EXPECTED_RUNTIME: runtime}, **options)


def start_of(world, name):
    return world.pod(f"{name}-main-0")["boundAt"]


@pytest.mark.parametrize("learned", [True, False])
def test_a_job_like_earlier_short_ones_passes_a_reservation_and_a_long_one_does_not(learned):
    history = [job("test-1", runtime="1m"), job("train-1", runtime="50m")]
    waiting = [declared("old", "30m", cpu=4, at="1h"), job("big", cpu=8, at="61m")]
    behind = [job("train-2", at="65m", runtime="50m"), job("test-2", at="66m", runtime="1m")]
    world = World(impatient(**{"learned-run-times": learned}), node("a"), history, waiting, behind)
    world.run("95m")
    assert (world.placed("train-2"), start_of(world, "big")) == ([], 5400)
    assert (world.phase("test-2") == "Completed") is learned
    world.check_replay()


def test_a_reservation_takes_the_nodes_that_come_free_last_and_leaves_the_idle_one():
    running = [declared("pair", "1h", pods=2, cpu=8), declared("long", "9h", cpu=8)]
    nodes = [node(name) for name in "abcd"]
    world = World(impatient(), nodes, running, job("big", pods=2, cpu=8, at="1s"), job("endless", cpu=8, at="5m"))
    world.run("61m")
    assert (start_of(world, "endless"), start_of(world, "big")) == (300, 3600)


@pytest.mark.parametrize("names", ["one", "many"])
def test_jobs_that_pass_on_false_predictions_cannot_starve_the_holder(names):
    """Every other job keeps its word, so the prediction stays short, and the rest overlap without end."""
    family = (lambda index: "quick") if names == "one" else (lambda index: "abcdefghij"[index % 10] + "-quick")
    history = [job(f"{family(index)}-{index}", runtime="10s", at=f"{index * 15}s") for index in range(10)]
    stream = [
        job(f"{family(index)}-{index}", runtime="10s" if index % 3 else "20m", at=f"{index}m")
        for index in range(10, 150)
    ]
    world = World(impatient(), node("a"), history, declared("old", "20m", at="3m"), job("big", cpu=8, at="4m"), stream)
    world.run("100m")
    assert start_of(world, "big") is not None


def test_by_default_a_reservation_behind_a_job_of_unknown_length_lapses_after_a_day():
    world = World(node("a"), job("service", cpu=4), job("big", cpu=8, at="1s"), job("small", at="1h"))
    world.run("25h")
    assert 24 * 3600 < start_of(world, "small") < 25 * 3600


def test_a_job_at_its_queues_limit_holds_room_under_it_and_no_node():
    queues = [queue("capped", capability={"cpu": 8}, deserved={"cpu": 16}), queue("other")]
    capped = [job("old", queue="capped", cpu=4), job("big", queue="capped", cpu=8, at="1s")]
    behind = [job("own", queue="capped", at="5m"), job("guest", queue="other", cpu=8, at="5m")]
    world = World(impatient(*CAPACITY), node("a"), node("b"), queues, capped, behind)
    world.run("4m")
    assert world.job("big").state.reservation.limits_only
    world.run("2m")
    assert (world.placed("guest"), world.placed("own")) == (["b"], [])


def test_with_many_queues_reservations_stand_between_reviews():
    def team(index):
        on = {"queue": f"q{index}", "nodeSelector": {"team": str(index)}}
        stream = job(f"small{index}", replicas=20, every="25s", runtime="70s", **on)
        return [
            queue(f"q{index}"),
            node(f"n{index}", labels=on["nodeSelector"]),
            stream,
            job(f"big{index}", cpu=8, at="10s", **on),
        ]

    world = World(impatient(["gang"], ["predicates"]), [team(index) for index in range(6)])
    world.run("90s")
    world.take_snapshot()
    world.run("2m")
    assert {start_of(world, f"big{index}") for index in range(6)} == {120}
    world.check_replay()


def test_many_queues_that_wait_for_good_fall_quiet():
    def team(index):
        return [queue(f"q{index}"), job(f"big{index}", cpu=8, queue=f"q{index}", at=f"{1 + 2 * index}s")]

    world = World(impatient(["gang"], ["predicates"]), node("a"), job("service"), [team(index) for index in range(6)])
    world.run("5m")
    written = len(world.entries)
    world.run("1h")
    assert len(world.entries) == written


def test_a_job_that_was_just_admitted_is_not_overtaken_while_a_slow_controller_makes_its_pods():
    urgent = job("urgent", cpu=8, priority_class="high", at="10s", controller_delay="5s")
    world = World(node("a"), priority_class("high", 9), urgent, gang("small", pods=1, at="12s"))
    world.run("13s")
    assert "whose pods are being created" in world.pod("small-0")["reason"]
    world.run("1m")
    assert (world.placed("urgent"), world.placed("small")) == (["a"], [])


def losing_a_node(*more, **switches):
    nodes = [node("a"), node("b"), node("doomed", delete_at="1h")]
    train = job("train", pods=3, cpu=8, spec=RESTARTS)
    return World(
        config(tephra=switches), nodes, queue("other"), train, job("long", queue="other", cpu=8, at="1m"), *more
    )


@pytest.mark.parametrize(
    ("switches", "released"), [({}, 4500), ({"recover-for": "5m"}, 3900), ({"recover-for": 0}, 3602)]
)
def test_a_gang_keeps_its_nodes_for_recover_for_from_the_loss(switches, released):
    world = losing_a_node(**switches)
    world.run("2h")
    assert start_of(world, "long") == released


def test_a_short_job_uses_a_recovering_gangs_nodes_and_the_spare_goes_to_the_gang():
    world = losing_a_node(declared("short", "5m", cpu=8, at="62m"), node("spare", at="70m"))
    world.run("63m")
    world.take_snapshot()
    assert "which has lost a node, until 2026-01-01T01:15:00Z" in world.pod("long-main-0")["reason"]
    world.run("10m")
    assert (start_of(world, "short"), world.placed("train"), world.placed("long")) == (3720, ["a", "b", "spare"], [])
    assert not world.cache.recoveries.by_job
    world.check_replay()


def due(name, window="2026-01-01T10:00:00Z/2026-01-01T12:00:00Z"):
    return node(name, annotations={MAINTENANCE: window})


def test_a_pod_with_no_declared_end_prefers_other_nodes_and_is_refused_in_the_last_hour():
    early = [job("first", cpu=4), job("second", cpu=4, at="1s"), job("third", cpu=4, at="2s")]
    world = World(due("a"), node("b"), early, job("late", at="9h1m"), declared("brief", "1m", at="10h"))
    world.run("11h")
    assert [world.placed(name) for name in ("first", "second", "third")] == [["b"], ["b"], ["a"]]
    assert world.why("late").cause is Cause.NO_NODES and "in maintenance" in world.pod("late-main-0")["reason"]
    world.run("2h")
    assert (start_of(world, "late"), start_of(world, "brief"), world.issued("evict")) == (43200, 43200, [])
    world.check_replay()


@pytest.mark.parametrize(
    "window", ["tomorrow", "2026-01-01T10:00:00Z/soon", "2026-01-02T00:00:00Z/2026-01-01T00:00:00Z"]
)
def test_a_malformed_window_gets_an_event_and_has_no_effect(window):
    world = World(due("a", window), declared("long", "48h"))
    world.settle()
    assert world.placed("long") == ["a"]
    assert [each.key for each in world.cluster.notices if each.reason == "BadMaintenanceAnnotation"] == ["a"]


def test_a_nodes_explanation_lists_what_will_still_run_at_its_maintenance(tmp_path):
    scenario = as_yaml(due("a"), job("endless"), declared("brief", "2h"))
    assert tephra("simulate", "-", "--until", "1h", "--log", tmp_path / "log.db", stdin=scenario).status == 0
    notes = " ".join(tephra("explain", tmp_path / "log.db", "node/a", "-o", "json").json["notes"])
    assert "maintenance from 2026-01-01T10:00:00Z" in notes
    assert "job/default/endless" in notes and "job/default/brief" not in notes


def test_shortest_first_orders_by_learned_length_within_a_priority_and_age_makes_up_for_it():
    history = [job("train-1", runtime="1h"), job("test-1", runtime="1m"), job("block", cpu=8, at="1h", runtime="20h")]
    waiting = [
        job("train-2", cpu=8, at="2h", runtime="1h"),
        job("train-3", cpu=8, at="19h", runtime="1h"),
        job("test-2", cpu=8, at="20h", runtime="1m"),
        job("train-4", cpu=8, at="20h", runtime="1h", priority_class="high"),
    ]
    world = World(config("enqueue, allocate", *SHORTEST_FIRST), node("a"), priority_class("high", 9), history, waiting)
    world.finish()
    names = ["train-4", "train-2", "test-2", "train-3"]
    assert sorted(names, key=lambda name: start_of(world, name)) == names


@pytest.mark.parametrize("seed", range(2))
def test_a_varied_workload_replays_from_every_snapshot_and_every_job_runs(seed):
    chance = random.Random(seed)
    jobs = []
    for index in range(45):
        minutes, make = chance.choice([1, 3, 20, 90]), chance.choice([job, job, declared])
        size = {"pods": chance.choice([1, 1, 2, 4]), "cpu": chance.choice([2, 4, 8]), "at": f"{index * 7}m"}
        name, namespace = f"{chance.choice(['etl', 'train'])}-{index}", chance.choice("xy")
        jobs.append(make(name, runtime=f"{minutes}m", namespace=namespace, spec=RESTARTS, **size))
    nodes = [node("a"), node("b"), node("c", delete_at="2h"), due("d"), node("e", at="130m")]
    world = World(impatient(*SHORTEST_FIRST), nodes, jobs)
    for _ in range(4):
        world.run(f"{(HOUR + 13 * MINUTE) // 1000}s")
        world.take_snapshot()
    world.finish()
    assert {each["phase"] for each in world.report["jobs"].values()} == {"Completed"}
    assert world.cluster.now() > EPOCH + 5 * HOUR
    world.check_replay()


def test_two_recovering_gangs_do_not_keep_each_other_from_a_node_that_has_room_for_one():
    def members(at):
        return [
            pod(f"{name}-{place}", group=name, cpu=2, nodeSelector={"place": place}, at=at)
            for name in ("first", "second")
            for place in "ab"
        ]

    nodes = [node(place, cpu=4, labels={"place": place}) for place in "ab"]
    world = World(nodes, group("first", min_member=2), group("second", min_member=2), members(0))
    world.settle()
    world.delete("node", "b")
    world.settle()
    for each in members(0):
        world.delete("pod", each["metadata"]["name"])
    world.settle()
    world.add(pod("intruder", cpu=2, nodeName="a", schedulerName="default-scheduler"), nodes[1], members("1s"))
    world.settle()
    assert (world.placed("first"), world.placed("second")) == (["a", "b"], [])
    world.check_replay()


def test_a_recovering_gang_is_not_admitted_and_keeps_nothing_once_its_capability_is_too_low():
    train = job("train", pods=2, cpu=8, queue="team", spec=RESTARTS)
    world = World(impatient(*CAPACITY), node("a"), node("b"), queue("team"), train)
    world.settle()
    world.add(queue("team", capability={"cpu": 8}))
    world.settle()
    world.delete("node", "b")
    world.run("5m")
    assert world.cache.recoveries.by_job
    assert (world.phase("train"), world.why("train").cause) == ("Pending", Cause.CAPABILITY)
    world.add(job("small", queue="team"))
    world.settle()
    assert world.placed("small") == ["a"]


@pytest.mark.parametrize(("after", "starts"), [("never", False), ("5m", True)])
def test_a_starved_job_beyond_its_share_holds_other_queues_back_if_that_is_configured(after, starts):
    arguments = {"allocate": {"reserve-after": "1m", "reserve-across-queues-after": after}}
    queues = [queue("over", deserved={"cpu": 1}), queue("within", deserved={"cpu": 7})]
    stream = [job(f"small{at}", queue="within", cpu=2, at=f"{at}m", runtime="150s") for at in range(30)]
    conf = config("enqueue, allocate", *CAPACITY, arguments=arguments, tephra={"learned-run-times": False})
    world = World(conf, node("a"), queues, stream, job("large", queue="over", cpu=8, at="10s"))
    world.run("20m")
    assert bool(world.placed("large")) == starts
