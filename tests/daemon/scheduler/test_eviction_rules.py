"""The rules of eviction, each stated for any full cluster."""

import os
import random
from collections import Counter

import pytest

from tests.support.world import World, config, gang, job, manifest, node, plugin, priority_class, queue, task

SEEDS = range(int(os.environ.get("TEPHRA_PROPERTY_SEEDS", "12")))
GPU = "nvidia.com/gpu"
PRIORITIES = {"low": 1, "mid": 10, "high": 100}
CLASSES = [priority_class(name, value) for name, value in PRIORITIES.items()]


def any_tiers(chance, action):
    """The gang plugin is in either tier, with or without drf."""
    first, second = ["priority", "conformance"], ["predicates", "capacity", *["drf"] * chance.randint(0, 1)]
    chance.choice([first, second]).append("gang")
    return config(f"enqueue, allocate, {action}", first, second)


def sizes_that_fill(chance, gpus):
    sizes = []
    while sum(sizes) < gpus:
        sizes.append(chance.randint(1, min(4, gpus - sum(sizes))))
    return sizes


def victims_by_job(world):
    return Counter(command.pod.removeprefix("default/").split("-")[0] for command in world.issued("evict"))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_lower_priority_is_enough_to_take_gangs_whole_and_no_more_go_than_are_needed(seed):
    chance = random.Random(seed)
    sizes = {f"j{index}": size for index, size in enumerate(sizes_that_fill(chance, 16))}
    ranks = {name: chance.choice(["low", "low", "mid"]) for name in sizes}
    running = [job(name, pods=size, gpus=1, priority_class=ranks[name]) for name, size in sizes.items()]
    world = World(any_tiers(chance, "preempt"), CLASSES, node("a", cpu=64, gpus=8), node("b", cpu=64, gpus=8), running)
    world.run("1m")
    wanted = chance.randint(1, 12)
    world.add(job("urgent", pods=wanted, gpus=1, priority_class="mid"))
    world.run("2m")

    victims, possible = victims_by_job(world), sum(size for name, size in sizes.items() if ranks[name] == "low")
    assert len(world.placed("urgent")) == (wanted if wanted <= possible else 0)
    assert all(count == sizes[name] and ranks[name] == "low" for name, count in victims.items())
    assert all(victims.total() - count < wanted <= possible for count in victims.values())


@pytest.mark.parametrize("action", ["preempt", "reclaim"])
@pytest.mark.parametrize("seed", SEEDS)
def test_of_victims_that_would_each_do_the_one_that_loses_least_work_goes(seed, action):
    chance = random.Random(seed)
    sizes = {f"j{index}": size for index, size in enumerate(sizes_that_fill(chance, 16))}
    starts = dict(zip(sizes, chance.sample(range(0, 3000, 7), len(sizes)), strict=True))
    running = [job(name, queue="guest", pods=size, gpus=1, at=starts[name]) for name, size in sizes.items()]
    queues = [queue("guest", deserved={GPU: 0, "cpu": 0}), queue("owner", deserved={GPU: 16, "cpu": 128})]
    claimant = job("urgent", queue="owner" if action == "reclaim" else "guest", gpus=1, priority_class="high", at=3600)
    nodes = [node(name, cpu=64, gpus=8) for name in "ab"]
    world = World(any_tiers(chance, action), CLASSES, nodes, queues, running, claimant)
    world.run("62m")

    work = {name: size * (3600 - starts[name]) for name, size in sizes.items()}
    assert [work[name] for name in victims_by_job(world)] == [min(work.values())]


