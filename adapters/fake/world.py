"""The cluster around the scheduler. It has no clock of its own: whoever holds it says what time it is."""

from collections.abc import Iterator, Sequence

from ...events.backend import Observation
from ...events.batch import PodGroup, Queue
from ...events.cluster import Budget, Namespace, Quota
from ...events.commands import Command
from ...events.devices import ResourceClaim, ResourceSlice
from ...events.events import Answered, Configured
from ...events.objects import KINDS, AnyObject
from ...events.pods import Pod
from ...events.policy import Flags
from ...events.status import Status
from ...events.storage import PVC, StorageClass, Volume
from ...events.time import Millis
from ...events.workload import (
    JOB,
    USUAL,
    Apply,
    Behaviour,
    Configure,
    Delete,
    PodSet,
    RecordedJob,
    Step,
    Submit,
    Workload,
)
from .accounts import Budgets, Quotas
from .admission import Priorities, bare_namespace, built_in_objects
from .agenda import Agenda
from .bare_pods import BarePods
from .devices import Devices
from .jobs import Jobs
from .pod_sets import PodSets
from .pods import Pods
from .queues import Queues
from .recorded_jobs import RecordedJobs
from .report import Ledger
from .requests import Requests
from .store import Store
from .volumes import Volumes

_RANKS = {kind: rank for rank, kind in enumerate(KINDS)}


class World:
    """The store and all the controllers, playing one workload.

    `play`, `apply`, `delete` and `submit` act at once; the controllers answer at the next `take_news`.
    """

    def __init__(self, workload: Workload, flags: Flags, history: bool = True) -> None:
        self.start = workload.start
        self.agenda = agenda = Agenda(workload.start)
        self.store = store = Store(agenda, _given_uids(workload))
        priorities = Priorities(store)
        self._volumes = Volumes(store, agenda)
        self._pods = pods = Pods(store, agenda, self._volumes)
        self.ledger = Ledger(store, agenda, pods, flags.default_queue, history)
        self._devices = Devices(store, agenda, pods)
        self.requests = Requests(store, agenda, pods, self._devices, self.ledger)
        self._jobs = Jobs(store, agenda, pods, self._volumes, priorities, self.ledger)
        self._pod_sets = PodSets(store, agenda, pods, self._volumes, priorities, self.ledger, flags.scheduler_names)
        self._bare = BarePods(store, agenda, pods, priorities, flags.scheduler_names)
        self._recorded_jobs = RecordedJobs(store, agenda, pods, priorities, self.play)
        self._queues = Queues(store, agenda, flags.default_queue)
        self._quotas = Quotas(store, agenda)
        self._budgets = Budgets(store, agenda)
        self._steps = sorted(workload.steps, key=playing_order)[::-1]
        self._messages: list[Answered | Configured] = []
        self._listed = False
        self._shadow = flags.shadow
        for each in built_in_objects(flags.default_queue):
            store.apply(each)

    @property
    def has_work(self) -> bool:
        """Whether the workload will move on even if the scheduler does nothing."""
        return bool(self._steps or self.agenda.promising)

    def next_due(self) -> Millis | None:
        timer = self.agenda.next_due()
        if not self._steps:
            return timer
        step = max(self.start + self._steps[-1].at, self.agenda.now)
        return step if timer is None else min(step, timer)

    def advance(self, to: Millis) -> None:
        """Play all that is due up to and including an instant, each thing at its own time."""
        agenda, steps = self.agenda, self._steps
        agenda.settle()
        while (due := self.next_due()) is not None and due <= to:
            agenda.now = due
            agenda.fire_timers()
            while steps and self.start + steps[-1].at <= due:
                self.play(steps.pop())
            agenda.settle()
        agenda.now = max(agenda.now, to)

    def take_news(self) -> list[Observation]:
        self.advance(self.agenda.now)
        news = self.store.take_changes() if self._listed else self.store.take_listings()
        self._listed = True
        news += self._messages
        self._messages.clear()
        return news

    def relist(self) -> None:
        self._listed = False

    def submit(self, commands: Sequence[Command]) -> None:
        if self._shadow:
            self._messages += (Answered(command.type, command.uid, "skipped") for command in commands)
        else:
            self._messages += map(self.requests.execute, commands)

    def publish(self, statuses: Sequence[Status]) -> None:
        for status in () if self._shadow else statuses:
            self.requests.show(status)

    def play(self, step: Step) -> None:
        """Take a step now, whatever its `at`."""
        self.agenda.note_progress()
        match step:
            case Apply(object=Queue() as queue, with_status=True):
                self._queues.apply(queue, with_state=True)
            case Apply():
                self.apply(step.object, step.behaviour)
            case Submit():
                self._ensure_namespace(step.job.group.namespace)
                if isinstance(step.job, PodSet):
                    self._pod_sets.submit(step.job)
                else:
                    self._jobs.submit(step.job)
            case RecordedJob():
                self._recorded_jobs.begin(step)
            case Delete():
                self.delete(step.kind, step.key)
            case Configure():
                self._messages.append(Configured(step.policy))

    def apply(self, new: AnyObject, behaviour: Behaviour = USUAL) -> None:
        self._ensure_namespace(new.namespace)
        match new:
            case Pod():
                self._bare.apply(new, behaviour)
            case PodGroup():
                self.store.apply(new, ("phase",))
            case Queue():
                self._queues.apply(new)
            case PVC():
                self._volumes.apply_claim(new, behaviour)
            case Volume():
                self._volumes.apply_volume(new)
            case StorageClass():
                self._volumes.apply_class(new, behaviour)
            case ResourceSlice():
                self._devices.apply_slice(new, behaviour)
            case ResourceClaim():
                self._devices.apply_claim(new)
            case Quota():
                self._quotas.apply(new)
            case Budget():
                self._budgets.apply(new)
            case _:
                self.store.apply(new)

    def delete(self, kind: str, key: str) -> None:
        if kind == JOB:
            self._jobs.delete(key)
        elif kind not in KINDS:
            self._pod_sets.delete(kind, key)
        elif kind == Pod.kind:
            self._bare.delete(key)
        elif kind == ResourceClaim.kind:
            self._devices.delete_claim(key)
        else:
            if kind == Namespace.kind:
                self._empty_namespace(key)
            self.store.remove(kind, key)

    def _ensure_namespace(self, name: str) -> None:
        if name and name not in self.store.table(Namespace):
            self.store.apply(bare_namespace(name))

    def _empty_namespace(self, name: str) -> None:
        for kind, key in [each for each in self._pod_sets.runs if each[1].startswith(f"{name}/")]:
            self.delete(kind, key)
        for kind, table in ((JOB, self._jobs.runs), *reversed(self.store.tables.items())):
            for key in [key for key in table if key.startswith(f"{name}/")]:
                self.delete(kind, key)


def playing_order(step: Step) -> tuple[Millis, int]:
    if isinstance(step, Apply):
        return step.at, _RANKS[step.object.kind]
    return step.at, -1 if isinstance(step, Delete) else len(_RANKS)


def _given_uids(workload: Workload) -> Iterator[str]:
    for step in workload.steps:
        yield from (given.uid for given in _objects_of(step) if given.uid)


def _objects_of(step: Step) -> Iterator[AnyObject]:
    match step:
        case Apply():
            yield step.object
        case Submit():
            yield step.job.group
        case RecordedJob():
            yield from (part.pod for part in step.pods)
            yield from (each for _, follow_up in step.follow_ups for each in _objects_of(follow_up))
            if step.group:
                yield step.group
