"""Simulations of full, varied clusters beside the release. The CPU includes the fake cluster's, and no log is kept.

A run that passes its budget of CPU stops there. Two runs are compared over the time that both have played.
"""

import json
import subprocess
import sys
from pathlib import Path

import msgspec

from .busy_scenario import CONFIGURATION, Size, Workload, manifest
from .client import Manifest
from .results import Result, Setting, Spoilt, progress
from .simulated import CPU, PEAK, STEADY

OURS, RELEASE = "this code", "release"
WARM_UP = 30
"""The backlog arrives at 10 s, and by this second it has had its evictions."""
_SETTLED, _POLICIES_UNTIL = 120, 400
"""With ten times the backlog, or with protections, those evictions take until the first of these."""
HOUR = 3600
_HERE = Path(__file__).parent
_BUDGET, _RELEASE_BUDGET, _LEAST_BUDGET = 90, 90, 15
"""CPU seconds for one run, after its warm-up. They shrink with the scale."""


class Run(msgspec.Struct):
    """What `stopwatch.py` prints. Times are simulated seconds."""

    cpu: dict[int, float]
    ends: list[float]
    peak_mib: float

    @property
    def reached(self) -> int:
        return max(self.cpu)

    def window(self, since: int, until: int) -> dict[str, float]:
        jobs = sum(since < end <= until for end in self.ends)
        if not jobs:
            raise Spoilt(f"no job ended between {since} s and {until} s, where the run stopped")
        cpu = self.cpu[until] - self.cpu[since]
        return {
            "CPU seconds of warm-up": self.cpu[since],
            "from second": since,
            "to second": until,
            "jobs that end": jobs,
            CPU: cpu,
            STEADY: 1000 * cpu / jobs,
        }


def busy_size(setting: Setting, times: int = 1) -> Size:
    return Size(times * setting.scaled(200, 10), times * setting.scaled(20, 2), times * setting.scaled(500, 20))


def busy(setting: Setting) -> Result:
    """200 full nodes, 20 queues and 500 varied jobs waiting: the CPU for each job that ends."""
    size = busy_size(setting)
    result = Result(str(size))
    scenario = _write(setting, list(Workload(size).manifests()))
    ours = _play(setting, Path(sys.executable), scenario, size.seconds)
    result.runs[OURS] = ours.window(WARM_UP, ours.reached) | {PEAK: ours.peak_mib}
    if setting.release:
        theirs = _play(setting, _python_of(setting.release), scenario, ours.reached, _RELEASE_BUDGET)
        result.runs[f"{OURS}, same window"] = ours.window(WARM_UP, theirs.reached)
        result.runs[RELEASE] = theirs.window(WARM_UP, theirs.reached) | {PEAK: theirs.peak_mib}
        result.compare(STEADY, RELEASE, f"{OURS}, same window")
        result.compare(STEADY, RELEASE, OURS)
    return result


def busy_policies(setting: Setting) -> Result:
    """The cluster of `busy` with every policy for shared clusters on, and with none."""
    size = busy_size(setting)
    result = Result(str(size))
    for name, change in (("without", lambda each: each), ("with", _with_policies)):
        scenario = _write(setting, [change(each) for each in Workload(size).manifests()])
        run = _play(setting, Path(sys.executable), scenario, _POLICIES_UNTIL, 3 * _BUDGET, warm_up=_SETTLED)
        result.runs[name] = run.window(_SETTLED, run.reached)
    result.compare(STEADY, "with", "without")
    return result


def _with_policies(item: Manifest) -> Manifest:
    """The minimum run time is short, so that protections both hold and end while the run is timed."""
    if item["kind"] == "ConfigMap":
        text = CONFIGURATION.replace("allocate,", "allocate, consolidate,").replace("drf}", "fairshare}, {name: drf}")
        text += "tephra: {resource-flavors: {nvidia.com/gpu: pool}, usage-half-life: 168h, stale-gang-after: 1m}\n"
        return item | {"data": {"volcano-scheduler.conf": text}}
    if item["kind"] == "Queue":
        annotations = {"tephra.sh/min-runtime": "1m", "tephra.sh/budget": "nvidia.com/gpu=2000 per month"}
        return item | {"metadata": item["metadata"] | {"annotations": annotations}}
    return item


