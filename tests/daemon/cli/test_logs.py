"""`replay`, `verify` and `events`."""

import asyncio
import json

import pytest
from msgspec.structs import replace

from tephra.adapters.logs import open_log
from tephra.events.commands import Bind
from tephra.events.encoding import Encoder, Head
from tephra.events.events import SESSION
from tests.support.cli import spawn, tephra
from tests.support.world import World, claim, job, node, storage_class


@pytest.fixture
def world():
    cluster = (node("a", cpu=2), node("b", cpu=2, at="1m"), storage_class("disk"), claim("data", storage_class="disk"))
    world = World(*cluster, job("first", cpu=2, claims=["data"]), job("second", cpu=2, at="10s"))
    world.run("30s")
    world.take_snapshot()
    world.run_to("2m")
    return world


@pytest.fixture
def save(world, tmp_path):
    def save_log():
        asyncio.run(world.save(tmp_path / "run.db"))
        return tmp_path / "run.db"

    return save_log


def rewrite_last_bind(world, **changes):
    """Forge a log with a sound chain, whose last bind is to another node."""
    entries = world.entries
    index = max(i for i, e in enumerate(entries) if e.kind == SESSION and Bind in map(type, e.events[0].commands))
    [decided] = entries[index].events
    commands = tuple(replace(each, node="a") if isinstance(each, Bind) else each for each in decided.commands)
    entries[index] = replace(entries[index], events=[replace(decided, commands=commands, **changes)])
    world.log.messages = Encoder(Head()).encode(entries)
    return entries[index].position


def events(log, *filters):
    result = tephra("events", log, *filters, "--output", "json")
    assert (result.status, result.err) == (0, "")
    return [json.loads(line) for line in result.out.splitlines()]


def commands_in(found):
    return [command["type"] for event in found for command in event.get("commands", ())]


def test_a_sound_log_replays_and_verifies(world, save):
    log = save()
    sessions = sum(entry.kind == SESSION for entry in world.entries)
    recorded = len([event for event in events(log) if event["kind"] != "snapshot"])
    assert tephra("replay", log, "-o", "json").json == {"events": recorded, "sessions": sessions, "diverged": 0}
    verified = tephra("verify", log, "-o", "json").json
    assert (verified["intact"], verified["last"]) == (True, len(world.log.messages))
    assert verified["hash"] in tephra("verify", log).out


def test_a_divergence_shows_recorded_against_recomputed(world, save):
    position = rewrite_last_bind(world)
    result = tephra("replay", save())
    assert result.status == 1
    heading, recorded, recomputed, *_ = result.out.splitlines()
    assert heading == f"The session at position {position} (2026-01-01T00:01:00Z) diverged:"
    assert recorded.startswith("  recorded ") and '"node":"a"' in recorded
    assert recomputed.startswith("  recomputed ") and '"node":"b"' in recomputed


def test_another_engines_decision_is_no_divergence(world, save):
    rewrite_last_bind(world, engine="older")
    log = save()
    result = tephra("replay", log, "--output", "json")
    assert (result.status, result.json["diverged"], result.json["otherEngine"]) == (0, 0, 1)
    assert "was decided by engine older" in tephra("replay", log).out


@pytest.mark.parametrize("command", ["replay", "verify", "events"])
def test_damage_is_named_and_never_crossed(world, save, command):
    messages = world.log.messages
    index = next(index for index, message in enumerate(messages) if b"second-main-0" in message.body)
    messages[index] = replace(messages[index], body=messages[index].body.replace(b"second", b"secant"))
    log = save()
    result = tephra(command, log)
    assert result.status == 1
    assert result.err.startswith(f"{log}: the log is damaged at position {index + 1}: ")
    assert "secant" not in result.out


@pytest.mark.parametrize("command", ["replay", "verify", "events"])
def test_what_is_no_log_is_bad_input_and_is_left_alone(write, tmp_path, command):
    for name in ("missing.db", write("notes.txt", "not a database")):
        result = tephra(command, name)
        assert (result.status, result.err.count("\n")) == (2, 1)
        assert result.err.startswith(f"{name}: ")
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_events_by_object(save):
    log = save()
    of_job = events(log, "--object", "job/default/second")
    assert commands_in(of_job) == ["admit", "bind"]
    assert [event["type"] for event in of_job if event["event"] == "answered"] == ["admit", "bind"]
    assert "first" not in json.dumps(of_job)
    assert commands_in(events(log, "--object", "pod/first-*")) == ["bind-volumes", "bind"]
    assert commands_in(events(log, "--object", "claim/default/data")) == ["bind-volumes"]
    assert commands_in(events(log, "--object", "node/b")) == ["bind"]


def test_events_by_kind_and_time(save):
    log = save()

    def nodes(*filters):
        return [event["object"]["name"] for event in events(log, "--kind", "node", *filters) if "object" in event]

    assert nodes() == ["a", "b"]
    assert nodes("--until", "59s") == nodes("--until", "2026-01-01T00:00:30Z") == ["a"]
    assert nodes("--since", "1m") == nodes("--since", "-30s") == ["b"]
    assert {event["kind"] for event in events(log, "--kind", "claim,session")} == {"claim", "session"}


@pytest.mark.parametrize(
    ("flag", "value", "error"),
    [
        ("--kind", "sesion", "did you mean session?"),
        ("--object", "nod/a", "did you mean node?"),
        ("--since", "x", "-2h"),
    ],
)
def test_a_bad_filter_says_what_would_do(demo_log, flag, value, error):
    result = tephra("events", demo_log, flag, value)
    assert result.status == 2
    assert error in result.err


async def test_following_shows_what_is_appended_later(world, tmp_path):
    first, *rest = world.log.messages
    async with open_log(tmp_path / "live.db", "create") as log:
        await log.append([first])
        with spawn("events", tmp_path / "live.db", "--follow", "--until", "30s") as process:
            assert "took over" in process.stdout.readline()
            await log.append(rest)
            assert "default/first-main-0 Running on a" in process.communicate(timeout=30)[0]


def test_a_log_on_nats_serves_as_well_as_a_file(nats_server, write):
    address = f"{nats_server.url}/test"
    assert tephra("simulate", write("s.yaml", node("a"), job("train")), "--log", address).status == 0
    assert tephra("replay", address, "-o", "json").json["sessions"] > 0
    with_password = address.replace("://", "://me:hunter2@") + "-absent"
    result = tephra("verify", with_password)
    assert result.status == 2
    assert "hunter2" not in result.err


def test_nats_options_come_from_the_environment_too(nats_server, monkeypatch):
    monkeypatch.setenv("TEPHRA_NATS_CREDENTIALS", "absent.creds")
    assert tephra("verify", f"{nats_server.url}/test") == (2, "", "absent.creds: no such file\n")
