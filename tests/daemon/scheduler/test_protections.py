"""The minimum run time, the cap on cooldowns, the limit on lost work, and stale gangs."""

import json

import pytest

from tephra.events.time import MINUTE
from tephra.events.workload import EPOCH
from tests.support.cli import tephra
from tests.support.world import World, config, gang, job, node, plugin, priority_class, queue, task

RESTARTS = {"policies": [{"event": "PodEvicted", "action": "RestartJob"}]}


def cluster(actions="preempt, reclaim", first=(), **options):
    tiers = (["priority", "gang", *first], ["predicates", "capacity"])
    classes = [priority_class("high", 100), priority_class("urgent", 1000)]
    return [config(f"enqueue, allocate, {actions}", *tiers, **options), classes, queue("owner", deserved={"cpu": 8})]


def lender(name="guest", min_runtime=None, **spec):
    made = queue(name, deserved={"cpu": 1}, **spec)
    made["metadata"]["annotations"] |= {"tephra.sh/min-runtime": min_runtime} if min_runtime else {}
    return made


def eviction_minutes(world):
    return sorted({each["at"] // 60 for each in world.report["commands"] if each["type"] == "evict"})


@pytest.mark.parametrize("action", ["preempt", "reclaim", "gangpreempt", "gangreclaim"])
def test_every_action_waits_for_the_minimum_run_time_and_the_job_says_until_when(action):
    claimant = job("claim", queue="guest" if "preempt" in action else "owner", priority_class="high", cpu=8, at="1m")
    world = World(cluster(action), lender(min_runtime="30m"), node("a"), job("run", queue="guest", cpu=8), claimant)
    world.run_to("29m")
    assert "minimum run time until 2026-01-01T00:30:00Z" in world.report["jobs"]["default/claim"]["reason"]
    world.take_snapshot()
    world.run_to("31m")
    assert (eviction_minutes(world), world.placed("claim")) == ([30], ["a"])
    world.check_replay()


def test_each_eviction_doubles_it_even_if_the_job_is_made_anew():
    claims = [job(f"claim-{at}", queue="owner", cpu=8, at=f"{at}m", runtime="1m") for at in (1, 12, 34)]
    victim = job("run", queue="guest", cpu=8, spec=RESTARTS | {"maxRetry": 9})
    world = World(cluster(), lender(min_runtime="10m"), node("a"), victim, claims)
    world.run_to("20m")
    world.take_snapshot()
    world.run_to("2h")
    assert eviction_minutes(world) == [10, 31, 72]
    world.check_replay()


@pytest.mark.parametrize(("own", "minute"), [(None, 20), ("5m", 5), ("0", 1), ("soon", 20)])
def test_the_nearest_value_that_can_be_read_counts(own, minute):
    queues = [lender("top", "20m"), lender("middle", parent="top"), lender(min_runtime=own, parent="middle")]
    world = World(cluster(), queues, node("a"), job("run", queue="guest", cpu=8), job("x", queue="owner", at="1m"))
    world.run_to("1h")
    assert eviction_minutes(world) == [minute]


def test_surplus_pods_go_at_once_and_the_leader_does_not():
    tasks = [task("driver", cpu=4, labels={"spark-role": "driver"}), task("exec", cpu=4)]
    spark = job("spark", queue="guest", min_available=1, tasks=tasks)
    spark["spec"]["tasks"][0]["minAvailable"] = spark["spec"]["tasks"][1]["minAvailable"] = 0
    claims = [job(f"claim-{at}", queue="owner", cpu=4, at=f"{at}m") for at in (1, 2)]
    world = World(cluster(), lender(min_runtime="30m"), node("a"), spark, claims)
    world.run_to("29m")
    assert [each.pod for each in world.issued("evict")] == ["default/spark-exec-0"]


def test_a_gang_is_told_when_enough_protections_have_ended():
    running = [job(f"run-{at}", queue="guest", cpu=4, at=f"{at}m") for at in (0, 3, 6)]
    claim = job("claim", queue="owner", pods=2, cpu=4, at="7m")
    world = World(cluster(), lender(min_runtime="30m"), node("a", cpu=12), running, claim)
    world.run_to("8m")
    assert world.job("claim").state.protected_until == EPOCH + 33 * MINUTE
    world.run_to("40m")
    assert eviction_minutes(world) == [33]


def test_a_job_deep_in_a_quiet_backlog_is_tried_again_when_the_protection_ends():
    crowd = [job(f"crowd-{n}", queue="guest", cpu=8, memory=f"{n + 1}Mi", at="1m") for n in range(20)]
    claim = job("claim", queue="owner", cpu=8, at="2m")
    world = World(cluster(), lender(min_runtime="30m"), node("a"), job("run", queue="guest", cpu=8), crowd, claim)
    world.run_to("10m")
    world.take_snapshot()
    world.run_to("29m")
    assert world.issued("evict") == []
    world.run_to("30m10s")
    assert world.placed("claim") == ["a"]
    world.check_replay()


def test_an_operator_caps_the_cooldown_that_users_give_themselves():
    capped = cluster(first=[plugin("cdp", {"max-cooldown-time": "10m"})])
    greedy = job("run", queue="guest", cpu=8, annotations={"volcano.sh/cooldown-time": "100h"})
    world = World(capped, lender(), node("a"), greedy, job("claim", queue="owner", at="1m"))
    world.run_to("1h")
    assert eviction_minutes(world) == [10]


@pytest.mark.parametrize(
    ("arguments", "priority", "minutes"),
    [
        ({}, "", range(80, 95)),
        ({"urgent-priority": 1000}, "high", range(80, 95)),
        ({"urgent-priority": 1000}, "urgent", [60]),
        ({"urgent-priority": 1000, "urgent-lost-work-percent": 400}, "urgent", [65]),
        ({"unlimited-after": "12m"}, "", [72]),
    ],
)
def test_a_job_may_lose_others_only_a_part_of_what_it_has_lost_by_waiting(arguments, priority, minutes):
    """The victim has a quarter of the size, so after 20 minutes of waiting both have lost the same."""
    limited = cluster("reclaim", arguments={"reclaim": {"max-lost-work-percent": 100, **arguments}})
    claim = job("claim", queue="owner", cpu=8, priority_class=priority, at="1h")
    world = World(limited, lender(), node("a"), job("run", queue="guest", cpu=2), claim)
    world.run_to("2h")
    [minute] = eviction_minutes(world)
    assert minute in minutes
    world.check_replay()


def test_a_victims_loss_counts_the_time_that_it_waited():
    limited = cluster("reclaim", arguments={"reclaim": {"max-lost-work-percent": 100}})
    victim, claim = gang("run", pods=1, queue="guest", cpu=2), job("claim", queue="owner", cpu=8, at="1h")
    world = World(limited, lender(), node("a", at="59m"), victim, claim)
    world.run_to("2h")
    [minute] = eviction_minutes(world)
    assert minute >= 80


def broken_gang(*more, pods=3, **switches):
    nodes = [node("lost", cpu=4, delete_at="1m"), node("kept", cpu=4 * (pods - 1))]
    return World(cluster("backfill", tephra={"stale-gang-after": "5m", **switches}), nodes, *more)


def test_a_stale_gang_goes_although_nobody_waits_and_its_room_is_not_kept_for_it():
    world = broken_gang(gang("train", pods=3, cpu=4))
    world.run_to("4m")
    world.take_snapshot()
    world.add(job("next", cpu=8, at="3m"))
    world.run_to("8m")
    assert (eviction_minutes(world), world.placed("next")) == ([6], ["kept"])
    world.check_replay()


def test_a_gang_that_is_whole_again_in_time_stays():
    world = broken_gang(job("train", pods=3, cpu=4), node("spare", cpu=4, at="5m"))
    world.run_to("1h")
    assert (eviction_minutes(world), len(world.placed("train"))) == ([], 3)


def test_a_stale_gang_that_is_larger_than_the_eviction_limit_goes_bit_by_bit():
    world = broken_gang(gang("train", pods=3, cpu=4), **{"max-evictions-per-minute": 1})
    world.run_to("1h")
    assert eviction_minutes(world) == [6, 7]


def test_a_gang_that_is_finishing_or_protected_is_not_stale():
    finishing = gang("finishing", pods=2, cpu=1)
    finishing[1]["metadata"]["annotations"] |= {"sim.tephra/runtime": "10s", "sim.tephra/delete-at": "1m"}
    protected = gang("protected", pods=2, cpu=1, annotations={"volcano.sh/preemptable": "false"})
    protected[1]["metadata"]["annotations"] |= {"sim.tephra/delete-at": "1m"}
    world = broken_gang(finishing, protected, node("first", cpu=8))
    world.add(config("enqueue, allocate", ["gang"], ["predicates"], tephra={"stale-gang-after": "5m"}))
    world.run_to("1h")
    assert eviction_minutes(world) == []


async def test_queues_and_explain_show_the_numbers_and_an_anonymized_log_decides_the_same(tmp_path):
    queues = [lender("top", "30m"), lender(min_runtime="soon", parent="top")]
    running = job("run", queue="guest", cpu=8)
    world = World(cluster(), queues, node("a"), running, job("claim", queue="owner", cpu=8, at="1m"))
    world.run_to("31m")
    world.take_snapshot()
    await world.save(log := str(tmp_path / "log.db"))

    def ask(*question):
        return " ".join(tephra(question[0], log, *question[1:], "--at", "2026-01-01T00:10:00Z").out.split())

    assert "guest: Its tephra.sh/min-runtime annotation has no effect: 'soon' is not a duration" in ask("queues")
    assert "Its minimum run time is 30m, from queue top. It protects 1 job now." in ask("explain", "queue/guest")
    assert "protected from eviction until 2026-01-01T00:30:00Z" in ask("explain", "job/default/run")
    assert "within its minimum run time until 2026-01-01T00:30:00Z" in ask("explain", "job/default/claim")
    rows = {row["name"]: row for row in json.loads(ask("queues", "--output", "json"))["queues"]}
    assert (rows["guest"]["minRuntime"], rows["owner"]["notes"]) == (1800, [])
    exported = tephra("export", log, copy := str(tmp_path / "copy.db"), "--anonymize")
    assert (exported.status, tephra("replay", copy).status) == (0, 0)
