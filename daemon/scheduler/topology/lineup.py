"""A job's waiting tasks as units that start together, and the order in which they are tried."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from copy import copy
from typing import NamedTuple

from ....events.reasons import Cause, Reason
from ....projections.tasks import State, Task
from ..framework.hooks import SUBGROUP_ORDER, SUBGROUP_READINESS
from ..framework.job import Job
from ..framework.session import Session
from ..framework.subgroups import SubGroup
from .counting import Need, need_of


class Unit(NamedTuple):
    """At least `need` of these tasks start together: a job's, a sub-group's, or a single one."""

    tasks: Sequence[Task]
    need: int
    group: SubGroup | None = None
    required: Sequence[tuple[list["Unit"], int]] = ()
    """Among them, so many of these sub-groups, which have one policy."""

    @property
    def kind(self) -> Hashable:
        """Equal for units that would fail alike."""
        group = self.group
        begun = group if group and self.need < group.policy.size else None
        return (group and group.policy_index, begun, *(task.signature for task in self.tasks))


class Lineup:
    def __init__(self, session: Session, job: Job, tasks: Sequence[Task], *, pipelined: bool) -> None:
        self._session = session
        self._tiers = session.tiers
        self._job = job
        self._tasks = tasks
        self._pipelined = pipelined
        self._unfinished: dict[SubGroup | None, Unit] = {}
        self._wanting: Counter[int] = Counter()
        if job.subgroups and self._tiers.having(SUBGROUP_READINESS):
            # Members that request nothing, and were left to backfill, are taken to be coming.
            offered = {task.pod.uid for task in tasks}
            coming = [task for task in job.unplaced() if task.best_effort and task.pod.uid not in offered]
            change = job.subgroup_change(pipelined, also=coming)
            self._wanting.update(job.subgroups.wanting(change))
            members = self._by_group()
            lacking = (Unit(members.get(group, ()), group.lacks(change), group) for group in job.subgroups.all)
            self._unfinished = {unit.group: unit for unit in lacking if unit.need > 0}
        self._groups = self._ranked({g: u for g, u in self._unfinished.items() if g and len(u.tasks) >= u.need})

    def _by_group(self) -> dict[SubGroup | None, list[Task]]:
        members: dict[SubGroup | None, list[Task]] = {}
        for task in self._tasks:
            members.setdefault(self._job.subgroup_of(task), []).append(task)
        return members

    def _ranked(self, groups: dict[SubGroup, Unit]) -> dict[SubGroup, Unit]:
        """One that runs in part wastes what it holds, so it goes first."""
        by_priority = any(
            plugin is self._tiers.named("priority") for plugin in list[object](self._tiers.having(SUBGROUP_ORDER))
        )

        def rank(group: SubGroup) -> tuple[bool, int]:
            return (not group.placed, -max(task.priority for task in groups[group].tasks) if by_priority else 0)

        return {group: groups[group] for group in sorted(groups, key=rank)}

    def largest_first(self) -> "Lineup | None":
        """The same with its sub-groups in order of size, if that is another order."""
        other = copy(self)
        other._groups = dict(sorted(self._groups.items(), key=lambda item: -item[1].need))
        return other if list(other._groups) != list(self._groups) else None

    def need(self, minimum: Unit) -> Need:
        need = need_of(self._session, self._job, minimum.tasks)
        groups = {group: unit.need for group, unit in self._groups.items()}
        return Need(max(need.total, minimum.need), need.roles, groups, +self._wanting)

    def minimum(self) -> Unit:
        """All the tasks that can start, with a need so low that no fewer can be enough."""
        job, tasks = self._job, self._tasks
        if tasks and tasks[0].stand_in:
            return Unit(tasks, len(tasks))
        if hopeless := self._unfinished.keys() - self._groups.keys():
            tasks = [task for task in tasks if job.subgroup_of(task) not in hopeless]
        needs = [1]
        if self._tiers.readiness:
            needs.append(job.min_member - job.ready - job.pipelined - job.record.best_effort)
        if sum(len(unit.tasks) for unit in self._groups.values()) == len(tasks):
            needs.append(min((unit.need for unit in self._groups.values()), default=1))
        required = [
            (units, count)
            for policy, count in self._wanting.items()
            if (units := [unit for group, unit in self._groups.items() if group.policy_index == policy])
        ]
        needs.append(sum(sum(sorted(unit.need for unit in units)[:count]) for units, count in required))
        return Unit(tasks, max(needs), required=required)

    def __iter__(self) -> Iterator[Unit]:
        """The sub-groups that the job needs, then the roles that it needs, then the rest.

        What comes next depends on which of the earlier units the caller has placed.
        """
        job, wanting, untried = self._job, self._wanting.copy(), dict(self._groups)
        unfinished = set(self._unfinished)

        def offer(group: SubGroup) -> Iterator[Unit]:
            placed = len(job.placements)
            yield untried.pop(group)
            if len(job.placements) > placed:
                unfinished.remove(group)
                wanting[group.policy_index] -= 1

        def singles(tasks: Sequence[Task]) -> Iterator[Unit]:
            waiting = (task for task in tasks if task.pod.name not in job.placements)
            return (Unit((t,), 1, group) for t in waiting if (group := job.subgroup_of(t)) not in unfinished)

        for group in self._groups:
            if wanting[group.policy_index] > 0:
                yield from offer(group)
        if +wanting and not self._tasks[0].stand_in:
            return
        for group, unit in list(untried.items()):
            if any(job.lacking(task.pod.role, self._pipelined) > 0 for task in unit.tasks):
                yield from offer(group)
        left = [task for task in self._tasks if task.pod.name not in job.placements]
        yield from singles(job.required_roles_first(left) if job.subgroups else left)
        for group, unit in list(untried.items()):
            yield from offer(group)
            yield from singles(unit.tasks)

    def missing_members(self) -> Reason | None:
        """Of the first sub-group whose pods wait for others that do not exist yet."""
        for group, unit in self._unfinished.items():
            if group and unit.tasks:
                exist = group.count({}) + sum(task.state is State.PENDING for task in group.members)
                if exist < (size := group.policy.size):
                    return Reason(Cause.MISSING_PODS, detail=f"sub-group {group.name} ", have=exist, need=size)
        return None
