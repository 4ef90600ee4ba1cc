"""Follows a run and asks each rule at its moment.

A decision is judged on what the log had told the scheduler. The log in its turn is judged against the cluster as it
really is, and so is each bind when it lands.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from ....adapters.fake import World
from ....events.annotations import BUDGET
from ....events.batch import PodGroup, Queue
from ....events.cluster import Node
from ....events.commands import Bind, BindVolumes, Command, Evict, ReleaseClaim, ReserveClaim
from ....events.devices import DeviceClass, ResourceClaim
from ....events.encoding import Decoder
from ....events.events import CLOCK, SNAPSHOT, Answered, Changed, Decided, Deleted, Entry, Event
from ....events.log import Message
from ....events.pods import Pod
from ....events.policy import Policy
from ....events.status import Notice, Status
from ....events.time import SECOND, Millis, format_duration
from ..faults import LONGEST_BLINDNESS
from .decisions import judge_decision
from .devices import overbooked_devices, unwritten_claims
from .gangs import incomplete
from .history import History
from .knowledge import Knowledge
from .model import Cluster, Job, is_best_effort, is_member, job_key
from .nodes import CAPACITY, affinity, objection
from .progress import needless_waits
from .statuses import STATUS_RULES, Complaint, false_alarm

_CLOCK_TOLERANCE: Millis = 3 * SECOND
_ROUNDS_OF_A_LOOP = 20
_REFUSALS_THAT_HOLD_ROOM = 5
"""After these, a pod counts as denied for good, and its gang is not the scheduler's to complete."""


@dataclass
class Order:
    """One decision's command, which several replicas may come to send."""

    command: Command
    position: int
    at: Millis
    """When it was decided, in true time."""
    refused: bool | None = None


@dataclass
class _Start:
    """The binds of one job that have yet to be seen to leave it whole."""

    group: PodGroup
    at: Millis
    pods: dict[str, Pod] = field(default_factory=dict)
    counted: dict[str, Pod] = field(default_factory=dict)
    """By UID: the members that the scheduler counted on."""


