from collections import Counter

from tephra.daemon.chaos import Fault, play_seed

SEEDS = 50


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
