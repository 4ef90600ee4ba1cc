"""The tree of queues, and what is wrong with any of them."""

from ....events.batch import ROOT_QUEUE, Queue
from ....events.devices import is_count_key
from ....events.quantity import format_amount
from ....events.reasons import Cause, Reason
from ....events.resources import CPU, MEMORY, Amounts, Resources, accumulate
from ....projections.cache import Cache
from ....projections.queues import QueueLoad

_NO_LOAD = QueueLoad()


class QueueState:
    """Totals include those of the queues beneath."""

    def __init__(self, spec: Queue, load: QueueLoad) -> None:
        self.spec = spec
        self.name = spec.name
        self.load = load
        self.parent: QueueState | None = None
        self.children: list[QueueState] = []
        self.lineage: list[QueueState] = [self]
        """Itself, then its ancestors up to the root."""
        self.fault: Reason | None = None
        """Why none of its jobs can be scheduled."""
        self.sound = True
        """False if its settings must not affect other queues."""
        self.allocated = dict(load.allocated)
        self.promised = dict(load.promised)
        self.promised_to_stuck = dict(load.promised_to_stuck)
        self.elastic = dict(load.elastic)
        self.version = 0
        """Rises whenever `allocated` changes."""

    @property
    def capability(self) -> Resources:
        return listed(self.spec.capability)

    @property
    def exists(self) -> bool:
        return self.fault is None or self.fault.cause is not Cause.UNKNOWN_QUEUE

    def common_depth(self, other: "QueueState") -> int:
        """How many ancestors the two share."""
        return sum(queue in other.lineage for queue in self.lineage)

    def refuse(self, cause: Cause, detail: str = "", at: str = "") -> None:
        self.fault = self.fault or Reason(cause, queue=at or self.name, detail=detail)


def listed(amounts: Amounts) -> Resources:
    """The entries that count as written: Volcano cannot tell a cpu, memory or count of devices of 0 from none."""
    return {name: amount for name, amount in sorted(amounts.items()) if amount or not _zero_is_none(name)}


def _zero_is_none(resource: str) -> bool:
    return resource in (CPU, MEMORY) or is_count_key(resource)


class QueueTree:
    def __init__(self, cache: Cache) -> None:
        loads, configs = cache.queues.loads, (config for tier in cache.policy.tiers for config in tier)
        capacity = next((config for config in configs if config.name == "capacity"), None)
        self.hierarchical = capacity is not None and capacity.switches.get("enableHierarchy", False)
        specs = dict(cache.of(Queue))
        # The backend creates these two, but nothing need wait for that, or for Volcano's CRDs.
        for name in (cache.policy.flags.default_queue, *([ROOT_QUEUE] if self.hierarchical else [])):
            if name not in specs:
                specs[name] = Queue(name=name, uid="")
        self.queues = {name: QueueState(specs[name], loads.get(name, _NO_LOAD)) for name in sorted(specs)}
        for queue in self.queues.values():
            _check_settings(queue)
        if self.hierarchical:
            self._link()
        for name in sorted(loads.keys() - specs.keys()):
            unknown = self.queues[name] = QueueState(Queue(name=name, uid=""), loads[name])
            unknown.sound = False
            unknown.refuse(Cause.UNKNOWN_QUEUE)

    def _link(self) -> None:
        for queue in self.queues.values():
            if lineage := self._lineage(queue):
                queue.lineage = lineage
        for queue in self.queues.values():
            if len(queue.lineage) > 1:
                queue.parent = queue.lineage[1]
                queue.parent.children.append(queue)
            for ancestor in queue.lineage[1:] if queue.load.jobs else ():
                accumulate(ancestor.allocated, queue.load.allocated)
                accumulate(ancestor.promised, queue.load.promised)
                accumulate(ancestor.promised_to_stuck, queue.load.promised_to_stuck)
                accumulate(ancestor.elastic, queue.load.elastic)
        for queue in self.queues.values():
            # Closing cascades, and a broken ancestor's limits cannot be trusted.
            queue.fault = queue.fault or next((a.fault for a in queue.lineage[1:] if a.fault), None)
        for queue in self.queues.values():
            if queue.children:
                queue.refuse(Cause.BROKEN_QUEUE, "it has child queues, and only a leaf queue runs jobs")

    def _lineage(self, queue: QueueState) -> list[QueueState] | None:
        lineage = {queue.name: queue}
        last = queue
        while last.name != ROOT_QUEUE:
            name = last.spec.parent or ROOT_QUEUE
            if name in lineage or name not in self.queues:
                queue.sound = False
                if name in lineage:
                    queue.refuse(Cause.BROKEN_QUEUE, "it is its own ancestor", at=name)
                else:
                    queue.refuse(Cause.BROKEN_QUEUE, f"its parent {name} does not exist", at=last.name)
                return None
            last = lineage[name] = self.queues[name]
        return list(lineage.values())


def _check_settings(queue: QueueState) -> None:
    spec = queue.spec
    if spec.state != "Open":
        queue.refuse(Cause.CLOSED_QUEUE, spec.state)
    for name, limit in queue.capability.items() if spec.guarantee else ():
        if spec.guarantee.get(name, 0) > limit:
            guarantee, capability = format_amount(name, spec.guarantee[name]), format_amount(name, limit)
            queue.refuse(Cause.BROKEN_QUEUE, f"its {name} guarantee {guarantee} is above its capability {capability}")
            queue.sound = False
