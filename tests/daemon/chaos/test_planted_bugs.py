"""The referee must catch a bug of each kind.

No bug is planted inside the scheduler. Each hides something from it, alters what it decided or shows, or breaks the
loop around it, so that these tests hold however the scheduler is built.
"""

from contextlib import suppress
from functools import cache

import pytest
from msgspec.structs import replace

from tephra.adapters.fake import parse_scenario
from tephra.adapters.fake.requests import Requests
from tephra.adapters.logs import MemoryLog
from tephra.daemon.chaos import play_seed, random_scenario, run_chaos
from tephra.daemon.chaos.link import Link
from tephra.daemon.chaos.replica import Replica
from tephra.daemon.clock import SteadyClock
from tephra.daemon.config import DEFAULT_POLICY, read_policy
from tephra.daemon.journal import Journal
from tephra.daemon.loop import Loop
from tephra.daemon.scheduler.decide import decide
from tephra.daemon.service.retention import Retention
from tephra.events.annotations import CARD_REGISTER, COOLDOWN, PREEMPTABLE, ROLE
from tephra.events.backend import Listing
from tephra.events.batch import PodGroup, Queue
from tephra.events.cluster import Budget, Node, PriorityClass
from tephra.events.commands import Admit, Bind, BindVolumes, Evict
from tephra.events.events import Changed
from tephra.events.log import Fenced
from tephra.events.pods import Pod, interned
from tephra.events.quantity import UNIT
from tephra.events.resources import GPU
from tephra.events.status import GroupStatus, PodStatus, QueueStatus
from tephra.events.storage import Volume
from tephra.events.time import DAY
from tephra.projections.cache import Cache
from tests.support.world import as_yaml, config, gang, group, job, manifest, node, plugin, pod, priority_class, queue

SEEDS = 60

scenario_of = cache(random_scenario)


def misread(kind, mistake=None, **fields):
    """The scheduler takes every object of that kind to have these fields, or to be as `mistake` makes it."""

    def altered(event):
        if isinstance(event, Changed) and isinstance(event.object, kind):
            return Changed(mistake(event.object) if mistake else replace(event.object, **fields))
        return event

    def plant(patch):
        apply = Cache.apply
        patch.setattr(Cache, "apply", lambda self, e: apply(self, replace(e, events=[*map(altered, e.events)])))

    return plant


def misread_spec(**fields):
    return misread(Pod, lambda pod: replace(pod, shape=interned(replace(pod.shape, **fields))))


def misread_annotation(key):
    return misread(Pod, lambda pod: replace(pod, annotations={k: v for k, v in pod.annotations.items() if k != key}))


def tamper(change):
    """Each session's commands are changed before they are logged."""

    def tampered(known, *arguments, **options):
        decided = decide(known, *arguments, **options)
        return replace(decided, commands=tuple(change(list(decided.commands), known)))

    def plant(patch):
        init = Loop.__init__
        patch.setattr(Loop, "__init__", lambda *args, **options: init(*args, **options | {"decide": tampered}))

    return plant


def misreport(kind, change):
    """Each status of that kind is changed, or with None dropped, on its way to the cluster."""

    def plant(patch):
        publish = Link.publish

        def mistaken(self, statuses):
            publish(self, [*filter(None, (change(each) if isinstance(each, kind) else each for each in statuses))])

        patch.setattr(Link, "publish", mistaken)

    return plant


def without(kind):
    return tamper(lambda commands, known: [each for each in commands if not isinstance(each, kind)])


def without_last(kind):
    def change(commands, known):
        last = [each for each in commands if isinstance(each, kind)][1:][-1:]
        return [each for each in commands if each not in last]

    return tamper(change)


def evicts_also(name):
    """A session that evicts takes this pod too."""

    def change(commands, known):
        pod = known.of(Pod).get(f"default/{name}")
        evictions = [each for each in commands if isinstance(each, Evict) and pod and pod.node and not pod.terminating]
        return commands + [replace(each, pod=pod.key, uid=pod.uid, node=pod.node) for each in evictions[:1]]

    return tamper(change)


