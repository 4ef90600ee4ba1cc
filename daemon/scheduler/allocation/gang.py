"""Placing a gang: which of its tasks go together, and in what order.

How one task finds a node is the caller's affair, so allocation, eviction, reservation and admission
all agree on what a job's minimum is.
"""

from collections import deque
from collections.abc import Callable, Hashable, Iterable

import numpy as np
from msgspec.structs import replace

from ....events.reasons import Cause, Reason
from ....projections.nodes import Ints
from ....projections.tasks import Task
from ....projections.waits import hindrance
from ..framework.hooks import SUBGROUP_READINESS
from ..framework.job import Job
from ..framework.nodes import NodeChoice
from ..framework.placer import Placer
from ..framework.session import Session
from ..framework.statement import Statement, Step
from ..topology.arrangement import GAVE_UP, Arrangement, Budget, may_fit_otherwise
from ..topology.counting import free_for, need_of
from ..topology.domains import by_shape, most_tasks
from ..topology.search import DomainSearch
from ..topology.survey import network_for

_Order = Callable[[Task], tuple[object, ...]]

_COUNTED_FROM = 8
"""A smaller gang is as quickly tried as counted."""


class Gang:
    def __init__(self, session: Session, job: Job, tasks: Iterable[Task]) -> None:
        self._session = session
        self.job = job
        self.hindrance: Reason | None = None
        """Why the first task that cannot be tried at all cannot."""
        usable = []
        for task in sorted(tasks, key=self._order()):
            if (reason := hindrance(session.cache, task, session.now)) is None:
                usable.append(task)
                continue
            self.hindrance = self.hindrance or reason
            if reason.until is not None:
                session.wake_at(reason.until)
        self.tasks = deque(job.required_roles_first(usable))
        """Those not tried yet."""
        self._failed: set[Hashable] = set()
        self._shaped = bool(job.group.subgroups) or network_for(session, job) is not None
        self._domain_search: DomainSearch | None = None
        self._budget: Budget | None = None
        self._searching = False
        self._barred = False
        """Whether the task that ended the last try would have failed on any nodes."""

    @classmethod
    def of_minimum(cls, session: Session, job: Job) -> "Gang":
        """The job's pods or, if it has yet to make enough, their stand-ins."""
        return cls(session, job, job.stand_ins() if job.short_of_pods else job.unplaced())

    def _order(self) -> _Order:
        rank, kept = self._session.tiers.task_rank, self.job.state.nomination
        planned = {placement.pod_uid: at for at, placement in enumerate(kept.placements)} if kept else {}
        return lambda task: (planned.get(task.pod.uid, len(planned)), task.best_effort, *rank(task))

    def place_next(self, placer: Placer, *, pipelined: bool) -> bool:
        """Place what must start together next: the gang's minimum, or one more task once it has that.

        With `pipelined`, tasks count that will start only when room is released. On failure some
        steps may stand, for the caller to keep or undo.
        """
        if self._shaped:
            return self._place_shaped(placer, pipelined)
        session, job = self._session, self.job
        if not self.tasks or (session.tiers.is_ready(job) and not self.tasks[0].stand_in):
            return self._place_in_order(placer, pipelined)
        tasks, statement = list(self.tasks), session.begin()
        if len(tasks) >= _COUNTED_FROM and (room := self._too_little_room(placer)) is not None:
            return not pipelined and self._fail_in(room, placer)
        if self._place_in_order(placer, pipelined):
            return True
        return may_fit_otherwise(tasks, placer) and self._rearrange(tasks, statement, placer, pipelined)

    def _too_little_room(self, placer: Placer) -> dict[str, Ints] | None:
        """How many tasks of each shape fit each node, if those are too few for the gang's minimum."""
        session, tasks = self._session, list(self.tasks)
        clearing, room, fitting = placer.most_free(tasks[0]) is not None, {}, 0
        for alike in by_shape(tasks):
            free = free_for(session, placer, alike[0], pipelined=True)
            most = room[alike[0].pod.shape.key] = most_tasks(session, alike, free, clearing=clearing)
            fitting += min(int(most.sum()), len(alike))
        need = len(tasks) if tasks[0].stand_in else need_of(session, self.job, tasks).total
        return room if fitting < need <= len(tasks) else None

    def _fail_in(self, room: dict[str, Ints], placer: Placer) -> bool:
        """Fill the nodes as they were counted, with no scores, for the placer to note what stops the next task."""
        session, nodes = self._session, NodeChoice.of(self._session)
        capacity, shape = session.capacity, self.tasks[0].pod.shape
        for row in np.repeat(np.arange(len(capacity.table)), np.minimum(room[shape.key], len(self.tasks))).tolist():
            task = self.tasks[0]
            if len(room) > 1 or placer.is_barred(task) or not nodes.passes(task, row):
                break
            step = Step.ALLOCATE if capacity.fits_on(shape, capacity.idle, row) else Step.PIPELINE
            session.statement.place(step, self.tasks.popleft(), row)
        return self._place_in_order(placer, pipelined=False)

    def _rearrange(self, tasks: list[Task], statement: Statement, placer: Placer, pipelined: bool) -> bool:
        """Search for other nodes. Room that is being released is used only if no idle room will do."""
        session, job = self._session, self.job
        soon = not pipelined and session.tiers.is_ready(job, pipelined=True)
        taken = [(step, task) for step in (Step.ALLOCATE, Step.PIPELINE) for task in statement.tasks(step)]
        statement.discard()
        need = need_of(session, job, tasks)
        budget = self._budget = Budget(session, job, len(tasks))

        def find(pipelined: bool) -> bool:
            return Arrangement(session, job, tasks, need, placer, pipelined=pipelined).find(None, budget)

        self._searching = True
        worth_it = not (self._barred and need.total >= len(tasks))
        found = worth_it and find(pipelined)
        later = worth_it and not (found or pipelined or soon) and session.capacity.releasing and find(pipelined=True)
        self._searching = False
        if found or later:
            self.tasks = deque(task for task in tasks if task.pod.name not in job.placements)
            self._failed.clear()
        elif not pipelined:
            for step, task in taken:
                statement.take(step, task)
        return (found or later) and session.tiers.is_ready(job, pipelined)

    def _place_in_order(self, placer: Placer, pipelined: bool) -> bool:
        tiers, job = self._session.tiers, self.job
        while self.tasks:
            task = self.tasks.popleft()
            if task.signature in self._failed:
                continue
            if placer.place(task, None):
                if task.stand_in and self.tasks:
                    continue
                if task.stand_in or tiers.is_ready(job, pipelined):
                    return True
                continue
            if task.stand_in or not self._within_reach():
                self._barred = placer.is_barred(task)
                return False
            if not placer.pod_specific:
                self._failed.add(task.signature)
        return False

    def _place_shaped(self, placer: Placer, pipelined: bool) -> bool:
        """With sub-groups or a topology. Room that is being released is used only if no idle room will do."""
        session, job = self._session, self.job
        self._budget = Budget(session, job, len(self.tasks))
        search = self._domain_search = DomainSearch(session, job, list(self.tasks), placer, self._budget)
        if search.place(pipelined=pipelined):
            self.tasks = deque(task for task in self.tasks if task.pod.name not in job.placements)
            return True
        if not pipelined and not (session.capacity.releasing and search.place(pipelined=True)):
            search.explain()
        self.tasks.clear()
        return False

    @property
    def in_dry_run(self) -> bool:
        """Whether the placer is being asked in a dry run, where a failure says nothing of the job."""
        return self._searching or (self._domain_search is not None and not self._domain_search.explaining)

    def explained(self, reason: Reason | None) -> Reason | None:
        """The placer's reason for the last failure, as a matter of topology or sub-groups if it was one."""
        own = self._domain_search.reason if self._domain_search else None
        reason = reason or own
        if own and reason and own.cause is Cause.TOPOLOGY and reason.cause is Cause.NO_NODES:
            reason = replace(own, nodes=reason.nodes, more_nodes_help=reason.more_nodes_help)
        if reason and reason.cause in (Cause.NO_NODES, Cause.TOPOLOGY) and self._budget and self._budget.gave_up:
            return replace(reason, detail=f"{reason.detail} ({GAVE_UP})" if reason.detail else GAVE_UP)
        return reason

    def _within_reach(self) -> bool:
        job = self.job
        reachable = job.ready + job.pipelined + len(self.tasks) + job.record.best_effort
        return reachable >= job.min_member or not self._session.tiers.readiness