class Referee:
    def __init__(self, world: World, policy: Policy) -> None:
        self.violations: list[str] = []
        self.landing: Order | None = None
        """What the cluster is carrying out just now."""
        self.endless = False
        """Whether the same evictions keep coming, so that the run would not end by itself."""
        self._world = world
        self._decoder = Decoder()
        self._position = 0
        self._last_tick: tuple[Millis, Millis] | None = None
        """The time of the present writer's last entry, by the log and in truth."""
        self._knowledge = Knowledge(policy)
        self._history = History()
        self._orders: dict[tuple[str, str], list[Order]] = {}
        self._starts: dict[str, _Start] = {}
        self._shown: dict[str, Status | None] = {}
        self._complaints: list[Complaint] | None = None
        """None once anything has happened that could change them."""
        self._since: dict[Complaint, Millis] = {}
        self._intruded: dict[str, Millis] = {}
        """By UID: when a pod took room by other means than a command."""
        self._changed: dict[str, Millis] = {}
        """By name: when a node last changed, came or went."""
        self._crowded: dict[str, Millis] = {}
        """By name: when a node last gave room to a pod that no command had sent."""
        self._strays: set[str] = set()
        """By key: the claims that were allocated by a former leader's write, after a later decision had replaced it."""
        self._terms_changed: Millis = 0
        """When a queue last changed."""
        world.store.watch(Pod, self._see_pod)
        world.store.watch(Node, self._see_node)
        world.store.watch(ResourceClaim, self._see_resource_claim)
        world.store.watch(Queue, self._see_queue)

    @property
    def _now(self) -> Millis:
        return self._world.agenda.now

    def note(self, violation: str) -> None:
        self.violations.append(f"at {format_duration(self._now - self._world.start)}: {violation}")

    def read(self, messages: Iterable[Message], polled_at: Millis | None) -> None:
        """Judge what a replica has just stored, given when it last had news. A repeated message is passed over."""
        for message in messages:
            if message.position > self._position:
                self._position = message.position
                if (entry := self._decoder.feed(message)) and entry.kind != SNAPSHOT:
                    self._judge_pace(entry, polled_at)
                    self._read_entry(entry, self._now if polled_at is None else polled_at)

    def order_for(self, command: Command, known: int) -> Order:
        """The decision behind a command that a replica sends, when it knows the log up to that position."""
        for order in reversed(self._orders.get((command.type, command.uid), ())):
            if order.position <= known and order.command == command:
                return order
        self.note(f"a command was sent that is not in the log: {command}")
        return Order(command, known, self._now)

    def see_statuses(self, statuses: Sequence[Status], known: int) -> None:
        """Note what a replica shows, when it knows the log up to that position."""
        self._complaints = None
        leads = known == self._position
        for status in statuses:
            if not isinstance(status, Notice):
                self._shown[status.uid] = status if leads else None
            if leads and (found := false_alarm(self._knowledge, status)):
                self.note(found)

    def judge_calm(self, until: Millis | None) -> None:
        """Call it when nothing is in flight, and nothing will happen before that time, or ever."""
        if until is None:
            self._history.end_back_offs()
            self._complaints = None
        self._judge_starts()
        if self._complaints is None:
            self._complaints = [*self._complain()]
            self._since = {each: self._since.get(each, self._now) for each in self._complaints}
        for complaint, since in self._since.items():
            if until is None or until - since >= complaint.grace:
                self.note(complaint.words)
                return

    def _complain(self) -> Iterator[Complaint]:
        knowledge = self._knowledge
        for kind, table in self._world.store.tables.items():
            if table != (known := knowledge.reported[kind]):
                wrong = min(key for key in {*table, *known} if table.get(key) != known.get(key))
                yield Complaint(wrong, f"the log's account of {kind} {wrong} stays wrong", grace=0)
                return
        yield from (Complaint(*each) for each in needless_waits(knowledge, self._history))
        for rule in STATUS_RULES:
            yield from rule(knowledge, self._shown)

    def _judge_pace(self, entry: Entry, polled_at: Millis | None) -> None:
        """Under one writer the log's time, and so every timer, keeps the true pace. Only a clock entry may leap."""
        last, self._last_tick = self._last_tick, None if polled_at is None else (entry.at, polled_at)
        if last and polled_at is not None and entry.kind != CLOCK:
            logged, true = entry.at - last[0], polled_at - last[1]
            if abs(logged - true) > _CLOCK_TOLERANCE + true // 50:
                self.note(f"the log's time moves by {format_duration(logged)} in {format_duration(true)}")

    def _read_entry(self, entry: Entry, decided_at: Millis) -> None:
        self._knowledge.cluster.now, self._complaints = entry.at, None
        for event in entry.events:
            if name := _lost_node(event):
                self._history.note_lost_node(self._knowledge.cluster, name)
            if isinstance(event, Decided):
                self._read_decision(event.commands, entry, decided_at)
            elif refused := self._knowledge.learn(event):
                self._history.note_refusal(refused, entry.at)
            elif isinstance(event, Answered):
                self._history.note_answer(event, entry.at)
            elif isinstance(event, Deleted):
                real = self._world.store.tables[event.kind].get(event.key)
                if real and real.uid == event.uid:
                    self.note(f"the log says that {event.kind} {event.key} was deleted, and it was not")

    def _read_decision(self, commands: Sequence[Command], entry: Entry, decided_at: Millis) -> None:
        cluster = self._knowledge.cluster
        binds = (cluster.of(Pod).get(each.pod) for each in commands if isinstance(each, Bind))
        held = {pod.uid for pod in binds if pod and self._knowledge.is_held(pod)}
        for violation in judge_decision(self._knowledge, self._history, commands):
            self.note(violation)
        for command in commands:
            self._history.note_command(command, entry.at)
            self._orders.setdefault((command.type, command.uid), []).append(Order(command, entry.position, decided_at))
            if isinstance(command, Evict) and command.for_job:
                self._judge_round(command)
            pod = cluster.of(Pod).get(command.pod) if isinstance(command, Bind) else None
            if pod and (job := cluster.job(job_key(pod))):
                # A pod that waited for volumes or devices got its node when it was held.
                placed_at = self._orders[BindVolumes.type, pod.uid][-1].at if pod.uid in held else decided_at
                start = self._starts.setdefault(job.group.uid, _Start(job.group, placed_at))
                start.pods[pod.uid] = pod
                self._history.note_placement(cluster, job, pod.node)
                start.counted |= {each.uid: each for each in job.members}

    def _judge_round(self, command: Evict) -> None:
        """A queue's budget may cause a loop by right: the queue reclaims when it is renewed, and lends when spent."""
        cluster = self._knowledge.cluster
        if self._history.note_round(cluster, command) == _ROUNDS_OF_A_LOOP:
            self.endless = True
            if not any(BUDGET in queue.annotations for queue in cluster.of(Queue).values()):
                self.note(f"evictions go round in a loop: {command.pod} goes for {command.for_job} again and again")

    def _judge_starts(self) -> None:
        """Once its binds have landed, a gang is whole but for the members that it has lost since they were decided."""
        cluster = self._knowledge.cluster
        for uid, start in list(self._starts.items()):
            job = cluster.job(start.group.key)
            if job and job.group.uid == uid and (left := self._left_of(job, start)):
                if self._history.must_wait(job, cluster.now) or any(map(self._knowledge.is_held, job.pods)):
                    continue
                if not (
                    any(self._lost_its_place(pod, start) for pod in job.waiting) or self._is_past_retry(job, start)
                ):
                    self.note(f"gang {job.key} is left with {left} bound")
            del self._starts[uid]

    def _left_of(self, job: Job, start: _Start) -> str | None:
        configuration = self._knowledge.cluster.configuration
        waiting = {pod.uid for pod in job.waiting}
        if not (configuration.has("gang", "enableJobReady") and any(map(is_member, job.pods))):
            return None
        members = {uid: pod for uid, pod in start.counted.items() if uid not in waiting}
        members |= {pod.uid: pod for pod in job.pods if is_member(pod) or is_best_effort(pod)}
        return incomplete(start.group, members.values(), start.pods.values())

    def _lost_its_place(self, pod: Pod, start: _Start) -> bool:
        """Whether the cluster refused the pod's bind, and took away what a second try needed."""
        if not (bind := self._history.refused_binds.get(pod.uid)):
            return False
        upset = max(self._changed.get(bind.node, 0), self._crowded.get(bind.node, 0), self._terms_changed)
        denied = self._history.refusals[pod.uid] > _REFUSALS_THAT_HOLD_ROOM
        cluster = self._knowledge.cluster
        node = cluster.of(Node).get(bind.node)
        deserted = node is not None and objection(cluster, pod, node, (affinity,)) is not None
        return denied or deserted or upset > self._horizon(start.at)

    def _is_past_retry(self, job: Job, start: _Start) -> bool:
        """Whether the gang has lost a member since, and would not be whole even if its refused binds now landed."""
        refused = [pod for pod in job.waiting if pod.uid in self._history.refused_binds]
        lost = start.counted.keys() - {pod.uid for pod in (*job.members, *job.waiting)}
        return bool(refused and lost and incomplete(start.group, [*job.members, *refused], refused))

    def _horizon(self, decided_at: Millis) -> Millis:
        """The scheduler had heard of all that happened up to this time."""
        return max(decided_at - LONGEST_BLINDNESS, self._world.start)

    def _see_node(self, old: Node | None, new: Node | None) -> None:
        self._complaints = None
        if node := new or old:
            self._changed[node.name] = self._now

    def _see_queue(self, old: Queue | None, new: Queue | None) -> None:
        self._complaints, self._terms_changed = None, self._now

    def _see_resource_claim(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        self._complaints = None
        if old and not (new and new.allocation):
            self._strays.discard(old.key)
        if self.landing and new and new.allocation and not (old and old.allocation):
            if self._is_superseded(self.landing):
                self._strays.add(new.key)
            else:
                self._judge_devices(new)

    def _is_superseded(self, order: Order) -> bool:
        """Whether a later decision has released the claim that this one reserves."""
        releases = (each for (kind, _), orders in self._orders.items() if kind == ReleaseClaim.type for each in orders)
        return isinstance(reserve := order.command, ReserveClaim) and any(
            each.position > order.position
            and isinstance(each.command, ReleaseClaim)
            and each.command.key == reserve.key
            for each in releases
        )

    def _judge_devices(self, claim: ResourceClaim) -> None:
        for violation in overbooked_devices(self._world.store, claim, self._strays):
            self.note(violation)

    def _see_pod(self, old: Pod | None, new: Pod | None) -> None:
        self._complaints = None
        if not (new and new.node):
            return
        order, arrives = self.landing, not (old and old.node)
        if arrives and order and isinstance(order.command, Bind) and order.command.uid == new.uid:
            self._judge_landing(new, self._horizon(order.at))
        elif arrives or (old and old.shape is not new.shape):
            self._intruded[new.uid] = self._crowded[new.node] = self._now

    def _judge_landing(self, pod: Pod, horizon: Millis) -> None:
        store = self._world.store
        for violation in unwritten_claims(store, pod):
            self.note(violation)
        # No scheduler can stop a stray write, but none may start a pod on devices that it has given twice.
        for key in sorted(self._strays):
            if (claim := store.table(ResourceClaim)[key]).reserved_for(pod.uid):
                self._strays.remove(key)
                self._judge_devices(claim)
        node = store.table(Node).get(pod.node)
        if node is None or self._changed[node.name] > horizon:
            return
        others = (each for each in store.table(Pod).values() if each.node == node.name and each is not pod)
        known = [each for each in others if self._intruded.get(each.uid, 0) <= horizon]
        cluster = Cluster([*known, *store.table(DeviceClass).values()], self._knowledge.cluster.configuration.policy)
        if found := objection(cluster, replace(pod, node=""), node, CAPACITY):
            self.note(f"{pod.key} lands on {node.name}, but {found}")


def _lost_node(event: Event) -> str | None:
    match event:
        case Deleted(kind=Node.kind, key=name) | Changed(object=Node(name=name, ready=False)):
            return name
    return None
