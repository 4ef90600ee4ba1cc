"""Shares divide what can be used, and what is kept for a queue or a group is there when it comes."""

import random

import pytest

from tephra.daemon.scheduler.reports import queue_reports
from tests.support.cards import card_node, card_pod, sharing, vgpu
from tests.support.world import World, config, group, job, node, plugin, pod, priority_class, queue

SEEDS = range(8)
TAINT = {"key": "dedicated", "effect": "NoSchedule"}
VGPU_MEMORY = "volcano.sh/vgpu-memory"


def dividing(shares, *evicting, **switches):
    actions = ", ".join(["enqueue", "allocate", *evicting, "backfill"])
    return config(actions, ["priority", "gang"], ["predicates", shares, "nodeorder"], tephra=switches)


def report(world, name):
    return queue_reports(world.cache, world.cluster.now())[name]


def held(world, name, resource="cpu"):
    return report(world, name).allocated.get(resource, 0) // 1000


def foreign(name, on, cpu):
    return pod(name, cpu=cpu, nodeName=on, schedulerName="default-scheduler") | {"status": {"phase": "Running"}}


def driver(name, in_queue, *, cores, executors, at, executors_at):
    """Its group is admitted for a core for the driver and `cores` more."""
    pods = [pod(f"{name}-executor-{n}", group=name, cpu=cores // executors, at=executors_at) for n in range(executors)]
    minimum = group(name, min_member=1, queue=in_queue, minResources={"cpu": str(1 + cores)}, at=at)
    return [minimum, pod(f"{name}-driver", group=name, cpu=1, at=at), *pods]


@pytest.mark.parametrize("seed", SEEDS)
def test_equal_queues_end_with_equal_parts_of_what_their_jobs_can_use(seed):
    chance = random.Random(seed)
    taken = [chance.randint(0, 4) for _ in range(chance.randint(1, 3))]
    usable = sum(6 - cpu for cpu in taken)
    world = World(
        dividing("proportion", "reclaim"),
        [node(f"n{at}", cpu=6, labels={"pool": "batch"}) for at in range(len(taken))],
        [foreign(f"web{at}", f"n{at}", cpu) for at, cpu in enumerate(taken) if cpu],
        node("tainted", cpu=chance.randint(1, 30), labels={"pool": "batch"}, taints=[TAINT]),
        node("elsewhere", cpu=chance.randint(1, 30)),
        queue("early"),
        queue("late"),
        job("early", queue="early", pods=usable, min_available=1, nodeSelector={"pool": "batch"}),
        job("late", queue="late", pods=usable, min_available=1, nodeSelector={"pool": "batch"}, at="1m"),
    )
    world.run("5m")

    assert (held(world, "early"), held(world, "late")) == (usable - usable // 2, usable // 2)
    assert report(world, "late").deserved["cpu"] == usable * 500
    assert report(world, "late").ceiling["cpu"] == world.cache.nodes.total["cpu"]


@pytest.mark.parametrize("seed", SEEDS)
def test_no_core_is_idle_while_a_pod_that_fits_it_waits(seed):
    chance = random.Random(seed)
    sizes = {pool: chance.randint(1, 8) for pool in "abc"}
    wishes = {pool: chance.randint(1, 10) for pool in sizes}
    world = World(
        dividing("proportion", *chance.choice([(), ("reclaim",), ("preempt", "reclaim")])),
        [node(pool, cpu=cpu, labels={"pool": pool}) for pool, cpu in sizes.items()],
        [queue(pool, weight=chance.randint(1, 9)) for pool in sizes],
        [job(pool, queue=pool, nodeSelector={"pool": pool}, replicas=count) for pool, count in wishes.items()],
    )
    world.run("3m")

    assert {pool: held(world, pool) for pool in sizes} == {pool: min(sizes[pool], wishes[pool]) for pool in sizes}
    assert world.issued("evict") == []


@pytest.mark.parametrize("seed", SEEDS)
def test_borrowers_together_take_all_but_the_guarantees(seed):
    chance = random.Random(seed)
    shares = chance.choice(["proportion", "capacity", plugin("capacity", enableHierarchy=True)])
    guarantees, others = [chance.randint(1, 3) for _ in range(2)], chance.randint(1, 3)
    owners = [
        queue(f"owner{at}", parent=chance.choice(["left", "right"]), guarantee={"resource": {"cpu": cpu}})
        for at, cpu in enumerate(guarantees)
    ]
    borrowers = [queue(f"borrower{at}", parent=chance.choice(["left", "right", "root"])) for at in range(3)]
    world = World(
        dividing(shares),
        node("a", cpu=14),
        foreign("web", "a", others),
        [queue("left"), queue("right"), *owners, *borrowers],
        [job(f"b{at}", queue=f"borrower{at}", pods=8, min_available=1, at=chance.randint(0, 20)) for at in range(3)],
    )
    world.run(chance.choice(["2m", "40m"]))
    assert sum(held(world, f"borrower{at}") for at in range(3)) == 14 - others - sum(guarantees)

    world.add([job(f"own{at}", queue=f"owner{at}", cpu=cpu) for at, cpu in enumerate(guarantees)])
    world.settle()
    assert [held(world, f"owner{at}") for at in range(2)] == guarantees
    world.check_replay()


def test_a_guarantee_holds_under_a_parents_capability():
    world = World(
        dividing(plugin("capacity", enableHierarchy=True)),
        node("a", cpu=32),
        queue("lab", capability={"cpu": 8}),
        queue("owner", parent="lab", guarantee={"resource": {"cpu": 3}}),
        [queue(name, parent="lab") for name in "xy"],
        [job(name, queue=name, pods=5, min_available=1) for name in "xy"],
    )
    world.run("1m")
    assert held(world, "lab") == 5


def test_a_queue_reclaims_from_borrowers_and_leaves_an_idle_guarantee_free():
    world = World(
        dividing("capacity", "reclaim"),
        node("a", cpu=10),
        queue("oncall", guarantee={"resource": {"cpu": 4}}),
        [queue(name, deserved={"cpu": 3}) for name in "xy"],
        job("x", queue="x", replicas=6),
        job("y", queue="y", replicas=6, at="1m"),
    )
    world.run("5m")
    assert (held(world, "x"), held(world, "y"), len(world.issued("evict"))) == (3, 3, 3)


def test_a_large_job_is_not_starved_of_the_room_that_guarantees_leave():
    world = World(
        dividing("capacity"),
        node("a", cpu=10),
        queue("oncall", guarantee={"resource": {"cpu": 4}}),
        [queue(name, deserved={"cpu": 5}) for name in ("small", "large")],
        job("small", queue="small", runtime="5m", replicas=60, every="1m"),
        job("large", queue="large", cpu=5, at="10m"),
    )
    world.run("35m")
    assert world.placed("large") == ["a"]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_first_driver_to_start_gets_its_executors(seed):
    chance = random.Random(seed)
    executors = chance.randint(1, 3)
    world = World(
        dividing(chance.choice(["proportion", "capacity"])),
        node("a", cpu=8 + chance.randint(0, 1)),
        node("control", taints=[TAINT]),
        [queue(name, weight=chance.randint(1, 5)) for name in ("first", "second", "third")],
        driver("first", "first", cores=6, executors=executors, at=0, executors_at=40),
        driver("second", "second", cores=6, executors=3, at=2, executors_at=chance.randint(10, 40)),
        job("third", queue="third", replicas=8, at=chance.randint(0, 30) + 1),
    )
    world.run("2m")
    assert len(world.placed("first")) == 1 + executors
    world.check_replay()


def test_another_queues_pod_leaves_a_whole_node_for_a_large_executor():
    world = World(
        dividing("capacity"),
        [node(name, cpu=4) for name in "ab"],
        queue("other"),
        driver("app", "default", cores=4, executors=1, at=0, executors_at=40),
        job("other", queue="other", cpu=1, replicas=4, at=10),
    )
    world.run("2m")
    assert (world.placed("app"), held(world, "other")) == (["a", "b"], 3)


def test_an_absurd_guarantee_in_a_tree_keeps_nothing():
    slip = queue("slip", guarantee={"resource": {"cpu": 4000}})
    world = World(dividing(plugin("capacity", enableHierarchy=True)), node("a"), slip, job("work"))
    world.settle()
    assert world.placed("work") == ["a"]


def test_nothing_is_kept_for_pods_that_have_finished():
    quick = [pod(f"work-{n}", group="work", cpu=2, runtime="1m") for n in range(3)]
    world = World(
        dividing("capacity"),
        node("a", cpu=8),
        queue("other"),
        [group("work", min_member=4, minResources={"cpu": "8"}), *quick, pod("work-last", group="work", cpu=2)],
        job("next", queue="other", cpu=6, at="2m"),
    )
    world.run("3m")
    assert world.placed("next") == ["a"]


def test_a_job_that_preempts_in_a_borrowing_queue_evicts_only_for_its_own_room():
    world = World(
        dividing("proportion", "preempt"),
        node("a", cpu=8),
        priority_class("high", 10),
        [queue("busy"), queue("stuck")],
        job("stuck", queue="stuck", cpu=4, nodeSelector={"pool": "none"}),
        job("low", queue="busy", replicas=8),
        job("urgent", queue="busy", priority_class="high", at="2m"),
    )
    world.run("4m")
    assert (world.placed("urgent"), len(world.issued("evict"))) == (["a"], 1)


@pytest.mark.parametrize(
    ("wish", "each"),
    [(vgpu(number=2, memory=3000), 6000), (vgpu(number=1, memory_percentage=50), 4000), (vgpu(number=1), 8000)],
)
def test_a_queue_is_charged_the_card_memory_that_its_pods_get(wish, each):
    world = World(
        sharing("capacity"),
        card_node("a", cards=4, size=8000),
        queue("q", capability={VGPU_MEMORY: 13000}),
        [[group(f"g{n}", min_member=1, queue="q"), card_pod(f"p{n}", wish, group=f"g{n}")] for n in range(4)],
    )
    world.settle()
    world.take_snapshot()
    world.settle()

    running = 13000 // each
    assert (len(world.issued("bind")), held(world, "q", VGPU_MEMORY)) == (running, running * each)
    assert report(world, "q").requested[VGPU_MEMORY] == 4 * each * 1000
    world.check_replay()


def test_a_part_of_a_card_goes_where_the_queue_can_afford_it():
    world = World(
        sharing("capacity"),
        [card_node("a", size=80000), card_node("b", size=16000)],
        queue("q", capability={VGPU_MEMORY: 10000}),
        [group("g", min_member=1, queue="q"), card_pod("p", vgpu(number=1, memory_percentage=50), group="g")],
    )
    world.settle()
    assert (world.placed("g"), held(world, "q", VGPU_MEMORY)) == (["b"], 8000)
