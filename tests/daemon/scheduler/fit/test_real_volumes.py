"""The daemon, a real API server and the real volume controller. The test plays the provisioner."""

import json
from contextlib import contextmanager

import pytest

from tephra.daemon.config import KEY
from tests.support.cli import spawn, tephra
from tests.support.fit import local
from tests.support.kube import SELECTED_NODE, Kube, claim, eventually, gang, node, storage_class
from tests.support.world import config, plugin

CLAIM = "PersistentVolumeClaim"


class Site:
    """One node, a pod `db-0` whose claim `data` awaits a provisioner, and a log that outlives the daemon."""

    def __init__(self, kube, kubeconfig, folder):
        self.kube, self._kubeconfig, self._folder = kube, kubeconfig, folder
        self._log = folder / "tephra.db"
        kube.create(node("a"), storage_class("slow"), claim("data", storage_class="slow"))
        kube.create(*gang("db", pods=1, claims=["data"]))

    @contextmanager
    def daemon(self, limit=600):
        tier = ["gang", plugin("predicates", {"volumebinding.bindTimeoutSeconds": limit})]
        (conf := self._folder / "scheduler.conf").write_text(config("enqueue, allocate", tier)["data"][KEY])
        flags = ["--kubeconfig", self._kubeconfig, "--log", self._log, "--scheduler-conf", conf]
        with spawn("run", *flags, "--listen", "127.0.0.1:0", stdout=None, stderr=None) as process:
            try:
                yield process
            finally:
                process.terminate()

    def selected_node(self):
        return self.kube.get(CLAIM, "data")["metadata"].get("annotations", {}).get(SELECTED_NODE)

    def reverts(self, name):
        return [message for _, reason, message in self.kube.events(name) if reason == "VolumeBindReverted"]

    def replayed_commands(self):
        """The types of the commands about `db-0`, once the whole log has been replayed exactly."""
        replay = tephra("replay", self._log, "--output", "json")
        assert (replay.status, replay.json["diverged"]) == (0, 0)
        events = tephra("events", self._log, "--output", "json").out.splitlines()
        commands = (command for line in events for command in json.loads(line).get("commands", ()))
        return [command["type"] for command in commands if command.get("pod") == self.kube.key("db-0")]


@pytest.fixture
def site(control_plane, tmp_path):
    with Kube(control_plane) as kube:
        yield Site(kube, control_plane.kubeconfig, tmp_path)


def test_a_slow_volume_is_waited_for_while_other_pods_bind(site):
    kube = site.kube
    with site.daemon():
        assert eventually(site.selected_node) == "a"
        kube.create(storage_class("local", provisioner="kubernetes.io/no-provisioner"), local("disk", "a"))
        kube.create(claim("logs", storage_class="local"), *gang("web", pods=1, claims=["logs"]))
        kube.create(*gang("plain", pods=1))
        eventually(lambda: {"web-0", "plain-0"} <= kube.placements().keys())
        assert kube.get(CLAIM, "logs")["spec"]["volumeName"] == "disk"
        assert "db-0" not in kube.placements()

        kube.provision("data")
        eventually(lambda: "db-0" in kube.placements())
    assert site.replayed_commands() == ["bind-volumes", "bind"]


def test_a_bind_that_times_out_is_reverted_and_completed_when_the_volume_comes(site):
    with site.daemon(limit=1):
        [told] = eventually(lambda: site.reverts("db-0"))
        assert eventually(lambda: site.reverts("data")) == [told]
        for part in ("on node a", "of the 1s limit", "not ready in time", "next try at"):
            assert part in told
        assert site.selected_node() == "a"
        assert site.kube.placements() == {}

        site.kube.provision("data")
        eventually(lambda: site.kube.placements() == {"db-0": "a"})
    assert site.replayed_commands() == ["bind-volumes", "revert-volumes", "bind"]


def test_a_daemon_that_is_killed_in_mid_wait_carries_on_after_a_restart(site):
    kube = site.kube
    with site.daemon() as process:
        eventually(site.selected_node)
        process.kill()
    kube.create(*gang("greedy", pods=1, cpu=8), *gang("plain", pods=1))
    with site.daemon():
        eventually(lambda: kube.placements() == {"plain-0": "a"})
        kube.provision("data")
        eventually(lambda: kube.placements() == {"plain-0": "a", "db-0": "a"})
    assert site.replayed_commands() == ["bind-volumes", "bind"]
