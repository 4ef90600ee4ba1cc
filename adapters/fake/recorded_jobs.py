"""Plays recorded jobs again.

Each step is timed from a milestone of its job, such as its admission. So if a job starts later than it did in the
record, its later steps move with it.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from ...events.batch import PodGroup
from ...events.pods import Pod
from ...events.time import Millis
from ...events.workload import Milestone, RecordedJob, RecordedPod, Step, Trigger
from .admission import Priorities
from .agenda import Agenda, Ticket
from .pods import PodRun, Pods
from .store import Store


class RecordedJobs:
    """Starts recorded jobs.

    A pod or group whose name is still taken by an earlier one waits for it.
    """

    def __init__(
        self, store: Store, agenda: Agenda, pods: Pods, priorities: Priorities, play: Callable[[Step], None]
    ) -> None:
        self.store = store
        self.agenda = agenda
        self.pods = pods
        self.priorities = priorities
        self.play = play
        self.by_group: dict[str, RecordedJobRun] = {}
        self._waiting_for_name: dict[tuple[str, str], deque[Callable[[], None]]] = {}
        store.watch(PodGroup, self._group_changed)
        store.watch(Pod, self._name_freed)

    def begin(self, recorded: RecordedJob) -> None:
        run = RecordedJobRun(recorded, self, self.agenda.now)
        if recorded.group:
            self.when_free(recorded.group, run.begin)
        else:
            run.begin()

    def when_free(self, wanted: Pod | PodGroup, action: Callable[[], None]) -> None:
        holder = self.pods.runs.get(wanted.key) if isinstance(wanted, Pod) else None
        if holder and holder.pod.finished:
            self.pods.delete(holder)
        if wanted.key in self.store.tables[wanted.kind]:
            waiting = self._waiting_for_name.setdefault((wanted.kind, wanted.key), deque())
            waiting.append(partial(self.when_free, wanted, action))
        else:
            action()

    def _name_freed(self, old: Pod | PodGroup | None, new: Pod | PodGroup | None) -> None:
        if self._waiting_for_name and old and not new:
            for action in self._waiting_for_name.pop((old.kind, old.key), ()):
                self.agenda.soon(action)

    def _group_changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        if new and new.phase != "Pending" and (run := self.by_group.get(new.uid)):
            run.admitted()
        elif old and not new:
            self.by_group.pop(old.uid, None)
            self._name_freed(old, new)


@dataclass(slots=True)
class _Member:
    recorded: RecordedPod
    run: PodRun | None = None
    created: bool = False
    dismissed: bool = False


class RecordedJobRun:
    """One recorded job. It creates and deletes its group and pods as it reaches the milestones that they wait for."""

    def __init__(self, recorded: RecordedJob, jobs: RecordedJobs, arrived: Millis) -> None:
        self._recorded = recorded
        self._jobs = jobs
        self._reached: dict[Milestone, Millis] = {"arrived": arrived}
        self._triggered: dict[Milestone, list[tuple[Millis, Callable[[], None]]]] = {}
        self._timers: list[Ticket] = []
        self._members = [_Member(each) for each in recorded.pods]
        self._unfinished = set(range(len(recorded.pods)))
        self._unadmitted: list[int] = []
        self._present = self._placed = 0
        self._group_uid = ""
        self._torn_down = False

    def begin(self) -> None:
        recorded = self._recorded
        if recorded.group:
            self._on(recorded.group_creation, partial(self._create_group, recorded.group))
            self._on(recorded.group_deletion, self._remove_group)
        for trigger, group in recorded.revisions:
            self._on(trigger, partial(self._revise_group, group))
        for trigger, step in recorded.follow_ups:
            self._on(trigger, partial(self._jobs.play, step))
        for index, each in enumerate(recorded.pods):
            self._on(each.creation, partial(self._create_when_allowed, index))
            self._on(each.deletion, partial(self._dismiss, index))

    def admitted(self) -> None:
        self._reach("admitted")
        waiting, self._unadmitted = self._unadmitted, []
        for index in waiting:
            self._after(0, partial(self._create_when_allowed, index))

    def pod_changed(self, run: PodRun, old: Pod, new: Pod | None) -> None:
        member = self._members[run.index]
        if new is None:
            self._pod_gone(run.index, old)
        elif new.node and not old.node:
            self._pod_placed(run)
        elif new.finished or (new.terminating and (member.dismissed or not member.recorded.returns)):
            self._close(run.index)

    def _on(self, trigger: Trigger | None, action: Callable[[], None]) -> None:
        if trigger is None:
            return
        if trigger.after not in self._reached:
            self._triggered.setdefault(trigger.after, []).append((trigger.delay, action))
        elif (delay := self._reached[trigger.after] + trigger.delay - self._jobs.agenda.now) > 0:
            self._after(delay, action)
        else:
            action()

    def _after(self, delay: Millis, action: Callable[[], None]) -> None:
        self._timers.append(self._jobs.agenda.after(delay, lambda act: act(), action))

    def _reach(self, milestone: Milestone) -> None:
        self._reached.setdefault(milestone, self._jobs.agenda.now)
        for delay, action in self._triggered.pop(milestone, ()):
            self._after(delay, action)

    @property
    def _group(self) -> PodGroup | None:
        group = self._jobs.store.table(PodGroup).get(self._recorded.group.key) if self._recorded.group else None
        return group if group and group.uid == self._group_uid else None

    def _create_group(self, group: PodGroup) -> None:
        group = self._jobs.store.stamped(group)
        self._group_uid = group.uid
        self._jobs.by_group[group.uid] = self
        self._jobs.store.put(group)

    def _revise_group(self, group: PodGroup) -> None:
        if self._group:
            self._jobs.store.apply(group, ("phase",))

    def _remove_group(self) -> None:
        if group := self._group:
            self._jobs.store.remove(PodGroup.kind, group.key)

    def _create_when_allowed(self, index: int) -> None:
        member = self._members[index]
        already_there = member.recorded.creation == Trigger() and not member.created
        if member.recorded.managed and not already_there and (not self._group or self._group.phase == "Pending"):
            self._unadmitted.append(index)
        else:
            self._jobs.when_free(member.recorded.pod, partial(self._create, index))

    def _create(self, index: int) -> None:
        member, jobs = self._members[index], self._jobs
        if member.dismissed:
            return
        pod = jobs.priorities.admit(_afresh(member.recorded.pod) if member.created else member.recorded.pod)
        run = member.run = jobs.pods.create(jobs.store.stamped(pod), member.recorded.behaviour, self, index)
        if not member.created:
            for delay, revised in member.recorded.revisions:
                self._after(delay, partial(self._revise_pod, run, revised))
        member.created = True
        self._present += 1
        if pod.node:
            self._pod_placed(run)
        if pod.finished:
            self._close(index)

    def _revise_pod(self, run: PodRun, revised: Pod) -> None:
        if self._members[run.index].run is run and not run.pod.terminating:
            self._jobs.pods.respecify(run, self._jobs.priorities.admit(revised), run.behaviour)

    def _pod_placed(self, run: PodRun) -> None:
        self._placed += 1
        if self._placed >= (self._group.min_member if self._group else 1):
            self._reach("started")
        if (lifetime := self._members[run.index].recorded.lifetime) is not None:
            # Last of its instant, so that a pod that is due to end then has ended.
            self._after(lifetime, partial(self._after, 0, partial(self._expire, run)))

    def _expire(self, run: PodRun) -> None:
        if self._members[run.index].run is run and not run.pod.terminating:
            self._dismiss(run.index)

    def _dismiss(self, index: int) -> None:
        member = self._members[index]
        member.dismissed = True
        if member.run:
            self._jobs.pods.delete(member.run)
        self._close(index)

    def _pod_gone(self, index: int, pod: Pod) -> None:
        member = self._members[index]
        member.run = None
        self._present -= 1
        self._placed -= bool(pod.node)
        lost = not member.dismissed and not pod.finished
        if lost and self._recorded.restarts is not None:
            self._after(0, self._tear_down)
        elif lost and member.recorded.returns:
            self._after(member.recorded.pause, partial(self._create_when_allowed, index))
        else:
            self._close(index)

    def _close(self, index: int) -> None:
        self._unfinished.discard(index)
        if not self._unfinished:
            self._reach("ended")
            if not self._present:
                self._reach("emptied")

    def _tear_down(self) -> None:
        """Take the whole job down for one lost pod, and begin it again once all of it is gone."""
        if self._torn_down:
            return
        self._torn_down = True
        for ticket in self._timers:
            self._jobs.agenda.cancel(ticket)
        self._triggered.clear()
        if self._recorded.restarts:
            again = RecordedJobRun(_restarted(self._recorded), self._jobs, self._reached["arrived"])
            self._on(Trigger("emptied"), again.begin)
        for index in range(len(self._members)):
            self._dismiss(index)
        self._remove_group()


def _afresh(pod: Pod) -> Pod:
    return replace(pod, uid="", created=0, node="", phase="Pending", scheduled=None, terminating=False)


def _restarted(recorded: RecordedJob) -> RecordedJob:
    return replace(
        recorded,
        group=recorded.group and replace(recorded.group, uid="", created=0, phase="Pending"),
        pods=tuple(replace(each, pod=_afresh(each.pod)) for each in recorded.pods),
        restarts=(recorded.restarts or 1) - 1,
    )
