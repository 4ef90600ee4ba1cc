"""The short phrases that the log stores are shown as whole clauses."""

import pytest

from tephra.events.commands import Evict
from tephra.events.reasons import NodeCount
from tephra.events.wording import describe_nodes, describe_rule


@pytest.mark.parametrize(
    ("count", "why", "shown"),
    [
        (1, "too few memory", "1 node has too little free memory"),
        (2, "too few nvidia.com/gpu", "2 nodes have too few free nvidia.com/gpu"),
        (1, "too little room on its GPUs", "1 node has too little free on its shared GPUs"),
        (2, "not gpu=h100", "2 nodes are not labelled gpu=h100"),
        (1, "not zone in (a,b)", "1 node fails the selector zone in (a,b)"),
        (1, "cordoned", "1 node is cordoned"),
        (2, "with host port 80/TCP in use", "2 nodes have host port 80/TCP in use"),
        (2, "without a free volume for claim data", "2 nodes have no free volume for claim data"),
        (2, "set aside for another job", "2 nodes are reserved for another job"),
        (3, "failed the burn-in", "3 nodes failed the burn-in"),
    ],
)
def test_a_refusal_agrees_with_its_count_of_nodes(count, why, shown):
    assert describe_nodes((NodeCount(why, count),)) == shown


def test_rare_refusals_are_counted_together():
    counts = (NodeCount("not ready", 5), NodeCount("cordoned", 1), NodeCount("too many pods", 1))
    assert describe_nodes(counts, most=2) == "5 nodes are not ready, 1 is cordoned, 1 more for other causes"


def test_an_evictions_rule_says_how_much_of_the_job_went():
    eviction = Evict(pod="default/a", uid="1", node="n", action="reclaim", rule="whole gang, offered by capacity")
    assert describe_rule(eviction) == "with its whole gang; allowed by capacity"