@pytest.mark.parametrize("action", ["preempt", "reclaim"])
@pytest.mark.parametrize("seed", SEEDS)
def test_reclaim_goes_on_up_to_what_is_deserved_and_preempt_stops_at_the_minimum(seed, action):
    chance = random.Random(seed)
    minimum, deserved, pods = chance.randint(1, 3), chance.randint(3, 12), chance.randint(3, 14)
    queues = [queue("guest", deserved={GPU: 16 - deserved}), queue("owner", deserved={GPU: deserved})]
    singles = [job(f"j{index}", queue="guest", gpus=1) for index in range(16)]
    policy = config(f"enqueue, allocate, {action}", ["priority", "gang"], ["predicates", "capacity"])
    world = World(policy, CLASSES, [node(name, cpu=64, gpus=8) for name in "ab"], queues, singles)
    world.run("1m")
    workers = task("w", pods=pods, gpus=1) | {"minAvailable": minimum}
    world.add(job("wide", queue="owner" if action == "reclaim" else "guest", priority_class="high", tasks=[workers]))
    world.run("3m")

    expected = min(pods, deserved) if action == "reclaim" else minimum
    assert len(world.placed("wide")) == len(world.issued("evict")) == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_a_job_that_evicts_starts_on_the_nodes_that_it_freed(seed):
    chance = random.Random(seed)
    ends = ({"runtime": chance.randint(61, 80)} if chance.random() < 0.5 else {} for _ in range(6))
    running = [job(f"j{index}", gpus=8, stop_time=30, **end) for index, end in enumerate(ends)]
    urgent = job("urgent", pods=chance.randint(1, 3), gpus=8, priority_class="high", at=60)
    nodes = [node(f"n{index}", gpus=8) for index in range(6)]
    world = World(any_tiers(chance, "preempt"), CLASSES, nodes, running, urgent)
    world.run("3m")

    assert sorted(world.placed("urgent")) == sorted(command.node for command in world.issued("evict")) != []


def shuffled(*guests):
    """The pods that are evicted when the window of the only revocable node closes."""
    tdm = plugin("tdm", {"tdm.revocable-zone.night": "00:00-00:10"})
    policy = config("enqueue, allocate, shuffle", ["gang", "conformance", "pdb", tdm], ["predicates"])
    nodes = [node("lent", cpu=2, labels={"volcano.sh/revocable-zone": "night"}), node("own", cpu=1)]
    world = World(policy, nodes, guests)
    world.run("15m")
    assert len(world.issued("bind")) >= 3
    return sorted(command.pod.removeprefix("default/") for command in world.issued("evict"))


GUEST = {"annotations": {"volcano.sh/preemptable": "true"}, "labels": {"app": "guest"}}


def test_shuffle_takes_a_gang_whole_wherever_its_pods_run():
    assert shuffled(gang("g", pods=3, **GUEST)) == ["g-0", "g-1", "g-2"]


def test_shuffle_keeps_within_a_disruption_budget():
    spec = {"selector": {"matchLabels": {"app": "guest"}}, "minAvailable": 2}
    budget = manifest("policy/v1", "PodDisruptionBudget", "guest", spec=spec)
    assert len(shuffled(budget, gang("g", pods=3, min_member=1, **GUEST))) == 1


def test_shuffle_leaves_critical_pods():
    assert shuffled(gang("g", pods=3, min_member=1, namespace="kube-system", **GUEST)) == []


def test_a_queue_does_not_earn_the_right_to_reclaim_by_evicting_its_own_job_from_a_node_that_it_leaves_idle():
    conf = config("enqueue, allocate, preempt, reclaim", ["priority", "gang"], ["predicates", "capacity"])
    cluster = [node("large", cpu=64, gpus=8), node("small", cpu=64, gpus=4)]
    queues = [queue("ours", deserved={GPU: 8}), queue("theirs", deserved={GPU: 0})]
    running = [job("borrower", queue="theirs", gpus=8), job("own", queue="ours", gpus=4, priority_class="low", at=1)]
    world = World(
        conf, CLASSES, cluster, queues, running, job("urgent", queue="ours", gpus=8, priority_class="high", at=9)
    )
    world.run("2m")
    assert not world.issued("evict")
