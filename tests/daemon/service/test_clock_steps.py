"""The real process on a real API server, on a machine whose clock is set while it runs."""

import json
import time
from contextlib import ExitStack

import pytest

from tephra.events.time import DAY, HOUR, SECOND
from tests.support import world
from tests.support.daemon import Daemon, replayed, run_tephra
from tests.support.kube import claim, eventually, gang, node, storage_class

# Python runs it at start. It moves the wall clock by the milliseconds that the file beside it holds.
SETTABLE_CLOCK = """
import pathlib, time

real, error = time.time_ns, pathlib.Path(__file__).with_name("error")
time.time_ns = lambda: real() + int(error.read_text()) * 10**6
time.time = lambda: time.time_ns() / 10**9
"""
CONF = """
actions: enqueue, allocate
tiers:
- plugins: [{name: gang}, {name: predicates, arguments: {volumebinding.bindTimeoutSeconds: 2}}]
"""


@pytest.fixture
def set_clock(tmp_path):
    def set_error(milliseconds):
        (tmp_path / "error.new").write_text(str(milliseconds))
        (tmp_path / "error.new").replace(tmp_path / "error")

    (tmp_path / "sitecustomize.py").write_text(SETTABLE_CLOCK)
    set_error(0)
    return set_error


def test_timers_and_history_outlast_steps_either_way_and_a_restart(kube, control_plane, set_clock, tmp_path):
    def start():
        flags = ("--kubeconfig", control_plane.kubeconfig, "--scheduler-conf", "conf")
        return stack.enter_context(Daemon(tmp_path, *flags, environment={"PYTHONPATH": str(tmp_path)}))

    def a_volume_times_out(name):
        before = len(daemon.said("reverting volumes"))
        kube.create(claim(name, storage_class="never"), *gang(name, pods=1, claims=[name]))
        eventually(lambda: any(name in line["pod"] for line in daemon.said("reverting volumes")[before:]))

    (tmp_path / "conf").write_text(CONF)
    kube.create(node("a"), storage_class("never"))
    with ExitStack() as stack:
        daemon = start()
        eventually(lambda: daemon.leads)
        set_clock(HOUR)
        # It is seen as a step, or against the API server's next answer, whichever comes first.
        assert eventually(lambda: daemon.said("clock"))[0]["seconds"] == pytest.approx(3600, abs=5)
        kube.create(*gang("meanwhile", pods=1))
        eventually(kube.placements)
        set_clock(-HOUR)
        a_volume_times_out("after-steps")
        assert daemon.metric("tephra_clock_skew_seconds") == pytest.approx(-3600, abs=5)

        daemon.kill()
        set_clock(40 * DAY)
        daemon = start()
        daemon.wait_for("differs from the API server's")
        a_volume_times_out("after-restart")
        assert daemon.stop() == 0

    log = tmp_path / "tephra.db"
    replayed(log)
    events = [json.loads(line) for line in run_tephra("events", log, "--output", "json").stdout.splitlines()]
    assert events[0]["position"] == 1
    assert events[-1]["at"] / SECOND == pytest.approx(time.time(), abs=120)


def test_a_step_of_the_only_clock_is_counted_and_scheduling_goes_on(play, set_clock, tmp_path):
    daemon = play(
        [world.node("a"), world.pod("short", replicas=999, every="0.1s", runtime="0.1s")],
        environment={"PYTHONPATH": str(tmp_path)},
    )
    eventually(lambda: daemon.leads)
    set_clock(40 * DAY)

    assert daemon.wait_for("stepped forward")["by"] == "40d"
    before = daemon.metric("tephra_commands_total", type="bind") or 0
    eventually(lambda: (daemon.metric("tephra_commands_total", type="bind") or 0) > before)
    assert daemon.metric("tephra_clock_steps_total") == 1
    assert daemon.metric("tephra_clock_offset_seconds") == pytest.approx(-40 * DAY / SECOND, abs=5)
