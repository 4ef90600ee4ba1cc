"""Logs that have lost messages: to retention, which is healthy, or to damage."""

import asyncio

import pytest

from tephra.adapters.logs import open_log
from tephra.events.encoding import latest_snapshot
from tests.support.cli import tephra
from tests.support.world import World, job, node


@pytest.fixture
def world():
    """A job arrives each minute, and a snapshot follows the first two."""
    world = World(node("a"), job("first"), job("second", at="1m"), job("third", at="2m"))
    for time in ("30s", "90s"):
        world.run_to(time)
        world.take_snapshot()
    world.run_to("3m")
    return world


@pytest.fixture
def snapshots(world):
    latest = asyncio.run(latest_snapshot(world.log))
    return asyncio.run(latest_snapshot(world.log, latest)), latest


@pytest.fixture(params=["sqlite", "jetstream"])
def address(request, tmp_path):
    return request.getfixturevalue("nats_server").address() if request.param == "jetstream" else tmp_path / "run.db"


async def drop_before(address, position):
    async with open_log(address, "write") as log:
        await log.drop_before(position)


def test_a_log_that_begins_with_a_snapshot_is_intact(world, snapshots, address, tmp_path):
    asyncio.run(world.save(address))
    asyncio.run(drop_before(address, snapshots[0]))
    assert tephra("verify", address, "-o", "json").json["first"] == snapshots[0]
    assert tephra("export", address, tmp_path / "copy.db").status == 0
    assert tephra("verify", tmp_path / "copy.db").status == 0


def test_a_log_that_has_lost_its_beginning_otherwise_is_damaged(world, address, tmp_path):
    asyncio.run(world.save(address))
    asyncio.run(drop_before(address, 5))
    for command in (("verify", address), ("replay", address), ("export", address, tmp_path / "copy.db")):
        result = tephra(*command)
        assert result.status == 1
        assert "damaged at position 5: the log's beginning is gone" in result.err
    assert tephra("verify", address, "-o", "json").json["intact"] is False
    assert not list(tmp_path.glob("copy.db*"))
