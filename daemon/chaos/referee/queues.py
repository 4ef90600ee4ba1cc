"""What a queue may have, and what it deserves.

Where an amount rests on a division that the scheduler is free to refine, the model gives a bound on it, so that an
objection holds however the division is made.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TypeAlias

from ....events.annotations import BUDGET, CARDS_ASSIGNED
from ....events.batch import ROOT_QUEUE, Queue
from ....events.cards import VGPU_MEMORY, parse_slices
from ....events.cluster import Node
from ....events.devices import DeviceClass
from ....events.pods import Pod
from ....events.quantity import UNIT, format_amount
from ....events.resources import (
    CPU,
    MEMORY,
    PODS,
    Amounts,
    Resources,
    accumulate,
    add_up,
    excess,
    highest,
    lowest,
    plus,
)
from .model import Cluster, Job, requests_of

_ABSURD = 10
"""A guarantee of more than this many times what there is to divide is ignored."""


class Queues:
    """The queues' accounts at one moment."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.configuration = cluster.configuration
        built_in = (ROOT_QUEUE, cluster.configuration.policy.flags.default_queue)
        self.specs = {name: Queue(name=name, uid="") for name in built_in} | dict(cluster.of(Queue))
        self.jobs = cluster.jobs()
        self.total = add_up(self.by_model(node.allocatable, node) for node in cluster.of(Node).values())
        self.knows_shares = cluster.configuration.modelled and not cluster.of(DeviceClass)
        """False if queues may be charged for something that the model does not count."""
        self.excused: Collection[str] = ()
        """Jobs that had pods evicted or were bound in part, and so may come back to room that others have left."""
        self.vacated: Amounts = {}
        """What victims have just left. Pods that take no more than that leave the guarantees as much as before."""
        self.running: Resources = {}
        self.allocated: defaultdict[str, Resources] = defaultdict(dict)
        """By queue, with those beneath it if the tree is in force."""
        for job in self.jobs:
            if running := job.running:
                self.charge(job, self.charges_of(running))

    def by_model(self, amounts: Amounts, node: Node | None) -> Resources:
        """The amounts, and once more under the node's model those that the policy counts so."""
        counted = dict(amounts)
        for resource, label in self.configuration.switches.resource_flavors.items():
            if node and resource in amounts and node.labels.get(label):
                counted[f"{resource}.{node.labels[label]}"] = amounts[resource]
        return counted

    def charges_of(self, pods: Iterable[Pod]) -> Resources:
        """What the pods count for in their queues, with the models and the card memory of those that have nodes."""
        total: Resources = {}
        for pod in pods:
            charge = self.by_model(pod.shape.requests, self.cluster.of(Node).get(pod.node))
            with suppress(ValueError):
                if slices := parse_slices(pod.annotations.get(CARDS_ASSIGNED, "")):
                    charge[VGPU_MEMORY] = sum(each.memory for each in slices) * UNIT
            accumulate(total, charge)
        return total

    def charge(
        self,
        job: Job,
        amounts: Amounts,
    ) -> None:
        accumulate(self.running, amounts)
        for queue in self.lineage(job.queue):
            accumulate(self.allocated[queue.name], amounts)

    def lineage(self, name: str) -> list[Queue]:
        """The queue and then its ancestors, as far as they exist."""
        found: dict[str, Queue] = {}
        while name in self.specs and name not in found:
            found[name] = self.specs[name]
            name = self._parent(found[name])
        return list(found.values())

    def fault(self, name: str) -> str | None:
        """Why the queue can run no job."""
        lineage = self.lineage(name)
        if not lineage or self._parent(lineage[-1]):
            return f"queue {name} is missing, or cut off from the root"
        if any(self._parent(other) == name for other in self.specs.values()):
            return f"queue {name} is not a leaf"
        for queue in lineage:
            if queue.state != "Open":
                return f"queue {queue.name} is {queue.state}"
            if _is_contradictory(queue):
                return f"the guarantee of queue {queue.name} is above its capability"
        return None

    def ceiling(self, queue: Queue, total: Amounts) -> Resources:
        """Its capability, or what its siblings' guarantees leave of their parent's ceiling or of that total."""
        if not self.configuration.queue_tree:
            whole = total
        else:
            lineage = self.lineage(queue.name)
            whole = self.ceiling(lineage[1], total) if lineage[1:] and not self._parent(lineage[-1]) else {}
        siblings = (each for each in self.specs.values() if self._parent(each) == self._parent(queue))
        guarantees = {each.name: _guarantee(each, whole) for each in siblings if each.guarantee}
        taken, own = add_up(guarantees.values()), guarantees.get(queue.name, {})
        left = {name: max(amount - taken.get(name, 0), 0) + own.get(name, 0) for name, amount in whole.items()}
        return left | stated(queue.capability) | lowest(left, stated(queue.capability))

    @cached_property
    def in_service(self) -> Resources:
        """The least that the cluster can be said to have: a node that takes no pods adds only what runs on it."""
        return add_up(
            self.by_model(
                node.allocatable if node.ready and not node.cordoned else lowest(node.allocatable, self._ours(node)),
                node,
            )
            for node in self.cluster.of(Node).values()
        )

    def least_deserved(self, queue: Queue) -> Resources:
        """No more than the queue deserves. Under capacity it lists only the resources that the queue names."""
        if any(BUDGET in each.annotations for each in self.lineage(queue.name)):
            named = stated(queue.deserved) if self.configuration.has("capacity") else self.total
            return dict.fromkeys(named, 0) | _guarantee(queue, self.total)
        usable = self._surely_usable
        ceiling = self.ceiling(queue, usable)
        if self.configuration.has("capacity"):
            deserved = stated(queue.deserved)
            return highest(deserved | lowest(deserved, ceiling), _guarantee(queue, self.total))
        wants = {name: dict(each.guarantee) for name, each in self.specs.items() if each.guarantee}
        for name in {job.queue for job in self.jobs} & self.specs.keys():
            asked = (
                plus(self.charges_of((*j.running, *j.waiting)), j.unused_minimum) for j in self.jobs if j.queue == name
            )
            wants[name] = highest(wants.get(name, {}), add_up(asked))
        others = [name for name in wants if name != queue.name]
        weight = max(queue.weight, 1)
        weights = weight + sum(max(self.specs[name].weight, 1) for name in others)
        unguaranteed = excess(usable, add_up(self.specs[name].guarantee for name in others))
        by_weight = {name: amount * weight // weights for name, amount in unguaranteed.items()}
        unwanted = excess(usable, add_up(wants[name] for name in others))
        return dict.fromkeys(self.total, 0) | lowest(highest(by_weight, unwanted), ceiling)

    @cached_property
    def _surely_usable(self) -> Resources:
        """What shares divide at the least: the nodes that our jobs run on, without other schedulers' pods."""
        parts = []
        for node in self.cluster.of(Node).values():
            if ours := self._ours(node):
                room = excess(node.allocatable, excess(self.cluster.used[node.name], ours))
                parts.append(room if node.ready and not (node.cordoned or node.taints) else lowest(room, ours))
        return add_up(parts)

    @cached_property
    def foreign(self) -> Resources:
        """What is held on the nodes by pods that are charged to no queue."""
        nodes = self.cluster.of(Node).values()
        return add_up(self.by_model(excess(self.cluster.used[node.name], self._ours(node)), node) for node in nodes)

    def _ours(self, node: Node) -> Resources:
        residents = self.cluster.residents[node.name].values()
        return requests_of(pod for pod in residents if pod.group and not pod.terminating)

    def _parent(self, queue: Queue) -> str:
        return (queue.parent or ROOT_QUEUE) if self.configuration.queue_tree and queue.name != ROOT_QUEUE else ""


def stated(amounts: Amounts) -> Resources:
    """The entries that count. A queue never limits pods, and a cpu or memory of 0 reads as none given."""
    return {name: n for name, n in amounts.items() if name != PODS and (n or name not in (CPU, MEMORY))}


def _is_contradictory(queue: Queue) -> bool:
    return any(queue.guarantee.get(name, 0) > most for name, most in stated(queue.capability).items())


def _guarantee(queue: Queue, whole: Amounts) -> Resources:
    if _is_contradictory(queue):
        return {}
    return {name: n for name, n in queue.guarantee.items() if n and n <= _ABSURD * whole.get(name, n)}


def beyond(wanted: Amounts, held: Amounts, limit: Amounts) -> str | None:
    """The first wanted resource that would pass the limit, with its figures."""
    for name, amount in wanted.items():
        if name != PODS and name in limit and (total := held.get(name, 0) + amount) > limit[name]:
            return f"{name} {format_amount(name, total)} of {format_amount(name, limit[name])}"
    return None


def usable(queues: Queues, job: Job, wanted: Amounts) -> Iterator[str]:
    if fault := queues.fault(job.queue):
        yield fault


def capabilities(queues: Queues, job: Job, wanted: Amounts) -> Iterator[str]:
    for queue in queues.lineage(job.queue) if queues.configuration.queue_limits else ():
        if over := beyond(wanted, queues.allocated[queue.name], stated(queue.capability)):
            yield f"queue {queue.name} is over its capability: {over}"


def guarantees(queues: Queues, job: Job, wanted: Amounts) -> Iterator[str]:
    if queues.configuration.queue_limits and any(queue.guarantee for queue in queues.specs.values()):
        for queue in queues.lineage(job.queue):
            # Through DRA devices a queue can hold more than the nodes list, and still take nobody's guarantee.
            left = {r: n for r, n in queues.ceiling(queue, queues.total).items() if n != queues.total.get(r)}
            if over := beyond(wanted, queues.allocated[queue.name], left):
                yield f"queue {queue.name} takes what other queues are guaranteed: {over}"


def all_borrowers(queues: Queues, job: Job, wanted: Amounts) -> Iterator[str]:
    """What is beyond its own and its ancestors' guarantees must leave room for every other queue's."""
    lineage = queues.lineage(job.queue)
    if not queues.configuration.queue_limits or job.key in queues.excused:
        return
    others = (each for each in queues.specs.values() if each.guarantee and each not in lineage)
    leaves = (each for each in others if not queues.fault(each.name))
    unused = add_up(excess(_guarantee(each, queues.total), queues.allocated[each.name]) for each in leaves)
    own = add_up(excess(each.guarantee, queues.allocated[each.name]) for each in lineage)
    borrowed = {name: wanted[name] for name in excess(wanted, highest(own, queues.vacated)).keys() & unused.keys()}
    if over := beyond(dict(sorted(borrowed.items())), plus(queues.running, unused), queues.total):
        yield f"the queues together take what others are guaranteed: {over}"


QueueRule: TypeAlias = Callable[[Queues, Job, Amounts], Iterator[str]]
QUEUE_RULES: tuple[QueueRule, ...] = (usable, capabilities, guarantees, all_borrowers)
"""Each is asked whether a job may have this much more."""


def queue_objection(queues: Queues, job: Job, wanted: Amounts) -> str | None:
    return next((found for rule in QUEUE_RULES for found in rule(queues, job, wanted)), None)


Allowance: TypeAlias = Callable[[Sequence[Pod]], bool]
"""Whether a job's queues have room for these pods, as the accounts stood when it was made."""


def may_be_allowed(queues: Queues, job: Job) -> Allowance:
    """No rule forbids it, though a share might."""
    return lambda pods: not queue_objection(queues, job, queues.charges_of(pods))


def surely_allowed(queues: Queues, job: Job, *, within_deserved: bool = False) -> Allowance:
    """No rule forbids it, and neither a share nor an unused guarantee could be a reason to deny it."""
    configuration, lineage, permits = queues.configuration, queues.lineage(job.queue), may_be_allowed(queues, job)
    if not (configuration.queue_limits and lineage):
        return permits
    others = (each for each in queues.specs.values() if each.guarantee and each not in lineage)
    unused = {each.name: excess(each.guarantee, queues.allocated[each.name]) for each in others}
    promised = add_up(each.unused_minimum for each in queues.jobs if each.running and each.queue != job.queue)
    kept = add_up([queues.foreign, promised, *unused.values()]) if promised or unused else {}
    bounds = [(plus(queues.running, kept), queues.in_service)]
    for queue in lineage:
        beneath = (amounts for name, amounts in unused.items() if queue in queues.lineage(name))
        bounds.append(
            (add_up([queues.allocated[queue.name], promised, *beneath]), queues.ceiling(queue, queues.in_service))
        )
    # Room beyond a share is lent, unless a job that was just admitted may yet want it.
    expected = any(each.group.phase == "Inqueue" and len(each.pods) < each.group.min_member for each in queues.jobs)
    if within_deserved or (
        configuration.has("proportion") and (expected or not configuration.switches.entitlement_share)
    ):
        bounds.append((queues.allocated[job.queue], queues.least_deserved(lineage[0])))
    return lambda pods: permits(pods) and not any(beyond(queues.charges_of(pods), *bound) for bound in bounds)
