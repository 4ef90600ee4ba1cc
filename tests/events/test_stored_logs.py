"""A log of each format, as it was stored, must open whole. Add fixtures; never regenerate one."""

import asyncio
import json
import shutil
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from tephra.adapters.fake import FakeCluster, parse_scenario
from tephra.adapters.logs import open_log
from tephra.daemon.config import DEFAULT_POLICY
from tephra.daemon.journal import Journal
from tephra.daemon.loop import Loop
from tephra.events.frames import FORMAT
from tephra.events.packing import pack, unpack
from tests.support.cli import tephra
from tests.support.world import as_yaml, node, pod

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(params=[*(f"format-{number}" for number in range(1, FORMAT + 1)), "layout-2"])
def log(request, tmp_path):
    return shutil.copy(FIXTURES / f"{request.param}.db", tmp_path)


def stored_batches(log):
    """Read as the manual describes the file, with none of Tephra's code."""
    with closing(sqlite3.connect(log)) as database:
        rows = database.execute("SELECT * FROM messages").fetchall()
        if database.execute("PRAGMA user_version").fetchone() == (2,):
            for (block,) in database.execute("SELECT body FROM blocks"):
                rows += msgspec.msgpack.decode(zlib.decompress(block))
    return [json.loads(body)["data"] for _, _, body in rows]


def leaves(value, path=()):
    if not value or not isinstance(value, dict | list):
        return {(path, json.dumps(value))}
    children = value.items() if isinstance(value, dict) else enumerate(value)
    return {leaf for key, child in children for leaf in leaves(child, (*path, key))}


def test_it_verifies_to_its_last_event(log):
    verdict = tephra("verify", log, "--output", "json").json

    assert verdict["intact"]
    assert verdict["events"] == sum(len(batch["events"]) for batch in stored_batches(log))


def test_every_stored_field_is_still_read(log):
    """Readers ignore what they do not know, so a renamed field would otherwise vanish without an error."""
    for batch in stored_batches(log):
        read = json.loads(pack(unpack(json.dumps(batch))))
        assert leaves(batch) <= leaves(read)


def test_it_replays(log):
    replayed = tephra("replay", log, "--output", "json").json

    assert replayed["sessions"] > 0
    assert replayed["diverged"] == 0


def test_it_can_be_asked_about(log):
    answer = tephra("explain", log, "pod/default/web")

    assert (answer.status, answer.err) == (0, "")
    assert "rack" in answer.out


async def test_it_can_be_written_on(log):
    before = stored_batches(log)
    scenario = parse_scenario(as_yaml(node("a"), pod("short", replicas=150, every="1s", runtime="1s")), "new", None)
    async with open_log(log, "write") as opened:
        await Loop(FakeCluster(scenario.workload), Journal(opened), DEFAULT_POLICY).run()

    after = stored_batches(log)
    assert len(after) > len(before)
    assert all(batch in after for batch in before)
    assert (await asyncio.to_thread(tephra, "verify", log, "--output", "json")).json["intact"]
