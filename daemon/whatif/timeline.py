"""What became of each object during a run. The record and the what-if are both measured from one of these."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

from ...events.base import Object
from ...events.batch import PodGroup
from ...events.commands import Admit, Bind, Command, Evict, RevertVolumes
from ...events.events import SNAPSHOT, Answered, Changed, Configured, Decided, Deleted, Entry, Listed
from ...events.objects import KINDS, AnyObject
from ...events.pods import Pod
from ...events.policy import Flags, Policy
from ...events.time import Millis
from ...projections.cache import Cache
from ...projections.jobs import LONE
from .lives import GroupLife, Life, PodLife

_O = TypeVar("_O", bound=Object)


class Done(NamedTuple):
    at: Millis
    command: Bind | Evict | RevertVolumes


class Timeline:
    """The lives of all objects, and the commands that were carried out.

    It begins with a cache that holds every kind, and follows the entries after it.
    """

    def __init__(self, cache: Cache, start: Millis) -> None:
        self.start = self.end = start
        self.policies: list[tuple[Millis, Policy]] = [(start, cache.policy)]
        self.simulated = cache.simulated
        self.pods: list[PodLife] = []
        self.groups: list[GroupLife] = []
        self.others: list[Life[AnyObject]] = []
        self.commands: list[Done] = []
        """Those that were carried out."""
        self.digest = 0
        """A digest of what was decided for pods, and when."""
        self.live_pods: dict[str, PodLife] = {}
        self.live_groups: dict[str, GroupLife] = {}
        self._live: dict[str, dict[str, Life[AnyObject]]] = {kind: {} for kind in KINDS}
        self._orphans: dict[str, list[PodLife]] = {}
        self._issued: dict[str, tuple[Millis, Command]] = {}
        self._cache = cache
        self._opening = True
        for store in cache.objects.values():
            for each in store.values():
                self._change(each)
        self._opening = False
        for life in self.groups:
            life.ran_before = life.started is not None or life.first.phase == "Completed"
        for issued in cache.inflight.issued.values():
            self._issue(issued.command)

    @property
    def shadow(self) -> bool:
        return any(policy.flags.shadow for _, policy in self.policies)

    @property
    def flags(self) -> Flags:
        return self.policies[0][1].flags

    def ours(self, pod: Pod) -> bool:
        return pod.shape.scheduler in self.flags.scheduler_names

    def is_lone_job(self, life: PodLife) -> bool:
        return life.group is None and life.lone and self.ours(life.first)

    def queue_of(self, group: GroupLife | None) -> str:
        """Return a group's queue. With None, return the queue of a pod that has no group."""
        return (group.last.queue if group else "") or self.flags.default_queue

    def lives(self, kind: type[_O]) -> Iterator[Life[_O]]:
        """Yield the lives of the objects of one kind, which must be neither pods nor groups."""
        return (life for life in self.others if life.first.kind == kind.kind)  # type: ignore[misc]

    def schedulers(self) -> Counter[str]:
        """Return how many pods name each scheduler."""
        return Counter(life.first.shape.scheduler for life in self.pods)

    def evicted_by_others(self) -> Iterator[PodLife]:
        """Beside another scheduler, the sign of an eviction is a running pod that is deleted and comes back."""
        latest: dict[str, PodLife] = {}
        for life in self.pods if self.shadow else ():
            earlier = latest.get(life.first.key)
            owned = earlier and life.first.owner and life.first.owner == earlier.first.owner
            if earlier and owned and earlier.stopping is not None and not earlier.lost_node:
                yield earlier
            latest[life.first.key] = life

    def see(self, entry: Entry, cache: Cache) -> None:
        """Take in an entry that the cache has just folded."""
        self.end, self._cache = max(self.end, entry.at), cache
        for event in () if entry.kind == SNAPSHOT else entry.events:
            match event:
                case Changed():
                    self._change(event.object)
                case Deleted():
                    self._delete(event.kind, event.key, event.uid)
                case Decided():
                    for command in event.commands:
                        self._issue(command)
                case Answered():
                    self._answer(event)
                case Configured():
                    self.policies.append((self.end, event.policy))
                case Listed():  # A new epoch forgets objects without a word.
                    for key in sorted(self._table(event.kind).keys() - cache.objects[event.kind].keys()):
                        self._delete(event.kind, key)

    def _table(self, kind: str) -> dict[str, PodLife] | dict[str, GroupLife] | dict[str, Life[AnyObject]]:
        return self.live_pods if kind == Pod.kind else self.live_groups if kind == PodGroup.kind else self._live[kind]

    def _change(self, new: AnyObject) -> None:
        key = new.key
        if (known := self._table(new.kind).get(key)) and known.last.uid != new.uid:
            self._delete(new.kind, key)
        if isinstance(new, Pod):
            self._change_pod(new)
        elif isinstance(new, PodGroup):
            self._change_group(new)
        elif life := self._live[new.kind].get(key):
            life.versions.append((self.end, new))
        else:
            life = self._live[new.kind][key] = Life([(self.end, new)], self._opening)
            self.others.append(life)

    def _change_group(self, group: PodGroup) -> None:
        life = self.live_groups.get(group.key)
        if life is None:
            life = self.live_groups[group.key] = GroupLife([], self._opening)
            self.groups.append(life)
        if group.phase != "Pending" and (not life.versions or life.last.phase == "Pending"):
            life.last_admitted = self.end
            life.admitted = self.end if life.admitted is None else life.admitted
        life.versions.append((self.end, group))
        for orphan in self._orphans.pop(group.key, ()):
            if orphan.gone is None and orphan.group is None:
                self._join(orphan, life)

    def _change_pod(self, pod: Pod) -> None:
        now, life = self.end, self.live_pods.get(pod.key)
        if life is None:
            life = self.live_pods[pod.key] = PodLife([], self._opening)
            self.pods.append(life)
        life.versions.append((now, pod))
        if not pod.group and not life.lone:
            job = self._cache.jobs.get(pod.key + LONE)
            # Beside another scheduler, a pod may be bound before a shadow has seen it wait.
            life.lone = bool(job and job.group) or self._cache.policy.flags.shadow
        if pod.group and life.group is None:
            if group := self.live_groups.get(key := f"{pod.namespace}/{pod.group}"):
                if len(life.versions) == 1 and not self._opening:
                    life.trigger, life.allowed = group.trigger(now), group.last_admitted
                self._join(life, group)
            else:
                self._orphans.setdefault(key, []).append(life)
        if pod.node and life.bound is None:
            life.bound = min(pod.scheduled or now, now) if self._opening else now
            if life.group:
                self._place(life.group)
        if pod.terminating and pod.node and life.over is None:
            self._stop(life)
        elif pod.finished and life.over is None:
            life.ended = now

    def _join(self, life: PodLife, group: GroupLife) -> None:
        life.group = group
        group.pods.append(life)
        if life.bound is not None:
            self._place(group)

    def _place(self, group: GroupLife) -> None:
        group.placed += 1
        if group.started is None and group.placed >= group.last.min_member:
            group.started = self.end

    def _stop(self, life: PodLife) -> None:
        life.stopping = self.end
        life.lost_node = life.last.node not in self._live["node"]

    def _delete(self, kind: str, key: str, uid: str = "") -> None:
        table = self._table(kind)
        life = table.get(key)
        if life is None or uid not in ("", life.last.uid):
            return
        del table[key]
        if isinstance(life, PodLife) and life.bound is not None:
            if life.over is None:
                self._stop(life)
            if life.group:
                life.group.placed -= 1
        life.gone = self.end

    def _issue(self, command: Command) -> None:
        self._issued[command.uid] = self.end, command
        self._assume(command, True)
        if not isinstance(command, Admit):
            self.digest = hash((self.digest, self.end, command.type, command.pod, command.node))

    def _assume(self, command: Command, effective: bool) -> None:
        """The watch may show a command's effect, even the end of its pod, before the answer comes."""
        life = self.live_pods.get(command.pod) if isinstance(command, Bind | Evict) else None
        if life and life.last.uid == command.uid:
            if isinstance(command, Bind):
                life.bound_by_us = effective
            else:
                life.evicted = effective

    def _answer(self, answer: Answered) -> None:
        at, command = self._issued.get(answer.uid, (0, None))
        if command is None or command.type != answer.type:
            return
        del self._issued[answer.uid]
        if answer.result != "done":
            self._assume(command, False)
        elif isinstance(command, Bind | Evict | RevertVolumes):
            self.commands.append(Done(at, command))
