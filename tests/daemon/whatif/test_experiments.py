"""Several variants in one run, the fewest nodes that meet a target, and the report's totals and splits."""

import os
import signal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tephra.daemon.whatif import RunLost, Target
from tephra.daemon.whatif.parallel import run_all
from tephra.daemon.whatif.sizing import Search, Trial
from tests.support.cli import tephra
from tests.support.recordings import record, write
from tests.support.world import config, job, node, queue

PROPORTION = config("enqueue, allocate", ["gang"], ["predicates", "proportion"])
BACKLOG = (node("a"), job("work", cpu=8, runtime="10m", replicas=6))


def whatif(*arguments):
    done = tephra("whatif", *arguments, "--output", "json")
    assert done.status == 0, done.err
    return done.json


def test_each_variant_comes_out_as_it_does_alone(tmp_path):
    log, more = record(tmp_path, *BACKLOG), write(tmp_path / "more.yaml", node("b"))
    (conf := tmp_path / "idle.conf").write_text("actions: enqueue")
    alone = {
        str(more): ("--apply", more),
        "--clone-node a=5": ("--clone-node", "a=5"),
        str(conf): ("--scheduler-conf", conf),
    }
    arguments = [word for name in alone for word in ("--variant", name)]

    variants = whatif(log, *arguments, "--workers", 2)["variants"]
    assert variants == [
        {"name": name, "comparison": whatif(log, *flags)["comparison"]} for name, flags in alone.items()
    ]
    assert [each["comparison"]["cluster"]["whatif"]["p95Wait"] for each in variants[:2]] == [1200, 0]
    assert "--clone-node a=5 6 0 0s 0s 0 17%" in " ".join(tephra("whatif", log, *arguments).out.split())


@pytest.mark.parametrize(("wait", "copies"), [("1h", 0), ("10m", 2), ("0", 5)])
def test_the_fewest_copies_meet_the_target(tmp_path, wait, copies):
    assert whatif(record(tmp_path, *BACKLOG), "--fewest", "a", "--target-wait", wait)["sizing"]["copies"] == copies


def test_a_node_to_buy_may_be_one_that_the_record_lacks(tmp_path):
    offer = write(tmp_path / "offer.yaml", node("offer", cpu=16))
    result = tephra("whatif", record(tmp_path, *BACKLOG), "--apply", offer, "--fewest", "offer", "--target-wait", "0")
    assert "Add 2 nodes like offer." in result.out


def test_no_number_of_nodes_lifts_a_queues_capability(tmp_path):
    capped = queue("team", capability={"cpu": 8}), job("capped", queue="team", cpu=8, runtime="10m", replicas=3)
    log = record(tmp_path, PROPORTION, node("a"), *capped, job("free", cpu=8, at="1m", runtime="1m"))
    asked = ("--fewest", "a", "--target-wait", "1m")
    assert "No number of nodes like a is enough" in tephra("whatif", log, *asked).out
    assert whatif(log, *asked, "--queue", "default")["sizing"]["copies"] == 1


@given(st.integers(0, 3000))
def test_the_search_finds_any_threshold_in_few_rounds(needed):
    search, tries = Search(Target("a", wait=0)), [0]
    while tries:
        search.trials |= {copies: Trial(wait=max(0, needed - copies), saturated=False) for copies in tries}
        tries = search.next_round()
    assert search.fewest == needed
    assert len(search.trials) <= 30


def test_the_totals_are_split_by_pool_and_by_size(tmp_path):
    nodes = node("g", gpus=8, labels={"pool": "gpu"}), node("c", labels={"pool": "cpu"})
    on = lambda pool: {"nodeSelector": {"pool": pool}}  # noqa: E731
    jobs = job("train", gpus=8, runtime="10m", replicas=2, **on("gpu")), job("etl", cpu=8, runtime="5m", **on("cpu"))
    comparison = whatif(record(tmp_path, *nodes, *jobs), "--clone-node", "g")["comparison"]

    def both(pair, figure):
        return [run[figure] for run in pair.values()]

    assert (both(comparison["cluster"], "jobs"), both(comparison["cluster"], "meanWait")) == ([3, 3], [200, 0])
    for table, gpu, cpu in (("pools", "gpu", "cpu"), ("sizes", "2-8 GPUs", "1 pod")):
        assert {name: both(pair, "p95Wait") for name, pair in comparison[table].items()} == {gpu: [600, 0], cpu: [0, 0]}
    assert [each["nvidia.com/gpu"] for each in both(comparison["pools"]["gpu"], "utilisation")] == [1, 0.5]
    assert comparison["pools"]["cpu"]["whatif"]["utilisation"]["cpu"] == 0.25


def test_a_job_that_never_starts_waits_no_longer_because_the_what_if_goes_on(tmp_path):
    log = record(tmp_path, *BACKLOG, node("b"), job("huge", cpu=100))
    result = whatif(log, "--remove-node", "b")
    assert result["whatif"]["time"] > result["recorded"]["time"]
    assert len({run["p95Wait"] for run in result["comparison"]["pools"]["(not placed)"].values()}) == 1


def test_a_bare_configuration_in_an_applied_folder_is_not_skipped_silently(tmp_path):
    (folder := tmp_path / "change").mkdir()
    write(folder / "nodes.yaml", node("b"))
    (folder / "volcano-scheduler.conf").write_text("actions: enqueue")
    result = tephra("whatif", record(tmp_path, *BACKLOG), "--apply", folder)
    assert "volcano-scheduler.conf: this is no manifest, and is skipped" in result.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--fewest", "a"), "--fewest: say how long"),
        (("--fewest", "b", "--target-wait", "1m"), "--fewest: the log has no node 'b'"),
        (("--fewest", "a", "--target-wait", "1m", "--queue", "defalt"), "did you mean default?"),
        (("--variant", "--clone-nodes a"), "did you mean --clone-node?"),
        (("--pool-label", "rack"), "no node in the log has the label 'rack'"),
    ],
)
def test_a_question_that_makes_no_sense_is_refused(tmp_path, arguments, message):
    result = tephra("whatif", record(tmp_path, *BACKLOG), *arguments)
    assert (result.status, message in result.err) == (2, True), result.err


def test_a_simulation_that_is_killed_stops_the_others():
    tasks = [lambda _progress: signal.pause(), lambda _progress: os.kill(os.getpid(), signal.SIGKILL)]
    with pytest.raises(RunLost, match="if memory ran out"):
        run_all(tasks, 2, lambda _done: None)
