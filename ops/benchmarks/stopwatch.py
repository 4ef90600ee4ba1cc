"""Play a scenario in steps, and print the CPU used by the end of each, and when each job's first pod succeeded.

It is run by the Python of each contender, so it uses only what the release has too. One run gives the cost of any
window between two steps, without the loading of the scenario.
"""

import argparse
import asyncio
import json
import time
from pathlib import Path

from tephra.adapters.fake import load_scenario
from tephra.daemon.collector import rare_collections
from tephra.daemon.config import read_policy
from tephra.daemon.simulate import Simulation
from tephra.events.pods import Pod


def _peak_mib() -> float:
    (line,) = (line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return int(line.split()[1]) / 1024


async def _play(scenario_file: str, step: int, warm_up: int, until: int, budget: float) -> None:
    with rare_collections():
        scenario = load_scenario([scenario_file], lambda *source: read_policy(*source).policy)
    simulation, started, cpu = Simulation(scenario.workload, scenario.policy), time.process_time(), {0: 0.0}
    ended: dict[str, float] = {}

    def note_end(_: Pod | None, pod: Pod | None) -> None:
        if pod and pod.phase == "Succeeded":
            ended.setdefault(
                f"{pod.namespace}/{pod.group}", (simulation.cluster.now() - scenario.workload.start) / 1000
            )

    simulation.cluster.world.store.watch(Pod, note_end)
    for second in range(step, until + 1, step):
        await simulation.play(1000 * second)
        cpu[second] = time.process_time() - started
        if second > warm_up and cpu[second] - cpu[warm_up] > budget:
            break
    print(json.dumps({"cpu": cpu, "ends": list(ended.values()), "peak_mib": _peak_mib()}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", help="a file that holds the scheduler's configuration too")
    parser.add_argument("step", type=int, help="in simulated seconds")
    parser.add_argument("warm_up", type=int, help="in simulated seconds, a multiple of the step")
    parser.add_argument("until", type=int, help="in simulated seconds")
    parser.add_argument(
        "budget", type=float, help="stop after the step that passes so many CPU seconds since the warm-up"
    )
    asyncio.run(_play(*vars(parser.parse_args()).values()))
