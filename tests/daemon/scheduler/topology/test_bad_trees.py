import pytest

from tephra.events.reasons import Cause
from tests.support.network import hypernode, racks, racks_of, topology_config, training, within
from tests.support.world import World, job, node


@pytest.mark.parametrize(
    ("children", "fault"),
    [
        ({"x": ["y", "a"], "y": ["x"]}, "HyperNode x is in a cycle (x, y)"),
        ({"y": ["y"]}, "HyperNode y is in a cycle (y)"),
        ({"x": ["a"], "y": ["a"]}, "HyperNode a has two parents, x and y"),
    ],
)
def test_a_broken_tree_pauses_only_jobs_with_a_topology_until_it_is_mended(children, fault):
    spines = [hypernode(name, 2, children=members) for name, members in children.items()]
    world = World(topology_config(), racks(a=3), spines, training("train", 2, within(1)), job("web"))
    world.settle()
    assert len(world.placed("web")) == 1
    assert world.placed("train") == []
    assert world.why("train").cause == Cause.TOPOLOGY
    assert fault in world.why("train").detail

    world.take_snapshot()
    world.delete("hypernode", "y")
    world.settle()
    assert racks_of(world, "train") == "aa"
    world.check_replay()


@pytest.mark.parametrize("pattern", ["(", r"(b)\1", "(?=b)", "(b{1000}){1000}"])
def test_an_invalid_pattern_selects_nothing_and_is_reported(pattern):
    bad = [hypernode("b", 1, patterns=[pattern]), node("b-0", gpus=8), node("b-1", gpus=8)]
    jobs = [training("small", 1, within(1)), training("large", 2, within(1), at="1s")]
    world = World(topology_config(), racks(a=1), bad, jobs)
    world.settle()
    assert world.placed("small") == ["a-0"]
    assert "HyperNode b has an invalid pattern" in world.why("large").detail


def test_a_pattern_that_would_backtrack_for_ever_is_matched():
    nodes = [node("a" * 60 + "-0", gpus=8), node("aaa", gpus=8)]
    world = World(topology_config(), nodes, hypernode("r", 1, patterns=["^(a+)+$"]), training("t", 1, within(1)))
    world.settle()
    assert world.placed("t") == ["aaa"]


def test_a_node_in_two_racks_and_a_member_that_does_not_exist_do_no_harm():
    world = World(
        topology_config(),
        racks(a=1, b=1),
        hypernode("both", 1, nodes=["a-0", "b-0", "gone"]),
        hypernode("spine", 2, children=["a", "missing"]),
        training("train", 2, within(1)),
    )
    world.settle()
    assert world.placed("train") == ["a-0", "b-0"]


def test_a_job_waits_when_no_hypernode_is_low_enough():
    world = World(topology_config(), node("n", gpus=8), hypernode("s", 2, nodes=["n"]), training("t", 1, within(1)))
    world.settle()
    assert world.why("t").detail == "no HyperNode of tier 1 or lower has a node for the job"
