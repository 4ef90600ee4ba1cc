"""The benchmark runs, and would notice a wrong placement. Nothing here asserts a speed."""

import json
import subprocess
import sys
from pathlib import Path

from ops.benchmarks.clusters import Cluster
from ops.benchmarks.results import Result, median_of
from tests.support.control_plane import PROGRAMS
from tests.support.programs import require

ROOT = Path(__file__).resolve().parents[2]


def benchmark(*arguments):
    command = [sys.executable, "-m", "ops.benchmarks", "--scale=0.01", "--output=json", *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)["works"]


def test_two_schedulers_drain_the_same_backlog_and_a_simulation_is_measured():
    require(*PROGRAMS, "kube-scheduler")
    works = benchmark("backlog", "simulate", "--only=kube-scheduler", "--only=sqlite")

    assert works["backlog"]["ratios"]["pods a second: sqlite / kube-scheduler"] > 0
    assert works["backlog"]["runs"]["sqlite"]["pods with their Event"] == 50
    assert works["simulate"]["runs"]["whole"]["pods bound"] == 1500


def test_the_daemon_schedules_the_busy_cluster_on_a_real_api_server_and_its_log_replays():
    require(*PROGRAMS)
    work = benchmark("busy-live", "--only=sqlite")["busy-live"]

    assert work["faults"] == []
    assert work["runs"]["sqlite"]["waiting pods bound"] > 0
    assert work["runs"]["sqlite"]["sessions replayed"] > 0


def test_a_release_is_compared_on_the_same_window():
    """This code stands in for the release, so the same jobs must end in both."""
    runs = benchmark("busy", f"--release={Path(sys.executable).with_name('tephra')}")["busy"]["runs"]

    assert runs["release"]["jobs that end"] == runs["this code, same window"]["jobs that end"] > 0


def test_runs_are_reported_as_medians_with_every_fault():
    results = [Result("work", {"run": {"CPU": cpu}}, {"ratio": 2 * cpu}) for cpu in (9, 1, 2)]
    median = median_of([*results, Result("not measured", faults=["it crashed"])])

    assert (median.runs, median.ratios, median.faults) == ({"run": {"CPU": 2}}, {"ratio": 4}, ["it crashed"])


def test_wrong_placements_are_found():
    cluster = Cluster(nodes=50, gangs=1, apart=True)
    good = cluster.round_robin()

    assert cluster.faults(good) == []
    assert cluster.faults(good | {"gang-0-7": ""}) == ["gangs that are not whole: 1, such as gang-0"]
    assert cluster.faults(good | {"gang-0-7": "node-0"}) == ["nodes that break anti-affinity: 1, such as node-0"]
    assert "overbooked nodes: 1, such as node-3" in cluster.faults(dict.fromkeys(good, "node-3"))
