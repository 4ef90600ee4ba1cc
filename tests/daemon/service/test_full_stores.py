"""The real process, on a real nats-server that runs out of space or will not drop history."""

import asyncio

from tests.support.daemon import replayed
from tests.support.kube import eventually
from tests.support.world import node, pod

BUSY = (node("a", cpu=64, memory="1Ti"), pod("short", replicas=3000, every="0.01s", runtime="0.05s"))
QUIET = (node("a"), pod("web"))


def test_a_restart_with_a_lower_limit_frees_a_full_store(play, nats_server):
    nats_server.configure(jetstream="max_file_store: 200KB")
    nats_server.restart()
    daemon = play(BUSY, "--log", nats_server.address())
    assert "the store is full" in daemon.wait_for("out of reach")["cause"]
    assert not daemon.said("history dropped")
    daemon.kill()

    daemon = play(QUIET, "--log", nats_server.address(), "--retain-bytes", "150Ki")
    eventually(lambda: daemon.leads and daemon.metric("tephra_commands_total", type="bind"))
    # Once to make room for a snapshot, and once up to that snapshot.
    eventually(lambda: len(daemon.said("history dropped")) >= 2)
    assert daemon.status["epoch"] == 1
    assert daemon.stop() == 0
    replayed(nats_server.address())


def test_a_stream_that_forbids_purging_is_reported_and_scheduling_goes_on(play, nats_server):
    asyncio.run(nats_server.create_stream(discard="new", deny_purge=True))
    daemon = play(BUSY, "--log", nats_server.address(), "--retain-bytes", "20Ki")

    assert "purge not permitted" in daemon.wait_for("history cannot be dropped")["cause"]
    assert (daemon.ready, daemon.metric("tephra_log_retention_up")) == (True, 0)
    assert daemon.metric("tephra_log_size_bytes") > 20 * 1024