def busy_large(setting: Setting) -> Result:
    """Ten times the nodes, queues and backlog of `busy`: the CPU for each job that ends, and memory."""
    # Ten times as many jobs end in a second, so a shorter run sees as many.
    sizes = {"busy": busy_size(setting), "ten times": busy_size(setting, 10)._replace(seconds=300)}
    result = Result(f"{sizes['ten times']}, and a tenth of each")
    for name, size in sizes.items():
        scenario = _write(setting, list(Workload(size).manifests()))
        run = _play(setting, Path(sys.executable), scenario, size.seconds, warm_up=_SETTLED)
        result.runs[f"{name}, settling"] = run.window(WARM_UP, _SETTLED)
        result.runs[name] = run.window(_SETTLED, run.reached) | {PEAK: run.peak_mib}
    result.compare(STEADY, "ten times, settling", "busy, settling")
    result.compare(STEADY, "ten times", "busy")
    return result


def research_speed(setting: Setting) -> Result:
    """A research cluster of 200 nodes under the configuration of `busy`: its first 24 hours, and its week."""
    shrink, week = min(max(round(1 / setting.scale), 1), 8), setting.scaled(168, 12) * HOUR
    result = Result(f"A research cluster of about {200 // shrink} nodes; the CPU is that from its start")
    generator = [sys.executable, _HERE / "research_scenario.py", f"--shrink={shrink}"]
    items = json.loads(_output_of(generator, timeout=300))["items"]
    conf = manifest("v1", "ConfigMap", "volcano-scheduler-configmap", data={"volcano-scheduler.conf": CONFIGURATION})
    scenario = _write(setting, [conf, *items])

    def figures(run: Run, until: int) -> dict[str, float]:
        return {"hours": until / HOUR, "jobs that end": sum(end <= until for end in run.ends), CPU: run.cpu[until]}

    ours = _play(setting, Path(sys.executable), scenario, week, step=300, warm_up=0)
    result.runs[OURS] = figures(ours, ours.reached)
    if setting.release:
        hours = min(ours.reached, 24 * HOUR)
        theirs = _play(setting, _python_of(setting.release), scenario, hours, step=300, warm_up=0)
        result.runs[f"{OURS}, same hours"] = figures(ours, theirs.reached)
        result.runs[RELEASE] = figures(theirs, theirs.reached)
        result.compare(CPU, RELEASE, f"{OURS}, same hours")
    return result


def _write(setting: Setting, manifests: list[Manifest]) -> Path:
    scenario = setting.folder / "scenario.json"
    scenario.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests}))
    return scenario


def _python_of(tephra: Path) -> Path:
    if not (python := tephra.with_name("python")).is_file():
        raise Spoilt(f"{tephra} has no python beside it, as it would in a virtual environment")
    return python


def _play(
    setting: Setting,
    python: Path,
    scenario: Path,
    until: int,
    budget: int = _BUDGET,
    *,
    step: int = 1,
    warm_up: int = WARM_UP,
) -> Run:
    budget = setting.scaled(budget, _LEAST_BUDGET)
    progress(f"{python} plays {until:,} s, or until it has used {budget} CPU seconds")
    command = [python, "-I", _HERE / "stopwatch.py", scenario, *map(str, (step, warm_up, until, budget))]
    return msgspec.json.decode(_output_of(command, timeout=600 + 2 * budget), type=Run)


def _output_of(command: list[Path | str], timeout: int) -> bytes:
    try:
        return subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=timeout).stdout
    except subprocess.SubprocessError as error:
        raise Spoilt(str(error)) from None
