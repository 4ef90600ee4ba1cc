"""Safety, judged on the cluster as it really is and never on what a scheduler believes."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from ...adapters.fake import World
from ...adapters.logs import MemoryLog
from ...events.annotations import CARD_REGISTER, CARDS_ASSIGNED
from ...events.batch import Group, HyperNode
from ...events.cards import ALL_CORES, Slice, parse_register, parse_slices
from ...events.cluster import Node
from ...events.commands import Bind, Command
from ...events.encoding import Decoder
from ...events.events import SESSION, Decided
from ...events.pods import Pod
from ...events.policy import Policy
from ...events.quantity import format_amount
from ...events.resources import add_up
from ...events.time import Millis, format_duration
from .cohesion import broken_subgroups, broken_topologies
from .faults import LONGEST_LAG


@dataclass
class Order:
    """One decision's command, which several replicas may come to send."""

    command: Command
    position: int
    at: Millis
    refused: bool | None = None


class Referee:
    def __init__(self, world: World, log: MemoryLog, policy: Policy) -> None:
        self.violations: list[str] = []
        self.landing: Order | None = None
        """What the cluster is carrying out just now."""
        self._world = world
        self._log = log
        self._read = 0
        self._decoder = Decoder()
        self._orders: dict[tuple[str, str], list[Order]] = {}
        self._residents: dict[str, dict[str, Pod]] = {}
        self._surprises: dict[str, Millis] = {}
        """By UID: when a pod came to a node by other means than a command, or a node changed."""
        self._upsets: dict[str, Millis] = {}
        """By name: when a node last vanished, or gave room to a pod that no command had sent."""
        self._excused: set[str] = set()
        """Groups that may be short of their minimum through no fault of the scheduler's."""
        self._bound: dict[str, dict[str, Pod]] = {}
        """By group and UID: the pods that commands have bound."""
        self._moved: set[str] = set()
        """Nodes that left their place in the network, and groups that changed what they ask of it."""
        self._unjudged: set[str] = set()
        self._gangs = self._topologies = True
        self.note_policy(policy)
        world.store.watch(Pod, self._see_pod)
        world.store.watch(Node, self._see_node)
        world.store.watch(Group, self._see_group)
        world.store.watch(HyperNode, self._see_hypernode)

    def note(self, violation: str) -> None:
        self.violations.append(f"at {format_duration(self._world.agenda.now - self._world.start)}: {violation}")

    def note_policy(self, policy: Policy) -> None:
        plugins = {plugin.name: plugin for tier in policy.tiers for plugin in tier}
        self._gangs &= "gang" in plugins and plugins["gang"].switches.get("enableJobReady", True)
        network = plugins.get("network-topology-aware")
        self._topologies &= network is not None and network.switches.get("enabledHyperNodeGradient", True)

    def order_for(self, command: Command, known: int) -> Order:
        """The decision behind a command that a replica sends, when it knows the log up to that position."""
        self._read_decisions()
        for order in reversed(self._orders.get((command.type, command.uid), ())):
            if order.position <= known and order.command == command:
                return order
        self.note(f"a command was sent that is not in the log: {command}")
        return Order(command, known, self._world.agenda.now)

    def judge_gangs(self, may_yet_bind: Callable[[str], bool]) -> None:
        """Call it whenever nothing is in flight. A job may yet bind if it holds nodes or backs off."""
        for key in sorted(self._unjudged):
            if shortfall := next(self._shortfalls(key), None):
                if may_yet_bind(key):
                    continue
                if not self._lost_a_refused_seat(key):
                    self.note(shortfall)
            self._unjudged.remove(key)

    def _shortfalls(self, key: str) -> Iterator[str]:
        group, bound = self._world.store.table(Group).get(key), self._bound[key]
        if self._gangs and group and key not in self._excused:
            if len(bound) < group.min_member:
                yield f"gang {key} is left with {len(bound)} of {group.min_member} members bound"
            yield from broken_subgroups(group, bound.values())

    def _lost_a_refused_seat(self, key: str) -> bool:
        """Whether the cluster refused a member's bind, and took away the room that a second try needed."""
        cordoned = {node.name for node in self._world.store.table(Node).values() if node.cordoned}
        unbound = (pod for pod in self._world.store.table(Pod).values() if _group_of(pod) == key and not pod.node)
        return any(
            order.refused and (self._upsets.get(order.command.node, 0) >= order.at or order.command.node in cordoned)
            for pod in unbound
            for order in self._orders.get((Bind.type, pod.uid), ())
            if isinstance(order.command, Bind)
        )

    def _read_decisions(self) -> None:
        for message in self._log.messages[self._read :]:
            if message.kind != SESSION:
                self._decoder = Decoder()
            elif (entry := self._decoder.feed(message)) and isinstance(decided := entry.events[0], Decided):
                for command in decided.commands:
                    order = Order(command, entry.position, entry.at)
                    self._orders.setdefault((command.type, command.uid), []).append(order)
        self._read = len(self._log.messages)

    def _see_group(self, old: Group | None, new: Group | None) -> None:
        if old and (new is None or new.min_member != old.min_member):
            self._excused.add(old.key)
        if old and new and (new.topology, new.subgroups) != (old.topology, old.subgroups):
            self._excused.add(old.key)
            self._moved.add(old.key)

    def _see_hypernode(self, old: HyperNode | None, new: HyperNode | None) -> None:
        # Pods stay where they are when the network is wired anew.
        self._topologies &= self._world.agenda.now == self._world.start

    def _see_node(self, old: Node | None, new: Node | None) -> None:
        if new:
            self._surprises[new.uid] = self._world.agenda.now
        if old and (new is None or new.labels != old.labels):
            self._moved.add(old.name)
        if old and new is None:
            self._upsets[old.name] = self._world.agenda.now

    def _see_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old and old.node:
            self._residents.get(old.node, {}).pop(old.uid, None)
        if old and (new is None or new.terminating):
            self._excused.add(_group_of(old))
        if not (new and new.node):
            return
        if not new.finished:
            self._residents.setdefault(new.node, {})[new.uid] = new
        order = self.landing
        arrives = not (old and old.node)
        if arrives and order and isinstance(order.command, Bind) and order.command.uid == new.uid:
            self._bound.setdefault(_group_of(new), {})[new.uid] = new
            self._unjudged.add(_group_of(new))
            self._judge_bind(new, order.at)
            self._judge_topology(_group_of(new))
        elif arrives or (old and old.shape is not new.shape):
            self._surprises[new.uid] = self._upsets[new.node] = self._world.agenda.now
            self._excused.add(_group_of(new))

    def _judge_topology(self, key: str) -> None:
        store = self._world.store
        group = store.table(Group).get(key)
        if not (self._topologies and group and (group.topology or group.subgroups)) or key in self._moved:
            return
        running = [
            pod
            for uid, bound in self._bound[key].items()
            if (pod := self._residents[bound.node].get(uid)) and not (pod.terminating or pod.node in self._moved)
        ]
        for violation in broken_topologies(group, running, store.table(HyperNode), store.table(Node)):
            self.note(violation)

    def _judge_bind(self, pod: Pod, decided: Millis) -> None:
        node = self._world.store.table(Node).get(pod.node)
        horizon = max(decided - 2 * LONGEST_LAG, self._world.start)
        if node is None or self._surprises[node.uid] > horizon:
            return
        # No scheduler can allow for what it cannot have seen yet.
        pods = [each for each in self._residents[node.name].values() if self._surprises.get(each.uid, 0) <= horizon]
        used = add_up(each.shape.footprint for each in pods)
        for resource in pod.shape.requests:
            if used[resource] > (room := node.allocatable.get(resource, 0)):
                amounts = f"{format_amount(resource, used[resource])} of {format_amount(resource, room)}"
                self.note(f"node {node.name} is overbooked by {pod.key}: {resource} {amounts}")
        for uuid in _overbooked_cards(node, pod, pods):
            self.note(f"card {uuid} of node {node.name} is overbooked by {pod.key}")


def _group_of(pod: Pod) -> str:
    return f"{pod.namespace}/{pod.group}"


def _slices(pod: Pod) -> tuple[Slice, ...]:
    with suppress(ValueError):
        return parse_slices(pod.annotations.get(CARDS_ASSIGNED, ""))
    return ()


def _overbooked_cards(node: Node, pod: Pod, residents: list[Pod]) -> Iterator[str]:
    if taken := {held.uuid for held in _slices(pod)}:
        for card in parse_register(node.annotations.get(CARD_REGISTER, "")):
            users = [held for each in residents for held in _slices(each) if held.uuid == card.uuid]
            memory, cores = sum(held.memory for held in users), sum(held.cores for held in users)
            if card.uuid in taken and (len(users) > card.slots or memory > card.memory or cores > ALL_CORES):
                yield card.uuid
