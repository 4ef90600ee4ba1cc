"""The research benchmark counts as its page says, and the recommended configuration can be read."""

import pytest

from ops.benchmarks.research import HERE, HOUR, measure
from tests.support.cli import tephra
from tests.support.world import job, node


def test_the_recommended_configuration_is_valid_without_a_warning():
    result = tephra("check-config", "--strict", str(HERE.parent / "recommended.conf"))
    assert (result.status, result.err) == (0, "")


def test_an_evicted_run_is_lost_and_the_time_until_the_next_is_a_wait():
    scenario = {"items": [node("a", gpus=8), job("big-0", gpus=8, at="0s", runtime="14400s")]}
    steps = (("bind", 1), ("evict", 2), ("bind", 5))
    commands = [{"type": kind, "pod": "default/big-0-main-0", "at": hour * HOUR} for kind, hour in steps]
    figures = measure(scenario, commands, 10 * HOUR)
    assert [figures[name] for name in ("useful %", "lost %", "longest gang wait h")] == pytest.approx([40, 20, 4])