def lack_mates(session: Session, job: Job, placed: Iterable[Task]) -> bool:
    """Whether the sub-group of one of these tasks is not whole. Members that are left to backfill count as coming."""
    if not (job.group.subgroups and session.tiers.having(SUBGROUP_READINESS)):
        return False
    change = job.subgroup_change(pipelined=True, also=[task for task in job.unplaced() if task.best_effort])
    return any(group.lacks(change) > 0 for group in filter(None, map(job.subgroup_of, placed)))


def missing_pods(job: Job) -> Reason:
    record = job.record
    exist = record.ready_count + len(record.pending)
    for role, need in sorted(job.min_roles.items()) if exist >= job.min_member else ():
        have = record.ready_roles[role] + sum(task.pod.role == role for task in record.pending.values())
        if have < need:
            return Reason(Cause.MISSING_PODS, detail=f"{role} ", have=have, need=need)
    if job.subgroups and exist >= job.min_member:
        change = job.subgroup_change(pipelined=True, also=job.unplaced())
        for index, lacking in job.subgroups.wanting(change).items():
            policy = job.subgroups.policies[index]
            need = policy.min_groups * policy.size
            detail = f"{policy.name} sub-group "
            return Reason(Cause.MISSING_PODS, detail=detail, have=need - lacking * policy.size, need=need)
    return Reason(Cause.MISSING_PODS, have=exist, need=max(job.min_member, 1))
