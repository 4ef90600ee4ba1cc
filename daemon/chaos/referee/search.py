"""Whether a job's waiting pods can be placed, found by trying every arrangement."""

from collections.abc import Callable, Iterator, Sequence
from itertools import permutations
from typing import TypeAlias

import msgspec
from msgspec.structs import replace

from ....events.annotations import CARD_REGISTER, COOLDOWN, EXPECTED_RUNTIME, PREEMPTABLE, TASK_PRIORITY
from ....events.cluster import Node
from ....events.pods import Pod
from ....events.storage import CSIDriver, CSINode, StorageClass, Volume
from .cards import card_choices
from .gangs import broken_topology, incomplete
from .model import Cluster, Job
from .nodes import SUITABILITY, claims_of, objection, resources, served_by_dra
from .queues import Allowance

DeviceChoices: TypeAlias = Callable[[Cluster, Pod, Node], Iterator[Pod]]
DEVICES: tuple[DeviceChoices, ...] = (card_choices,)
"""For each kind of device, the ways to give a pod some on a node. The node rules then judge each way."""

_Rank: TypeAlias = tuple[str, ...]
"""Pods of one rank are placed one after another."""

_MOST_STEPS = 400
_MOST_ORDERS = 6

_MODELLED_POD = {
    *("kind", "name", "uid", "namespace", "created", "shape", "labels", "annotations", "group", "role", "owner"),
    "claims",
}
_MODELLED_SHAPE = {
    *("scheduler", "requests", "implied", "limits", "priority", "priority_class", "may_preempt", "deadline", "images"),
    *("node_selector", "required_nodes", "preferred_nodes", "tolerations", "affinity", "anti_affinity", "ports"),
    "cards",
}
_MODELLED_ANNOTATIONS = {PREEMPTABLE, TASK_PRIORITY, COOLDOWN, EXPECTED_RUNTIME}


class TooHard(Exception):
    """The search ran out of steps, so nothing is known."""


def is_modelled(cluster: Cluster, pod: Pod) -> bool:
    """Whether the node rules cover all that a waiting pod asks for, so that a node which passes them will do."""
    if any(node.annotations.keys() - {CARD_REGISTER} for node in cluster.of(Node).values()):
        return False
    if pod.shape.requests.keys() & served_by_dra(cluster):
        return False
    fields = msgspec.to_builtins(pod)
    if fields.keys() - _MODELLED_POD or fields.get("shape", {}).keys() - _MODELLED_SHAPE:
        return False
    if pod.annotations.keys() - _MODELLED_ANNOTATIONS or (
        pod.claims and any((cluster.of(CSINode), cluster.of(CSIDriver)))
    ):
        return False
    for claim in filter(None, claims_of(cluster, pod).values()):
        if volume := cluster.of(Volume).get(claim.volume):
            if volume.labels or not claim.bound:
                return False
        elif kind := cluster.of(StorageClass).get(claim.storage_class):
            provisions = not (kind.provisioner.endswith("/no-provisioner") or kind.allowed_topologies)
            if not (provisions and claim.owner and claim.owner.uid == pod.uid):
                return False
    return True


def arrangement(cluster: Cluster, job: Job, allowed: Allowance, every_pod: bool = False) -> list[Pod] | None:
    """At least one waiting pod of the job, placed so that the job is whole, or None. Raises `TooHard`."""
    # A follower needs its partner placed first, and one that its own affinity selects may go anywhere only if it leads.
    ranks = sorted({_rank(pod) for pod in job.waiting})
    for tried, order in enumerate(permutations(ranks)):
        if tried == _MOST_ORDERS:
            raise TooHard
        # The rest of the leader's rank may need to follow the other ranks into another domain.
        for later in (order, (*order[1:], order[0])) if order[1:] and order[0] else (order,):
            if found := _Search(cluster, job, allowed, every_pod, order, later).extend([], job.waiting):
                return found
    return None


def _rank(pod: Pod) -> _Rank:
    return (pod.role, pod.shape.key) if pod.shape.affinity else ()


class _Search:
    def __init__(
        self,
        cluster: Cluster,
        job: Job,
        allowed: Allowance,
        every_pod: bool,
        order: Sequence[_Rank],
        later: Sequence[_Rank],
    ) -> None:
        self._cluster = cluster
        self._job = job
        self._allowed = allowed
        self._every_pod = every_pod
        self._order = order
        self._later = later
        """The order once the first pod is placed."""
        self._steps = 0
        self._candidates: dict[str, list[Node]] = {}

    def extend(self, placed: list[Pod], left: list[Pod]) -> list[Pod] | None:
        cluster, job = self._cluster, self._job
        members = job.members
        if placed and not (self._every_pod and left) and not incomplete(job.group, members, placed):
            return placed
        possible = [pod for pod in left if self._nodes_for(pod)]
        if not possible or incomplete(job.group, members + possible, placed) or (self._every_pod and possible != left):
            return None
        order = self._later if placed else self._order
        pod = min(possible, key=lambda each: (order.index(_rank(each)), each.name))
        rest = [each for each in possible if each is not pod]
        for choice in self._choices(pod, placed) if self._allowed([*placed, pod]) else ():
            # On its node a pod also counts under that node's model, and for the memory of its cards.
            if not self._allowed([*placed, choice]):
                continue
            self._steps += 1
            if self._steps > _MOST_STEPS:
                raise TooHard
            with cluster.supposing([choice]):
                together = not broken_topology(cluster, job.group, job.running)
                if together and (found := self.extend([*placed, choice], rest)):
                    return found
        # If this pod is left out, so are those like it: taking one of them instead would be the same again.
        return None if self._every_pod else self.extend(placed, [each for each in rest if not self._alike(each, pod)])

    def _choices(self, pod: Pod, placed: list[Pod]) -> Iterator[Pod]:
        # Like pods take nodes in order of name, so that no arrangement is tried twice.
        ordered = placed if self._later == self._order else placed[1:]
        first = max((each.node for each in ordered if self._alike(each, pod)), default="")
        for node in self._nodes_for(pod):
            if node.name >= first:
                equipped = [pod]
                for choices in DEVICES:
                    equipped = [choice for each in equipped for choice in choices(self._cluster, each, node)]
                yield from [
                    replace(each, node=node.name) for each in equipped if not objection(self._cluster, each, node)
                ]

    def _nodes_for(self, pod: Pod) -> list[Node]:
        if pod.shape.key not in self._candidates:
            nodes = (node for _, node in sorted(self._cluster.of(Node).items()))
            rules = (resources, *SUITABILITY)
            self._candidates[pod.shape.key] = [n for n in nodes if not objection(self._cluster, pod, n, rules)]
        return self._candidates[pod.shape.key]

    def _alike(self, first: Pod, second: Pod) -> bool:
        if first.shape is not second.shape or first.role != second.role or first.claims or second.claims:
            return False
        return not self._job.group.subgroups or first.labels == second.labels
