"""Simulated logs, for the commands that read one."""

from pathlib import Path

from tephra.adapters.fake import load_scenario
from tephra.adapters.logs import MemoryLog
from tephra.daemon.config import DEFAULT_POLICY, read_policy
from tephra.daemon.simulate import simulate
from tests.support.cli import tephra
from tests.support.world import as_yaml

SCENARIOS = Path(__file__).parents[1] / "scenarios"
FILES = sorted(SCENARIOS.rglob("*.yaml"))


async def play(path):
    """The log of a scenario file, and the report that it ended with."""
    scenario, log = load_scenario([str(path)], lambda *source: read_policy(*source).policy), MemoryLog()
    policy = scenario.policy or DEFAULT_POLICY
    outcome = await simulate(scenario.workload, policy, expectations=scenario.expectations, log=log)
    return log, outcome.report


def write(path, *manifests):
    path.write_text(as_yaml(*manifests))
    return path


def record(folder, *manifests, until=None):
    """The path of a new log of these manifests."""
    log = folder / "recorded.db"
    end = ("--until", until) if until else ()
    done = tephra("simulate", write(folder / "scenario.yaml", *manifests), *end, "--log", log)
    assert done.status == 0, done.err
    return log
