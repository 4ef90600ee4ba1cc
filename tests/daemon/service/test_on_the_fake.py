"""The real process, where no API server is needed."""

import base64
import socket
import sqlite3
from contextlib import closing

import pytest

from tests.support.daemon import replayed, run_tephra
from tests.support.kube import eventually
from tests.support.world import job, node, pod, queue

CONF = "actions: enqueue, allocate\ntiers:\n- plugins: [{name: gang}, {name: predicates}, {name: proportion}]\n"
PAUSED = CONF + "tephra: {paused: true}\n"
FAULTY_PLUGIN = """
from tephra.daemon.scheduler.hooks import Plugin

class Faulty(Plugin):
    name = "faulty"

    def refusals(self, task):
        raise RuntimeError("out of cheese")
"""
SMALL = (node("a"), job("train", pods=2))


def binds(daemon):
    return daemon.metric("tephra_commands_total", type="bind") or 0


def mount(folder, version, text):
    """As the kubelet updates a ConfigMap: the file is a link through `..data`, which is swapped."""
    (folder / version).mkdir()
    (folder / version / "conf").write_text(text)
    (folder / "..data_tmp").symlink_to(version)
    (folder / "..data_tmp").replace(folder / "..data")
    if not (folder / "conf").is_symlink():
        (folder / "conf").symlink_to("..data/conf")


def test_the_mounted_configuration_is_reloaded_and_a_bad_one_changes_nothing(play, tmp_path):
    mount(tmp_path, "..1", PAUSED)
    daemon = play(SMALL, "--scheduler-conf", "conf")
    eventually(lambda: daemon.metric("tephra_paused") == 1)

    mount(tmp_path, "..2", "actions: alocate\n")
    assert "conf:1" in daemon.wait_for("not reloaded")["cause"]
    assert (daemon.metric("tephra_config_valid"), daemon.ready, binds(daemon)) == (0, True, 0)

    mount(tmp_path, "..3", CONF)
    eventually(lambda: binds(daemon) == 2)
    assert daemon.metric("tephra_config_valid") == 1
    assert daemon.stop() == 0
    replayed(tmp_path / "tephra.db")


def test_metrics_are_those_of_vc_scheduler_and_end_with_their_job(play):
    jobs = (job("train", queue="research", pods=2, gpus=1), job("huge", queue="research", gpus=9, delete_at="4s"))
    ports = (
        "--enable-metrics=true",
        "--listen-address=127.0.0.1:0",
        "--enable-healthz",
        "--healthz-address=127.0.0.1:0",
    )
    daemon = play([node("a", gpus=8), queue("research", weight=3), *jobs], *ports, "--logtostderr", "-v=3", "2>&1")

    def jobs_with_series():
        return {each.labels["job_id"].partition("-")[0] for each in daemon.samples() if "job_id" in each.labels}

    eventually(lambda: jobs_with_series() == {"train", "huge"})
    assert daemon.metric("volcano_unschedule_job_count") == 1
    assert daemon.metric("tephra_queue_oldest_wait_seconds", queue_name="research") > 0
    eventually(lambda: jobs_with_series() == {"train"})
    assert daemon.metric("volcano_queue_allocated_milli_cpu", queue_name="research") == 2000
    assert daemon.metric("volcano_queue_weight", queue_name="research") == 3
    gpus = {"queue_name": "research", "resource": "nvidia.com/gpu"}
    assert daemon.metric("volcano_queue_allocated_scalar_resources", **gpus) == 2000
    assert daemon.metric("volcano_task_scheduling_latency_milliseconds_count", stage="Bound") == 2
    assert daemon.metric("volcano_action_scheduling_latency_milliseconds_count", action="allocate") >= 1
    name = "volcano_e2e_scheduling_latency_milliseconds_bucket"
    bounds = [float(each.labels["le"]) for each in daemon.samples() if each.name == name]
    assert (len(bounds), bounds[0], round(bounds[-2])) == (21, 1, 5000)

    urls = daemon.wait_for("listening")
    assert daemon.get("/metrics", url=urls["metrics"])[0] == 200
    assert daemon.get("/healthz", url=urls["health"]) == (200, "ok")
    assert daemon.get("/statusz", url=urls["metrics"])[0] == 404


def test_a_token_guards_all_but_health(play, tmp_path):
    (tmp_path / "token").write_text("sesame\n")
    daemon = play(SMALL, "--token-file", "token")
    eventually(lambda: daemon.ready)
    basic = "Basic " + base64.b64encode(b"anyone:sesame").decode()
    offers = {"": 401, "Bearer barley": 401, "Basic %%%": 401, "Bearer sesame": 200, basic: 200}
    assert {offer: daemon.get("/statusz", {"Authorization": offer})[0] for offer in offers} == offers


