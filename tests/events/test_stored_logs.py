"""A log of each format, as it was stored, must open whole. Add fixtures; never regenerate one."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tephra.events.frames import FORMAT
from tephra.events.packing import pack, unpack
from tests.support.cli import tephra

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(params=range(1, FORMAT + 1), ids="format-{}".format)
def log(request, tmp_path):
    return shutil.copy(FIXTURES / f"format-{request.param}.db", tmp_path)


def stored_batches(log):
    with closing(sqlite3.connect(log)) as database:
        return [json.loads(body)["data"] for (body,) in database.execute("SELECT body FROM messages")]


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
