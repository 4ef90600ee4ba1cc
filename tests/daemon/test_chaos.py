from collections import Counter
from contextlib import suppress

import pytest
from msgspec.structs import replace

from tephra.daemon.chaos import Fault, play_seed, random_scenario
from tephra.daemon.journal import Journal
from tephra.daemon.loop import Loop
from tephra.events.commands import Bind
from tephra.events.events import Changed
from tephra.events.log import Fenced
from tephra.projections import cache, inflight, tasks

SEEDS = 200


async def test_no_seed_breaks_a_promise_and_every_fault_fires():
    fired, commands = Counter(), Counter()
    for seed in range(SEEDS):
        result = await play_seed(seed)
        assert result.violations == [], f"python ops/chaos.py --first {seed} --seeds 1"
        fired.update(result.faults)
        commands.update(command["type"] for command in result.cluster.report({})["commands"])
    assert set(fired) == set(Fault)
    assert set(commands) == {"bind", "evict", "revert-volumes"}


@pytest.mark.parametrize("seed", [841, 5430, 5647], ids=["from another such gang", "from reclaim", "once members end"])
async def test_a_gang_that_was_cut_short_keeps_its_room(seed):
    result = await play_seed(seed)
    assert result.faults["refused-command"] > 1
    assert result.violations == []


@pytest.mark.parametrize("seed", [1818, 1925, 3222], ids=["vanished", "filled by a foreign pod", "cordoned"])
async def test_the_scheduler_is_not_blamed_when_a_refused_seat_is_taken_away(seed):
    result = await play_seed(seed)
    assert result.faults["refused-command"]
    assert result.violations == []


async def test_a_seed_reproduces():
    first, second = await play_seed(3), await play_seed(3)
    assert first.faults
    assert (first.faults, first.cluster.report({})) == (second.faults, second.cluster.report({}))


def no_fence(patch):
    commit = Journal.commit

    async def heedless(self):
        with suppress(Fenced):
            await commit(self)

    patch.setattr(Journal, "commit", heedless)


def no_assumed_bind(patch):
    """A bind is forgotten as soon as it is acknowledged, though the watch has not shown it yet."""
    answer = inflight.InFlight.answer

    def hasty(self, outcome, at):
        command = self.assumed(outcome.uid)
        if isinstance(command, Bind) and outcome.result == "done":
            self.forget(outcome.uid)
            return command
        return answer(self, outcome, at)

    patch.setattr(inflight.InFlight, "answer", hasty)


def no_assumed_cards(patch):
    def without_cards(*arguments):
        task = tasks.task_of(*arguments)
        return replace(task, annotations=None) if task.state is tasks.State.BINDING else task

    patch.setattr(cache, "task_of", without_cards)


def open_commands_are_not_resent(patch):
    inherit = Loop._inherit
    patch.setattr(Loop, "_inherit", lambda self: inherit(self)[:0])


def open_commands_are_forgotten(patch):
    inherit = Loop._inherit

    def forgetful(self):
        if left_open := inherit(self):
            self._answer(left_open, self.cache.now, "skipped")
        return []

    patch.setattr(Loop, "_inherit", forgetful)


def snapshots_lack_commands(patch):
    restore = inflight.InFlight.restore
    patch.setattr(inflight.InFlight, "restore", lambda self, issued: issued.answered or restore(self, issued))


def misread(patch, kind, **fields):
    """The cache takes every object of that kind to have these fields."""
    apply = cache.Cache.apply

    def altered(event):
        return Changed(replace(event.object, **fields)) if isinstance(event, Changed) else event

    def mistaken(self, entry):
        return apply(self, replace(entry, events=[*map(altered, entry.events)]) if entry.kind == kind else entry)

    patch.setattr(cache.Cache, "apply", mistaken)


def topologies_are_ignored(patch):
    misread(patch, "group", topology=None)


def subgroups_are_ignored(patch):
    misread(patch, "group", subgroups=())


NEEDS = {no_assumed_cards: "deviceshare", topologies_are_ignored: '"hard"', subgroups_are_ignored: "partitionPolicy"}


@pytest.mark.parametrize(
    ("plant", "symptom"),
    [
        (no_fence, "not in the log"),
        (no_assumed_bind, "is overbooked"),
        (no_assumed_cards, "card GPU-"),
        (open_commands_are_not_resent, "stays in flight"),
        (open_commands_are_forgotten, "members bound"),
        (snapshots_lack_commands, "diverges"),
        (topologies_are_ignored, "no HyperNode of tier 1"),
        (subgroups_are_ignored, "of 2 pods bound"),
    ],
)
async def test_a_planted_bug_is_caught(monkeypatch, plant, symptom):
    plant(monkeypatch)
    for seed in range(SEEDS):
        if NEEDS.get(plant, "") not in random_scenario(seed):
            continue
        if any(symptom in violation for violation in (await play_seed(seed)).violations):
            return
    pytest.fail(f"{SEEDS} seeds did not show it")
