"""Logs that have lost messages: to retention, which is healthy, or to damage."""

import asyncio

import pytest
from msgspec.structs import replace

from tephra.adapters.logs import open_log
from tephra.adapters.logs.stored import StoredLog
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


@pytest.fixture(params=[1, 4])
def overtaken(request, world, snapshots, address, monkeypatch):
    """A log that retention trims to its last snapshot just as a reader is to get an early message."""
    asyncio.run(world.save(address))
    read = StoredLog.read

    async def read_while_trimmed(log, start, follow=False):
        async for message in read(log, start, follow):
            if message.position == request.param and start == 1:
                await drop_before(address, snapshots[1])
                if request.param > 1:
                    yield message
                async for kept in read(log, message.position + 1, follow):
                    yield kept
                return
            yield message

    monkeypatch.setattr(StoredLog, "read", read_while_trimmed)
    return address


def test_a_replay_that_retention_overtakes_goes_on(overtaken):
    result = tephra("replay", overtaken, "-o", "json")
    assert (result.status, result.json["diverged"]) == (0, 0)
    assert result.json["sessions"] > 0
    assert result.err.startswith("warning: retention dropped ")


def test_events_that_retention_overtakes_go_on(overtaken):
    result = tephra("events", overtaken)
    assert result.status == 0
    assert "default/third-main-0 Running" in result.out


def test_a_check_that_retention_overtakes_begins_again(overtaken):
    assert tephra("verify", overtaken) == tephra("verify", overtaken)


@pytest.mark.parametrize("flags", [(), ("--anonymize",)])
def test_an_export_that_retention_overtakes_says_just_that(overtaken, tmp_path, flags):
    result = tephra("export", overtaken, tmp_path / "copy.db", *flags)
    assert result.status == 2
    assert result.err.startswith(f"{overtaken}: retention dropped positions ")
    assert not list(tmp_path.glob("copy.db*"))


@pytest.mark.parametrize("damaged", [1, 5])
@pytest.mark.parametrize("filters", [(), ("--object", "job/third")])
def test_events_since_a_snapshot_are_read_despite_older_damage(world, tmp_path, damaged, filters):
    sound, broken = tmp_path / "sound.db", tmp_path / "broken.db"
    asyncio.run(world.save(sound))
    world.log.messages[damaged - 1] = replace(world.log.messages[damaged - 1], body=b"garbled")
    asyncio.run(world.save(broken))

    found = tephra("events", broken, "--since", "100s", *filters)
    assert found == tephra("events", sound, "--since", "100s", *filters)
    assert "third-main-0 Running" in found.out
    too_early = tephra("events", broken, "--since", "0s", *filters)
    assert too_early.status == 1
    assert f"damaged at position {damaged}:" in too_early.err


def test_a_file_that_was_cut_short_is_damaged(demo_log):
    demo_log.write_bytes(demo_log.read_bytes()[:10_000])
    result = tephra("verify", demo_log, "-o", "json")
    assert (result.status, result.json["intact"], result.json["position"]) == (1, False, 1)
    assert "cut short" in result.err
    assert tephra("replay", demo_log).status == 1
