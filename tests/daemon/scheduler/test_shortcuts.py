"""Screens, signatures and kept tables make a session faster, and never different."""

import os
import random

import pytest

from tephra.daemon.chaos.scenarios import random_scenario
from tephra.daemon.scheduler import decide as deciding
from tephra.daemon.scheduler.framework import backlog, order
from tephra.daemon.scheduler.hooks import Plugin, Refusal
from tephra.daemon.scheduler.registry import PLUGINS
from tephra.projections.snapshot import restore, take_snapshot
from tests.support.world import World, config, job, node, plugin, priority_class, queue, task

SEEDS = range(int(os.environ.get("TEPHRA_PROPERTY_SEEDS", "8")))
GPU = "nvidia.com/gpu"


class Nosy(Plugin):
    """It reads names and labels in every hook, and declares nothing."""

    name = "nosy"

    def job_rank(self, job):
        return min((task.pod.labels.get("tier", "") for task in job.record.tasks.values()), default="")

    def vote(self, application):
        return True if application.job.key.startswith("default/j1") else None

    def refusals(self, task):
        nodes = self.session.capacity.everywhere()
        nodes[int(task.pod.name.split("-")[0][1:]) % 3 :: 3] = False
        return [Refusal(nodes, "not its third of the nodes")] if task.pod.labels.get("tier") == "b" else []

    def offers(self, preemptor, victims):
        return not self.protects(preemptor, victims)

    def protects(self, preemptor, victims):
        return victims[0].pod.name.startswith("j2") and not preemptor.task.pod.name.startswith("j3")


def outcome(decided, cache):
    """All of a decision but why jobs wait, which a session without shortcuts says afresh for every job."""
    job_state = {key: cache.jobs[key].state for key in cache.marked} | {
        job_state.job: job_state for job_state in decided.job_states
    }
    held = {key: (each.nomination, each.reservation) for key, each in job_state.items()}
    return decided.commands, {key: holds for key, holds in held.items() if any(holds)}


@pytest.fixture
def checked(monkeypatch):
    """Treats every backlog as a large one, and runs each session again in full on tables that are built anew."""
    monkeypatch.setattr(backlog, "FEW_SIGNATURES", 0)
    monkeypatch.setattr(order, "MOST_FAILURES", 10**6)
    monkeypatch.setitem(PLUGINS, Nosy.name, Nosy)
    run, sessions = deciding.run, []

    def run_twice(session, stopwatch):
        plain = deciding.open_session(restore(take_snapshot(session.cache)), session.now)
        plain.shortcuts = False
        expected, decided = run(plain), run(session, stopwatch)
        assert outcome(decided, session.cache) == outcome(expected, session.cache)
        sessions.append((len(session.jobs), len(plain.jobs)))
        return decided

    monkeypatch.setattr(deciding, "run", run_twice)
    return sessions


def crowded_cluster(seed, *, nosy):
    chance = random.Random(seed)
    shares = chance.choice(["proportion", "capacity", plugin("capacity", enableHierarchy=True)])
    first = ["priority", plugin("gang", enablePreemptable=chance.random() < 0.7), "conformance", *["nosy"] * nosy]
    second = [*["overcommit"] * chance.randint(0, 1), "drf", "predicates", shares, "nodeorder"]
    actions = ", ".join(["enqueue", "allocate", *chance.sample(["preempt", "reclaim", "backfill"], 3)])
    manifests = [
        config(actions, first, second, arguments={"allocate": {"reserve-after": chance.choice(["1m", "never"])}})
    ]
    manifests += (priority_class(name, value) for name, value in (("low", 1), ("mid", 10), ("high", 100)))
    for index in range(6):
        pool = "gpu" if index < 2 else "cpu"
        manifests.append(node(f"n{index}", cpu=8, memory="32Gi", gpus=4 * (pool == "gpu"), labels={"pool": pool}))
    for index in range(3):
        deserved = {"cpu": chance.randint(4, 24), "memory": f"{chance.randint(16, 96)}Gi", GPU: chance.randint(0, 4)}
        capability = {"cpu": chance.choice([12, 48])}
        manifests.append(queue(f"q{index}", weight=chance.randint(1, 3), deserved=deserved, capability=capability))
    for index in range(12):
        gpus, pods = chance.choice([0, 0, 0, 1, 2]), chance.randint(1, 4)
        size = {"cpu": chance.choice([1, 2, 3, 5]), "memory": f"{chance.choice([1, 4, 12])}Gi", "gpus": gpus}
        where = {"nodeSelector": {"pool": "gpu" if gpus else "cpu"}} if chance.random() < 0.6 else {}
        terms = {"queue": f"q{chance.randrange(3)}", "priority_class": chance.choice(["low", "mid", "high"])}
        times = {"at": chance.choice([0, 0, 20, 70]), "runtime": chance.choice([40, 150]), "stop_time": 5}
        minimum = chance.choice([pods, chance.randint(1, pods)])
        for twin in range(chance.choice([1, 1, 3])):
            workers = task("w", pods=pods, labels={"tier": chance.choice("ab")}, **size, **where)
            manifests.append(job(f"j{index}{twin}", tasks=[workers | {"minAvailable": minimum}], **terms, **times))
    return manifests


@pytest.mark.parametrize("nosy", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_crowded_cluster_is_scheduled_the_same_without_shortcuts(checked, seed, nosy):
    world = World(*crowded_cluster(seed, nosy=nosy))
    world.run("3m")
    assert world.issued("bind")
    assert sum(fast for fast, _ in checked) < sum(plain for _, plain in checked)


@pytest.mark.parametrize("seed", SEEDS)
def test_so_is_one_with_volumes_cards_and_topologies(checked, seed):
    World(random_scenario(seed)).run("5m")
    assert checked
