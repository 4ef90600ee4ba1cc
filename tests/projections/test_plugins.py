"""A projection that a plugin of another package owns."""

import json
import runpy
from pathlib import Path

import pytest

from tephra.adapters.logs import open_log
from tephra.daemon.config import extensions
from tephra.daemon.scheduler.hooks import Plugin, Projection
from tephra.events.encoding import read_entries
from tephra.events.errors import BadInput
from tephra.events.events import SNAPSHOT, WRITER, Announced, Entry
from tephra.projections.snapshot import restore, take_snapshot
from tests.support.cli import tephra
from tests.support.plugins import installed
from tests.support.world import World, config, gang, job, node

EXAMPLE = Path(__file__).resolve().parents[2] / "docs/example/tephra_example/last_failure.py"
LastFailure = runpy.run_path(str(EXAMPLE))["LastFailure"]


class Calls(Projection):
    """Keeps every call, so any difference in what it is shown, or in the order, changes its state."""

    def __init__(self):
        self.calls = []

    def see_object(self, old, new, now):
        if (old or new).name == "poison":
            raise ValueError("cannot stomach it")
        self.calls.append([(old or new).kind, (old or new).name, bool(old), bool(new), now])

    def see_task(self, old, new, now):
        self.calls.append(["task", (old or new).pod.name, old and old.state.name, new and new.state.name, now])

    def save(self):
        return json.dumps(self.calls).encode()

    def load(self, saved):
        self.calls = json.loads(saved)


class Recorder(Plugin):
    name = "recorder"
    projection = Calls


@pytest.fixture(autouse=True)
def _installed():
    with installed(LastFailure, Recorder):
        yield


def using(*names, **timing):
    return config("enqueue, allocate", ["gang", "predicates", *names], **timing)


def seen(cache, kind, name):
    return [tuple(call[2:4]) for call in cache.plugin_projections.of("recorder").calls if call[:2] == [kind, name]]


def test_a_plugin_decides_by_what_it_remembers_from_any_snapshot():
    world = World(using("last-failure"), node("a"), node("b"), gang("crash", pods=1, runtime="10s", exit_code=1))
    world.run("20s")
    world.delete("pod", "crash-0")
    world.settle()
    world.take_snapshot()
    world.add(gang("soon", pods=1), gang("later", pods=1, at="2h"))
    world.run("3h")

    assert (world.placed("soon"), world.placed("later")) == (["b"], ["a"])
    world.check_replay()


def test_it_sees_a_task_come_change_and_go():
    world = World(using("recorder"), node("a"), gang("g", pods=1, runtime="10s", delete_at="20s"))
    world.run("1m")

    states = seen(world.cache, "task", "g-0")
    assert (states[0], states[-1]) == ((None, "PENDING"), ("SUCCEEDED", None))
    assert [old for old, _ in states[1:]] == [new for _, new in states[:-1]]


def test_turned_on_later_it_starts_from_what_exists_and_turned_off_it_forgets():
    world = World(using(), node("a"), node("gone", cpu=0, delete_at="1s"), gang("g", pods=1))
    for _ in range(2):
        world.settle()
        assert not take_snapshot(world.cache).events[0].memory.projections
        world.add(using("recorder"))
        world.settle()
        assert seen(world.cache, "task", "g-0") == [(None, "RUNNING")]
        assert (seen(world.cache, "node", "a"), seen(world.cache, "node", "gone")) == ([(False, True)], [])
        world.add(using())


def test_its_state_is_the_same_from_every_snapshot():
    jobs = (job(f"job-{9 - n}", pods=3, cpu=2, at=f"{7 * n}s", runtime="20s") for n in range(8))
    changes = using("recorder", at="25s"), using("recorder", "last-failure", at="45s")
    world = World(using(), *changes, node("b"), node("a", delete_at="50s"), *jobs)
    for _ in range(8):
        world.run("10s")
        world.take_snapshot()
    world.finish()

    entries, expected = world.entries, world.cache.plugin_projections.save()
    starts = [at for at, entry in enumerate(entries) if entry.kind == SNAPSHOT]
    assert len(starts) == 8 and len(expected) == 2
    for start in starts:
        cache = restore(entries[start])
        for entry in entries[start + 1 :]:
            cache.apply(entry)
        assert cache.plugin_projections.save() == expected


def test_an_error_fails_the_plugin_and_not_the_fold_until_a_new_writer_starts_it_afresh():
    world = World(using("recorder"), node("a"), node("poison", at="1s", delete_at="2s"), gang("g", pods=1, at="3s"))
    world.settle()
    assert world.placed("g") == ["a"]

    for cache in (restore(take_snapshot(world.cache)), world.cache):
        with pytest.raises(RuntimeError, match=r"plugin recorder has failed: .*cannot stomach it"):
            cache.plugin_projections.of("recorder")
        cache.apply(Entry(WRITER, cache.now, [Announced(writer="next", epoch=cache.epoch, simulated=True)]))
        assert seen(cache, "node", "a") == [(False, True)]


async def test_an_anonymized_log_holds_none_of_its_state(tmp_path):
    world = World(using("recorder"), node("secret-node"), gang("g", pods=1), gang("h", pods=1, at="20s"))
    world.run("10s")
    world.take_snapshot()
    world.run("1m")
    await world.save(str(tmp_path / "run.db"))

    done = tephra("export", tmp_path / "run.db", tmp_path / "out.db", "--anonymize", "--from", "15s")
    assert done.status == 0, done.err
    async with open_log(str(tmp_path / "out.db"), "read") as log:
        entries = [entry async for entry in read_entries(log)]
    assert entries[0].events[0].memory.projections
    assert "secret" not in repr(entries)


def test_a_projection_of_the_wrong_type_is_refused_at_load():
    class Muddled(Plugin):
        name = "muddled"
        projection = Calls()

    with installed(Muddled), pytest.raises(BadInput, match="must be a subclass of Projection"):
        extensions.find_plugin("muddled")
