"""How long `tephra explain`, `jobs`, `queues` and `usage` take on a long log.

The log is simulated: gangs of 8 one-GPU pods arrive a little faster than they can run, in four queues. Each
command is a process of its own, so its time includes Python's start. The peer is `tephra verify`, which only
reads the same log.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tephra.adapters.fake import parse_scenario
from tephra.adapters.logs import open_log
from tephra.daemon.config import DEFAULT_POLICY
from tephra.daemon.query.local import open_query
from tephra.daemon.simulate import simulate
from tests.support.world import as_yaml, job, node, queue

EVENTS_PER_JOB = 47
RUNTIME = 3600
QUEUES = 4


async def record(path: Path, events: int, nodes: int) -> None:
    jobs = events // EVENTS_PER_JOB // QUEUES
    every = RUNTIME * QUEUES / nodes / 1.02
    manifests = [node("gpu", gpus=8, cpu="64", memory="512Gi", replicas=nodes)]
    for name in (f"team{index}" for index in range(QUEUES)):
        arrivals = {"replicas": jobs, "every": f"{every:.3f}s", "runtime": RUNTIME}
        manifests += (queue(name), job(name, queue=name, pods=8, gpus=1, **arrivals))
    manifests.append(job("huge", pods=2, gpus=16, at=60))
    scenario = parse_scenario(as_yaml(*manifests), "benchmark.yaml", None)
    async with open_log(path, "create", durable=False) as log:
        await simulate(scenario.workload, DEFAULT_POLICY, until=round(jobs * every * 1000), log=log)


def timed(*arguments: object) -> tuple[float, float, str]:
    """Seconds on the clock and of CPU, and the output."""
    started, before = time.perf_counter(), os.times()
    command = [sys.executable, "-P", "-m", "tephra.daemon.cli", *map(str, arguments)]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return time.perf_counter() - started, cpu, output


def show(title: str, clock: float, cpu: float, peer: float) -> None:
    print(f"{title:<44}{clock:8.2f} s{cpu:8.2f} s{cpu / peer:9.2f}", flush=True)


def measure_commands(path: Path) -> float:
    print(f"{'':<44}{'clock':>10}{'CPU':>10}{'/ verify':>9}")
    clock, peer, _ = timed("verify", path)
    show("verify", clock, peer, peer)
    clock, cpu, output = timed("jobs", path, "--state", "running", "--output", "json")
    show("first command, which builds the index", clock, cpu, peer)
    running = json.loads(output)["jobs"][0]["name"]
    for title, *arguments in (
        ("explain a waiting job", "explain", "job/default/huge"),
        ("explain it two hours earlier", "explain", "job/default/huge", "--at", "-2h"),
        ("explain a running pod, with scores", "explain", f"pod/default/{running}-main-0"),
        ("explain a job that is long gone", "explain", "job/default/team0-7"),
        ("explain a queue", "explain", "queue/team0"),
        ("explain a node", "explain", "node/gpu-7"),
        ("jobs", "jobs"),
        ("queues", "queues"),
        ("usage", "usage"),
    ):
        show(title, *timed(arguments[0], path, *arguments[1:])[:2], peer)
    return peer


async def measure_open_log(path: Path, peer: float) -> None:
    async with open_log(path, "read") as log:
        with open_query(log, str(path)) as query:
            await query.queues()
            started, cpu = time.perf_counter(), time.process_time()
            await query.explain("job/default/huge")
            clock, cpu = time.perf_counter() - started, time.process_time() - cpu
            show("explain a waiting job, in a running server", clock, cpu, peer)
            info = await query.info()
    print(f"{info.events:,} events, {info.bytes / 1e6:,.0f} MB, {info.end - info.start} of history")


def main() -> None:
    parser = argparse.ArgumentParser("ops/benchmark explain", description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000, help="about how many")
    parser.add_argument("--nodes", type=int, default=500)
    parser.add_argument("--log", type=Path, help="keep the log here, or use it if it is there")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="tephra-benchmark-") as scratch:
        os.environ["TEPHRA_CACHE_DIR"] = scratch
        path = options.log or Path(scratch, "log.db")
        if not path.exists():
            asyncio.run(record(path, options.events, options.nodes))
        asyncio.run(measure_open_log(path, measure_commands(path)))
        size = sum(file.stat().st_size for file in Path(scratch, "history").iterdir())
        print(f"The index takes {size / 1e6:,.0f} MB")


if __name__ == "__main__":
    main()
