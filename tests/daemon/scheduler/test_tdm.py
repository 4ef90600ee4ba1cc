"""How many of a job's pods tdm takes at once."""

from collections import Counter

import pytest

from tests.support.world import World, config, gang, node, plugin, pod, priority_class

GUEST = {"annotations": {"volcano.sh/preemptable": "true"}}


def guests(budget, **options):
    group, *pods = gang("guest", pods=5, min_member=1, cpu=1, **GUEST, **options)
    group["metadata"]["annotations"] |= {f"volcano.sh/jdb-{name}": value for name, value in budget.items()}
    return [group, *pods]


@pytest.mark.parametrize(
    ("budget", "evictions"),
    [
        ({}, {600: 1, 630: 1, 660: 1, 690: 1, 720: 1}),
        ({"max-unavailable": "2"}, {600: 2, 630: 2, 660: 1}),
        ({"max-unavailable": "50%"}, {600: 3, 630: 1, 660: 1}),
        ({"min-available": "2", "max-unavailable": "5"}, {600: 3}),
        ({"max-unavailable": "many"}, {600: 1, 630: 1, 660: 1, 690: 1, 720: 1}),
    ],
)
def test_a_closed_window_takes_a_jobs_budget_of_pods_in_each_period(budget, evictions):
    tdm = plugin("tdm", {"tdm.revocable-zone.night": "00:00-00:10", "tdm.evict.period": "30s"})
    lent = node("lent", cpu=8, labels={"volcano.sh/revocable-zone": "night"})
    world = World(config("enqueue, allocate, shuffle", ["gang", tdm], ["predicates"]), lent, guests(budget))
    world.run("610s")
    world.take_snapshot()
    world.add(node("plain", at="5s"), pod("between-rounds", at="5s"))
    world.run("10m")
    assert Counter(each["at"] for each in world.report["commands"] if each["type"] == "evict") == evictions
    world.check_replay()


@pytest.mark.parametrize(("most", "evicted"), [("1", 0), ("2", 2)])
def test_preemption_keeps_to_the_budget(most, evicted):
    urgent = gang(
        "urgent", pods=1, cpu=2, at="5s", priorityClassName="high", annotations={"volcano.sh/preemptable": "false"}
    )
    urgent[0]["spec"]["priorityClassName"] = "high"
    policy = config("enqueue, allocate, preempt", ["tdm"], ["predicates"])
    world = World(policy, priority_class("high", 9), node("a", cpu=5), guests({"max-unavailable": most}), urgent)
    world.run("1m")
    assert len(world.issued("evict")) == evicted
