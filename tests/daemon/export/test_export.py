"""`tephra export`: whole copies and windows."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from tephra.adapters.logs import open_log
from tests.support.cli import tephra
from tests.support.logs import read_all
from tests.support.recordings import record
from tests.support.world import job, node


@pytest.fixture
def log(tmp_path):
    return record(tmp_path, node("worker"), job("work", cpu=8, runtime="10m", replicas=3))


def messages(address):
    async def read():
        async with open_log(address, "read") as opened:
            return await read_all(opened)

    return asyncio.run(read())


def replayed(address):
    done = tephra("replay", address, "--output", "json")
    assert done.status == 0, done.out + done.err
    return done.json


def test_a_log_goes_to_nats_and_back_unchanged(log, nats_server, tmp_path):
    there = tephra("export", log, nats_server.address(), "--output", "json")
    assert there.json == {"events": replayed(log)["events"]}
    assert tephra("export", nats_server.address(), tmp_path / "back.db").status == 0
    assert messages(tmp_path / "back.db") == messages(log)
    assert tephra("export", log, nats_server.address()).status == 2


@pytest.mark.parametrize("flags", [(), ("--anonymize",)])
def test_a_window_replays_by_itself_and_so_does_a_window_of_it(log, tmp_path, nats_server, flags):
    window, narrower = nats_server.address(), tmp_path / "narrower.db"
    exported = tephra("export", log, window, "--from", "5m", "--to", "25m", *flags, "--output", "json")

    assert messages(window)[0].kind == "snapshot"
    assert replayed(window)["events"] == exported.json["events"] < replayed(log)["events"]
    assert tephra("verify", window).status == 0
    binds = tephra("whatif", window, "--output", "json").json["whatif"]["commands"]
    assert [command["at"] for command in binds] == [300, 900]
    assert tephra("export", window, narrower, "--from", "-5m1s", *flags).status == 0
    assert 0 < replayed(narrower)["sessions"] < replayed(window)["sessions"]


@pytest.mark.parametrize("flags", [("--from", "5m"), ("--from", "12m"), ("--anonymize",)])
def test_a_window_keeps_its_quiet_end(log, tmp_path, flags):
    window = tmp_path / "window.db"
    assert tephra("export", log, window, "--to", "18m", *flags).status == 0
    assert tephra("jobs", window, "--at", "2026-01-01T00:18:00Z").status == 0
    assert tephra("jobs", window, "--at", "2026-01-01T00:18:01Z").status == 2
    assert replayed(window)["diverged"] == 0


def test_an_end_alone_keeps_the_original_hashes(log, tmp_path):
    assert tephra("export", log, tmp_path / "start.db", "--to", "15m").status == 0
    copied = messages(tmp_path / "start.db")
    assert copied == messages(log)[: len(copied)] != messages(log)


def test_nothing_is_overwritten(log, tmp_path):
    notes, before = tmp_path / "notes.txt", log.read_bytes()
    notes.write_text("mine")
    for target in (notes, log):
        done = tephra("export", log, target)
        assert done.status == 2
        assert str(target) in done.err
    assert (notes.read_text(), log.read_bytes()) == ("mine", before)


@pytest.mark.parametrize("flags", [(), ("--anonymize",)])
def test_damage_is_reported_and_leaves_no_half_copy(log, tmp_path, flags):
    with closing(sqlite3.connect(log)) as database, database:
        database.execute("DELETE FROM messages WHERE position = 30")

    done = tephra("export", log, tmp_path / "copy.db", *flags)
    assert done.status == 1
    assert f"{log}: the log is damaged at position 30" in done.err
    assert not list(tmp_path.glob("copy.db*"))
