from pathlib import Path

import pytest

from tephra.daemon.cli.run import run as run_command
from tephra.daemon.cli.run_settings import settings_of
from tests.support.cli import tephra
from tests.support.world import node

MISSPELT = "actions: allocate\ntiers:\n- plugins:\n  - name: drf\n    enabledHierarchy: true\n"


def test_a_valid_file_is_shown_as_it_is_understood():
    text = 'actions: allocate\ntiers: [{plugins: [{name: overcommit, arguments: {overcommit-factor: "2"}}]}]'
    result = tephra("check-config", "-", stdin=text)
    assert (result.status, result.err) == (0, "")
    assert "tier 1: overcommit (overcommit-factor=2.0)" in result.out


def test_durations_are_shown_with_their_units():
    text = """
    actions: allocate
    configurations: [{name: allocate, arguments: {reserve-after: never, reserve-for: 120m}}]
    tiers: [{plugins: [{name: cdp, arguments: {max-cooldown-time: 1h}}]}]
    tephra: {stale-gang-after: 20m, max-evictions-per-minute: 5}
    """
    assert tephra("check-config", "-", stdin=text).out.splitlines()[:3] == [
        "actions: allocate (reserve-after=never reserve-for=2h)",
        "tier 1: cdp (max-cooldown-time=1h)",
        "tephra: max-evictions-per-minute=5 stale-gang-after=20m",
    ]


def test_a_warning_fails_only_a_strict_check(write):
    result = tephra("check-config", write("conf", MISSPELT), "--output", "json")
    assert result.status == 0
    assert result.err.startswith("warning: conf:5: unknown switch enabledHierarchy")
    assert [warning["place"] for warning in result.json["warnings"]] == ["conf:5"]
    assert tephra("check-config", "conf", "--strict").status == 1


def test_what_would_stop_the_daemon_fails_the_check(write):
    result = tephra("check-config", write("conf", "actions: allocate\ntiers: [{plugins: [{name: numa-aware}]}]"))
    assert result.status == 1
    assert "conf:2: Tephra does not support the plugin numa-aware" in result.err
    assert tephra("check-config", write("conf", "actions: alocate")).status == 2


@pytest.fixture
def mounted(write):
    """A folder as the kubelet lays out a ConfigMap."""
    Path("cm/..2026").mkdir(parents=True)
    write("cm/..2026/volcano-scheduler.conf", MISSPELT)
    Path("cm/..data").symlink_to("..2026")
    Path("cm/volcano-scheduler.conf").symlink_to("..data/volcano-scheduler.conf")
    return "cm"


def test_a_mounted_config_map_may_be_named_by_its_folder(mounted):
    assert tephra("check-config", mounted) == tephra("check-config", "cm/volcano-scheduler.conf")
    given = run_command.read(["--scheduler-conf", mounted])
    assert settings_of(given).scheduler_conf == "cm/volcano-scheduler.conf"


@pytest.mark.parametrize("content", [MISSPELT, {"kind": "ConfigMap", "data": {"volcano-scheduler.conf": MISSPELT}}])
def test_a_folder_must_hold_exactly_one_configuration(write, content):
    write("nodes.yaml", node("a"))
    write("values.yaml", {"replicas": 2})
    assert tephra("check-config", ".").err.startswith(".: this folder has no volcano-scheduler.conf")
    write("scheduler.yaml", content)
    assert "tier 1: drf" in tephra("check-config", ".").out
    write("volcano-scheduler.conf", MISSPELT)
    result = tephra("check-config", ".")
    assert result.status == 2
    assert "both volcano-scheduler.conf and scheduler.yaml" in result.err


def test_a_bare_configuration_in_a_scenarios_folder_is_not_skipped_silently(write, mounted):
    write("cm/nodes.yaml", node("a"))
    skipped = "cm/volcano-scheduler.conf: this is no manifest, and is skipped"
    assert skipped in tephra("simulate", mounted).err
    assert skipped in tephra("fit", mounted).err
    assert skipped in settings_of(run_command.read(["--backend", "fake", mounted])).warnings[0]
    given = tephra("simulate", mounted, "--scheduler-conf", mounted)
    assert (given.status, skipped in given.err, "enabledHierarchy" in given.err) == (0, False, True)
