"""Waits, forecasts and speed on a real trace of gangs. See docs/reservations.md."""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tephra.daemon.config import DEFAULT_POLICY, write_policy
from tephra.events.policy import PluginConfig

TEPHRA = [sys.executable, "-m", "tephra.daemon.cli"]
PARTS = ("built-in", "shortest-first", "declared", "forecast", "speed")
MONTH = ["--skip", "5000", "--jobs", "1500"]


class Trace:
    """`converter` writes the trace as a scenario, and scores the report of a run."""

    def __init__(self, converter: Path, folder: Path) -> None:
        self._converter = str(converter.resolve())
        self._folder = folder

    def play(self, tephra: list[str], selection: list[str], *options: str) -> dict[str, Any]:
        scenario = self._folder / "trace.json"
        scenario.write_bytes(output_of([self._converter, "write", *selection]))
        before = _cpu_of_children()
        report = output_of([*tephra, "simulate", str(scenario), "--output", "json", *options])
        cpu = _cpu_of_children() - before
        figures: dict[str, Any] = json.loads(output_of([self._converter, "score", *selection], report))
        return figures | {"cpuSeconds": round(cpu, 1)}

    def shortest_first(self) -> list[str]:
        """The options for the built-in configuration, with that plugin last in the first tier."""
        first, *rest = DEFAULT_POLICY.tiers
        conf = self._folder / "shortest-first.conf"
        conf.write_text(write_policy(replace(DEFAULT_POLICY, tiers=((*first, PluginConfig("shortest-first")), *rest))))
        return ["--scheduler-conf", str(conf)]


def output_of(command: list[str], given: bytes = b"") -> bytes:
    done = subprocess.run(command, input=given, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(command)} exited with {done.returncode}")
    return done.stdout


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def show(name: str, figures: dict[str, Any]) -> None:
    print(f"{name:<18}{json.dumps(figures)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("ops/benchmark waits", description=__doc__)
    parser.add_argument("converter", type=Path, help="a program with the modes `write` and `score` for an SWF trace")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="by default, all")
    parser.add_argument("--jobs", type=int, help="take only the trace's first jobs, except for `speed`")
    parser.add_argument("--release", type=Path, help="the `tephra` of an earlier release, which `speed` compares with")
    options = parser.parse_args()
    for program in filter(None, (options.converter, options.release)):
        if not program.is_file():
            parser.error(f"{program} is not a file")

    whole, parts = ["--jobs", str(options.jobs)] if options.jobs else [], options.parts
    with tempfile.TemporaryDirectory(prefix="tephra-trace-") as folder:
        trace, log = Trace(options.converter, Path(folder)), str(Path(folder, "trace.db"))
        if "forecast" in parts:
            show("built-in, logged", trace.play(TEPHRA, whole, "--log", log))
            show("forecast", json.loads(output_of([*TEPHRA, "forecast", log, "--score", "--output", "json"])))
        elif "built-in" in parts:
            show("built-in", trace.play(TEPHRA, whole))
        if "shortest-first" in parts:
            show("shortest-first", trace.play(TEPHRA, whole, *trace.shortest_first()))
        if "declared" in parts:
            show("declared", trace.play(TEPHRA, [*whole, "--declared"], *trace.shortest_first()))
        if "speed" in parts:
            show("a month", ours := trace.play(TEPHRA, MONTH))
            if options.release:
                show("its release", theirs := trace.play([str(options.release.resolve())], MONTH))
                print(f"{theirs['cpuSeconds'] / ours['cpuSeconds']:.1f}x as fast as the release")


if __name__ == "__main__":
    main()
