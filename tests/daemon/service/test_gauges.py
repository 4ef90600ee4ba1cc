"""The oldest wait in a queue leaves out the time that a job ran."""

from tephra.daemon.service.gauges import Waits, read_gauges
from tephra.daemon.service.meters import Meters
from tephra.daemon.service.series import SLOW_SESSION_SECONDS
from tephra.events.events import Decided
from tephra.projections.cache import Cache
from tests.support.world import World, config, gang, job, node, plugin, priority_class


def oldest_waits(world, *scrapes):
    waits, seconds = Waits(), []
    for time in scrapes:
        world.run_to(time)
        families = read_gauges(world.cache, world.cluster.now(), "volcano_", {}, waits).collect()
        samples = next(each for each in families if each.name == "tephra_queue_oldest_wait_seconds").samples
        seconds += (each.value for each in samples if each.labels["queue_name"] == "default")
    return seconds


def test_a_preempted_job_waits_from_its_eviction_though_no_scrape_saw_it_run():
    world = World(
        config("allocate, preempt", ["priority", plugin("gang", enablePreemptable=False), "predicates"]),
        *(node("a", cpu=4), priority_class("high", 100)),
        *(job("low", cpu=3), job("rush", cpu=3, priority_class="high", at="10h")),
    )
    assert oldest_waits(world, "10h5m") == [299]


def test_a_job_whose_node_was_deleted_waits_from_its_new_pods():
    world = World(node("a", delete_at="10h"), job("train", pods=2))
    assert oldest_waits(world, "1h", "10h5m") == [0, 299]


def test_a_job_whose_pod_is_not_replaced_waits_from_the_last_scrape_that_saw_it_run():
    world = World(node("a"), gang("train", pods=1, delete_at="10h"))
    assert oldest_waits(world, "9h59m45s", "10h5m") == [0, 315]


def test_a_job_that_never_ran_waits_from_its_creation_though_its_pods_came_later():
    world = World(
        node("a", cpu=4), job("first", cpu=4, runtime="1h"), job("odd", nodeSelector={"x": "y"}, cpu=4, at="1m")
    )
    assert oldest_waits(world, "31m", "2h1m") == [1800, 7200]


def test_the_further_pods_of_a_running_job_wait_from_their_creation():
    world = World(node("a", cpu=4), job("elastic", pods=2, min_available=1, cpu=3))
    assert oldest_waits(world, "1m", "2m") == [60, 120]


def test_only_sessions_over_the_threshold_count_as_slow():
    meters = Meters(shadow=False)
    for seconds in (0.01, SLOW_SESSION_SECONDS, 3 * SLOW_SESSION_SECONDS):
        meters.decided(Cache(), 0, Decided(engine="test"), seconds)
    assert meters.registry.get_sample_value("tephra_slow_sessions_total") == 1
