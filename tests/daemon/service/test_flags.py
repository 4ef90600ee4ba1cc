import pytest

from tephra.daemon.cli.run import run as run_command
from tephra.daemon.cli.run_settings import settings_of
from tephra.daemon.service.settings import Address, Election
from tephra.events.errors import BadInput
from tephra.events.policy import Flags


def settings(line):
    return settings_of(run_command.read(line.split()))


def test_the_arguments_of_volcanos_chart_are_understood():
    read = settings(
        "--logtostderr --scheduler-conf=/conf --enable-healthz=true --enable-metrics=true --leader-elect=false"
        " --kube-api-qps=500 --kube-api-burst=600 --schedule-period=1s --node-worker-threads=20 --plugins-dir="
        " --scheduler-sharding-mode=none -v=3 2>&1"
    )
    assert (read.scheduler_conf, read.election, read.qps, read.burst, read.verbosity) == ("/conf", None, 500, 600, 3)
    assert (read.ports.metrics, read.ports.health) == (Address("", 8080), Address("", 11251))
    assert "--schedule-period" in read.warnings[0]
    assert read.unsupported == ()


def test_by_default_there_is_no_election_and_nothing_but_loopback():
    read = settings("")
    assert (read.election, read.ports.metrics, read.ports.health, read.flags) == (None, None, None, Flags())
    assert read.ports.listen.loopback


def test_flags_that_affect_decisions_reach_the_policy():
    read = settings(
        "--scheduler-name a --scheduler-name=b --default_queue=q --node-selector=role:x,role:y"
        " --priority-class=false --csi-storage=F --ignored-provisioners=p"
    )
    assert read.flags == Flags(
        scheduler_names=("a", "b"),
        default_queue="q",
        node_selector=(("role", "x"), ("role", "y")),
        priority_classes=False,
        ignored_provisioners=("p",),
    )


def test_a_switch_does_not_swallow_what_follows_it():
    read = settings("--backend fake a.yaml --leader-elect b.yaml")
    assert (read.files, read.election) == (("a.yaml", "b.yaml"), Election())


def test_what_tephra_lacks_is_named():
    read = settings("--plugins-dir=/go --scheduler-sharding-mode=hard")
    assert [each.partition(":")[0] for each in read.unsupported] == ["--plugins-dir", "--scheduler-sharding-mode"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--leader-elect=maybe", "--leader-elect: 'maybe' is neither true nor false"),
        ("--leader-elec", "did you mean --leader-elect?"),
        ("--retain-for soon", "--retain-for: 'soon' is not a duration"),
        ("--retain-bytes 4GB", "did you mean 4Gi or 4G?"),
        ("--listen 8080", "--listen: '8080' is not an address"),
        ("--node-selector role=x", "as KEY:VALUE"),
        ("--log-fallback tephra.db", "another file than --log"),
        ("scenario.yaml", "needs --backend fake"),
    ],
)
def test_a_bad_flag_is_named_with_its_cause(line, message):
    with pytest.raises(BadInput) as refusal:
        settings(line)
    assert message in str(refusal.value)
