import json
from pathlib import Path

import pytest

from tests.support.cli import tephra
from tests.support.world import as_yaml, job, node

MISSPELT_ON_LINE_5 = "actions: allocate\ntiers:\n- plugins:\n  - name: drf\n    enabledHierarchy: true\n"


@pytest.mark.parametrize("command", ["simulate", "fit", "check-config"])
@pytest.mark.parametrize(("path", "cause"), [("", "name is empty"), ("x" * 300, "name too long")])
def test_a_path_that_can_name_no_file_is_refused(write, command, path, cause):
    write("in-the-working-folder.yaml", node("a"))
    result = tephra(command, path)
    assert (result.status, result.out) == (2, "")
    assert cause in result.err


def test_standard_input_cannot_stand_for_two_files():
    result = tephra("simulate", "-", "--scheduler-conf", "-", stdin="actions: allocate")
    assert result.status == 2
    assert "only once" in result.err


def test_a_configuration_in_a_quoted_string_has_its_lines_counted_after_its_key(write):
    config_map = {"kind": "ConfigMap", "data": {"volcano-scheduler.conf": MISSPELT_ON_LINE_5}}
    Path("map.json").write_text(json.dumps(config_map, indent=2))
    result = tephra("check-config", "map.json")
    assert result.err.startswith(
        "warning: map.json:4: volcano-scheduler.conf:5: unknown switch enabledHierarchy"
    )


def test_a_name_with_a_slash_is_refused():
    result = tephra("simulate", "-", stdin="kind: Pod\nmetadata:\n  name: team/train\n")
    assert result.status == 2
    assert result.err.startswith("<stdin>:3: metadata.name: 'team/train' cannot hold a slash")


@pytest.mark.parametrize(
    ("kind", "spec", "meant"),
    [
        ("Queue", {"guarantee": {"cpu": 4}}, "resource.cpu"),
        ("Pod", {"containers": [{"resources": {"cpu": 4}}]}, "requests.cpu"),
        ("Pod", {"containers": [{"limits": {"cpu": 4}}]}, "resources.limits"),
        ("PodDisruptionBudget", {"selector": {"app": "web"}}, "matchLabels.app"),
    ],
)
def test_a_key_that_stands_a_level_too_high_gets_a_warning(kind, spec, meant):
    manifest = {"kind": kind, "metadata": {"name": "a"}, "spec": spec}
    result = tephra("simulate", "-", stdin=as_yaml(node("a"), job("j"), manifest))
    assert result.status == 0
    (warning,) = result.err.splitlines()
    assert warning.endswith(f"did you mean {meant}?")


def test_events_of_an_unknown_object_name_the_nearest(demo_log):
    result = tephra("events", demo_log, "--object", "job/trian")
    assert result == (2, "", "--object: the log has no job default/trian; did you mean job/default/train?\n")


def test_events_after_the_end_of_a_log_give_its_range(demo_log):
    result = tephra("events", demo_log, "--since", "5h")
    assert (result.status, result.out) == (0, "")
    assert "runs from 2026-01-01T00:00:00Z to 2026-01-01T00:03:00Z" in result.err


def test_a_timestamp_beyond_the_calendar_is_refused(demo_log):
    result = tephra("whatif", demo_log, "--from", "9999-12-31T23:59:59-23:00")
    assert result.status == 2
    assert result.err.startswith("--from: ")
