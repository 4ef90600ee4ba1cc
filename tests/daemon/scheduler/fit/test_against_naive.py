"""The indexes and rankings, through changes to the cluster and a session's trials, against plain loops over pods."""

import random
from collections import Counter

import numpy as np
import pytest

from tephra.daemon.scheduler.decide import open_session
from tephra.daemon.scheduler.framework.nodes import NodeChoice
from tephra.daemon.scheduler.framework.statement import Step
from tephra.events.cluster import Node
from tephra.events.events import Changed, Configured, Deleted
from tephra.events.pods import HostPort, Pod, PodClaim, PodTerm, Shape, Spread, interned
from tephra.events.policy import PluginConfig, Policy
from tephra.events.selectors import HOSTNAME, ZONE, Requirement, selects
from tephra.events.storage import PVC, Attachment, CSINode, Volume
from tephra.projections import residents
from tephra.projections.cache import Cache
from tephra.projections.snapshot import restore, take_snapshot
from tephra.projections.tasks import State

POLICY = Policy(tiers=(tuple(map(PluginConfig, ("predicates", "nodeorder", "binpack", "resource-strategy-fit"))),))
NAMESPACES = ("a", "b")
DISKS = [f"d{index}" for index in range(6)]
SELECTORS = (
    None,
    (),
    (Requirement("app", "In", ("web",)),),
    (Requirement("app", "In", ("web", "db")),),
    (Requirement("app", "In", ("db",)), Requirement("tier", "In", ("gold",))),
    (Requirement("app", "NotIn", ("web",)), Requirement("tier", "Exists")),
)


class Cluster:
    def __init__(self, seed, size):
        self.random = random.Random(seed)
        self.names = [f"n{index:02}" for index in range(size)]
        self.cache = Cache()
        self.cache.fold(Configured(POLICY))
        for name in self.names:
            self.put(self.node(name), self.csi_node(name))
        for disk in DISKS:
            self.put(self.volume(disk), *(self.claim(disk, namespace) for namespace in NAMESPACES))

    def put(self, *objects):
        for each in objects:
            self.cache.fold(Changed(each))

    def change(self):
        pick = self.random.choice
        name, disk = pick(self.names), pick(DISKS)
        match self.random.randrange(12):
            case 0:
                self.put(pick([self.node, self.csi_node])(name))
            case 1:
                self.put(pick([self.volume(disk), self.claim(disk, pick(NAMESPACES))]))
            case 2:
                self.put(Attachment(name=disk, uid=disk, driver="csi", node=name, volume=disk))
            case 3 | 4:
                if known := list(self.cache.of(pick([Pod, Pod, Pod, Node, Attachment])).values()):
                    gone = pick(known)
                    self.cache.fold(Deleted(kind=gone.kind, key=gone.key, uid=gone.uid))
            case _:
                self.put(self.pod(pick([name, ""])))
        self.cache.settle()

    def node(self, name):
        zone = self.random.choice([{}, {ZONE: "x"}, {ZONE: "y"}, {ZONE: "z"}])
        room = {"cpu": self.random.choice([3000, 7000]), "memory": 7 << 30, "pods": 9000}
        gpus = self.random.choice([{}, {"nvidia.com/gpu": 3000}])
        return Node(name=name, uid=name, labels={HOSTNAME: name, **zone}, allocatable=room | gpus)

    def csi_node(self, name):
        return CSINode(name=name, uid=name, limits={"csi": self.random.choice([None, 1, 2])})

    def volume(self, name):
        return Volume(name=name, uid=name, driver="csi", handle=self.random.choice(DISKS), phase="Bound")

    def claim(self, name, namespace):
        modes = ("ReadWriteOncePod",) if name == DISKS[0] else ()
        volume = self.random.choice(DISKS)
        return PVC(name=name, namespace=namespace, uid=name, volume=volume, bind_completed=True, access_modes=modes)

    def pod(self, node):
        pick, name = self.random.choice, f"p{self.random.randrange(40)}"

        def sometimes(make):
            return (make(),) if self.random.random() < 0.2 else ()

        def term():
            return PodTerm(pick([HOSTNAME, ZONE]), pick(SELECTORS), pick([(), NAMESPACES]), weight=pick([0, 0, 7]))

        shape = Shape(
            scheduler="volcano",
            requests={"cpu": pick([300, 1000]), **pick([{}, {"memory": 1 << 30}, {"nvidia.com/gpu": 1000}])},
            affinity=sometimes(term),
            anti_affinity=sometimes(term),
            spread=sometimes(lambda: Spread(pick([HOSTNAME, ZONE]), 1, pick(SELECTORS), pick([True, False]))),
            ports=sometimes(lambda: HostPort(80, ip=pick(["0.0.0.0", "10.0.0.1", "10.0.0.2"]))),
        )
        namespace = pick(NAMESPACES)
        return Pod(
            name=name,
            namespace=namespace,
            uid=namespace + name,
            group="g",
            shape=interned(shape),
            labels={"app": pick(["web", "db", "etl"]), **pick([{}, {"tier": "gold"}])},
            claims=tuple(map(PodClaim, self.random.sample(DISKS, pick([0, 0, 1, 2])))),
            node=node,
            terminating=bool(node) and self.random.random() < 0.1,
        )


