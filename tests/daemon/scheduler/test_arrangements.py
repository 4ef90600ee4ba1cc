"""On small random clusters a gang starts exactly when brute force finds an arrangement, in the fewest racks.

The brute force shares nothing with the scheduler. It tries each waiting pod on each node, in every order.
"""

import itertools
import os
import random
from collections import Counter
from typing import NamedTuple

import pytest

from tephra.daemon.scheduler.topology.arrangement import GAVE_UP
from tests.support.fit import HOSTNAME, ZONE
from tests.support.world import World, config, gang, group, manifest, node, pod, priority_class

SEEDS = int(os.environ.get("ARRANGEMENT_SEEDS", "120"))
TIERS = (["priority", "gang", "conformance"], ["predicates", "nodeorder", "network-topology-aware"])
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class Machine(NamedTuple):
    name: str
    cpu: int
    memory: int
    zone: str
    rack: str

    def domain(self, key):
        return self.zone if key == ZONE else self.name


class Role(NamedTuple):
    """A rule is a topology key and the role that it selects, or None for the whole gang."""

    name: str
    pods: int
    cpu: int
    memory: int
    zone: str | None
    port: bool
    near: tuple | None
    far: tuple | None
    spread: tuple | None
    least: int = 0
    """Its own minimum."""
    subgroups: int | None = None
    """If its pods are a sub-group that keeps to one rack, whether the job needs that (1) or not (0)."""


class Case(NamedTuple):
    machines: list
    roles: list
    need: int
    topology: str | None


def draw(seed):
    rng = random.Random(seed)
    machines = []
    for index in range(rng.randint(2, 5)):
        rack = rng.randrange(3)
        size = (rng.choice([4, 6, 8, 10]), rng.choice([4, 8, 12]))
        machines.append(Machine(f"n{index}", *size, f"z{rng.randrange(2)}", f"r{rack}"))
    names = "abc"[: rng.randint(1, 3)]

    def rule(chance, keys):
        return (rng.choice(keys), rng.choice([None, *names])) if rng.random() < chance else None

    roles = [
        Role(
            name,
            pods=rng.randint(1, 5 - len(names) + (name == "a")),
            cpu=rng.randint(1, 5),
            memory=rng.randint(1, 5),
            zone=rng.choice(["z0", "z1"]) if rng.random() < 0.1 else None,
            port=rng.random() < 0.15,
            near=rule(0.3, [ZONE, ZONE, HOSTNAME]),
            far=rule(0.2, [ZONE, HOSTNAME, HOSTNAME]),
            spread=rule(0.25, [ZONE, HOSTNAME]),
        )
        for name in names
    ]
    pods = sum(role.pods for role in roles)
    need = max(pods - rng.choice([0, 0, 0, 1, 2]), 1)
    if rng.random() < 0.25:
        roles = [role._replace(subgroups=rng.choice([None, 0, 1, 1])) for role in roles]
    elif rng.random() < 0.5:
        roles[-1] = roles[-1]._replace(least=min(roles[-1].pods, need))
    return Case(machines, roles, need, rng.choice([None, None, "hard", "soft"]))


def allows(machines, placed, role, machine):
    """Kubernetes' filters, for one more pod beside these pairs of a role and a machine."""

    def count(rule, beside):
        key, whom = rule
        return sum(whom in (None, r.name) and m.domain(key) == beside.domain(key) for r, m in placed)

    here = [role, *(r for r, m in placed if m == machine)]
    if sum(r.cpu for r in here) > machine.cpu or sum(r.memory for r in here) > machine.memory:
        return False
    if role.zone not in (None, machine.zone) or sum(r.port for r in here) > 1:
        return False
    if role.subgroups is not None and any(r is role and m.rack != machine.rack for r, m in placed):
        return False
    if role.far and count(role.far, machine):
        return False
    for other, there in placed:
        if (
            other.far
            and other.far[1] in (None, role.name)
            and there.domain(other.far[0]) == machine.domain(other.far[0])
        ):
            return False
    if role.near and not count(role.near, machine):
        first = role.near[1] in (None, role.name) and not any(count(role.near, each) for each in machines)
        if not first:
            return False
    if role.spread:
        fewest = min((count(role.spread, each) for each in machines if role.zone in (None, each.zone)), default=0)
        return count(role.spread, machine) + (role.spread[1] in (None, role.name)) - fewest <= 1
    return True


def fits(case, usable):
    seen = set()

    def is_served(role, placed):
        count = sum(r is role for r, _ in placed)
        return count >= role.least if role.subgroups is None else count in (role.pods, role.pods * role.subgroups)

    def extend(placed):
        if len(placed) >= case.need and all(is_served(role, placed) for role in case.roles):
            return True
        if (state := frozenset(Counter(placed).items())) in seen:
            return False
        seen.add(state)
        waiting = [role for role in case.roles if sum(r is role for r, _ in placed) < role.pods]
        options = itertools.product(waiting, usable)
        return any(extend([*placed, each]) for each in options if allows(case.machines, placed, *each))

    return extend([])