def binds_without_waiting(commands, known):
    return [Bind(uid=c.uid, pod=c.pod, node=c.node) if isinstance(c, BindVolumes) else c for c in commands]


def never_completes_a_gang(commands, known):
    started = {pod.group for pod in known.of(Pod).values() if pod.node}
    return [each for each in commands if not (isinstance(each, Bind) and known.of(Pod)[each.pod].group in started)]


def binds_land_elsewhere(patch):
    execute = Requests.execute
    patch.setattr(
        Requests, "execute", lambda self, c: execute(self, replace(c, node="rack0-n0") if isinstance(c, Bind) else c)
    )


def no_fence(patch):
    commit = Journal.commit

    async def heedless(self):
        with suppress(Fenced):
            await commit(self)

    patch.setattr(Journal, "commit", heedless)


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


def roomy(node):
    return replace(node, allocatable={name: 2 * amount for name, amount in node.allocatable.items()})


def large_cards(node):
    register = node.annotations.get(CARD_REGISTER, "").replace(",8000,", ",16000,")
    return replace(node, annotations={CARD_REGISTER: register} if register else {})


def believes_404(patch):
    patch.setattr(Link, "_lose_route", lambda self: self._news.append(Listing(PodGroup.kind, absent=True)))


def follows_the_clock(patch):
    init = SteadyClock.__init__
    patch.setattr(SteadyClock, "__init__", lambda self, read, elapsed: init(self, read, read))


def leaps_count_as_age(patch):
    patch.setattr(Retention, "_age_of", lambda self, cut: self._end.at - cut.at)


def cuts_history_anywhere(patch):
    drop = MemoryLog.drop_before
    patch.setattr(MemoryLog, "drop_before", lambda self, position: drop(self, position - 1))


IN_RANDOM_SCENARIOS = {
    "resources": (misread(Node, roomy), "the node is overbooked"),
    "selector": (misread_spec(node_selector={}), "node selector", '"nodeSelector"'),
    "node affinity": (misread_spec(required_nodes=None), "required node affinity", "nodeAffinity", "tolerations"),
    "taints": (misread(Node, taints=()), "does not tolerate", "tolerations"),
    "affinity": (misread_spec(affinity=()), "has no partner", "podAffinity"),
    "anti-affinity": (misread_spec(anti_affinity=()), "keeps it apart", "podAntiAffinity"),
    "ports": (misread_spec(ports=()), "has host port", "hostPort"),
    "volume's place": (misread(Volume, nodes=None), "cannot be mounted", "disk-of", "ephemeral"),
    "unbound claim": (tamper(binds_without_waiting), "is not bound", "ephemeral"),
    "cards": (misread(Node, large_cards), "card GPU-", '"volcano.sh/vgpu-memory": 5000'),
    "half a gang bound": (without_last(Bind), "is placed in part"),
    "refused bind not retried": (tamper(never_completes_a_gang), "is left with"),
    "wrong node": (binds_land_elsewhere, "lands on rack0-n0, but"),
    "sub-groups": (misread(PodGroup, subgroups=()), "sub-group", "partitionPolicy"),
    "topology": (misread(PodGroup, topology=None), "no HyperNode of tier 1", '"hard"'),
    "never admitted": (without(Admit), "have room to admit it"),
    "never bound": (without(Bind), "waits, though it fits"),
    "phase": (misreport(GroupStatus, lambda s: None if s.phase == "Running" else s), "though its minimum runs"),
    "false alarm": (misreport(GroupStatus, lambda s: replace(s, phase="Unknown") if s.running else s), "turns Unknown"),
    "queue status": (misreport(QueueStatus, lambda s: replace(s, allocated={})), "wrong amount"),
    "no fence": (no_fence, "not in the log"),
    "open commands not sent": (open_commands_are_not_resent, "stays in flight"),
    "open commands forgotten": (open_commands_are_forgotten, "is placed on"),
    "404 believed": (believes_404, "was deleted, and it was not"),
    "clock followed": (follows_the_clock, "the log's time moves by"),
    "history cut anywhere": (cuts_history_anywhere, "where there is no snapshot"),
    "not replayable": (tamper(lambda commands, known: commands[::-1]), "diverges"),
}
"""For each: how it is planted, what the referee must say, and words that a scenario needs in order to show it."""


