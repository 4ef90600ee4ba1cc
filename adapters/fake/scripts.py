"""Plays recorded jobs again. What followed from a job's progress follows from it here too, however it goes."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from ...events.batch import Group
from ...events.pods import Pod
from ...events.time import Millis
from ...events.workload import Cue, Milestone, Part, Script, Step
from .admission import Priorities
from .agenda import Agenda, Ticket
from .pods import PodRun, Pods
from .store import Store


class Scripts:
    """A pod or group whose name is still taken by an earlier one waits for it."""

    def __init__(
        self, store: Store, agenda: Agenda, pods: Pods, priorities: Priorities, play: Callable[[Step], None]
    ) -> None:
        self.store = store
        self.agenda = agenda
        self.pods = pods
        self.priorities = priorities
        self.play = play
        self.by_group: dict[str, ScriptRun] = {}
        self._in_line: dict[tuple[str, str], deque[Callable[[], None]]] = {}
        store.watch(Group, self._group_changed)
        store.watch(Pod, self._name_freed)

    def begin(self, script: Script) -> None:
        run = ScriptRun(script, self, self.agenda.now)
        if script.group:
            self.when_free(script.group, run.begin)
        else:
            run.begin()

    def when_free(self, wanted: Pod | Group, action: Callable[[], None]) -> None:
        holder = self.pods.runs.get(wanted.key) if isinstance(wanted, Pod) else None
        if holder and holder.pod.finished:
            self.pods.delete(holder)
        if wanted.key in self.store.tables[wanted.kind]:
            line = self._in_line.setdefault((wanted.kind, wanted.key), deque())
            line.append(partial(self.when_free, wanted, action))
        else:
            action()

    def _name_freed(self, old: Pod | Group | None, new: Pod | Group | None) -> None:
        if self._in_line and old and not new:
            for action in self._in_line.pop((old.kind, old.key), ()):
                self.agenda.soon(action)

    def _group_changed(self, old: Group | None, new: Group | None) -> None:
        if new and new.phase != "Pending" and (run := self.by_group.get(new.uid)):
            run.admitted()
        elif old and not new:
            self.by_group.pop(old.uid, None)
            self._name_freed(old, new)


@dataclass(slots=True)
class _Role:
    part: Part
    run: PodRun | None = None
    entered: bool = False
    dismissed: bool = False


class ScriptRun:
    def __init__(self, script: Script, stage: Scripts, arrived: Millis) -> None:
        self._script = script
        self._stage = stage
        self._reached: dict[Milestone, Millis] = {"arrived": arrived}
        self._cued: dict[Milestone, list[tuple[Millis, Callable[[], None]]]] = {}
        self._timers: list[Ticket] = []
        self._roles = [_Role(part) for part in script.parts]
        self._unfinished = set(range(len(script.parts)))
        self._unadmitted: list[int] = []
        self._present = self._placed = 0
        self._group_uid = ""
        self._collapsed = False

    def begin(self) -> None:
        script = self._script
        if script.group:
            self._on(script.group_enters, partial(self._create_group, script.group))
            self._on(script.group_leaves, self._remove_group)
        for cue, group in script.revisions:
            self._on(cue, partial(self._revise_group, group))
        for cue, step in script.follow_ups:
            self._on(cue, partial(self._stage.play, step))
        for index, part in enumerate(script.parts):
            self._on(part.enters, partial(self._enter, index))
            self._on(part.leaves, partial(self._dismiss, index))

    def admitted(self) -> None:
        self._reach("admitted")
        waiting, self._unadmitted = self._unadmitted, []
        for index in waiting:
            self._after(0, partial(self._enter, index))

    def pod_changed(self, run: PodRun, old: Pod, new: Pod | None) -> None:
        role = self._roles[run.index]
        if new is None:
            self._pod_gone(run.index, old)
        elif new.node and not old.node:
            self._pod_placed(run)
        elif new.finished or (new.terminating and (role.dismissed or not role.part.returns)):
            self._close(run.index)

    def _on(self, cue: Cue | None, action: Callable[[], None]) -> None:
        if cue is None:
            return
        if cue.after not in self._reached:
            self._cued.setdefault(cue.after, []).append((cue.delay, action))
        elif (delay := self._reached[cue.after] + cue.delay - self._stage.agenda.now) > 0:
            self._after(delay, action)
        else:
            action()

    def _after(self, delay: Millis, action: Callable[[], None]) -> None:
        self._timers.append(self._stage.agenda.after(delay, lambda act: act(), action))

    def _reach(self, milestone: Milestone) -> None:
        self._reached.setdefault(milestone, self._stage.agenda.now)
        for delay, action in self._cued.pop(milestone, ()):
            self._after(delay, action)

    @property
    def _group(self) -> Group | None:
        group = self._stage.store.table(Group).get(self._script.group.key) if self._script.group else None
        return group if group and group.uid == self._group_uid else None

    def _create_group(self, group: Group) -> None:
        group = self._stage.store.stamped(group)
        self._group_uid = group.uid
        self._stage.by_group[group.uid] = self
        self._stage.store.put(group)

    def _revise_group(self, group: Group) -> None:
        if self._group:
            self._stage.store.apply(group, ("phase",))

    def _remove_group(self) -> None:
        if group := self._group:
            self._stage.store.remove(Group.kind, group.key)

    def _enter(self, index: int) -> None:
        role = self._roles[index]
        already_there = role.part.enters == Cue() and not role.entered
        if role.part.managed and not already_there and (not self._group or self._group.phase == "Pending"):
            self._unadmitted.append(index)
        else:
            self._stage.when_free(role.part.pod, partial(self._create, index))

    def _create(self, index: int) -> None:
        role, stage = self._roles[index], self._stage
        if role.dismissed:
            return
        pod = stage.priorities.admit(_afresh(role.part.pod) if role.entered else role.part.pod)
        run = role.run = stage.pods.create(stage.store.stamped(pod), role.part.behaviour, self, index)
        if not role.entered:
            for delay, revised in role.part.revisions:
                self._after(delay, partial(self._revise_pod, run, revised))
        role.entered = True
        self._present += 1
        if pod.node:
            self._pod_placed(run)
        if pod.finished:
            self._close(index)

    def _revise_pod(self, run: PodRun, revised: Pod) -> None:
        if self._roles[run.index].run is run and not run.pod.terminating:
            self._stage.pods.respecify(run, self._stage.priorities.admit(revised), run.behaviour)

    def _pod_placed(self, run: PodRun) -> None:
        self._placed += 1
        if self._placed >= (self._group.min_member if self._group else 1):
            self._reach("started")
        if (lifetime := self._roles[run.index].part.lifetime) is not None:
            # Last of its instant, so that a pod that is due to end then has ended.
            self._after(lifetime, partial(self._after, 0, partial(self._expire, run)))

    def _expire(self, run: PodRun) -> None:
        if self._roles[run.index].run is run and not run.pod.terminating:
            self._dismiss(run.index)

    def _dismiss(self, index: int) -> None:
        role = self._roles[index]
        role.dismissed = True
        if role.run:
            self._stage.pods.delete(role.run)
        self._close(index)

    def _pod_gone(self, index: int, pod: Pod) -> None:
        role = self._roles[index]
        role.run = None
        self._present -= 1
        self._placed -= bool(pod.node)
        lost = not role.dismissed and not pod.finished
        if lost and self._script.restarts is not None:
            self._after(0, self._collapse)
        elif lost and role.part.returns:
            self._after(role.part.pause, partial(self._enter, index))
        else:
            self._close(index)

    def _close(self, index: int) -> None:
        self._unfinished.discard(index)
        if not self._unfinished:
            self._reach("ended")
            if not self._present:
                self._reach("emptied")

    def _collapse(self) -> None:
        """Take the whole job down for one lost pod, and begin it again once all of it is gone."""
        if self._collapsed:
            return
        self._collapsed = True
        for ticket in self._timers:
            self._stage.agenda.cancel(ticket)
        self._cued.clear()
        if self._script.restarts:
            again = ScriptRun(_restarted(self._script), self._stage, self._reached["arrived"])
            self._on(Cue("emptied"), again.begin)
        for index in range(len(self._roles)):
            self._dismiss(index)
        self._remove_group()


def _afresh(pod: Pod) -> Pod:
    return replace(pod, uid="", created=0, node="", phase="Pending", scheduled=None, terminating=False)


def _restarted(script: Script) -> Script:
    return replace(
        script,
        group=script.group and replace(script.group, uid="", created=0, phase="Pending"),
        parts=tuple(replace(part, pod=_afresh(part.pod)) for part in script.parts),
        restarts=(script.restarts or 1) - 1,
    )
