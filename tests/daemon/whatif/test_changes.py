"""`tephra whatif` under a change says what a simulation of that change would."""

import pytest

from tests.support.cli import tephra
from tests.support.recordings import SCENARIOS, record, write
from tests.support.world import config, job, node, plugin, pod, priority_class, queue, task

PREEMPTING = config("enqueue, allocate, preempt", ["priority"], ["gang", "predicates"])
BACKLOG = (node("a"), job("work", cpu=8, runtime="10m", replicas=3))


def whatif(*arguments):
    done = tephra("whatif", *arguments, "--output", "json")
    assert done.status == 0, done.err
    return done.json


def starts(report):
    return {name.removeprefix("default/"): pod["boundAt"] for name, pod in report["pods"].items()}


def estimated(result):
    return {each["kind"]: each["examples"] for each in result["estimates"]}


def test_a_longer_limit_turns_25_minutes_into_33_seconds(tmp_path):
    log = tmp_path / "incident.db"
    assert tephra("simulate", SCENARIOS / "incidents/reverted-volume-bind.yaml", "--log", log).status == 0
    patient = plugin("predicates", {"volumebinding.bindTimeoutSeconds": 600})
    conf = write(tmp_path / "conf.yaml", config("enqueue, allocate", ["priority", "gang"], [patient]))
    before = log.read_bytes()

    result = whatif(log, "--scheduler-conf", conf)
    waits = {each["job"]: each for each in result["comparison"]["jobs"]}
    assert [moved["wait"] for moved in map(waits.popitem()[1].get, ("recorded", "whatif"))] == [1530, 33]
    assert "revert-volumes" not in [command["type"] for command in result["whatif"]["commands"]]
    text = tephra("whatif", log, "--scheduler-conf", conf).out
    assert "25m30s" in text and "33s" in text and "a rerun matches the record" in text
    assert log.read_bytes() == before


def test_more_nodes_shorten_the_waits_and_lower_the_utilisation(tmp_path):
    log = record(tmp_path, *BACKLOG)
    applied = whatif(log, "--apply", write(tmp_path / "more.yaml", node("b"), node("c")))
    cloned = whatif(log, "--clone-node", "a=2")

    assert applied["comparison"] == cloned["comparison"]
    recorded, played = cloned["comparison"]["queues"]["default"].values()
    assert (recorded["medianWait"], recorded["p95Wait"], recorded["utilisation"]["cpu"]) == (600, 1200, 1)
    assert (played["medianWait"], played["p95Wait"], played["utilisation"]["cpu"]) == (0, 0, 0.3333)
    assert [(each["job"], each["change"]) for each in cloned["comparison"]["jobs"]] == [
        ("default/work-2", -1200),
        ("default/work-1", -600),
    ]


@pytest.mark.parametrize("how", ["flag", "manifest"])
def test_with_fewer_nodes_it_plays_on_until_the_recorded_jobs_have_started(tmp_path, how):
    log = record(tmp_path, *BACKLOG, node("b"), node("c"))
    gone = write(tmp_path / "gone.yaml", node("b", delete_at=0), node("c", delete_at=0))

    result = whatif(log, *(("--remove-node", "[bc]") if how == "flag" else ("--apply", gone)))
    assert result["recorded"]["time"] == 600
    assert sorted(starts(result["whatif"]).values()) == [0, 600, 1200]


def test_an_applied_queue_overrules_its_later_recorded_versions(tmp_path):
    tight = {"capability": {"cpu": 4}}
    jobs = job("work", queue="team", cpu=4, runtime="10m", at="2m", replicas=2)
    log = record(tmp_path, node("a"), queue("team", **tight), queue("team", weight=2, at="1m", **tight), jobs)

    result = whatif(log, "--apply", write(tmp_path / "queue.yaml", queue("team")))
    assert sorted(starts(result["recorded"]).values()) == [120, 720]
    assert sorted(starts(result["whatif"]).values()) == [120, 120]


def test_a_job_that_was_never_admitted_gets_pods_and_its_evictions_are_played_out(tmp_path):
    urgent = job("urgent", pods=2, cpu=4, priority_class="urgent", at="10s")
    low = job("low", cpu=8, stop_time="1s")
    log = record(tmp_path, node("a"), priority_class("urgent", 100), low, urgent, until="1m")

    result = whatif(log, "--scheduler-conf", write(tmp_path / "conf.yaml", PREEMPTING))
    assert starts(result["recorded"]) == {"low-main-0": 0}
    assert starts(result["whatif"]) == {"low-main-0": None, "urgent-main-0": 11, "urgent-main-1": 11}
    assert result["comparison"]["queues"]["default"]["whatif"]["evictions"] == 1
    assert estimated(result)["stand-in-pods"] == ["default/urgent"]


