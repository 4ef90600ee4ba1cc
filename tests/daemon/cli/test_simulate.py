from pathlib import Path

import pytest

from tests.support.cli import tephra
from tests.support.world import as_yaml, config, expect, job, node, queue

CLUSTER = node("a", cpu=4), queue("team"), job("train", queue="team", cpu=3, at="5s")


def test_the_report_is_alone_on_stdout(write):
    result = tephra("simulate", write("s.yaml", *CLUSTER, "kind: Service"), "--until", "1m", "--output", "json")
    assert result.status == 0
    assert result.err == "warning: s.yaml:7: objects of kind Service are skipped\n"
    report = result.json
    assert report["time"] == 60
    assert report["pods"] == {
        "default/train-main-0": {"phase": "Running", "node": "a", "createdAt": 5, "boundAt": 5, "reason": None}
    }
    assert report["jobs"] == {"default/train": {"phase": "Running", "queue": "team", "reason": None}}
    assert report["queues"]["team"]["share"] == 0.75
    assert report["queues"]["team"]["allocated"]["memory"] == 2**30
    assert report["commands"] == [{"at": 5, "type": "bind", "pod": "default/train-main-0", "node": "a"}]


def test_a_failed_expectation_exits_1_and_says_what_was_seen(write):
    checks = expect("1s", {"pods": "train-*", "running": 1}), expect("10s", {"pods": "train-*", "running": 1})
    result = tephra("simulate", write("s.yaml", *CLUSTER, *checks))
    assert result.status == 1
    assert result.err.startswith("s.yaml:7: at 1s, pods train-*: expected running 1")
    assert result.err.endswith("1 expectation failed\n")
    assert result.out.startswith("After 10s")


def test_an_expectation_after_the_end_is_not_passed_in_silence():
    result = tephra("simulate", "-", "--until", 9, stdin=as_yaml(*CLUSTER, expect("1h", {"pods": "*", "total": 9})))
    assert result.status == 0
    assert "<stdin>:7: this Expect is after --until" in result.err
    assert "passed" not in result.out


def test_a_configuration_on_the_command_line_overrides_every_config_map(write):
    paused = config(tephra={"paused": True}), config(tephra={"paused": True}, at="1s")
    file = write("s.yaml", *CLUSTER, *paused, expect("10s", {"pods": "train-*", "running": 1}))
    assert tephra("simulate", file).status == 1
    assert tephra("simulate", file, "--scheduler-conf", write("conf", config())).status == 0


def test_an_unsupported_plugin_is_a_loud_warning(write):
    result = tephra("simulate", write("s.yaml", *CLUSTER, config("allocate", ["gang", "extender"])))
    assert result.status == 0
    assert result.err.startswith("WARNING: s.yaml:")
    assert "does not support the plugin extender" in result.err


def test_the_tables_stay_short_and_show_what_waits_first(write):
    crowd = node("a", cpu=100, memory="1Ti"), job("small", replicas=50), job("huge", cpu=500, at="1s")
    lines = tephra("simulate", write("s.yaml", *crowd)).out.splitlines()
    assert len(lines) < 60
    first_row = lines[lines.index("Jobs: 50 Running, 1 Pending") + 2]
    assert first_row.startswith("default/huge")
    assert "cpu" in first_row
    assert "... and 30 more; --output json has them all" in lines


@pytest.mark.parametrize("output", ["text", "json"])
def test_a_name_is_only_ever_text(write, output):
    name = "[red]x[/bold]:smile:\x1b[2J\x9b\u202e"
    result = tephra("simulate", write("s.yaml", node("a"), job("j", queue=name), {"kind": name}), "-o", output)
    assert result.status == 0
    for stream in (result.out, result.err):
        assert "[red]x[/bold]:smile:" in stream
        assert stream.replace("\n", "").isprintable()


def test_chaos_repeats_with_its_seed_and_judges_invariants_in_place_of_expectations(write):
    stream = job("work", pods=2, runtime="20s", replicas=8, every="10s")
    file = write("s.yaml", node("a", cpu=4), stream, expect("1s", {"pods": "*", "total": 99}))
    first = tephra("simulate", file, "--chaos", 1, "--log", "run.db", "--output", "json")
    assert (first.status, first.json["violations"]) == (0, [])
    assert first.json["faults"]
    assert tephra("simulate", file, "--chaos", 1, "--output", "json").out == first.out
    assert tephra("simulate", file, "--chaos", 2, "--output", "json").out != first.out
    assert tephra("replay", "run.db").status == 0


def test_a_log_is_never_overwritten(write):
    file = write("s.yaml", *CLUSTER)
    assert tephra("simulate", file, "--log", "run.db").status == 0
    before = Path("run.db").read_bytes()
    again = tephra("simulate", file, "--log", "run.db")
    assert (again.status, again.out) == (2, "")
    assert again.err.startswith("run.db: ")
    assert Path("run.db").read_bytes() == before


@pytest.mark.parametrize(
    ("text", "arguments", "error"),
    [
        (as_yaml(node("a"), node("b", memory="1750GB")), [], "s.yaml:3: "),
        ("kind: [Node", [], "s.yaml:"),
        ("# nothing", [], "s.yaml:1: no object"),
        (as_yaml(node("a")), ["s.yml"], "s.yml: no such file; did you mean s.yaml?"),
        (as_yaml(node("a")), ["--until", "soon"], "--until: 'soon' is not a duration"),
        (as_yaml(node("a")), ["--scheduler-conf", "s.yaml"], "s.yaml:1: expected a scheduler configuration"),
    ],
    ids=["quantity", "syntax", "empty", "missing", "duration", "configuration"],
)
def test_bad_input_is_one_line_and_leaves_no_log(write, text, arguments, error):
    result = tephra("simulate", write("s.yaml", text), *arguments, "--log", "run.db")
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert result.err.startswith(error)
    assert not Path("run.db").exists()
