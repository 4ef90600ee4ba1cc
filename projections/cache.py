"""The scheduler cache: the fold of the whole log, and all that a session may read."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeVar, cast

from msgspec.structs import replace

from ..events.batch import PodGroup, Queue
from ..events.cards import CardConfig, card_config_key
from ..events.cluster import Node, PriorityClass
from ..events.commands import (
    STALE_GANG,
    Admit,
    Bind,
    BindVolumes,
    ClaimCommand,
    Command,
    Evict,
    ReleaseClaim,
    ReserveClaim,
    RevertVolumes,
)
from ..events.events import (
    SNAPSHOT,
    Announced,
    Answered,
    Changed,
    Configured,
    Decided,
    Deleted,
    Entry,
    Event,
    FoundUnreadable,
    Listed,
    Snapshot,
)
from ..events.job_state import Eviction, JobState
from ..events.memory import RunTimeMemory
from ..events.objects import KINDS, REQUIRED_KINDS, AnyObject
from ..events.pods import Pod
from ..events.policy import Policy
from ..events.resources import Amounts
from ..events.storage import PVC, Volume
from ..events.time import DAY, Millis
from .broken_gangs import BrokenGangs
from .cards import Cards
from .charges import Charges
from .demand import DemandMix
from .disruptions import Maintenance, Recoveries, is_sound
from .dra.devices import Devices
from .endings import Endings
from .evictable import EvictableTable
from .gates import QueueGates
from .indexes import Indexes
from .inflight import InFlight
from .jobs import JobRecord
from .membership import Membership
from .moves import Moves
from .newcomers import Newcomers
from .nodes import Nodes, NodeTerms
from .past_use import PastUse
from .plugins import PluginProjections
from .protections import Protections
from .queue_tree import QueueTree
from .queues import Queues
from .run_times import RunTimes
from .tables import Tables
from .tasks import CHARGED, ON_NODE, State, Task, task_of
from .upsets import Upsets
from .waiting import WaitingTable

POLICY = "policy"
"""Its key in `Cache.versions`."""

_O = TypeVar("_O", bound=AnyObject)
_AWAITED = (RevertVolumes.type, ReserveClaim.type, ReleaseClaim.type)
"""The commands whose success lets a session go on."""


class Cache:
    """Nothing that a session decides may depend on the order of the dictionaries here: a snapshot changes it."""

    def __init__(self) -> None:
        self.now: Millis = 0
        self.epoch = 1
        self.simulated = False
        self.policy = Policy()
        self.revision = 0
        """Rises with each event that could change a decision. The cluster's echoes of our own work do not."""
        self.changed_at: Millis = 0
        """When it last rose."""
        self.swept_at: Millis = 0
        """How far sessions have come in their sweep of a large backlog."""
        self.upsets = Upsets()
        self._forget_cluster()

    def _forget_cluster(self) -> None:
        self.objects: dict[str, dict[str, AnyObject]] = {kind: {} for kind in KINDS}
        self.versions: Counter[str] = Counter()
        """Counts changes by kind, for memos."""
        self.unreadable: dict[tuple[str, str], FoundUnreadable] = {}
        self.listed: set[str] = set()
        self.absent: set[str] = set()
        self.inflight = InFlight()
        self.tasks: dict[str, Task] = {}
        """By pod UID."""
        self.nominees: dict[str, Pod] = {}
        """Other schedulers' waiting pods that have a nominated node, by UID."""
        self.membership = Membership(self.policy.flags)
        self.jobs = self.membership.jobs
        self.marked: set[str] = set()
        """Jobs that hold nodes for volumes, or have resources reserved, or were admitted past stuck ones."""
        self.nodes = Nodes()
        self.queues = Queues()
        self._queue_tree: QueueTree | None = None
        self.protections = Protections(self.of(Queue))
        self._tables = Tables(self.jobs, self.queues, self.nodes, self.protections)
        self.indexes = Indexes()
        self.gates = QueueGates(self.inflight)
        self.cards = Cards()
        self.newcomers = Newcomers(_sample_span(self.policy))
        self.charges = Charges(self.nodes, self.cards, self.policy)
        self.nodes.count_flavors(self.charges.flavors)
        self.node_terms = NodeTerms()
        self.past_use = PastUse()
        self.devices = Devices(self.objects, self.inflight)
        self.demand = DemandMix()
        self.run_times = RunTimes()
        self.endings = Endings(self.jobs, self.run_times)
        self.recoveries = Recoveries()
        self.maintenance = Maintenance()
        self.moves = Moves()
        self.broken_gangs = BrokenGangs()
        self.plugin_projections = PluginProjections(self.objects, self.tasks)

    @property
    def complete(self) -> bool:
        """Whether the present writer has listed every kind that sessions cannot do without."""
        return self.listed >= REQUIRED_KINDS

    @property
    def queue_tree(self) -> QueueTree:
        if self._queue_tree is None:
            self._queue_tree = QueueTree(self.of(Queue), self.policy)
        return self._queue_tree

    def allocated_beneath(self, queue: str) -> Amounts:
        """What a queue and those beneath it have allocated, whether or not a plugin reads the tree."""
        totals = self.queues.subtrees(self.queue_tree).get(queue)
        return totals.allocated if totals else {}

    @property
    def waiting(self) -> WaitingTable:
        return self._tables.waiting(self.priority_of)

    @property
    def evictable(self) -> EvictableTable:
        return self._tables.evictable(self.priority_of)

    def priority_of(self, job: JobRecord) -> int:
        return self.class_priority(job.group.priority_class if job.group else "")

    def class_priority(self, name: str) -> int:
        classes = self.of(PriorityClass) if self.policy.flags.priority_classes else {}
        if named := classes.get(name):
            return named.value
        return min((each.value for each in classes.values() if each.global_default), default=0)

    def of(self, kind: type[_O]) -> dict[str, _O]:
        """The objects of one kind, by key."""
        return cast("dict[str, _O]", self.objects[kind.kind])

    def apply(self, entry: Entry) -> Sequence[JobRecord]:
        """Fold one entry in, and return the jobs that it touched. A snapshot says nothing new."""
        if entry.at // DAY > self.now // DAY:
            self.protections.forget_old(entry.at)
            self._tables.drop()
        self.now = max(self.now, entry.at)
        if entry.kind != SNAPSHOT:
            for event in entry.events:
                self.fold(event)
        elif any(isinstance(head, Snapshot) and head.memory.run_times is None for head in entry.events[:1]):
            self._unlearn()
        return self.settle()

    def _unlearn(self) -> None:
        """Know only what a reader would who began at this snapshot, which an earlier version wrote."""
        self.run_times.load(RunTimeMemory())
        self.endings.forget()
        self.recoveries, self.broken_gangs = Recoveries(), BrokenGangs()
        self.protections.load(())
        for key in self.jobs:
            self.membership.touch(key)

    def fold(self, event: Event) -> None:
        """Fold one event of an entry; `settle` must follow the last."""
        if not self._is_echo(event):
            self.revision, self.changed_at = self.revision + 1, self.now
        match event:
            case Changed(object=new):
                self._put(new.kind, new.key, new)
            case Answered():
                self._answer(event)
            case Deleted():
                self._delete(event)
            case Decided():
                self._decide(event)
            case FoundUnreadable():
                self.unreadable[event.kind, event.key] = event
            case Listed():
                self._list(event)
            case Configured(policy=policy):
                self._configure(policy)
            case Announced():
                if event.epoch != self.epoch:
                    self._forget_cluster()
                    self.past_use.load(event.past_use)
                self.epoch, self.simulated = event.epoch, event.simulated
                self.listed.clear()
                self.plugin_projections.reconsider()

    def _is_echo(self, event: Event) -> bool:
        if isinstance(event, Changed):
            new = event.object
            old = self.of(PodGroup).get(new.key) if isinstance(new, PodGroup) else None
            return old is not None and _differ_in_phase_alone(old, new) and not self.jobs[new.key].skipped
        if isinstance(event, Answered):
            return event.result == "done" and event.type not in _AWAITED
        return isinstance(event, Decided) and not event.commands

    def settle(self) -> Sequence[JobRecord]:
        """Bring the phase and the queue's totals up to date for each job that was touched."""
        self._settle_devices()
        self.newcomers.expire(self.now)
        if self.recoveries.by_job:
            self._follow_recoveries()
        self.membership.group_lone_pods()
        self._follow_evicted()
        touched = self.membership.take_touched()
        for job in touched:
            self._tables.touch(job.key)
            self.broken_gangs.see(job, self.now)
            job.moving = job.key in self.moves.by_job
            job.recovering = job.key in self.recoveries.by_job
            self.run_times.see(job, self.now, reliable=self.complete)
            if job.key not in self.jobs:
                self.queues.remove(job.key)
                self.marked.discard(job.key)
                continue
            self._settle_phase(job)
            if not job.waits:
                job.state, job.reviewed = JobState(job=job.key, evicted=job.state.evicted), False
            job_state = job.state
            if (
                job.counts[State.HELD]
                or job_state.nomination
                or job_state.reservation
                or job_state.passed_at is not None
            ):
                self.marked.add(job.key)
            elif job.key in self.marked:
                self.marked.remove(job.key)
                self.upsets.note(self.now)
            self.queues.update(job)
            self._tables.touch(job.key)
        self.endings.see(touched)
        self.gates.settle(touched)
        self._settle_past_use(touched)
        self.plugin_projections.settle(self.policy, self.now)
        return touched

    def _settle_past_use(self, touched: Sequence[JobRecord]) -> None:
        if self.past_use.stale:
            self.past_use.configure(self.policy, self.queue_tree, self.jobs.values(), self.now)
        elif self.past_use.is_on:
            for job in touched:
                self.past_use.see(job, self.now)

    def _follow_recoveries(self) -> None:
        earlier = set(self.recoveries.by_job)
        self.recoveries.see(self.membership.touched.values(), self.nodes.loads)
        self.recoveries.expire(self.now - self.policy.switches.recover_for)
        for key in sorted((earlier - self.recoveries.by_job.keys()) & self.jobs.keys()):
            self.membership.touch(key)

    def _follow_evicted(self) -> None:
        renamed = self.protections.follow_restarts(self.membership.touched.values(), self.jobs)
        for earlier, key in renamed:
            self.moves.rename(earlier, key)
        for key in (*(earlier for earlier, _ in renamed), *self.moves.advance(self.tasks, self.now)):
            if key in self.jobs:
                self.membership.touch(key)

    def _settle_devices(self) -> None:
        for uid in sorted(self.devices.settle(self.tasks, self.listed, self.absent)):
            old = self.tasks[uid]
            self._renew(old, self.devices.see_task(replace(old, pod=self.cards.read(self.of(Pod)[old.pod.key]))))
        for name in self.devices.stale_nodes():
            self._place_node(name, self.of(Node)[name])

    def _renew(self, old: Task, new: Task) -> None:
        if (new := self.charges.charged(new)) != old:
            self._swap(old, new)
            self.tasks[new.pod.uid] = new

    def _charge_again(self, tasks: Iterable[Task]) -> None:
        for task in list(tasks):
            self._renew(task, task)

    def _settle_phase(self, job: JobRecord) -> None:
        uid = job.group.uid if job.group else ""
        started = job.phase_by_pods()
        admitting = isinstance(self.inflight.assumed(uid), Admit)
        if admitting and (started or (job.group and job.group.phase == "Inqueue")):
            self.inflight.forget(uid)
        phase = started or job.phase_by_admission(admitting)
        self.revision += phase != job.phase
        job.phase = phase
        job.backoff = self.inflight.backoffs.get(uid)
        if job.phase != "Inqueue":
            job.admitted_at = None
        elif job.admitted_at is None:
            job.admitted_at = self.now

    def _decide(self, decided: Decided) -> None:
        self.upsets.answered = decided.wake is None or decided.wake > self.now
        for job_state in decided.job_states:
            self.membership.touch(job_state.job).state = job_state
        for key in decided.reviewed:
            self.membership.touch(key).reviewed = True
        if decided.swept:
            self.swept_at = self.now
        self._note_evictions([each for each in decided.commands if isinstance(each, Evict) and each.uid in self.tasks])
        for command in decided.commands:
            self.inflight.issue(command, self.now)
            arrives = self.moves.by_job and (task := self.tasks.get(command.uid)) and task.state is State.PENDING
            job = self.membership.touched.get(self._reassess(command))
            if arrives and isinstance(command, Bind | BindVolumes):
                self.moves.arrive(self.tasks[command.uid])
            if job and isinstance(command, Evict):
                for_good = self.tasks[command.uid].pod.owner is None
                job.state = replace(job.state, evicted=Eviction(command.action, command.for_queue, for_good))
            elif job and job.state.evicted and isinstance(command, Bind):
                job.state = replace(job.state, evicted=None)

    def _note_evictions(self, commands: Sequence[Evict]) -> None:
        by_job: dict[str, list[Evict]] = {}
        for command in commands:
            if (task := self.tasks[command.uid]).job:
                by_job.setdefault(task.job, []).append(command)
                if command.to_node:
                    self.moves.begin(self.jobs[task.job], task, command.to_node, self.now)
                elif command.action == STALE_GANG:
                    self.recoveries.by_job.pop(task.job, None)
        for key, own in by_job.items():
            self.protections.note_evictions(self.jobs[key], own, self.now)

    def _delete(self, event: Deleted) -> None:
        self.unreadable.pop((event.kind, event.key), None)
        known = self.objects[event.kind].get(event.key)
        if known is not None and known.uid == event.uid:
            self._put(event.kind, event.key, None)

    def _put(self, kind: str, key: str, new: AnyObject | None) -> None:
        store = self.objects[kind]
        old = store.get(key)
        self.plugin_projections.note_object(kind, key, old)
        if new is None:
            del store[key]
        else:
            store[key] = new
            if self.unreadable:
                self.unreadable.pop((kind, key), None)
        if old is not None and (new is None or new.uid != old.uid):
            self.inflight.forget(old.uid)
            if isinstance(old, Pod):
                self._swap(self.tasks.pop(old.uid, None), None)
                self.devices.forget_task(old.uid)
        if isinstance(new, Pod):
            self.inflight.see_pod(new)
            self._track(new, changed=True)
        elif kind == PodGroup.kind:
            job = self.membership.touch(key)
            if isinstance(old, PodGroup) and job.waits and not _differ_in_phase_alone(old, new):
                self.upsets.note(self.now)
            self.membership.set_group(key, cast("PodGroup | None", new))
            job.skipped = False
        elif kind != Pod.kind:
            self._put_other(kind, key, old, new)

    def _put_other(self, kind: str, key: str, old: AnyObject | None, new: AnyObject | None) -> None:
        self.versions[kind] += 1
        if kind not in (PVC.kind, Volume.kind):
            self.upsets.note(self.now)
        if kind in (Queue.kind, PriorityClass.kind):
            self.protections.see_queues()
            self._doubt_reasons()
        self.past_use.stale |= kind == Queue.kind
        self.indexes.observe(old, new)
        self.devices.see_object(old, new)
        if kind == Node.kind:
            self._place_node(key, cast("Node | None", new))
        elif isinstance(old, PVC) and isinstance(new, PVC):
            self.inflight.see_claim(old, new)
        elif isinstance(old, Volume) and isinstance(new, Volume):
            self.inflight.see_volume(old, new)
        elif kind == CardConfig.kind:
            self._follow_card_config()

    def _follow_card_config(self) -> None:
        if (config := self.of(CardConfig).get(card_config_key(self.policy))) != self.cards.config:
            self.cards.config = config
            self._reconsider_all()

    def _place_node(self, name: str, node: Node | None) -> None:
        wanted = self.policy.flags.node_selector
        if node and wanted and not any(node.labels.get(key) == value for key, value in wanted):
            node = None
        load = self.nodes.loads.get(name)
        if load and is_sound(load.node) and not is_sound(node):
            keys = {task.job for task in load.tasks.values() if task.job}
            self.run_times.lose_node(keys)
            self.recoveries.lose_node(name, map(self.membership.touch, sorted(keys)), self.now)
        elif load and is_sound(node) and not is_sound(load.node):
            # A gang that lost this node may be whole again, though none of its pods has changed.
            for key in sorted(self.recoveries.by_job.keys() & {task.job for task in load.tasks.values()}):
                self.membership.touch(key)
        self.nodes.put(name, node and self.devices.offering(node))
        self.maintenance.observe(name, node)
        smallest = self.cards.smallest
        self.cards.observe(name, node)
        if self.cards.smallest != smallest:
            self._charge_again(self.tasks.values())
        elif load and self.charges.flavors:
            self._charge_again(load.tasks.values())

    def _track(self, pod: Pod, changed: bool = False) -> None:
        inflight, uid, pod = self.inflight, pod.uid, self.cards.read(pod)
        task = task_of(pod, self.membership.job_of(pod), inflight.assumed(uid), inflight.backoffs.get(uid))
        old, task = self.tasks.get(uid), self.charges.charged(self.devices.see_task(task))
        if old is None and task.job:
            self.demand.see(pod)
        self._swap(old, task)
        self.tasks[uid] = task
        if changed and task.job:
            self.jobs[task.job].skipped = False

    def _swap(self, old: Task | None, new: Task | None) -> None:
        self.plugin_projections.note_task(old, new)
        self.upsets.see_task(old, new, self.now)
        for task, sign in ((old, -1), (new, +1)):
            if task is None:
                continue
            if task.state in ON_NODE:
                self.nodes.charge(task, sign)
                self.indexes.charge(task, sign)
                self.cards.charge(task, sign)
                self.newcomers.charge(task, sign)
            if task.job:
                self.membership.touch(task.job).count(task, sign)
                self.gates.count(task, sign)
                if task.state in CHARGED:
                    self.node_terms.count(task.pod.shape, sign)
            elif task.pod.nominated_node and task.state is State.PENDING:
                if sign > 0:
                    self.nominees[task.pod.uid] = task.pod
                else:
                    del self.nominees[task.pod.uid]

    def _reassess(self, command: Command) -> str:
        """Follow a change in what is assumed of a command's object, and return the object's job."""
        if isinstance(command, Admit):
            return self.membership.touch(command.job).key
        if isinstance(command, ClaimCommand):
            return ""
        if task := self.tasks.get(command.uid):
            self._track(self.devices.written(task.pod))
            return task.job
        self.inflight.forget(command.uid)
        return ""

    def _answer(self, answer: Answered) -> None:
        command = self.inflight.answer(answer, self.now)
        if command is None:
            return
        key = self._reassess(command)
        self.moves.call_off(key, command.uid)
        if answer.result == "skipped":
            for skipped in (key, command.for_job if isinstance(command, Evict) else ""):
                if skipped in self.jobs:
                    job = self.membership.touch(skipped)
                    job.skipped, job.state = True, replace(job.state, nomination=None, reservation=None)

    def _list(self, event: Listed) -> None:
        self.listed.add(event.kind)
        self.upsets.note(self.now)
        if event.kind == PodGroup.kind:
            self.membership.see_groups_listed(absent=event.absent)
        if event.absent != (event.kind in self.absent):
            self.absent ^= {event.kind}
            self.versions[event.kind] += 1
            if event.kind == PodGroup.kind:
                self._reconsider_all()

    def _configure(self, policy: Policy) -> None:
        earlier, self.policy = self.policy, policy
        self.membership.flags = policy.flags
        self.versions[POLICY] += 1
        self.upsets.note(self.now)
        self.past_use.stale = True
        self.charges = Charges(self.nodes, self.cards, policy)
        self.nodes.count_flavors(self.charges.flavors)
        self._charge_again(self.tasks.values())
        self._doubt_reasons()
        self._follow_card_config()
        if _sample_span(policy) != self.newcomers.span:
            self.newcomers = Newcomers(_sample_span(policy))
            for task in self.tasks.values():
                if task.state in ON_NODE:
                    self.newcomers.charge(task, +1)
        if policy.flags != earlier.flags:
            self._reconsider_all()

    def _doubt_reasons(self) -> None:
        """A setting has changed that any job's reason may rest on."""
        self._queue_tree = None
        self._tables.drop()
        for job in self.jobs.values():
            job.reviewed = False

    def _reconsider_all(self) -> None:
        """What decides which nodes and pods are ours has changed."""
        for name, node in self.of(Node).items():
            self._place_node(name, node)
        for key, group in self.of(PodGroup).items():
            self.membership.set_group(key, group)
        for pod in self.of(Pod).values():
            self._track(pod)
        for job in self.jobs.values():
            self.membership.touch(job.key).skipped = False


def _differ_in_phase_alone(old: PodGroup, new: AnyObject | None) -> bool:
    return isinstance(new, PodGroup) and replace(old, phase=new.phase) == new


def _sample_span(policy: Policy) -> Millis | None:
    """Only the usage plugin asks which pods are new."""
    return None if policy.arguments_of("usage") is None else policy.sample_interval
