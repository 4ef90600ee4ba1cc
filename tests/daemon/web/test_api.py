"""`tephra ui`, over HTTP."""

import pytest

from tests.support.cli import tephra
from tests.support.ui import GPU, fetch, serving
from tests.support.world import World, job, node


def test_the_api_says_what_the_command_says(url, log):
    answer = fetch(url, "/api/v1/explain?subject=job/vision/pretrain&at=30m").json
    assert answer["state"] == "waiting"
    assert answer == tephra("explain", log, "job/vision/pretrain", "--at", "30m", "--output", "json").json


def test_queues_idle_capacity_and_usage_are_of_the_time_asked(url):
    def used(at):
        return {each["name"]: each["used"].get(GPU, 0) for each in fetch(url, f"/api/v1/queues?at={at}").json["queues"]}

    assert (used("5m")["vision"], used("5m")["speech"], used("15m")["speech"]) == (28, 0, 8)
    idle = {each["resource"]: each["idle"] for each in fetch(url, "/api/v1/idle?at=30s").json["resources"]}
    assert idle[GPU] == 16
    rows = fetch(url, "/api/v1/usage?since=2m&until=8m&by=queue").json["rows"]
    assert [row["used"] for row in rows if (row["queue"], row["resource"]) == ("vision", GPU)] == [pytest.approx(2.8)]


def test_forecasts_can_be_left_out(url):
    def forecasts(wanted):
        listed = fetch(url, f"/api/v1/jobs?search=pretrain&forecast={wanted}").json["jobs"][0]
        explained = fetch(url, f"/api/v1/explain?subject=job/vision/pretrain&forecast={wanted}").json["job"]
        return [each["forecast"] is not None for each in (listed, explained)]

    assert (forecasts("true"), forecasts("false")) == ([True, True], [False, False])


def test_pages_hold_every_job_once(url):
    pages = [fetch(url, f"/api/v1/jobs?namespace=crowd&limit=25&offset={offset}").json for offset in (0, 25, 50)]
    assert [(page["total"], len(page["jobs"])) for page in pages] == [(60, 25), (60, 25), (60, 10)]
    assert len({job["subject"] for page in pages for job in page["jobs"]}) == 60


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("explain?subject=job/vision/pretrian", 404, "job/vision/pretrain"),
        ("explain", 400, "subject: this parameter is needed"),
        ("jobs?limit=1001", 400, "up to 1000"),
        ("jobs?offset=-1", 400, "not a whole number"),
        ("jobs?state=wating", 400, "waiting"),
        ("jobs?serch=x", 400, "did you mean search?"),
        ("jobs?search=" + "x" * 1025, 400, "longer than 1024"),
        ("idle?at=teatime", 400, "teatime"),
        ("racks", 404, "/api/v1/queues"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_told_its_cause(url, path, status, words):
    response = fetch(url, f"/api/v1/{path}")
    assert response.status == status
    assert words in response.json["error"]


def test_a_time_outside_the_log_gets_its_range(url):
    log, refusal = fetch(url, "/api/v1/log").json, fetch(url, "/api/v1/queues?at=1999-01-01T00:00:00Z")
    assert refusal.status == 400
    assert log["start"][:19] in refusal.json["error"]
    assert log["end"][:19] in refusal.json["error"]


def test_nothing_can_be_written(url):
    response = fetch(url, "/api/v1/jobs", "POST")
    assert (response.status, response.json) == (405, {"error": "the API is read-only; use GET"})


def test_the_page_may_load_only_its_own_files(url):
    policy = fetch(url, "/").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert fetch(url, "/page/main.js").headers.get_content_type() == "text/javascript"
    assert fetch(url, "/page/missing.js").status == 404


def test_without_a_token_only_localhost_is_served(url):
    assert fetch(url, "/api/v1/status", Host="localhost:80").json["role"] == "recorded"
    assert [fetch(url, path, Host="other.example").status for path in ("/", "/api/v1/jobs")] == [403, 403]


def test_with_a_token_the_api_needs_it(guarded_url):
    assert fetch(guarded_url, "/").status == 200
    assert fetch(guarded_url, "/api/v1/status", Authorization="Bearer sesame", Host="other.example").status == 200
    for headers in ({}, {"Authorization": "Bearer sesam"}):
        refusal = fetch(guarded_url, "/api/v1/jobs?token=sesame", **headers)
        assert (refusal.status, refusal.json) == (401, {"error": "a token is needed"})


def test_an_oversized_request_is_refused_and_its_token_is_not_printed(log):
    with serving(log) as served:
        assert fetch(served, "/api/v1/jobs?search=" + "x" * 9000).status == 400
        assert fetch(served, "/api/v1/jobs", Authorization="Bearer sesame" + " x" * 4500).status == 400


def test_off_loopback_it_does_not_start_without_a_token(log):
    status, _, complaint = tephra("ui", log, "--listen", ":0")
    assert (status, "--token-file" in complaint) == (2, True)


def test_a_file_that_is_no_log_is_left_untouched(tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("buy milk\n" * 100)
    status, _, complaint = tephra("ui", notes)
    assert (status, str(notes) in complaint) == (2, True)
    assert (list(tmp_path.iterdir()), notes.read_text()) == ([notes], "buy milk\n" * 100)


async def test_a_log_on_nats_is_served(nats_server, log):
    world = World(node("a"), job("train"))
    world.settle()
    await world.save(address := nats_server.address("web"))
    with serving(address) as served:
        assert [job["name"] for job in fetch(served, "/api/v1/jobs").json["jobs"]] == ["train"]