def test_a_job_that_an_eviction_restarted_runs_once_when_it_is_left_alone(tmp_path):
    fragile = {"policies": [{"event": "PodEvicted", "action": "RestartJob"}]}
    low = job("low", pods=2, min_available=1, cpu=4, runtime="5m", spec=fragile)
    urgent = job("urgent", cpu=4, priority_class="urgent", at="1m", runtime="1m")
    log = record(tmp_path, PREEMPTING, node("a"), priority_class("urgent", 100), low, urgent)

    result = whatif(log, "--clone-node", "a")
    assert [command["type"] for command in result["recorded"]["commands"]].count("bind") == 5
    assert [command["at"] for command in result["whatif"]["commands"]] == [0, 0, 60]
    assert {pod["phase"] for pod in result["whatif"]["pods"].values()} == {"Succeeded"}


def test_what_a_job_did_after_it_started_moves_with_it(tmp_path):
    driver = task("driver", annotations={"sim.tephra/runtime": "5m"})
    complete = {"policies": [{"event": "TaskCompleted", "action": "CompleteJob"}]}
    grown = {"min_available": 1, "spec": complete}
    log = record(
        tmp_path,
        node("a"),
        job("hog", cpu=8, runtime="10m"),
        job("spark", tasks=[driver], at="1s", **grown),
        job("spark", tasks=[driver, task("exec", cpu=7)], at="11m", **grown),
    )

    played = whatif(log, "--clone-node", "a")["whatif"]
    assert starts(played) == {"hog-main-0": 0, "spark-driver-0": 1, "spark-exec-0": 61}
    assert played["pods"]["default/spark-exec-0"]["phase"] == "Deleted"
    assert played["jobs"]["default/spark"]["phase"] == "Completed"


def test_a_window_begins_with_what_ran_and_waited_then(tmp_path):
    log = record(tmp_path, *BACKLOG)

    result = whatif(log, "--from", "12m", "--to", "25m", "--clone-node", "a")
    assert starts(result["recorded"]) == {"work-0-main-0": 0, "work-1-main-0": 600, "work-2-main-0": 1200}
    assert starts(result["whatif"]) == {"work-0-main-0": 0, "work-1-main-0": 600, "work-2-main-0": 720}
    assert estimated(result)["runtime-of-like"] == ["default/work-2-main-0"]


def test_another_schedulers_pods_go_with_a_removed_node_and_ours_move(tmp_path):
    agent = pod("agent", schedulerName="other", nodeName="a")
    log = record(tmp_path, node("a"), node("b", at="1m"), agent, job("work", runtime="10m"))

    pods = whatif(log, "--from", "2m", "--remove-node", "a")["whatif"]["pods"]
    assert {name: pod["node"] for name, pod in pods.items()} == {"default/work-main-0": "b"}


def test_it_runs_on_past_the_record_when_told_to(tmp_path):
    log = record(tmp_path, node("a"), job("big", cpu=16), until="1m")
    late = write(tmp_path / "late.yaml", node("b", cpu=16, at="5m"))

    assert starts(whatif(log, "--apply", late)["whatif"]) == {"big-main-0": 300}
    assert whatif(log, "--run-on", "1h")["whatif"]["time"] == 3660


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("--remove-node", "z*"), "--remove-node: no node in the log matches 'z*'"),
        (("--clone-node", "a=many"), "--clone-node: 'many' is not a count"),
        (("--clone-node", "b"), "--clone-node: the log has no node 'b'"),
        (("--from", "2h"), "the log runs from 2026-01-01T00:00:00Z to 2026-01-01T00:30:00Z"),
        (("--from", "10m", "--to", "5m"), "--to: it is before --from"),
        (("--apply", "nowhere.yaml"), "nowhere.yaml"),
    ],
)
def test_bad_input(tmp_path, arguments, said):
    done = tephra("whatif", record(tmp_path, *BACKLOG), *arguments)
    assert (done.status, done.out) == (2, "")
    assert said in done.err
