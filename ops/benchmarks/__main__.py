"""Measure Tephra beside its peers. Exits 1 if a run's outcome is wrong, and never because it was slow."""

import argparse
import json
import math
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from tests.support.servers import MissingProgram

from . import busy, live, simulated
from .busy_live import busy_live
from .results import Result, Setting, Spoilt, median_of, progress
from .schedulers import CONTENDERS, RELEASE
from .tenants import tenants

WORKS: dict[str, Callable[[Setting], Result]] = {
    work.__name__.replace("_", "-"): work
    for work in (
        *(live.backlog, live.anti_affinity, live.arrival, live.shapes, live.devices, live.churn),
        *(simulated.simulate, simulated.waiting, simulated.evicting, simulated.replay),
        *(simulated.simulate_shapes, simulated.log_size, simulated.memory),
        *(busy.busy, busy_live, busy.busy_large, busy.busy_policies, busy.research_speed, tenants),
    )
}
SCRIPTS = {
    "affinity": "The cost of affinity and spread rules against a plain pod.",
    "explain": "The speed of explain, jobs and usage on a long log.",
    "packing": "The share of GPUs that each placement policy gets into use.",
    "research": "A week of six teams on a GPU cluster: useful time, lost time and waits.",
    "topology": "The cost of placing gangs on a network topology.",
    "waits": "Waits, forecasts and speed on a real trace of gangs.",
}
"""Files beside this one that take options of their own."""


def main() -> int:
    if sys.argv[1:] and sys.argv[1] in SCRIPTS:
        script = Path(__file__).with_name(f"{sys.argv[1]}.py")
        os.execv(sys.executable, [sys.executable, script, *sys.argv[2:]])
    options = _read_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.
    results = {}
    with tempfile.TemporaryDirectory(prefix="tephra-benchmark-") as scratch:
        folder = Path(options.folder or scratch).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        contenders = tuple(name for name in options.only or CONTENDERS if options.release or name != RELEASE)
        setting = Setting(folder, options.scale, contenders, options.release and options.release.absolute())
        for name in options.works or WORKS:
            results[name] = median_of([_run(name, setting) for _ in range(options.runs)])
            if options.output == "text":
                print(f"{name}: {results[name]}\n", flush=True)
    if options.output == "json":
        works = {name: asdict(result) for name, result in results.items()}
        print(json.dumps({"scale": options.scale, "cores": os.cpu_count(), "works": works}, indent=2))
    return int(any(result.faults for result in results.values()))


def _run(name: str, setting: Setting) -> Result:
    progress(f"{name}, at a load average of {os.getloadavg()[0]:.1f}")
    started = time.monotonic()
    try:
        return WORKS[name](setting)
    except (Spoilt, MissingProgram) as cause:
        return Result("not measured", faults=[str(cause)])
    finally:
        progress(f"{name} took {time.monotonic() - started:.0f} s")


def _read_options() -> argparse.Namespace:
    works = [f"  {name:<17}{work.__doc__}" for name, work in WORKS.items()]
    scripts = [f"  {name:<17}{text}" for name, text in SCRIPTS.items()]
    parser = argparse.ArgumentParser(
        "ops/benchmark",
        description=__doc__,
        epilog="\n".join(["works:", *works, "", "to run alone, each with its own --help:", *scripts]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("works", nargs="*", metavar="WORK", help="by default, all")
    parser.add_argument("--scale", type=float, default=1, help="multiply every size by this")
    parser.add_argument("--output", choices=("text", "json"), default="text")
    parser.add_argument(
        "--only", action="append", choices=CONTENDERS, help="on a real server, run this one; repeatable"
    )
    parser.add_argument("--release", type=Path, help="compare with this `tephra`, in an earlier release's environment")
    parser.add_argument("--runs", type=int, default=1, help="do each work this many times, and report medians")
    parser.add_argument("--folder", help="keep the logs here, and the loaded clusters for the next run")
    options = parser.parse_args()
    if unknown := [name for name in options.works if name not in WORKS]:
        parser.error(f"no work {unknown[0]!r}; there are {', '.join(WORKS)}")
    if not 0 < options.scale < math.inf:
        parser.error("--scale must be a number above 0")
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    if options.release and not options.release.is_file():
        parser.error(f"{options.release} is not a file")
    if RELEASE in (options.only or ()) and not options.release:
        parser.error("--only release needs --release")
    return options


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
