"""The rules of the minimum run time, of moves, and of stale gangs."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from ....events.annotations import MIN_RUNTIME
from ....events.batch import ROOT_QUEUE, Queue
from ....events.cluster import Node
from ....events.commands import STALE_GANG, Evict
from ....events.pods import Pod
from ....events.resources import add_up, excess
from ....events.time import SECOND, Millis, parse_duration
from .evictions import Eviction, EvictionRule
from .gangs import shortfall
from .model import Cluster, runs
from .nodes import SUITABILITY, objection, served_by_dra


def _min_runtime(cluster: Cluster, name: str) -> Millis:
    seen = set()
    while name not in seen and (queue := cluster.of(Queue).get(name)):
        with suppress(KeyError, ValueError):
            return parse_duration(queue.annotations[MIN_RUNTIME])
        seen.add(name)
        name = queue.parent or ROOT_QUEUE
    return 0


def minimum_run_time(eviction: Eviction) -> Iterator[str]:
    cluster, job = eviction.cluster, eviction.job
    if eviction.action == STALE_GANG or not shortfall(job.group, eviction.survivors):
        return
    starts = sorted(pod.scheduled for pod in job.members if pod.scheduled is not None)
    length = _min_runtime(cluster, job.queue)
    if length and starts and cluster.now < starts[: max(job.group.min_member, 1)][-1] + length:
        yield f"its job is within its minimum run time of {length // SECOND} s"


def staleness(eviction: Eviction) -> Iterator[str]:
    if eviction.action != STALE_GANG:
        return
    cluster, job = eviction.cluster, eviction.job
    after, whole_at = cluster.configuration.switches.stale_gang_after, eviction.history.whole_at.get(job.group.uid, 0)
    if after is None:
        yield "no gang is to be taken for stale"
    elif not shortfall(job.group, job.members):
        yield "its gang has its minimum"
    elif any(pod.phase == "Succeeded" for pod in job.pods):
        yield "its gang is finishing"
    elif cluster.now < whole_at + after:
        yield f"its gang was whole {(cluster.now - whole_at) // SECOND} s ago"


def right_to_move(eviction: Eviction) -> Iterator[str]:
    if eviction.action != "consolidate":
        return
    cluster, claimant, first_move = eviction.cluster, eviction.claimant, eviction.history.first_moves
    if claimant is None or (cluster.priority(eviction.job) > cluster.priority(claimant)):
        yield "no waiting job of at least its priority gains"
    for pod in eviction.pods:
        if pod.owner is None:
            yield f"nothing will make {pod.key} again"
        if pod.created > first_move.get(eviction.job.identity, pod.created):
            yield f"{pod.key} may itself be the result of a move"


def places(eviction: Eviction) -> Iterator[str]:
    """Each moved pod's place must suit it, and have room for all that is moved there once the victims are gone."""
    cluster = eviction.cluster
    moves = [command for command in eviction.commands if command.action == "consolidate"]
    if eviction.action != "consolidate" or eviction.may_be_deferred:
        return
    for command in (command for command in moves if cluster.of(Pod)[command.pod] in eviction.pods):
        node, pod = cluster.of(Node).get(command.to_node), cluster.of(Pod)[command.pod]
        if node is None:
            yield f"{pod.key} has no place"
        elif found := objection(cluster, replace(pod, node=""), node, SUITABILITY):
            yield f"{pod.key} cannot go to {node.name}: {found}"
        elif lacking := _lacking(eviction, moves, node).keys() & pod.shape.footprint.keys():
            yield f"{node.name} has too little {min(lacking)} for {pod.key}"


def _lacking(eviction: Eviction, moves: list[Evict], node: Node) -> dict[str, int]:
    cluster = eviction.cluster
    staying = (pod for pod in cluster.residents[node.name].values() if runs(pod) and pod not in eviction.victims)
    coming = (cluster.of(Pod)[command.pod] for command in moves if command.to_node == node.name)
    lacking = excess(add_up(pod.shape.footprint for pod in (*staying, *coming)), node.allocatable)
    return {name: amount for name, amount in lacking.items() if name not in served_by_dra(cluster)}


POLICY_RULES: tuple[EvictionRule, ...] = (minimum_run_time, staleness, right_to_move, places)
