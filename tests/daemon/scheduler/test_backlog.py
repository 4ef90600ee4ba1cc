"""What a session may leave for later in a large backlog, and what it may not."""

import pytest

from tests.support.kube import group, pod
from tests.support.world import World, config, gang, job, node, priority_class

BACKLOG = [job(f"huge{size}", cpu=100 + size) for size in range(20)]
UNRESERVED = config(arguments={"allocate": {"reserve-after": "never"}})


def bound_at(world, name):
    return world.pod(name)["boundAt"]


def test_room_that_comes_free_is_used_at_once():
    world = World(
        UNRESERVED, node("a"), BACKLOG, gang("first", pods=1, cpu=8, runtime="1m"), gang("next", pods=1, cpu=8, at=5)
    )
    world.run("2m")
    assert bound_at(world, "next-0") == pytest.approx(60, abs=0.01)


def test_a_partner_that_arrives_is_found_by_the_sweep():
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "cache"}}}
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    follower, partner = (
        gang("follower", pods=1, affinity=affinity),
        gang("partner", pods=1, labels={"app": "cache"}, at=60),
    )
    world = World(UNRESERVED, node("a"), BACKLOG, follower, partner)
    world.run("2m")
    assert 60 <= bound_at(world, "follower-0") <= 62


def test_an_arrival_is_planned_for_alone_and_reservations_stand(monkeypatch):
    conf = config(arguments={"allocate": {"reserve-after": "1m"}})
    world = World(conf, node("a"), job("running", cpu=4), job("holder", cpu=8, at=1))
    world.run("5m")
    monkeypatch.setattr("tephra.daemon.scheduler.reservations.plan.Planner.plan", pytest.fail)
    world.add(gang("small", pods=1))
    world.run("10s")
    assert "holder" in world.pod("small-0")["reason"]


def test_no_room_is_held_for_evicted_pods_that_nothing_will_make_again():
    conf = config("enqueue, allocate, preempt", ["priority", "gang"], ["predicates", "nodeorder"])
    classes = [priority_class("mid", 5), priority_class("high", 9)]
    bare = [group("bare", minResources={"cpu": "8"}, priorityClassName="mid"), pod("bare-0", group="bare", cpu=8)]
    urgent = job("urgent", cpu=8, priority_class="high", at=10, runtime="10s")
    world = World(conf, classes, node("a"), bare, urgent, gang("small", pods=1, at=11))
    world.run("2m")
    assert [command.pod for command in world.issued("evict")] == ["default/bare-0"]
    assert bound_at(world, "small-0") < 25
