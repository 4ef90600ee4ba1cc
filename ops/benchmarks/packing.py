"""The share of a cluster's GPUs that each placement policy gets into use. See docs/gpus.md."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import yaml

from tephra.events.cards import VGPU_CORES, VGPU_NUMBER

SHARING = {"deviceshare.VGPUEnable": True}
BINPACK = {**SHARING, "deviceshare.SchedulePolicy": "binpack", "deviceshare.ScheduleWeight": 10}
POLICIES: dict[str, list[dict[str, Any]]] = {
    "fragmentation": [{"name": "deviceshare", "arguments": SHARING}, {"name": "fragmentation"}],
    "binpack": [{"name": "deviceshare", "arguments": BINPACK}],
}


def configuration(policy: str) -> str:
    return yaml.safe_dump(
        {
            "actions": "allocate",
            "configurations": [{"name": "allocate", "arguments": {"reserve-after": "never"}}],
            "tiers": [{"plugins": [{"name": "gang"}, {"name": "predicates"}, *POLICIES[policy]]}],
        }
    )


def simulate(scenario: bytes, policy: str) -> set[str]:
    """The names of the pods that have a node at the end."""
    with tempfile.TemporaryDirectory() as folder:
        conf = Path(folder, "scheduler.conf")
        conf.write_text(configuration(policy))
        command = [sys.executable, "-m", "tephra.daemon.cli", "simulate", "-", "--output", "json"]
        report = json.loads(output_of([*command, "--scheduler-conf", str(conf)], scenario))
    return {key.partition("/")[2] for key, pod in report["pods"].items() if pod["node"]}


def output_of(command: list[str], given: bytes = b"") -> bytes:
    done = subprocess.run(command, input=given, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(command)} exited with {done.returncode}")
    return done.stdout


def percent_allocated(scenario: bytes, placed: set[str]) -> float:
    """Counted from the scenario's own manifests, so the scheduler's books play no part."""
    offered = taken = 0
    for item in json.loads(scenario)["items"]:
        if item["kind"] == "Node":
            offered += int(item["status"]["allocatable"].get(VGPU_CORES, 0))
        elif item["kind"] == "Pod" and item["metadata"]["name"] in placed:
            for container in item["spec"]["containers"]:
                limits = container["resources"]["limits"]
                taken += int(limits.get(VGPU_NUMBER, 0)) * int(limits.get(VGPU_CORES, 0))
    return 100 * taken / offered


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("converter", type=Path, help="a program whose `packing SEED` prints a JSON scenario")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(1, 11), help="default: 1 to 10")
    parser.add_argument("--policies", nargs="+", choices=POLICIES, default=list(POLICIES))
    options = parser.parse_args()
    if not options.converter.is_file():
        parser.error(f"{options.converter} is not a file")

    shares: dict[str, list[float]] = {policy: [] for policy in options.policies}
    for seed in options.seeds:
        scenario = output_of([str(options.converter.resolve()), "packing", str(seed)])
        for policy, results in shares.items():
            started = time.perf_counter()
            placed = simulate(scenario, policy)
            seconds = time.perf_counter() - started
            results.append(percent_allocated(scenario, placed))
            print(f"seed {seed:<4} {policy:<14} {results[-1]:.2f}%  {seconds:.0f} s", flush=True)
    for policy, results in shares.items():
        print(f"mean      {policy:<14} {statistics.mean(results):.2f}%  {min(results):.2f} to {max(results):.2f}")


if __name__ == "__main__":
    main()
