"""Devices as amounts, so that queues, reservations and the victim search need know nothing of claims.

A task's pod has what its claims count for among its requests, under keys such as `deviceclass/gpu.nvidia.com`, and a
node has the most that it could give among its allocatable. To fit these counts is necessary but not sufficient:
`daemon/scheduler/resources/dra/` then finds the devices themselves.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from ...events.cluster import Node
from ...events.devices import (
    DRA,
    AllocatedDevice,
    ClaimSpec,
    DeviceClass,
    ResourceClaim,
    ResourceSlice,
    count_key,
    is_count_key,
    is_device_key,
)
from ...events.objects import AnyObject
from ...events.pods import Pod
from ...events.resources import Resources, accumulate, add_up
from ..inflight import InFlight
from ..tasks import ON_NODE, State, Task
from . import amounts
from .claims import EXTENDED, Claims
from .inventory import Inventory
from .pools import reaches

KINDS = frozenset({DeviceClass.kind, ResourceSlice.kind, ResourceClaim.kind})
UNLISTED = "the cluster's devices have not been listed yet"


class Wants(NamedTuple):
    """What a waiting pod asks for."""

    keys: tuple[str, ...] = ()
    """Its claims."""
    extended: Mapping[str, str] = {}
    """The class that serves each of its extended resources, on nodes that do not offer them."""
    obstacle: str = ""
    """Why no node can take it just now."""


class Devices:
    def __init__(self, objects: Mapping[str, Mapping[str, Any]], inflight: InFlight) -> None:
        self.inventory = Inventory(objects[DeviceClass.kind])
        self.claims = Claims(objects[ResourceClaim.kind], inflight)
        self.listed = False
        self.absent = False
        self._pods: Mapping[str, Pod] = objects[Pod.kind]
        self._nodes: Mapping[str, Node] = objects[Node.kind]
        self._counted: dict[str, Task] = {}
        """The tasks that have to do with devices, by UID."""
        self._on_node: dict[str, set[str]] = {}
        self._asked: Counter[str] = Counter()
        """Nodes show a capacity, or an extended resource that a class serves, only while some pod asks for it."""
        self._strays: dict[str, dict[str, Resources]] = {}
        """By node and UID: what pods hold of devices that the node no longer has in their class."""
        self._stale_nodes: set[str] = set()
        self._reconsider = False

    @property
    def served(self) -> Mapping[str, str]:
        """The class that serves each extended resource. None does while any of the kinds cannot be read."""
        return {} if self.absent else self.inventory.served

    def see_object(self, old: AnyObject | None, new: AnyObject | None) -> None:
        either: Any = (old, new)
        match old or new:
            case ResourceClaim():
                self.claims.see_claim(*either)
            case ResourceSlice():
                self.inventory.see_slice(*either)
            case DeviceClass():
                self.inventory.see_classes()
                self._reconsider = True
            case Node(name=name) if name in self._on_node:
                self._stale_nodes.add(name)

    def see_task(self, task: Task) -> Task:
        """Take in a task as its pod is written, and return it with what its claims count for."""
        if not self._concerns(task.pod):
            self.forget_task(task.pod.uid)
            return task
        old = self._counted.get(task.pod.uid)
        self.claims.see_task(old, task)
        counted = self._count(task)
        self._note(old, counted)
        return counted

    def forget_task(self, uid: str) -> None:
        if old := self._counted.pop(uid, None):
            self.claims.see_task(old, None)
            self._note(old, None)

    def settle(self, tasks: Mapping[str, Task], listed: set[str], absent: set[str]) -> set[str]:
        """Returns the UIDs of the tasks that must be taken in again. `stale_nodes` follows that."""
        state = (listed >= KINDS and KINDS.isdisjoint(absent), not KINDS.isdisjoint(absent))
        if state != (self.listed, self.absent):
            self.listed, self.absent = state
            self._reconsider |= bool(self._counted or self.inventory.classes)
        stale: set[str] = set()
        self._stale_nodes |= self.inventory.settle()
        if self._reconsider:
            self._stale_nodes.add("")
            stale.update(self._counted, (uid for uid, task in tasks.items() if self._concerns(task.pod)))
            self._reconsider = False
        for node in self._on_node if "" in self._stale_nodes else self._stale_nodes:
            stale.update(self._on_node.get(node, ()))
        return stale | self.claims.settle(tasks)

    def stale_nodes(self) -> Iterable[str]:
        """The nodes whose `offering` may have changed since the last call."""
        stale, self._stale_nodes = self._stale_nodes, set()
        return self._nodes.keys() if "" in stale else stale & self._nodes.keys()

    def offering(self, node: Node) -> Node:
        """The node, with its devices among its allocatable."""
        if not (self.inventory.pools or self._strays):
            return node
        supply = self.inventory.supply(self.inventory.stock(node).offers)
        added = {key: amount for key, amount in supply.items() if is_count_key(key) or key in self._asked}
        for resource, device_class in self.served.items():
            if resource in self._asked and not node.allocatable.get(resource) and count_key(device_class) in supply:
                added[resource] = supply[count_key(device_class)]
        added = add_up((added, *self._strays.get(node.name, {}).values()))
        return replace(node, allocatable=dict(sorted((node.allocatable | added).items()))) if added else node

    def wants(self, pod: Pod) -> Wants:
        served, claims = self.served, self.claims
        extended = {resource: served[resource] for resource in pod.shape.requests if resource in served}
        keys = tuple(claims.keys_of(pod))
        return Wants(keys, extended, self._obstacle(pod, keys))

    def written(self, pod: Pod) -> Pod:
        """A task's pod as the watch shows it, without what its claims count for."""
        return self._pods[pod.key] if pod.shape.devices else pod

    def _concerns(self, pod: Pod) -> bool:
        if pod.resource_claims or (self.claims.assumed and pod.uid + EXTENDED in self.claims.assumed):
            return True
        return not pod.node and bool(served := self.served) and not served.keys().isdisjoint(pod.shape.requests)

    def _obstacle(self, pod: Pod, keys: Iterable[str]) -> str:
        if pod.resource_claims and not self.listed:
            return UNLISTED
        for entry in pod.resource_claims:
            if not entry.claim:
                template = f" from the template {entry.template}" if entry.template else ""
                return f"its resource claim {entry.name} has not been made{template}"
            claim = self.claims.assumed.get(f"{pod.namespace}/{entry.claim}")
            if claim is None:
                return f"its resource claim {entry.name} does not exist"
            if claim.terminating:
                return f"its resource claim {entry.name} is being deleted"
            if entry.template and not claim.is_owned_by(pod.name, pod.uid):
                return f"its resource claim {entry.name} belongs to another pod"
            if claim.allocation is None and (fault := self._fault_in(claim.spec)):
                return fault
        if any(key in self.claims.writes or key.endswith(EXTENDED) for key in keys):
            return "its resource claim is being written"
        return ""

    def _fault_in(self, spec: ClaimSpec) -> str:
        for alternatives in spec.requests:
            if not alternatives:
                return "a request for devices has neither exactly nor firstAvailable"
            for request in alternatives:
                if request.device_class not in self.inventory.classes:
                    return f"the DeviceClass {request.device_class} does not exist"
        return ""

    def _count(self, task: Task) -> Task:
        pod, claims = task.pod, self.claims
        if task.state is not State.PENDING:
            paid = (claims.assumed[key] for key in claims.keys_of(pod) if claims.payers.get(key) == pod.uid)
            held = [(each.spec, each.allocation.devices) for each in paid if each.allocation and task.state in ON_NODE]
            self._note_strays(task, held)
            shape = amounts.with_devices(pod.shape, add_up(amounts.of_devices(*each) for each in held), "held")
        elif self.absent and pod.resource_claims:
            shape = amounts.with_devices(pod.shape, {}, "absent", (DRA,))
        else:
            wants = self.wants(pod)
            known = [] if wants.obstacle else [(key, claims.assumed[key]) for key in wants.keys]
            asked = (claim.spec for key, claim in known if not claim.allocation and claims.payers.get(key) == pod.uid)
            # Pods that ask alike through claims of their own are alike. A shared or allocated claim sets one apart.
            own = (key if claim.allocation or len(claims.users[key]) > 1 else claim.spec for key, claim in known)
            signature = _digest((wants.obstacle, self.listed, *wants.extended.values(), *own))
            shape = amounts.with_devices(pod.shape, add_up(map(amounts.at_least, asked)), signature)
        return replace(task, pod=replace(pod, shape=shape))

    def _note_strays(self, task: Task, held: Iterable[tuple[ClaimSpec, tuple[AllocatedDevice, ...]]]) -> None:
        """They are added to the node, so that they keep no pod from the devices that it does have."""
        strays: Resources = {}
        for spec, devices in held:
            classes = {request.name: request.device_class for each in spec.requests for request in each}
            lost = [each for each in devices if not self._is_offered(each, classes.get(each.request, ""), task.node)]
            accumulate(strays, amounts.of_devices(spec, lost) if lost else {})
        self._set_strays(task, strays)

    def _set_strays(self, task: Task, strays: Resources) -> None:
        if strays == self._strays.get(task.node, {}).get(task.pod.uid, {}):
            return
        self._stale_nodes.add(task.node)
        of_node = self._strays.setdefault(task.node, {})
        of_node[task.pod.uid] = strays
        if not strays:
            del of_node[task.pod.uid]
        if not of_node:
            del self._strays[task.node]

    def _is_offered(self, device: AllocatedDevice, device_class: str, node_name: str) -> bool:
        inventory, node = self.inventory, self._nodes.get(node_name)
        pool = inventory.pools.get((device.driver, device.pool))
        offer = pool.by_name.get(device.device) if pool and not pool.fault else None
        if offer is None or node is None or device_class not in inventory.classes:
            return False
        return reaches(offer.reach, node.name, node.labels) and inventory.belongs(offer, device_class)

    def _note(self, old: Task | None, new: Task | None) -> None:
        if old and old.node and not (new and new.node == old.node):
            self._set_strays(old, {})
            self._on_node[old.node].remove(old.pod.uid)
            if not self._on_node[old.node]:
                del self._on_node[old.node]
        if new:
            self._counted[new.pod.uid] = new
            if new.node:
                self._on_node.setdefault(new.node, set()).add(new.pod.uid)
        if not (old and new and old.pod.shape is new.pod.shape):
            before = set(self._asked)
            self._asked.update(_shown_on_demand(new))
            self._asked -= Counter(_shown_on_demand(old))
            if any(is_device_key(key) or key in self.served for key in self._asked.keys() ^ before):
                self._stale_nodes.add("")


def _shown_on_demand(task: Task | None) -> list[str]:
    requests = task.pod.shape.requests if task else ()
    return [key for key in requests if "/" in key and not is_count_key(key)]


@lru_cache(maxsize=2**10)
def _digest(parts: tuple[str | bool | ClaimSpec, ...]) -> str:
    return hashlib.blake2b(msgspec.json.encode(parts), digest_size=12).hexdigest()