def test_without_a_token_only_local_names_are_served(play):
    daemon = play(SMALL)
    assert daemon.get("/statusz", {"Host": "localhost:80"})[0] == 200
    assert daemon.get("/statusz", {"Host": "rebound.example"})[0] == 403


def test_a_second_daemon_on_the_log_stops_the_first(play):
    first = play(SMALL)
    eventually(lambda: binds(first) == 2)
    second = play(SMALL)
    assert first.process.wait(30) == 1
    assert first.said("another daemon has taken the log")
    eventually(lambda: second.ready)


def test_a_damaged_log_is_kept_and_a_new_epoch_begins(play, tmp_path):
    daemon = play(SMALL)
    eventually(lambda: binds(daemon) == 2)
    daemon.stop()
    with closing(sqlite3.connect(tmp_path / "tephra.db")) as db, db:
        db.execute("UPDATE messages SET body = replace(body, 'at', 'ta') WHERE position = 5")

    daemon = play(SMALL)
    eventually(lambda: binds(daemon) == 2)
    assert "position 5" in daemon.wait_for("new epoch")["cause"]
    daemon.stop()
    assert "position 5" in run_tephra("verify", tmp_path / "tephra.db").stderr

    with (tmp_path / "tephra.db").open("r+b") as file:
        file.truncate(5000)
    daemon = play(SMALL)
    eventually(lambda: binds(daemon) == 2)
    assert (tmp_path / daemon.wait_for("file is damaged")["kept_as"]).stat().st_size == 5000


def test_the_log_is_kept_to_its_size_and_still_replays(play, tmp_path):
    stream = pod("short", replicas=400, every="0.02s", runtime="0.05s", delete_at="20s")
    daemon = play([node("a", cpu=64, memory="1Ti"), stream], "--retain-bytes", "200Ki")
    assert daemon.wait_for("history dropped")["first"] > 1
    assert daemon.stop() == 0
    replayed(tmp_path / "tephra.db")
    assert "the usage totals of" in run_tephra("events", tmp_path / "tephra.db", "--kind", "usage").stdout


def test_jetstream_may_lose_its_leader(play, nats_cluster):
    stream = pod("short", replicas=500, every="0.2s", runtime="0.1s")
    daemon = play([node("a"), stream], "--log", nats_cluster.address())
    eventually(lambda: binds(daemon))
    nats_cluster.stream_leader().kill()
    before = binds(daemon)
    eventually(lambda: binds(daemon) > before + 5 and daemon.ready, timeout=60)
    assert daemon.status["epoch"] == 1
    assert daemon.stop() == 0
    replayed(nats_cluster.address())


def test_a_plugin_that_raises_is_loud_and_a_reload_mends_it(play, tmp_path):
    (tmp_path / "faulty.py").write_text(FAULTY_PLUGIN)
    (tmp_path / "faulty-1.dist-info").mkdir()
    (tmp_path / "faulty-1.dist-info/METADATA").write_text("Name: faulty\nVersion: 1\n")
    (tmp_path / "faulty-1.dist-info/entry_points.txt").write_text("[tephra.plugins]\nfaulty = faulty:Faulty\n")
    (tmp_path / "conf").write_text(CONF + "- plugins: [{name: faulty}]\n")
    daemon = play(SMALL, "--scheduler-conf", "conf", environment={"PYTHONPATH": str(tmp_path)})

    assert "faulty.py" in daemon.wait_for("a session failed")["exception"]
    assert daemon.get("/readyz") == (503, "sessions fail: RuntimeError: out of cheese\n")
    assert daemon.get("/healthz")[0] == 200
    assert daemon.metric("tephra_session_failures_total") >= 1

    (tmp_path / "conf").write_text(CONF)
    eventually(lambda: binds(daemon) == 2 and daemon.ready)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--listen", "0.0.0.0:0"], "TEPHRA_TOKEN"),
        (["--listen", "127.0.0.1:{taken}"], "address already in use"),
        (["--scheduler-conf", "numa.conf"], "numa.conf:3: Tephra does not support the plugin numa-aware"),
        (["--leader-elect"], "no lease"),
        (["--backend", "fak"], "did you mean fake?"),
        (["--log", "scenario.yaml"], "not a Tephra log"),
    ],
)
def test_a_start_that_cannot_work_says_why_in_one_line(tmp_path, flags, cause):
    (tmp_path / "scenario.yaml").write_text("{apiVersion: v1, kind: Node, metadata: {name: a}}")
    (tmp_path / "numa.conf").write_text("actions: allocate\ntiers:\n- plugins: [{name: numa-aware}]\n")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = [flag.format(taken=taken.getsockname()[1]) for flag in flags]
        done = run_tephra("run", "--backend", "fake", "scenario.yaml", *flags, cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert cause in done.stderr
