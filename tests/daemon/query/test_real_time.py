"""A log that a daemon wrote by the wall clock, and may be writing still."""

import asyncio
from datetime import UTC, datetime

import pytest

from tephra.adapters.logs import open_log
from tephra.daemon.journal import Journal
from tephra.daemon.query.local import open_query
from tephra.events.events import WRITER, Entry
from tephra.events.time import parse_instant
from tests.support.cli import tephra
from tests.support.ui import fetch, serving
from tests.support.world import World, job, node

START = parse_instant("2020-01-01T00:00:00Z")


async def record(address, offset=0, simulated=False):
    """`first` runs from the start, and `second` comes an hour in. All entries are `offset` milliseconds late."""
    world = World(node("a"), job("first"), job("second", at="1h"))
    world.run("1h")
    entries = [entry for entry in world.entries if entry.kind != WRITER]
    async with open_log(address, "write") as log:
        journal = Journal(log)
        await journal.take_over("daemon", START, simulated)
        for entry in entries:
            journal.record(Entry(entry.kind, START + entry.at - entries[0].at + offset, entry.events))
        await journal.commit()


@pytest.fixture
def log(tmp_path):
    asyncio.run(record(path := tmp_path / "log.db"))
    return path


def is_the_present(moment):
    return abs((datetime.fromisoformat(moment) - datetime.now(UTC)).total_seconds()) < 600


def test_the_page_and_the_command_line_take_the_same_end_as_a_writer_comes(log):
    def ends(url):
        return fetch(url, "/api/v1/jobs").json["at"], tephra("jobs", log, "-o", "json").json["at"]

    async def ends_beside_a_writer(url):
        async with open_log(log, "write") as writer:
            await writer.bounds()
            return await asyncio.to_thread(ends, url)

    with serving(log) as url:
        assert ends(url) == ("2020-01-01T01:00:00Z",) * 2
        assert all(map(is_the_present, asyncio.run(ends_beside_a_writer(url))))


def test_usage_stops_at_the_last_entry_of_a_log_whose_daemon_may_be_gone(nats_server):
    asyncio.run(record(address := f"{nats_server.url}/stopped"))

    unasked, asked = (tephra("usage", address, "-o", "json", *flags) for flags in ((), ("--until", "-0s")))

    assert unasked.json["until"] == "2020-01-01T01:00:00Z"
    assert "are left out, unless you give --until -0s" in unasked.err
    assert is_the_present(asked.json["until"])
    assert "pods that ran then are counted" in asked.err


async def test_the_daemon_counts_usage_up_to_the_present(log):
    async with open_log(log, "read") as opened:
        with open_query(opened, live=True) as query:
            assert is_the_present((await query.usage()).until.isoformat())


def test_a_time_copied_from_the_output_takes_in_its_whole_second(tmp_path):
    asyncio.run(record(log := tmp_path / "log.db", offset=400))

    assert tephra("explain", log, "job/second", "--at", "2020-01-01T01:00:00Z").status == 0
    assert "Running" in tephra("explain", log, "job/first", "--at", "2020-01-01T00:00:00Z").out
    assert "did not exist" in tephra("explain", log, "job/second", "--at", "2020-01-01T00:59:59Z").err
    assert "did not exist" in tephra("explain", log, "job/second", "--at", "2020-01-01T01:00:00.000Z").err


def test_on_a_simulated_log_it_is_an_instant_and_a_refusal_gives_a_time_that_works(tmp_path):
    asyncio.run(record(log := tmp_path / "log.db", offset=400, simulated=True))

    refusal = tephra("explain", log, "job/second", "--at", "2020-01-01T01:00:00Z").err

    assert refusal.endswith("did not exist at 2020-01-01T01:00:00Z; it appears at 2020-01-01T01:00:00.400Z\n")
    assert tephra("explain", log, "job/second", "--at", refusal.split()[-1]).status == 0
