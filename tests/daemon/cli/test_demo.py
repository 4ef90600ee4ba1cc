import pytest

from tephra.daemon.demo import DEMOS
from tests.support.cli import tephra


@pytest.mark.parametrize("name", DEMOS)
def test_each_demo_goes_as_told_and_offers_the_others(name):
    result = tephra("demo", name)
    assert (result.status, result.err) == (0, "")
    assert "all came out exactly as recorded" in result.out
    assert [other for other in DEMOS if f"tephra demo {other} " not in result.out] == [name]


def test_the_default_says_why_the_gang_waits_and_then_binds_it_whole():
    timeline = tephra("demo", "--output", "json").json["timeline"]
    waits = [moment for moment in timeline if moment["text"].startswith("job train waits")]
    assert "nvidia.com/gpu" in waits[-1]["text"]
    assert [moment["at"] for moment in timeline if "train-worker" in moment["text"]] == [120] * 3


def test_a_demos_scenario_is_a_start_for_ones_own():
    result = tephra("simulate", "-", stdin=tephra("demo", "--scenario").out)
    assert result.status == 0
    assert result.out.endswith("3 checks passed.\n")


def test_an_unknown_demo_gets_the_likely_name():
    assert tephra("demo", "queue-shares") == (2, "", "no demo 'queue-shares'; did you mean queue-share?\n")
