import asyncio
import csv
import socket

import pytest

from tephra.adapters.logs import open_log
from tephra.daemon.query import remote
from tephra.daemon.query.local import open_query
from tests.support.cli import tephra
from tests.support.ui import serving
from tests.support.world import World, job, node, queue

FORMULA, ESCAPE = "=cmd()", "[red]\x1b[2J"


def story():
    world = World(
        *(node("a"), queue(FORMULA), job("sum", queue=FORMULA, runtime="30m")),
        job("odd", nodeSelector={"colour": ESCAPE}, replicas=5),
    )
    world.finish()
    return world


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("query") / "log.db"
    asyncio.run(story().save(path))
    return path


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ("explain job/sun", "the log has no job default/sun; did you mean job/default/sum?"),
        ("explain nothing", "'nothing' names no object; write pod/NS/NAME"),
        ("explain node/\udcff", "is not UTF-8 text"),
        ("explain node/a/b", "names no object"),
        ("explain job/sum --uid nobody", "has the UID nobody"),
        ("explain node/a --at 9d", "--at: 9d is outside the log, which runs from 2026-01-01T00:00:00Z to 2026-"),
        ("queues --at 2020-01-01", "outside the log"),
        ("queues --at noon", "--at: 'noon' is not a timestamp"),
        ("jobs --queue defualt", "did you mean default?"),
        ("jobs --limit -1", "--limit: must be from 0"),
        ("usage --since 2030-01-01", "--since: the period is outside the log"),
        ("usage --by colour", "--by: 'colour' is not one of queue, namespace"),
        ("explain job/sum --node a", "--node: only a pod or a job that waits"),
        ("explain job/odd-0 --node b", "no node b"),
        ("usage --since 20m --until 10m", "is after until"),
    ],
)
def test_bad_input_gets_one_line(log, arguments, error):
    command, *rest = arguments.split()
    result = tephra(command, log, *rest)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert error in result.err


def test_a_file_that_is_no_log_says_so_and_is_left_untouched(tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("not a log\n" * 50)
    assert tephra("explain", notes, "node/a") == (2, "", f"{notes}: not a Tephra log\n")
    assert (list(tmp_path.iterdir()), notes.read_text()) == ([notes], "not a log\n" * 50)


@pytest.mark.parametrize("arguments", ["explain job/odd-0", "explain node/a", "jobs", "queues"])
def test_markup_and_control_characters_stay_text(log, arguments):
    command, *rest = arguments.split()
    out = tephra(command, log, *rest).out
    assert "[red]\\x1b[2J" in out
    assert "\x1b" not in out


def test_a_name_in_the_csv_is_no_formula(log):
    rows = list(csv.DictReader(tephra("usage", log, "--output", "csv").out.splitlines()))
    cpu = next(row for row in rows if row["resource"] == "cpu")
    assert (cpu["queue"], cpu["namespace"], float(cpu["used"])) == (f"'{FORMULA}", "default", 0.5)


def test_a_url_answers_as_the_file_does_and_asks_for_its_token(log, tmp_path, monkeypatch):
    token = tmp_path / "token"
    token.write_text("sesame\n")
    monkeypatch.setattr(remote, "_MOST_ROWS", 2)
    questions = (
        "explain job/odd-1 --at -5m",
        "explain pod/nope",
        "queues --at 9d",
        "jobs",
        "queues",
        "queues --idle",
        "usage -o json",
        "usage --by label:team,model --queue default",
        "jobs --outcome succeeded --since 10m --until 30m",
        "jobs --evicted",
        "explain odd-1 --node a --all",
        "events --kind bind --since 0s",
        "events --object job/sum",
        "whatif --clone-node a",
    )
    with serving(log, "--token-file", token) as url:
        assert "give --token-file or TEPHRA_TOKEN" in tephra("jobs", url).err
        for command, *rest in map(str.split, questions):
            assert tephra(command, url, *rest, "--token-file", token) == tephra(command, log, *rest)
        for source, copy in ((url, "there.db"), (log, "here.db")):
            assert tephra("export", source, tmp_path / copy, "--token-file", token).status == 0
    assert tephra("events", tmp_path / "there.db") == tephra("events", log)


def test_events_are_picked_by_the_kind_of_command(log):
    [line] = tephra("events", log, "--kind", "bind,evict").out.splitlines()
    assert line.endswith("bind default/sum-main-0 to a")


def test_a_url_where_nothing_listens_says_so_without_its_login():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        result = tephra("jobs", f"http://me:secret@127.0.0.1:{unused.getsockname()[1]}")
    assert result.status == 2
    assert "cannot connect" in result.err
    assert "secret" not in result.err


async def test_a_log_on_nats_answers_as_a_file_does(nats_server):
    world, address = story(), f"{nats_server.url}/lab"
    await world.save(address)
    async with open_log(address, "read") as stream:
        with open_query(stream, address) as there, open_query(world.log) as here:
            assert await there.explain("job/odd-3", "10m") == await here.explain("job/odd-3", "10m")
