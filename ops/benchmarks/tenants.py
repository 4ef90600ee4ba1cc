"""What a plain pod costs beside a tenant whose objects are as costly as they can be, and in a cluster without one."""

import time
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

from msgspec.structs import replace

from tephra.daemon.config import DEFAULT_POLICY
from tephra.daemon.scheduler.decide import decide
from tephra.events.batch import PodGroup, Queue
from tephra.events.cluster import Node, PriorityClass
from tephra.events.commands import Bind
from tephra.events.events import Changed, Configured, Event
from tephra.events.objects import AnyObject
from tephra.events.pods import Pod, PodTerm, Shape, interned
from tephra.events.policy import PluginConfig
from tephra.events.selectors import HOSTNAME, ZONE, Requirement
from tephra.events.time import SECOND
from tephra.projections.cache import Cache
from tephra.projections.pod_limits import MOST_POD_TERMS

from .results import Result, Setting, progress

FIRST, STEADY = "CPU ms to take the tenant in", "CPU ms for a plain pod"
_PLAIN = Shape(scheduler="volcano", requests={"cpu": 1000, "memory": 1 << 30})
_NODES, _PLAIN_PODS = 200, 100
_POLICY = replace(
    DEFAULT_POLICY,
    actions=("enqueue", "allocate", "preempt", "reclaim", "backfill"),
    tiers=(
        tuple(PluginConfig(name=name) for name in ("priority", "gang", "conformance")),
        (
            *(PluginConfig(name=name) for name in ("drf", "predicates", "nodeorder")),
            PluginConfig(name="capacity", switches={"enableHierarchy": True}),
        ),
    ),
)


def _terms(name: str, count: int, weight: int) -> tuple[PodTerm, ...]:
    """All different, and each selects every pod of every namespace."""
    rules = (Requirement("app", "NotIn", (f"{name}-{index}",)) for index in range(count))
    return tuple(PodTerm(HOSTNAME, (rule,), namespace_selector=(), weight=weight) for rule in rules)


def _running(pods: int, terms: int, weight: int) -> Iterator[AnyObject]:
    for index in range(pods):
        name = f"running-{index}"
        shape = interned(Shape(scheduler="other", anti_affinity=_terms(name, terms, weight)))
        yield Pod(name=name, uid=name, namespace="tenant", shape=shape, node=f"node-{index % 10}", phase="Running")


def _job(name: str, shape: Shape, pods: int = 1, namespace: str = "tenant", urgent: bool = False) -> list[AnyObject]:
    group = PodGroup(name=name, uid=name, namespace=namespace, min_member=pods, priority_class="urgent" * urgent)
    names = (f"{name}-{index}" for index in range(pods))
    shape, labels = interned(shape), {"job": name}
    return [group, *(Pod(name=n, uid=n, namespace=namespace, group=name, shape=shape, labels=labels) for n in names)]


def _topology_keys(count: int) -> Iterable[AnyObject]:
    terms = tuple(PodTerm(f"example.com/key-{index}", ()) for index in range(count))
    return _job("keys", replace(_PLAIN, affinity=terms))


def _waiting(count: int) -> Iterator[AnyObject]:
    """Each is at the limit of terms, reads other labels than the rest, and follows a pod that never comes."""
    for index in range(count):
        rules = (Requirement(f"key-{index}-{at}", "In", ("x",)) for at in range(MOST_POD_TERMS))
        wanted, *shunned = (PodTerm(HOSTNAME, (rule,)) for rule in rules)
        yield from _job(f"waiting-{index}", replace(_PLAIN, affinity=(wanted,), anti_affinity=tuple(shunned)))


def _pinned(count: int) -> Iterator[AnyObject]:
    for index in range(count):
        yield from _job(f"pinned-{index}", replace(_PLAIN, node_selector={HOSTNAME: f"absent-{index}"}))


def _hopeless(pods: int) -> Iterator[AnyObject]:
    """Each node has room for one pod fewer than its part of the gang."""
    yield PriorityClass(name="urgent", uid="urgent", value=1000)
    cores = 64_000 // ((pods - 1) // _NODES + 1) + 1
    yield from _job("hopeless", replace(_PLAIN, requests={"cpu": cores}, priority=1000), pods, urgent=True)


def _chain(count: int) -> Iterator[AnyObject]:
    for parent, name in pairwise(["root", *(f"level-{index}" for index in range(count))]):
        yield Queue(name=name, uid=name, parent=parent)
    group, pod = _job("deep", _PLAIN)
    yield from (replace(group, queue=f"level-{count - 1}"), pod)


def tenants(setting: Setting) -> Result:
    """A plain pod's session beside each of several costly tenants, and without one."""
    size = setting.scaled
    cases: dict[str, Callable[[], Iterable[AnyObject]]] = {
        "alone": tuple,
        "soft terms": lambda: _running(10, size(5000), weight=1),
        "required terms": lambda: _running(10, size(5000), weight=0),
        "at the limits": lambda: _running(16, MOST_POD_TERMS, weight=1),
        "many pods": lambda: _running(size(1000), MOST_POD_TERMS, weight=1),
        "many waiting": lambda: _waiting(size(200)),
        "topology keys": lambda: _topology_keys(size(5000)),
        "pinned": lambda: _pinned(size(5000)),
        "hopeless gang": lambda: _hopeless(size(1000)),
        "queue chain": lambda: _chain(size(400)),
    }
    result = Result(f"{_NODES} nodes; each plain pod is a job of its own, and comes a second after the last")
    _Cluster().take(_job("warm-up", _PLAIN))
    for name, objects in cases.items():
        progress(f"tenants: {name}")
        cluster = _Cluster()
        first = cluster.take(list(objects()))
        plain = [_job(f"plain-{index}", _PLAIN, namespace="plain") for index in range(size(_PLAIN_PODS))]
        result.runs[name] = {FIRST: first, STEADY: sum(map(cluster.take, plain)) / len(plain)}
        if unbound := sum(f"plain-{index}-0" not in cluster.bound for index in range(len(plain))):
            result.faults.append(f"{name}: {unbound} plain pods were not bound")
        if name != "alone":
            result.compare(STEADY, name, "alone")
    return result


class _Cluster:
    def __init__(self) -> None:
        self._cache = Cache()
        self.bound: set[str] = set()
        room = {"cpu": 64_000, "memory": 256 << 30, "pods": 1_000_000}
        labels = ({HOSTNAME: f"node-{index}", ZONE: f"zone-{index % 3}"} for index in range(_NODES))
        nodes = (Node(name=each[HOSTNAME], uid=each[HOSTNAME], allocatable=room, labels=each) for each in labels)
        queues = (Queue(name="root", uid="root"), Queue(name="default", uid="default", parent="root"))
        self._fold([Configured(_POLICY), *map(Changed, (*nodes, *queues))])

    def _fold(self, events: Iterable[Event]) -> None:
        for event in events:
            self._cache.fold(event)
        self._cache.settle()

    def take(self, objects: list[AnyObject]) -> float:
        """The CPU milliseconds to fold these objects in, and to decide until no session is due within a second."""
        cache, started = self._cache, time.process_time()
        cache.now += SECOND
        self._fold(map(Changed, objects))
        while True:
            decided = decide(cache, cache.now)
            self._fold([decided])
            self.bound.update(command.uid for command in decided.commands if isinstance(command, Bind))
            if decided.wake is None or decided.wake >= cache.now + SECOND:
                return (time.process_time() - started) * 1000
            cache.now = max(cache.now, decided.wake)