def fewest_racks(case):
    """None if the gang cannot start."""
    racks = sorted({machine.rack for machine in case.machines})
    sizes = {"hard": [1], "soft": range(1, len(racks) + 1), None: [len(racks)]}[case.topology]
    sets = (chosen for size in sizes for chosen in itertools.combinations(racks, size))
    return next((len(each) for each in sets if fits(case, [m for m in case.machines if m.rack in each])), None)


def cluster(case):
    for m in case.machines:
        yield node(m.name, cpu=m.cpu, memory=f"{m.memory}Gi", labels={ZONE: m.zone, "rack": m.rack})
    for rack in sorted({m.rack for m in case.machines}):
        members = [{"type": "Node", "selector": {"labelMatch": {"matchLabels": {"rack": rack}}}}]
        yield manifest("topology.volcano.sh/v1alpha1", "HyperNode", rack, spec={"tier": 1, "members": members})


def members(case, **options):
    def term(rule):
        labels = {"gang": "g"} | ({"role": rule[1]} if rule[1] else {})
        return {"topologyKey": rule[0], "labelSelector": {"matchLabels": labels}}

    topology = {"networkTopology": {"mode": case.topology, "highestTierAllowed": 1}} if case.topology else {}
    rack = {"networkTopology": {"mode": "hard", "highestTierAllowed": 1}}
    policies = [
        {"name": r.name, "subGroupSize": r.pods, "minSubGroups": r.subgroups, "matchLabelKeys": [r.name], **rack}
        for r in case.roles
        if r.subgroups is not None
    ]
    minimums = {role.name: role.least for role in case.roles if role.least}
    yield group("g", min_member=case.need, minTaskMember=minimums, subGroupPolicy=policies, **topology, **options)
    for role in case.roles:
        rules = (("podAffinity", role.near), ("podAntiAffinity", role.far))
        spec = {"affinity": {name: {REQUIRED: [term(rule)]} for name, rule in rules if rule}}
        if role.zone:
            spec["nodeSelector"] = {ZONE: role.zone}
        if role.spread:
            spread = term(role.spread) | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
            spec["topologySpreadConstraints"] = [spread]
        for index in range(role.pods):
            size = {"cpu": role.cpu, "memory": f"{role.memory}Gi"}
            labels = {"gang": "g", "role": role.name, "index": str(index), role.name: "0"}
            spec["annotations"] = {"volcano.sh/task-spec": role.name}
            made = pod(f"g-{role.name}{index}", group="g", labels=labels, **size, **spec, **options)
            made["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}] * role.port
            yield made


def test_a_gang_starts_exactly_when_an_arrangement_exists():
    outcomes = Counter()
    for seed in range(SEEDS):
        case = draw(seed)
        world = World(config("enqueue, allocate", *TIERS), *cluster(case), *members(case))
        world.settle()
        racks, placed = fewest_racks(case), world.placed("g")
        outcomes[racks is None] += 1
        assert (len(placed) >= case.need) == (racks is not None), (seed, case, world.why("g"))
        if racks is None:
            assert not placed, seed
            assert GAVE_UP not in world.why("g").detail, (seed, case)
        elif case.topology and case.need == sum(role.pods for role in case.roles):
            assert len({m.rack for m in case.machines if m.name in placed}) == racks, (seed, case, placed)
    assert min(outcomes[True], outcomes[False]) > SEEDS // 5


@pytest.mark.parametrize("way", ["eviction", "reservation"])
def test_room_is_made_exactly_when_an_arrangement_exists(way):
    """Each node is full with one pod of a lower priority."""
    actions = "enqueue, allocate, gangpreempt" if way == "eviction" else "enqueue, allocate"
    for seed in range(SEEDS // 3):
        case = draw(seed)
        running = [gang(f"low-{m.name}", pods=1, cpu=m.cpu, nodeSelector={HOSTNAME: m.name}) for m in case.machines]
        patience = {"reserve-after": "1s" if way == "reservation" else "never"}
        settings = config(actions, *TIERS, arguments={"allocate": patience})
        world = World(settings, priority_class("high", 9), *cluster(case), *running)
        world.settle()
        world.add(*members(case, priorityClassName="high"))
        world.run("1m")
        served = len(world.placed("g")) >= case.need if way == "eviction" else bool(world.job("g").state.reservation)
        assert served == (fewest_racks(case) is not None), (seed, case, world.why("g"))
        assert served or not world.issued("evict"), seed
