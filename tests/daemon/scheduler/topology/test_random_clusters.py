"""Seeded clusters where jobs of every shape come, evict, reserve and end."""

import random
from collections import defaultdict

import numpy as np
import pytest

from tephra.daemon.scheduler.topology.domains import Domains
from tests.support.network import hypernode, racks, topology_config, training, within
from tests.support.world import World, priority_class

SEEDS = range(6)
SPINE_OF = {"a": "left", "b": "left", "c": "right", "d": "right"}
DOMAIN_AT = {1: lambda node: node[0], 2: lambda node: SPINE_OF[node[0]]}


def scenario(seed, actions):
    choose = random.Random(seed).choice
    manifests = [
        topology_config(actions, arguments={"allocate": {"reserve-after": "30s"}}),
        racks(**{rack: choose((1, 2, 3, 4)) for rack in SPINE_OF}),
        hypernode("left", 2, children="ab"),
        hypernode("right", 2, children="cd"),
        [priority_class(name, value) for value, name in enumerate(("low", "high"))],
    ]
    for index in range(8):
        size, count = choose((1, 2)), choose((1, 2, 3))
        partitions = choose((None, (size, choose((1, count)), choose((None, within(1), within(1, "soft"))))))
        job = training(
            f"job{index}",
            size * count,
            choose((None, within(1), within(2), within(1, "soft"))),
            partitions=partitions,
            least=None if partitions else choose((1, size * count)),
            priority_class=choose(("low", "high")),
            at=f"{index * 10}s",
        )
        runtime = {"sim.tephra/runtime": choose(("40s", "100s"))}
        job["spec"]["tasks"][0]["template"]["metadata"]["annotations"] |= runtime
        manifests.append(job)
    return manifests


def check_together(nodes, topology):
    if topology and topology.hard:
        assert len(set(map(DOMAIN_AT[topology.highest_tier], nodes))) <= 1, nodes


@pytest.mark.parametrize("seed", SEEDS)
def test_limits_hold_and_partitions_stay_whole_whatever_happens(seed):
    world = World(scenario(seed, "enqueue, allocate, gangpreempt"))
    for step in range(40):
        world.settle()
        if step == 10:
            world.take_snapshot()
        for job in (job for job in world.cache.jobs.values() if job.group):
            placed = [task.pod for task in job.tasks.values() if task.pod.node and not task.pod.terminating]
            check_together([pod.node for pod in placed if not pod.finished], job.group.topology)
            for policy in job.group.subgroups:
                partitions = defaultdict(list)
                for pod in placed:
                    partitions[pod.labels["volcano.sh/partition-id"]].append(pod.node)
                for nodes in partitions.values():
                    assert len(nodes) == policy.size
                    check_together(nodes, policy.topology)
    assert world.issued("bind")
    world.check_replay()


@pytest.mark.parametrize("seed", SEEDS)
def test_ruling_domains_out_by_bounds_changes_no_placement(seed, monkeypatch):
    def binds():
        world = World(scenario(seed, "enqueue, allocate"))
        world.run("200s")
        return [(command.pod, command.node) for command in world.issued("bind")]

    bounded = binds()
    monkeypatch.setattr(Domains, "_most_that_fit", lambda self, _: np.full(len(self._tree.names), 1e9))
    assert binds() == bounded
