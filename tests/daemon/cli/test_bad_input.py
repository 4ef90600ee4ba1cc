import json
from pathlib import Path

import pytest

from tephra.daemon.cli.terminal import print_table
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
    assert result.err.startswith("warning: map.json:4: volcano-scheduler.conf:5: unknown switch enabledHierarchy")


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


@pytest.mark.parametrize(
    ("manifest", "warning"),
    [
        ("apiVersion: volcano.sh/v1\nkind: Queue", "did you mean apiVersion scheduling.volcano.sh/v1beta1?"),
        ("kind: Pod\nmetadata: {name: a, labels: {sim.tephra/at: 5s}}", "make it an annotation"),
        ("kind: RuntimeClass\nmetadata: {name: a, annotations: {sim.tephra/at: 5s}}", "no effect here"),
    ],
)
def test_what_would_have_no_effect_says_how_to_mend_it(manifest, warning):
    result = tephra("simulate", "-", stdin=manifest)
    assert result.status == 0
    assert result.err.startswith("warning: <stdin>:2: ")
    assert warning in result.err


def test_a_job_that_only_the_webhook_would_refuse_is_played():
    spec = {
        "tasks": [{"name": "w", "replicas": 1}, {"name": "w", "replicas": 2}],
        "policies": [{"event": "PodFailed"}, {"exitCode": -1, "action": "AbortJob"}],
    }
    manifest = {"kind": "Job", "metadata": {"name": "j"}, "spec": spec}
    result = tephra("simulate", "-", "--output", "json", stdin=as_yaml(node("a"), manifest))
    assert "two tasks are named w" in result.err
    phases = {name: pod["phase"] for name, pod in result.json["pods"].items()}
    assert phases == {"default/j-w-0": "Running", "default/j-w-1": "Running"}


def test_copies_keep_their_place_among_the_documents():
    def node_of(name, cpu, **annotations):
        metadata = {"name": name, "annotations": annotations}
        return {"kind": "Node", "metadata": metadata, "status": {"capacity": {"cpu": cpu}}}

    nodes = node_of("n-0", 1), node_of("n", 8, **{"sim.tephra/replicas": 3}), node_of("n-2", 1)
    spec = {"containers": [{"resources": {"requests": {"cpu": 4}}}]}
    manifests = as_yaml(*nodes, {"kind": "Pod", "metadata": {"name": "p"}, "spec": spec})
    assert tephra("fit", "-", "--output", "json", stdin=manifests).json["default/p"]["fits"] == ["n-0", "n-1"]


def test_a_table_heading_cannot_steer_the_terminal(capsys):
    print_table(["gpu\x1b[2J used"], [["1"]])
    assert capsys.readouterr().out.startswith("GPU\\x1b[2J USED")
