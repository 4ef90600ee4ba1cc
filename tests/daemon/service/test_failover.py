"""Real processes are killed, stopped and frozen in the middle of a backlog."""

import shutil
import signal
from collections import Counter

import pytest

from tests.support.daemon import replayed, run_tephra
from tests.support.kube import eventually, gang, node

NODES, CORES, MEMBERS, GANGS = 6, 8, 5, 12
SEATS = NODES * CORES // MEMBERS * MEMBERS
# Slow enough that a backlog takes seconds, and can be interrupted.
SLOWLY = ("--kube-api-qps=40", "--kube-api-burst=20")


@pytest.fixture
def election(kube):
    return (
        "--leader-elect=true",
        f"--leader-elect-resource-namespace={kube.namespace}",
        "--leader-elect-lease-duration=4s",
        "--leader-elect-renew-deadline=3s",
        "--leader-elect-retry-period=500ms",
    )


def begin_backlog(kube):
    """More gangs than fit. Returns when some pods are bound, and not all."""
    for index in range(GANGS):
        kube.create(*gang(f"gang{index}", pods=MEMBERS))
    kube.create(*(node(f"n{index}", cpu=CORES, unschedulable=True) for index in range(NODES)))
    for index in range(NODES):
        kube.patch("Node", f"n{index}", {"spec": {"unschedulable": False}})
    assert len(eventually(kube.placements)) < SEATS


def assert_backlog_ends_well(kube):
    eventually(lambda: len(kube.placements()) >= SEATS, timeout=60)
    placements = kube.placements()
    assert set(Counter(name.rpartition("-")[0] for name in placements).values()) == {MEMBERS}
    assert max(Counter(placements.values()).values()) <= CORES


def leader_and_standby(start, *flags):
    leader = start(*flags, *SLOWLY)
    eventually(lambda: leader.leads)
    standby = start(*flags)
    eventually(lambda: standby.ready)
    assert standby.status["role"] == "standby"
    return leader, standby


def test_a_standby_finishes_what_a_killed_leader_began(kube, start, election, nats_server):
    leader, standby = leader_and_standby(start, *election, "--log", nats_server.address())
    begin_backlog(kube)
    leader.kill()

    assert_backlog_ends_well(kube)
    assert standby.status["epoch"] == 1
    assert standby.stop() == 0
    replayed(nats_server.address())


def test_a_stopped_leader_hands_over_long_before_its_lease_ends(kube, start, election, tmp_path):
    leader, standby = leader_and_standby(start, *election, "--leader-elect-lease-duration=1h")
    begin_backlog(kube)
    position = leader.status["position"]
    eventually(lambda: standby.status["position"] >= position)
    assert leader.stop() == 0

    eventually(lambda: standby.leads)
    assert_backlog_ends_well(kube)
    assert standby.stop() == 0
    replayed(tmp_path / "tephra.db")


def test_a_frozen_leader_wakes_up_as_a_standby(kube, start, election, nats_server):
    leader, standby = leader_and_standby(start, *election, "--log", nats_server.address())
    begin_backlog(kube)
    leader.process.send_signal(signal.SIGSTOP)
    eventually(lambda: standby.leads)
    leader.process.send_signal(signal.SIGCONT)

    eventually(lambda: leader.said("no longer leading") and leader.ready)
    assert_backlog_ends_well(kube)
    assert (leader.status["role"], standby.status["role"]) == ("standby", "leader")
    replayed(nats_server.address())


def test_the_daemon_and_nats_are_both_killed(kube, start, nats_server):
    flags = ("--log", nats_server.address(), *SLOWLY)
    daemon = start(*flags)
    begin_backlog(kube)
    daemon.kill()
    daemon = start(*flags)
    daemon.wait_for("leading")
    nats_server.kill()
    daemon.wait_for("out of reach")
    nats_server.start()

    assert_backlog_ends_well(kube)
    eventually(lambda: daemon.ready)
    assert daemon.stop() == 0
    replayed(nats_server.address())


def test_nothing_is_bound_while_the_log_is_away(kube, start, nats_server):
    kube.create(node("a"))
    daemon = start("--log", nats_server.address())
    eventually(lambda: daemon.ready)
    nats_server.kill()
    eventually(lambda: not daemon.ready)

    kube.create(*gang("train", pods=2))
    eventually(lambda: daemon.metric("tephra_log_lag_seconds") > 1)
    assert daemon.get("/healthz")[0] == 200
    assert kube.placements() == {}

    nats_server.start()
    eventually(lambda: len(kube.placements()) == 2 and daemon.ready)
    assert daemon.status["epoch"] == 1

    nats_server.kill()
    shutil.rmtree(nats_server.folder / "store")
    nats_server.start()
    assert "lost its messages" in daemon.wait_for("new epoch")["cause"]
    kube.create(*gang("next", pods=2))
    eventually(lambda: len(kube.placements()) == 4)
    replayed(nats_server.address())


def test_a_long_outage_is_spent_on_the_fallback_log(kube, start, election, nats_server, tmp_path):
    kube.create(node("a", cpu=4), *gang("before", pods=1))
    fallback = ("--log-fallback", "local.db", "--log-fallback-after", "1s")
    daemon = start(*election, "--log", nats_server.address(), *fallback)
    eventually(kube.placements)
    nats_server.kill()

    kube.create(*gang("during", pods=2))
    eventually(lambda: len(kube.placements()) == 3)
    assert daemon.status["log"] == "local.db"
    assert not daemon.ready

    nats_server.start()
    eventually(lambda: daemon.ready)
    assert (daemon.status["log"], daemon.status["epoch"]) == (nats_server.address(), 2)
    kube.create(*gang("too-large", pods=2), *gang("after", pods=1))
    eventually(lambda: "after-0" in kube.placements())
    assert len(kube.placements()) == 4
    assert daemon.stop() == 0
    assert replayed(tmp_path / "local.db")["sessions"]
    replayed(nats_server.address())


def test_a_daemon_starts_during_an_outage_only_with_a_fallback(kube, start, election, nats_server, control_plane):
    kube.create(node("a"), *gang("during", pods=2))
    nats_server.kill()
    flags = (*election, "--log", nats_server.address())
    refused = run_tephra("run", "--kubeconfig", control_plane.kubeconfig, *flags)
    (cause,) = refused.stderr.splitlines()
    assert (refused.returncode, "cannot connect to NATS" in cause) == (2, True)

    daemon = start(*flags, "--log-fallback", "local.db", "--log-fallback-after", "500ms")
    eventually(lambda: len(kube.placements()) == 2)
    assert daemon.status["log"] == "local.db"
    assert "cannot connect to NATS" in daemon.get("/readyz")[1]
    assert daemon.get("/healthz")[0] == 200

    nats_server.start()
    eventually(lambda: daemon.ready)
    assert daemon.status["log"] == nats_server.address()
    kube.create(*gang("after", pods=2))
    eventually(lambda: len(kube.placements()) == 4)
    assert replayed(nats_server.address())["sessions"]