@pytest.mark.parametrize("bug", IN_RANDOM_SCENARIOS)
async def test_random_scenarios_show_a_planted_bug(monkeypatch, bug):
    plant, symptom, *needs = IN_RANDOM_SCENARIOS[bug]
    plant(monkeypatch)
    for seed in range(SEEDS):
        if all(need in scenario_of(seed) for need in needs) and symptom in str((await play_seed(seed)).violations):
            return
    pytest.fail(f"{SEEDS} seeds did not show it")


def evicting(*protections, shares="capacity", **tephra):
    tiers = (["priority", plugin("gang", enablePreemptable=False), *protections], ["drf", "predicates", shares])
    return config("enqueue, allocate, preempt, reclaim", *tiers, tephra=tephra)


def crowded(*protections, pods=2, rank="", tephra=None, **victim):
    """Two jobs of a pod each fill a node, and a third comes that needs the room of one of them, or of both."""
    return [
        evicting(*protections, **tephra or {}),
        node("n", cpu=4),
        [priority_class("high", 10), priority_class("higher", 20)],
        [group(name, priorityClassName=rank) for name in ("a", "b")],
        [pod(name, group=name, cpu=2, labels={"app": "a"}, **victim) for name in ("a", "b")],
        job("late", cpu=2, pods=pods, priority_class="high", at="1m"),
    ]


def lending(first, second, shares="capacity"):
    """Queue a has filled a node with four pods, when a job of queue b wants half of it."""
    return [
        evicting(shares=shares),
        node("n", cpu=4),
        [queue("a", **first), queue("b", **second)],
        gang("old", pods=4, min_member=1, queue="a"),
        job("late", pods=2, queue="b", at="1m"),
    ]


def tree(**middle):
    return [
        config("enqueue, allocate", ["gang", "predicates", plugin("capacity", enableHierarchy=True)]),
        node("n"),
        [queue("team", **middle), queue("leaf", parent="team")],
        gang("wide", pods=4, min_member=1, queue="leaf"),
    ]


def cpu(amount):
    return {"cpu": amount}


def all_to_b(each):
    return replace(each, deserved=cpu(4 * UNIT if each.name == "b" else 1))


BUDGET = manifest(
    "policy/v1", "PodDisruptionBudget", "a", spec={"maxUnavailable": 1, "selector": {"matchLabels": {"app": "a"}}}
)
ROLES = [group("g", min_member=2, minTaskMember={"boss": 1}), node("n")] + [
    pod(name, group="g", cpu=size, annotations={ROLE: name}) for name, size in (("boss", 9), ("x", 1), ("y", 1))
]
WHOLE_GANG = [
    config("enqueue, allocate, gangpreempt", ["priority", "gang"], ["predicates"]),
    [node("n", cpu=4), priority_class("high", 10), gang("old", pods=4)],
    job("late", priority_class="high", at="1m"),
]
HALVES = {"deserved": cpu(2)}

