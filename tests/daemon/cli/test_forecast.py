"""`tephra forecast`, and the same estimate in `explain` and `jobs`."""

import pytest

from tephra.daemon.forecast import play
from tests.support.cli import tephra
from tests.support.world import gang, job, node, pod

HOUR = 3600


def nightly(number, at, runtime="1h"):
    return job(f"nightly-{number}", cpu=8, at=at, runtime=runtime)


@pytest.fixture
def simulate(write):
    def run(*manifests, until, log="log.db"):
        done = tephra("simulate", write("s.yaml", node("a"), *manifests), "--until", until, "--log", log)
        assert done.status == 0, done.err
        return log

    return run


@pytest.fixture
def log(simulate):
    """One nightly job has taken an hour. At 2h10m a second runs and will take five, and three more jobs wait."""
    waiting = [nightly(3, "2h5m"), nightly(4, "2h6m"), job("huge", cpu=64, at="2h7m")]
    return simulate(nightly(1, 0), nightly(2, "2h", runtime="5h"), waiting, until="10h")


def forecast(*arguments):
    done = tephra("forecast", *arguments, "--output", "json")
    assert done.status == 0, done.err
    return done.json["jobs"]


def test_each_waiting_job_gets_a_start_or_learns_why_it_never_will(log):
    jobs = forecast(log, "--at", "2h10m")
    assert {name: (each["start"], each["waitsFor"]) for name, each in jobs.items()} == {
        "default/nightly-3": (3 * HOUR, ["job/default/nightly-2"]),
        "default/nightly-4": (4 * HOUR, ["job/default/nightly-3"]),
        "default/huge": (None, []),
    }
    assert jobs["default/nightly-3"]["latest"] == 3 * HOUR + 52.5 * 60
    assert jobs["default/huge"]["outlook"] == "never"
    assert "cpu" in jobs["default/huge"]["text"]
    assert "50m" in tephra("forecast", log, "--at", "2h10m").out


def test_it_reads_nothing_after_the_time_asked_about(log):
    assert tephra("export", log, "early.db", "--to", "2h10m").status == 0
    assert forecast(log, "--at", "2h7m") == forecast("early.db", "--at", "2h7m")


def test_explain_and_jobs_have_the_estimate_and_what_it_rests_on(log):
    explained = tephra("explain", log, "job/default/nightly-3", "--at", "2h10m").out
    assert "expected to start in 50m, at 2026-01-01T03:00:00Z" in explained
    assert "judging by the latest jobs named nightly-* in namespace default with the same size: 1h." in explained
    overrun = tephra("explain", log, "job/default/nightly-2", "--at", "3h30m", "-o", "json").json["runTime"]
    assert (overrun["basis"], overrun["remaining"]) == ("overrun", 2.5 * HOUR)
    rows = tephra("jobs", log, "--at", "2h10m", "--state", "waiting", "-o", "json").json["jobs"]
    assert [row["forecast"]["start"] for row in rows] == ["2026-01-01T03:00:00Z", "2026-01-01T04:00:00Z", None]


def test_a_job_that_is_not_sent_yet_goes_behind_those_that_wait(log, write):
    jobs = forecast(log, "--at", "2h10m", "--submit", write("new.yaml", job("new", cpu=8)))
    assert {name: each["start"] for name, each in jobs.items()} == {"default/new": 5 * HOUR}
    assert forecast(log, "--submit", write("pod.yaml", pod("new")))["default/new"]["start"] == 10 * HOUR


def test_a_start_that_rests_on_nothing_is_called_a_guess(simulate):
    log = simulate(gang("first", pods=1, cpu=8), gang("second", pods=1, cpu=8, at="1s"), until="3h")
    (only,) = forecast(log, "job/second").values()
    assert (only["outlook"], only["start"]) == ("guessed", 6 * HOUR)


def test_a_deep_backlog_is_played_in_steps_and_comes_out_close(simulate, monkeypatch):
    jobs = [job(f"j-{index}", cpu=1, runtime=f"{600 + 7 * index}s") for index in range(60)]
    log = simulate(jobs, until="25m")
    exact = forecast(log)
    monkeypatch.setattr(play, "_EXACT_WORK", 0)
    for name, coarse in forecast(log).items():
        assert 0 <= coarse["start"] - exact[name]["start"] <= (exact[name]["start"] - 1500) / 5


def test_the_score_compares_past_forecasts_with_what_happened(simulate):
    log = simulate([nightly(number, 0) for number in range(6)], until="6h")
    score = tephra("forecast", log, "--score", "--moments", "6", "-o", "json").json
    assert (score["forecasts"], score["latestHeld"], score["medianError"]) == (15, 1, 0)
    assert score["baselineMedianError"] == 2 * HOUR


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["job/nightly-9", "--at", "2h10m"], "had no job default/nightly-9"),
        (["node/a"], "only a job has a forecast"),
        (["--at", "11h"], "--at: 11h is outside the log"),
        (["job/huge", "--score"], "only one of"),
        (["--submit", "s.yaml"], "already has a job default/huge"),
    ],
)
def test_bad_input_is_named(log, arguments, cause):
    done = tephra("forecast", log, *arguments)
    assert (done.status, cause in done.err) == (2, True), done.err
