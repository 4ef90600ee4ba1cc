"""What Volcano or Kubernetes has and Tephra lacks is named, and never ignored."""

import pytest

from tephra.daemon.cli.run import run
from tephra.daemon.cli.run_settings import settings_of
from tephra.daemon.config import read_policy
from tephra.events.wording import describe
from tests.support.world import World, gang, node, pod


@pytest.mark.parametrize(
    ("plugin", "named"),
    [
        ("{name: extender}", "the plugin extender"),
        ("{name: rescheduling}", "the plugin rescheduling"),
        ("{name: deviceshare, arguments: {deviceshare.AscendHAMiVNPUEnable: true}}", "AscendHAMiVNPUEnable"),
    ],
)
def test_the_configuration_names_it(plugin, named):
    [remark] = read_policy(f"actions: allocate\ntiers: [plugins: [{plugin}]]", "conf").unsupported
    assert named in remark.cause


def test_the_flags_and_the_environment_name_it(monkeypatch):
    monkeypatch.setenv("MULTI_SCHEDULER_ENABLE", "true")
    settings = settings_of(run.read(["--feature-gates=NamespaceQueue=true,SchedulingGatesQueueAdmission=true"]))
    namespace_queues, hashing = settings.unsupported
    assert "NamespaceQueue" in namespace_queues
    assert "by a hash" in hashing
    assert not settings.warnings


def test_the_reason_names_it():
    native = pod("native", schedulingGroup={"podGroupName": "g"})
    world = World(node("a"), native, gang("tenant", pods=1, queue="namespace/training"))
    assert [command for command in world.settle() if command.type == "bind"] == []
    assert describe(world.why("native")) == "Kubernetes' own PodGroups are not supported"
    assert "is a NamespaceQueue" in describe(world.why("tenant"))
