"""Every scenario file in these folders meets its own expectations, and its log replays."""

from pathlib import Path

import pytest

from tephra.adapters.fake import check_expectation, load_scenario
from tephra.adapters.logs import MemoryLog
from tephra.daemon.config import DEFAULT_POLICY, read_policy
from tephra.daemon.replay import replay
from tephra.daemon.simulate import Simulation
from tephra.events.encoding import latest_snapshot

HERE = Path(__file__).parent
FILES = sorted(HERE.rglob("*.yaml"))


def supported_policy(*source):
    configuration = read_policy(*source)
    assert configuration.unsupported == ()
    return configuration.policy


@pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(HERE).with_suffix("")))
async def test_scenario(path):
    scenario, log = load_scenario([str(path)], supported_policy), MemoryLog()
    simulation = Simulation(scenario.workload, scenario.policy or DEFAULT_POLICY, log)
    assert scenario.expectations

    for expectation in scenario.expectations:
        halfway = (simulation.cluster.now() - scenario.workload.start + expectation.at) // 2
        await simulation.play(halfway)
        await simulation.journal.snapshot()
        await simulation.play(expectation.at)
        assert check_expectation(expectation, simulation.report()) == []

    whole = await replay(log)
    assert whole.sessions > 0
    assert whole.divergences == []
    start = None
    while start := await latest_snapshot(log, before=start):
        assert (await replay(log, start)).divergences == [], f"from the snapshot at {start}"
