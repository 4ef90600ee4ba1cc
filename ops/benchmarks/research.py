"""A week of six teams on a GPU cluster, under our configuration and Volcano's default. See docs/performance.md."""

import argparse
import json
import math
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
GPU, HOUR = "nvidia.com/gpu", 3600
VOLCANO = """\
actions: "enqueue, allocate, backfill"
configurations:
- {name: allocate, arguments: {reserve-after: never}}
tiers:
- plugins: [{name: priority}, {name: gang}, {name: conformance}]
- plugins: [{name: overcommit}, {name: drf}, {name: predicates}, {name: proportion}, {name: nodeorder}]
tephra:
  pass-stuck-jobs: false
  admit-by-eviction: false
  entitlement-share: false
  whole-gang-eviction: false
  learned-run-times: false
  recover-for: 0s
"""
"""Volcano's default configuration, with each of Tephra's own rules that has a switch turned off."""


@dataclass
class Job:
    """Times are seconds from the start of the week."""

    kind: str
    team: str
    created: float
    runtime: float
    gpus: dict[str, int]
    """For a pod of each task."""
    runs: list[tuple[float, float]]

    def waited(self, end: float) -> float:
        """All the time in which it had no pod on a node, before its first start and after each eviction."""
        waited, free_from = 0.0, self.created
        for start, stop in sorted(self.runs):
            waited, free_from = waited + max(start - free_from, 0), max(free_from, stop)
        finished = any(stop - start >= self.runtime - 1 for start, stop in self.runs if stop == free_from)
        return waited if finished else waited + max(end - free_from, 0)


def read_jobs(scenario: dict) -> dict[str, Job]:
    jobs = {}
    for item in (item for item in scenario["items"] if item["kind"] == "Job"):
        name, timing = item["metadata"]["name"], item["metadata"]["annotations"]
        created, runtime = (float(timing[f"sim.tephra/{key}"].removesuffix("s")) for key in ("at", "runtime"))
        containers = {task["name"]: task["template"]["spec"]["containers"][0] for task in item["spec"]["tasks"]}
        gpus = {task: int(each["resources"]["requests"].get(GPU, 0)) for task, each in containers.items()}
        jobs[name] = Job(name.partition("-")[0], item["spec"]["queue"], created, runtime, gpus, [])
    return jobs


def measure(scenario: dict, commands: list[dict], end: float) -> dict[str, float]:
    """The figures, from the scenario and the binds and evictions alone, so the scheduler's books play no part.

    A pod's time is lost if it is evicted, and useful otherwise, also if it still runs at the end.
    """
    jobs, bound, useful, lost = read_jobs(scenario), {}, 0.0, 0.0

    def close(pod: str, stop: float) -> float:
        name, task, _ = pod.partition("/")[2].rsplit("-", 2)
        start, job = bound.pop(pod), jobs[name]
        job.runs.append((start, stop := min(stop, start + job.runtime)))
        return job.gpus[task] * (stop - start)

    evicted = defaultdict(set)
    for command in commands:
        if command["type"] == "bind":
            if command["pod"] in bound:  # Its controller took it down with another pod of its job.
                lost += close(command["pod"], max(evicted[command["pod"].rsplit("-", 2)[0]]))
            bound[command["pod"]] = command["at"]
        elif command["type"] == "evict":
            lost += close(command["pod"], command["at"])
            evicted[command["pod"].rsplit("-", 2)[0]].add(command["at"])
    useful = sum(close(pod, end) for pod in list(bound))
    gpus = sum(int(item["status"]["allocatable"].get(GPU, 0)) for item in scenario["items"] if item["kind"] == "Node")
    arrived = [job for job in jobs.values() if job.created < end]
    notebooks = [min(job.runs, default=(end,))[0] - job.created for job in arrived if job.kind == "notebook"]
    teams = {job.team for job in arrived}
    waits = [max(p95([job.waited(end) for job in arrived if job.team == team]), HOUR) for team in teams]
    return {
        "useful %": 100 * useful / (gpus * end),
        "lost %": 100 * lost / max(useful + lost, 1),
        "notebooks in 30m %": 100 * sum(wait <= HOUR / 2 for wait in notebooks) / max(len(notebooks), 1),
        "longest gang wait h": max((job.waited(end) for job in arrived if job.kind == "big"), default=0) / HOUR,
        "p95 wait ratio": max(waits) / min(waits),
        "worst p95 wait h": max(waits) / HOUR,
        "most evictions": max(map(len, evicted.values()), default=0),
    }


def p95(values: list[float]) -> float:
    return sorted(values)[math.ceil(0.95 * len(values)) - 1]


def play(scenario: bytes, configuration: str, hours: float) -> list[dict]:
    with tempfile.TemporaryDirectory() as folder:
        conf = Path(folder, "scheduler.conf")
        conf.write_text(configuration)
        command = ["-m", "tephra.daemon.cli", "simulate", "-", "--output=json", f"--until={hours}h"]
        return json.loads(python(*command, f"--scheduler-conf={conf}", given=scenario))["commands"]


def python(*arguments: str, given: bytes = b"") -> bytes:
    done = subprocess.run([sys.executable, *arguments], input=given, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(arguments)} exited with {done.returncode}")
    return done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configurations", nargs="*", metavar="FILE", help="default: ops/recommended.conf, and volcano")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3], help="default: 1 2 3")
    parser.add_argument("--hours", type=float, default=168, help="how much of the week to play; default: all")
    parser.add_argument("--shrink", type=int, default=4, help="divide the cluster by this; default: 4")
    parser.add_argument("--min-runtime", default="30m", help="of each queue; default: 30m")
    options = parser.parse_args()
    for seed in options.seeds:
        sizes = (f"--seed={seed}", f"--shrink={options.shrink}", f"--min-runtime={options.min_runtime}")
        scenario = python(str(HERE / "research_scenario.py"), *sizes)
        for name in options.configurations or (str(HERE.parent / "recommended.conf"), "volcano"):
            commands = play(scenario, VOLCANO if name == "volcano" else Path(name).read_text(), options.hours)
            figures = measure(json.loads(scenario), commands, options.hours * HOUR)
            shown = ", ".join(f"{figure} {value:.1f}" for figure, value in figures.items())
            print(f"seed {seed}, {Path(name).stem}: {shown}", flush=True)


if __name__ == "__main__":
    main()
