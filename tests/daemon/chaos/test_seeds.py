from collections import Counter

from tephra.daemon.chaos import Fault, play_seed
from tephra.daemon.chaos.referee import referee

SEEDS = 50
BUDGET_OF_A_MINUTE = 14742
"""Its two queues take the same nodes from each other at every renewal."""


async def test_no_seed_breaks_a_rule_and_every_fault_fires():
    fired, commands = Counter(), Counter()
    for seed in range(SEEDS):
        result = await play_seed(seed)
        assert result.violations == [], f"python ops/chaos.py --first {seed} --seeds 1"
        fired.update(result.faults)
        commands.update(command["type"] for command in result.cluster.report({})["commands"])
    assert set(fired) == set(Fault)
    assert set(commands) >= {"bind", "evict", "revert-volumes"}


async def test_a_seed_reproduces():
    first, second = await play_seed(3), await play_seed(3)
    assert first.faults
    assert (first.faults, first.cluster.report({})) == (second.faults, second.cluster.report({}))


async def test_a_loop_of_evictions_ends_the_run_and_is_a_violation_unless_a_budget_explains_it(monkeypatch):
    assert (await play_seed(BUDGET_OF_A_MINUTE)).violations == []
    monkeypatch.setattr(referee, "BUDGET", "no-such-annotation")
    assert "evictions go round in a loop" in (await play_seed(BUDGET_OF_A_MINUTE)).violations[0]