class Naive:
    """`placed` is every pod that is on a node, with that node."""

    def __init__(self, cache, placed):
        self.cache, self.placed, self.nodes = cache, placed, list(cache.of(Node).values())

    def admits(self, pod, node):
        checks = (self.ports, self.affinity, self.anti_affinity, self.spread, self.slots, self.exclusive)
        return all(check(pod, node) for check in checks)

    def near(self, node, key):
        return [pod for pod, at in self.placed if key in node.labels and at.labels.get(key) == node.labels[key]]

    def ports(self, pod, node):
        held = [port.ip for other in self.near(node, HOSTNAME) for port in other.shape.ports]
        return not any(ip == port.ip or "0.0.0.0" in (ip, port.ip) for ip in held for port in pod.shape.ports)

    def affinity(self, pod, node):
        for term in required(pod.shape.affinity):
            key = term.topology_key
            anywhere = any(aims(term, pod, other) and key in at.labels for other, at in self.placed)
            first = not anywhere and aims(term, pod, pod) and key in node.labels
            if not (first or any(aims(term, pod, other) for other in self.near(node, key))):
                return False
        return True

    def anti_affinity(self, pod, node):
        return not any(
            term.topology_key == key and aims(term, owner, target)
            for key in (HOSTNAME, ZONE)
            for other in self.near(node, key)
            for owner, target in ((pod, other), (other, pod))
            for term in required(owner.shape.anti_affinity)
        )

    def spread(self, pod, node):
        for rule in (rule for rule in pod.shape.spread if rule.required):
            key = rule.topology_key
            if key not in node.labels:
                return False
            counts = Counter({each.labels[key]: 0 for each in self.nodes if key in each.labels})
            for other, at in self.placed:
                if key in at.labels and rule.selector and other.namespace == pod.namespace and not other.terminating:
                    counts[at.labels[key]] += selects(rule.selector, other.labels)
            if counts[node.labels[key]] + selects(rule.selector, pod.labels) - min(counts.values()) > rule.max_skew:
                return False
        return True

    def slots(self, pod, node):
        volumes, claims = self.cache.of(Volume), self.cache.of(PVC)

        def disks(user):
            return {volumes[claims[f"{user.namespace}/{claim.name}"].volume].handle for claim in user.claims}

        there = {volumes[each.volume].handle for each in self.cache.of(Attachment).values() if each.node == node.name}
        there = there.union(*map(disks, self.near(node, HOSTNAME)))
        limit = self.cache.of(CSINode)[node.name].limits["csi"]
        return limit is None or disks(pod) <= there or len(there | disks(pod)) <= limit

    def exclusive(self, pod, _):
        mine = PodClaim(DISKS[0])
        return mine not in pod.claims or not any(
            mine in p.claims for p, _ in self.placed if p.namespace == pod.namespace
        )


def required(terms):
    return [term for term in terms if not term.weight]


def aims(term, owner, target):
    return target.namespace in (term.namespaces or [owner.namespace]) and selects(term.selector, target.labels)


def check_filters(session, task):
    cache = session.cache
    present = Counter((t.pod.uid, t.node) for t in cache.tasks.values() if t.node)
    for moved, sign in session.moves:
        present[moved.pod.uid, moved.node] += sign
    nodes = cache.of(Node)
    naive = Naive(cache, [(cache.tasks[uid].pod, nodes[node]) for uid, node in +present if node in nodes])
    table, refusals = session.capacity.table, NodeChoice.of(session).filters(task)
    passing = [name for row, name in enumerate(table.names) if not any(each.nodes[row] for each in refusals)]
    assert passing == [node.name for node in table.nodes if naive.admits(task.pod, node)]


def best_by_adding_up(session, task):
    feasible = NodeChoice.of(session).feasible(task)
    if feasible is None:
        return None
    idle = feasible & session.capacity.fits(task.pod.shape, session.capacity.idle)
    rows = np.flatnonzero(idle if idle.any() else feasible)
    return rows[sum(score for _, score in NodeChoice.of(session).scores(task, rows)).argmax()], idle.any()


def place_all(cache, seed):
    """Place the pending pods, take some back, hide some that run; and return the choices."""
    chance, session, choices, statements = random.Random(seed), open_session(cache, 0), [], []
    for task in sorted(cache.tasks.values(), key=lambda task: task.pod.key):
        statements.append(session.begin())
        if task.state is State.BOUND and chance.random() < 0.1:
            session.statement.take(Step.HIDE, task)
        elif task.state is State.PENDING:
            check_filters(session, task)
            choices.append(choice := NodeChoice.of(session).choose(task))
            assert choice == best_by_adding_up(session, task)
            if choice:
                session.statement.place(Step.ALLOCATE if choice.now else Step.PIPELINE, task, choice.row)
            if chance.random() < 0.2:
                statements[-3:][0].discard()
                del statements[-3:]
    return choices


@pytest.mark.parametrize(("seed", "size"), [(1, 3), (2, 5), (3, 8), (4, 24)])
def test_filters_and_choices_equal_plain_loops_and_do_not_depend_on_history(seed, size, monkeypatch):
    monkeypatch.setattr(residents, "JOURNAL_LIMIT", 60)
    cluster, choices = Cluster(seed, size), []
    for turn in range(20):
        for _ in range(12):
            cluster.change()
        made = place_all(cluster.cache, turn)
        assert made == place_all(restore(take_snapshot(cluster.cache)), turn)
        choices += made
    assert None in choices
    assert any(choices)
