"""A job as one session has changed it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

from msgspec.structs import replace

from ....events.batch import PodGroup
from ....events.reasons import Cause, Reason
from ....events.resources import PODS, Amounts, Resources, excess
from ....projections.jobs import JobRecord
from ....projections.tasks import EVICTABLE, State, Task
from .queues import QueueState
from .subgroups import SubGroup, SubGroups

_NO_GROUP = PodGroup(name="", uid="")


class Job:
    def __init__(self, record: JobRecord, queue: QueueState, priority: int) -> None:
        self.record = record
        self.key = record.key
        self.group = record.group or _NO_GROUP
        self.queue = queue
        self.priority = priority
        self.phase = record.phase
        self.state = record.state
        self.tried = False
        """Whether this session has placed it, or said why it waits."""
        self.resting = False
        """Whether it sits this session out."""

        self.allocated = dict(record.allocated)
        """Pipelined tasks included."""
        self.ready = record.ready_count
        self.pipelined = 0
        self.ready_roles: defaultdict[str, int] = defaultdict(int)
        """The change in this session."""
        self.pipelined_roles: defaultdict[str, int] = defaultdict(int)
        self.placements: dict[str, Task] = {}
        """Pending tasks that this session has given a node, now or once pods there have gone, by pod name."""
        self.awaiting: dict[str, Task] = {}
        """Those of them that are pipelined."""
        self.holding: list[Task] = []
        """Those of them that wait on their nodes for volumes."""
        self.evicted: set[str] = set()

        minimums = self.group.min_roles
        self.min_member = self.group.min_member
        self.min_roles = minimums if minimums and sum(minimums.values()) <= self.min_member else {}

    @property
    def members(self) -> int:
        """Tasks that count against its queue."""
        return self.ready + self.pipelined - self.record.counts[State.SUCCEEDED]

    @property
    def placed(self) -> int:
        """Tasks that this session has given idle resources."""
        return len(self.placements) - len(self.awaiting)

    @property
    def started(self) -> bool:
        return self.ready > 0 and self.has_minimum()

    @property
    def broken(self) -> bool:
        """Whether it runs below its minimum."""
        return self.record.allocated_count > 0 and not self.has_minimum()

    @property
    def is_owed_nodes(self) -> bool:
        """Whether pods were evicted for it, or part of its gang was bound and the rest refused.

        Neither a share that has shrunk since nor another job's reservation then stands in its way.
        """
        return bool(self.state.nomination) or self.partially_bound

    @property
    def partially_bound(self) -> bool:
        """Whether a bind was refused while the rest of its gang, or perhaps of its sub-group, was bound."""
        record = self.record
        if not (record.pod_specific and record.ready_count):
            return False
        backoffs = filter(None, (task.backoff for task in record.pending.values()))
        refused = any(each.bind_refused and not each.claims for each in backoffs)
        return refused and (not self.has_minimum() or bool(record.group and record.group.subgroups))

    def has_minimum(self, *, pipelined: bool = False, without: Sequence[Task] = (), also: Sequence[Task] = ()) -> bool:
        """Whether the gang is whole, if pipelined tasks count, some members were gone or others had come."""
        return self._has_members(pipelined, without, also) and (
            not self.group.subgroups or self._has_subgroups(pipelined, without, also)
        )

    def _has_members(self, pipelined: bool, without: Sequence[Task], also: Sequence[Task]) -> bool:
        if not (without or also or self.min_roles):
            return self.ready + pipelined * self.pipelined >= self.min_member
        change: dict[str, int] = {}
        for tasks, sign in ((without, -1), (also, +1)):
            for task in tasks:
                change[task.pod.role] = change.get(task.pod.role, 0) + sign
        if self.ready + pipelined * self.pipelined + sum(change.values()) < self.min_member:
            return False
        return all(self.lacking(role, pipelined) <= change.get(role, 0) for role in self.min_roles)

    def _has_subgroups(self, pipelined: bool, without: Sequence[Task], also: Sequence[Task]) -> bool:
        """Enough of them are whole, and `without` leaves none running in part."""
        groups, change = self.subgroups, self.subgroup_change(pipelined, without, also)
        return groups is None or not (groups.wanting(change) or groups.are_torn(without, change))

    @cached_property
    def subgroups(self) -> SubGroups | None:
        return SubGroups(self.group.subgroups, self.record.tasks.values()) if self.group.subgroups else None

    def subgroup_of(self, task: Task) -> SubGroup | None:
        return self.subgroups.of(task) if self.subgroups else None

    def subgroup_change(
        self, pipelined: bool, without: Sequence[Task] = (), also: Sequence[Task] = ()
    ) -> Counter[SubGroup]:
        """What this session has added to each sub-group, give or take some tasks."""
        if self.subgroups is None:
            return Counter()
        placed = (task for name, task in self.placements.items() if pipelined or name not in self.awaiting)
        return self.subgroups.change((*placed, *also), (*self.evicted, *(task.pod.uid for task in without)))

    def going_with(self, task: Task) -> tuple[Task, ...]:
        """A victim, and after it the rest of its sub-group if that would be whole no longer."""
        group = self.subgroup_of(task)
        if group is None or group.lacks(self.subgroup_change(pipelined=False)) != 0:
            return (task,)
        rest = (t for t in group.members if t.state in EVICTABLE and t.pod.uid not in self.evicted)
        return (task, *sorted((t for t in rest if t is not task), key=lambda t: t.pod.name))

    def can_spare(self, task: Task) -> bool:
        return self.has_minimum(without=self.going_with(task))

    @property
    def has_topology(self) -> bool:
        group = self.group
        return group.topology is not None or any(policy.topology for policy in group.subgroups)

    @property
    def fewest_members(self) -> int:
        policies = self.subgroups.policies if self.subgroups else ()
        return max(self.min_member, sum(policy.size * policy.min_groups for policy in policies))

    def required_roles_first(self, tasks: list[Task]) -> list[Task]:
        """Else spare pods of one role could take the room that the only pod of another needs."""
        lacking = {role: self.lacking(role) for role in self.min_roles}
        required, others = [], []
        for task in tasks:
            if lacking.get(task.pod.role, 0) > 0:
                lacking[task.pod.role] -= 1
                required.append(task)
            else:
                others.append(task)
        return required + others

    def lacking(self, role: str, pipelined: bool = True) -> int:
        """How many more tasks of a role the gang needs; negative if it has some to spare."""
        have = self.record.ready_roles[role] + self.ready_roles[role] + pipelined * self.pipelined_roles[role]
        return self.min_roles.get(role, 0) - have

    def unplaced(self) -> list[Task]:
        """Its pending tasks that have no node yet, in no particular order."""
        return [task for task in self.record.pending.values() if task.pod.name not in self.placements]

    @property
    def short_of_pods(self) -> bool:
        record = self.record
        if record.ready_count + len(record.pending) < record.quorum:
            return True
        particular = bool(self.min_roles or self.group.subgroups)
        return particular and not self.has_minimum(pipelined=True, also=self.unplaced())

    @property
    def unused_minimum(self) -> Resources:
        return excess(self.record.min_resources or {}, self.allocated)

    @property
    def kept(self) -> Amounts:
        """What it was admitted for and has yet to use, once it runs."""
        return {} if self.evicted else self.record.kept(self.allocated, self.ready + self.pipelined)

    def is_promised(self, task: Task) -> bool:
        """Whether the task is within what is `kept` for the job."""
        if not (self.ready and (kept := self.kept)):
            return False
        named = task.pod.shape.requests.keys() & (self.record.min_resources or {}).keys()
        return bool(named) and all(task.pod.shape.requests[name] <= kept.get(name, 0) for name in named)

    @property
    def is_guaranteed(self) -> bool:
        """Whether its queue's guarantee has room for all that it waits with, in the resources that it names."""
        wanted, queue = self.record.requested or self.unused_minimum, self.queue
        named = [(name, most) for name, most in queue.spec.guarantee.items() if name in wanted and name != PODS]
        return bool(named) and all(queue.load.allocated.get(name, 0) + wanted[name] <= most for name, most in named)

    def stand_ins(self) -> list[Task]:
        """For a job that has yet to make its pods: equal ones that add up to its minResources."""
        first = self.stand_in()
        return [Task(replace(first.pod, name=f"#{index}"), self.key) for index in range(self.missing)]

    def stand_in(self) -> Task:
        return self.record.stand_in(self.allocated, self.ready, self.priority)

    @property
    def missing(self) -> int:
        """How many more pods its minimum takes, but at least one."""
        return self.record.missing(self.ready)

    def wait(self, reason: Reason | None, *, stuck: bool = False) -> None:
        """Say why it waits. A reason of the kind already on record leaves the record as it is."""
        recorded = self.record.state
        if reason and recorded.reason and (reason == recorded.reason or reason.kind == recorded.reason.kind):
            reason = recorded.reason
        self.tried = True
        self.state = replace(self.state, reason=reason, stuck=stuck and self.phase == "Inqueue" and not self.started)

    def obstacle(self) -> Reason | None:
        """What keeps every action from considering it."""
        if self.record.group is None:
            pod = next(iter(self.record.tasks.values())).pod
            return Reason(Cause.NO_GROUP, subject=pod.group)
        return self.queue.fault
