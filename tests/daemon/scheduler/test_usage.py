"""The usage plugin, on samples that a scenario gives."""

import pytest

from tephra.daemon.config import read_policy, write_policy
from tephra.events.errors import BadInput
from tests.support.world import World, config, gang, manifest, node, plugin, pod

PROMETHEUS = "metrics: {type: prometheus, address: 'http://user:hunter2@127.0.0.1:1', interval: 1m}"


def load(name, cpu, memory=0, **options):
    return manifest("tephra.sh/v1", "NodeUsage", name, cpu=cpu, memory=memory, **options)


def settled(*manifests, **arguments):
    configured = config("enqueue, allocate, backfill", ["gang", "predicates", plugin("usage", arguments)])
    configured["data"]["volcano-scheduler.conf"] += PROMETHEUS
    world = World(configured, *manifests)
    world.settle()
    return world


def test_a_node_over_a_threshold_takes_no_pod_until_its_load_falls():
    nodes = [node("a"), load("a", 71), node("b"), load("b", 0, 81)]
    world = settled(nodes, pod("p"), thresholds={"cpu": 70})
    assert {count.why for count in world.why("p").nodes} == {
        "over the threshold for measured cpu",
        "over the threshold for measured memory",
    }
    world.add(load("a", 70))
    world.settle()
    assert world.placed("p") == ["a"]
    world.check_replay()


def test_the_least_loaded_node_wins_and_one_without_a_sample_comes_last():
    measured = [node("b", cpu=1), load("b", 50), node("c", cpu=1), load("c", 20)]
    world = settled(node("a", cpu=1), measured, pod("p", cpu=1, replicas=3))
    assert [world.placed(f"p-{at}") for at in range(3)] == [["c"], ["b"], ["a"]]


def test_new_pods_count_by_their_estimates_until_the_samples_could_show_them():
    nodes = [node("a", cpu=10), load("a", 10), node("b", cpu=10), load("b", 20)]
    world = settled(nodes, gang("first", pods=3, cpu=1), **{"memory.weight": 0})
    assert world.placed("first") == ["a", "a", "b"]  # 10, 17, 24 against 20.

    world.take_snapshot()
    world.add(gang("soon", pods=2, cpu=1), gang("late", pods=2, cpu=1, at="2m"))
    world.run("3m")
    assert (world.placed("soon"), world.placed("late")) == (["a", "b"], ["a", "a"])
    world.check_replay()


def test_the_risk_factor_weighs_on_a_node_that_is_busy():
    def placed(factor):
        nodes = [node("a", cpu=10), load("a", 55), node("b", cpu=10), load("b", 63)]
        arguments = {"memory.weight": 0, "estimator": {"risk_factor": factor}}
        return settled(nodes, gang("g", pods=2, cpu=1), **arguments).placed("g")

    assert (placed(1), placed(1.4)) == (["a", "a"], ["a", "b"])


def read(metrics, arguments="{}"):
    return read_policy(
        f"actions: allocate\ntiers: [plugins: [{{name: usage, arguments: {arguments}}}]]\n{metrics}", "f"
    )


def test_the_address_stays_out_of_the_policy():
    policy = read(PROMETHEUS).policy
    assert "hunter2" not in repr(policy)
    assert read_policy(write_policy(policy), "f").policy == policy


def test_a_source_that_is_lacking_or_left_out_is_named():
    assert "Elasticsearch" in read("metrics: {type: elasticsearch}").unsupported[0].cause
    assert "until `metrics` has a type" in read("").warnings[0].cause


@pytest.mark.parametrize(
    ("metrics", "arguments", "cause"),
    [
        ("metrics: {type: prometeus}", "{}", "did you mean prometheus"),
        ("metrics: {type: prometheus}", "{}", "needs an address"),
        ("metrics: {type: prometheus, address: 'prometheus:9090'}", "{}", "write it like http"),
        ("metrics: {interval: 0s}", "{}", "at least 1s"),
        ("", "{thresholds: {cpu: 101}}", "from 0 to 100"),
        ("", "{estimator: {be_mem: much}}", "must be amounts"),
    ],
)
def test_a_bad_setting_is_refused_with_its_cause(metrics, arguments, cause):
    with pytest.raises(BadInput, match=cause):
        read(metrics, arguments)