IN_SMALL_SCENARIOS = {
    "capability": (misread(Queue, capability={}), "queue team is over its capability", tree(capability=cpu(2))),
    "closed queue": (
        misread(Queue, state="Open"),
        "queue leaf is Clos",
        [*tree()[:2], queue("leaf") | {"status": {"state": "Closed"}}, tree()[3]],
    ),
    "guarantee": (
        misread(Queue, guarantee={}),
        "other queues are guaranteed",
        lending({}, {"guarantee": {"resource": cpu(2)}}),
    ),
    "roles": (misread(PodGroup, min_roles={}), "in the role boss", ROLES),
    "half a gang evicted": (without_last(Evict), "evicted in part", WHOLE_GANG),
    "not preemptable": (
        misread_annotation(PREEMPTABLE),
        "not preemptable",
        crowded(annotations={PREEMPTABLE: "false"}),
    ),
    "cooldown": (misread_annotation(COOLDOWN), "cooldown", crowded("cdp", annotations={COOLDOWN: "1h"})),
    "critical": (
        misread_spec(priority_class=""),
        "is critical",
        crowded("conformance", priorityClassName="system-node-critical"),
    ),
    "budget": (misread(Budget, selector=None), "disruption budget", [crowded("pdb"), BUDGET]),
    "rate limit": (evicts_also("a"), "the limit is 1", crowded(pods=1, tephra={"max-evictions-per-minute": 1})),
    "priority": (
        misread(PriorityClass, lambda c: replace(c, value=-c.value)),
        "higher priority",
        crowded(rank="higher"),
    ),
    "not reclaimable": (misread(Queue, reclaimable=True), "not reclaimable", lending({"reclaimable": False}, HALVES)),
    "no borrower": (misread(Queue, all_to_b), "no more than it deserves", lending({"deserved": cpu(4)}, HALVES)),
    "no borrower by weight": (
        misread(Queue, lambda q: replace(q, weight=9 if q.name == "b" else 1)),
        "no more than it deserves",
        [
            lending({}, {}, "proportion")[:3],
            gang("old", pods=2, min_member=1, queue="a"),
            gang("new", pods=4, min_member=3, queue="b", at="1m"),
        ],
    ),
    "no claim": (misread(Queue, all_to_b), "reclaims beyond", lending(HALVES, {"deserved": {GPU: 1}})),
    "needless eviction": (evicts_also("a"), "needless", crowded(pods=1)),
    "eviction in vain": (without_last(Evict), "in vain", crowded()),
    "a node overlooked": (
        misread(Node, lambda n: replace(n, cordoned=n.name == "b")),
        "though it fits",
        [node("a"), node("b"), gang("g", pods=2, cpu=8)],
    ),
    "no condition": (misreport(PodStatus, lambda s: None), "has no condition", tree(capability=cpu(2))),
    "buys nodes": (
        misreport(PodStatus, lambda s: replace(s, reason="Unschedulable")),
        "buys a node",
        tree(capability=cpu(2)),
    ),
}
"""These need a rarer state than a few random scenarios are sure to reach."""


async def violations(manifests, seed):
    scenario = parse_scenario(as_yaml(manifests), "test", lambda *source: read_policy(*source).policy)
    return (await run_chaos(scenario.workload, scenario.policy or DEFAULT_POLICY, seed)).violations


@pytest.mark.parametrize("bug", IN_SMALL_SCENARIOS)
async def test_a_small_scenario_passes_until_a_bug_is_planted(monkeypatch, bug):
    plant, symptom, manifests = IN_SMALL_SCENARIOS[bug]
    assert await violations(manifests, 0) == []
    plant(monkeypatch)
    for seed in range(10):
        if symptom in str(found := await violations(manifests, seed)):
            return
    pytest.fail(f"no seed showed it; the last found {found}")


async def test_a_leap_of_the_clock_that_counts_as_age_is_caught(monkeypatch):
    """Only a replica that starts while the clock is far ahead makes the log's time leap, so here every one does."""
    live = Replica._live

    def live_a_year_later(self, *arguments):
        self._stage.step_clock(365 * DAY)
        return live(self, *arguments)

    monkeypatch.setattr(Replica, "_live", live_a_year_later)
    stream = [node("a"), [job(f"j{index}", pods=3, runtime="20s", at=f"{10 * index}s") for index in range(8)]]
    assert await violations(stream, 0) == []
    leaps_count_as_age(monkeypatch)
    for seed in range(10):
        if "younger than its limit" in str(await violations(stream, seed)):
            return
    pytest.fail("no seed showed it")


@pytest.mark.parametrize("seed", range(15))
async def test_a_gang_whose_bind_was_refused_keeps_its_room_from_other_gangs(seed):
    stream = [job(f"j{index}", pods=3, cpu=2, runtime="20s", at=f"{index}s") for index in range(4)]
    assert await violations([node("a", cpu=4), node("b", cpu=4), stream], seed) == []
