"""How long `tephra explain`, `jobs`, `queues` and `usage` take on a long log.

The real scheduler and journal write the log, on a cluster that is kept nearly full of gangs of 8 one-GPU pods
in four queues. Each command is a process of its own, so its time includes Python's start. The peer is
`tephra verify`, which only reads the same log.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

from msgspec.structs import replace

from tephra.adapters.logs import open_log
from tephra.daemon.collector import rare_collections
from tephra.daemon.config import DEFAULT_POLICY
from tephra.daemon.journal import Journal
from tephra.daemon.query.local import open_query
from tephra.daemon.scheduler.decide import decide
from tephra.events.batch import PodGroup, Queue
from tephra.events.cluster import Node
from tephra.events.commands import Bind
from tephra.events.events import CONFIG, OUTCOME, SESSION, Answered, Changed, Configured, Deleted, Entry, Listed
from tephra.events.objects import KINDS
from tephra.events.pods import Pod, Shape, interned
from tephra.events.quantity import UNIT
from tephra.events.resources import GPU
from tephra.events.time import HOUR
from tephra.events.workload import EPOCH

QUEUES, GANG, GANGS_AT_ONCE = 4, 8, 2
NODE = {"cpu": 64 * UNIT, "memory": 2**39, GPU: 8 * UNIT, "pods": 110 * UNIT}


class Cluster:
    """Plays only what this workload needs, which is much quicker than the fake cluster."""

    def __init__(self, journal: Journal) -> None:
        self.journal, self.now, self.events, self.jobs = journal, EPOCH, 0, 0
        self.running = deque()

    def record(self, kind, events):
        self.journal.record(Entry(kind, self.now, events))
        self.events += len(events)

    def change(self, objects, **fields):
        changed = [replace(each, **fields) for each in objects]
        self.record(changed[0].kind, [Changed(each) for each in changed])
        return changed

    def submit(self, names, gpus):
        shape = interned(Shape(scheduler="volcano", requests={"cpu": UNIT, "memory": 2**30, GPU: gpus * UNIT}))
        common = {"namespace": "default", "created": self.now}
        groups, pods = [], []
        for name in names:
            self.jobs += 1
            groups.append(PodGroup(name=name, uid=name, queue=f"team{self.jobs % QUEUES}", min_member=GANG, **common))
            members = (f"{name}-{index}" for index in range(GANG))
            pods += (Pod(name=each, uid=f"pod-{each}", group=name, shape=shape, **common) for each in members)
        return self.change(groups), self.change(pods)

    def start_gangs(self):
        groups, _ = self.submit([f"job{self.jobs + index}" for index in range(GANGS_AT_ONCE)], gpus=1)
        decided = decide(self.journal.cache, self.now)
        self.record(SESSION, [decided])
        self.record(OUTCOME, [Answered(command.type, command.uid) for command in decided.commands])
        waiting = self.journal.cache.of(Pod)
        bound = [replace(waiting[c.pod], node=c.node) for c in decided.commands if isinstance(c, Bind)]
        pods = self.change(self.change(bound, scheduled=self.now), phase="Running")
        self.running.append((self.change(groups, phase="Running"), pods))

    def end_gangs(self):
        groups, pods = self.running.popleft()
        self.change(pods, phase="Succeeded")
        for gone in (groups, pods):
            self.record(gone[0].kind, [Deleted(each.kind, each.key, each.uid) for each in gone])


async def record(path: Path, events: int, nodes: int) -> None:
    async with open_log(path, "create", durable=False) as log:
        cluster = Cluster(journal := Journal(log))
        await journal.take_over("benchmark", EPOCH, simulated=True)
        cluster.record(CONFIG, [Configured(DEFAULT_POLICY)])
        cluster.change([Node(name=f"gpu-{i}", uid=f"gpu-{i}", allocatable=NODE) for i in range(nodes)])
        cluster.change([Queue(name=f"team{i}", uid=f"team{i}") for i in range(QUEUES)])
        for kind in KINDS:
            cluster.record(kind, [Listed(kind)])
        cluster.submit(["huge"], gpus=16)
        while cluster.events < events:
            cluster.now += HOUR * GANGS_AT_ONCE // nodes
            if len(cluster.running) * GANGS_AT_ONCE >= 0.9 * nodes:
                cluster.end_gangs()
            cluster.start_gangs()
            await (journal.snapshot() if journal.snapshot_due else journal.commit())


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
        ("explain it an hour earlier", "explain", "job/default/huge", "--at", "-1h"),
        ("explain a running pod, with scores", "explain", f"pod/default/{running}-0"),
        ("explain a job that is long gone", "explain", "job/default/job7"),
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
            with rare_collections():
                asyncio.run(record(path, options.events, options.nodes))
        asyncio.run(measure_open_log(path, measure_commands(path)))
        size = sum(file.stat().st_size for file in Path(scratch, "history").iterdir())
        print(f"The index takes {size / 1e6:,.0f} MB")


if __name__ == "__main__":
    main()
