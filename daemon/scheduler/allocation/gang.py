"""Placing a gang: which of its tasks go together, and in what order.

How one task finds a node is the caller's affair, so allocation, eviction, reservation and admission
all agree on what a job's minimum is.
"""

from collections import deque
from collections.abc import Callable, Hashable, Iterable

from msgspec.structs import replace

from ....events.reasons import Cause, Reason
from ....events.resources import CPU, MEMORY
from ....projections.tasks import Task
from ....projections.waits import hindrance
from ..framework.job import Job
from ..framework.nodes import NodeChoice
from ..framework.placer import Placer
from ..framework.session import Session
from ..topology.search import DomainSearch
from ..topology.survey import network_for

_Order = Callable[[Task], tuple[object, ...]]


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

    @classmethod
    def of_minimum(cls, session: Session, job: Job) -> "Gang":
        """The job's pods or, if it has yet to make enough, their stand-ins."""
        return cls(session, job, job.stand_ins() if job.short_of_pods else job.unplaced())

    def _order(self) -> _Order:
        rank, kept = self._session.tiers.task_rank, self.job.marks.nomination
        planned = {placement.pod_uid: at for at, placement in enumerate(kept.placements)} if kept else {}
        return lambda task: (planned.get(task.pod.uid, len(planned)), task.best_effort, *rank(task))

    def place_next(self, placer: Placer, *, pipelined: bool) -> bool:
        """Place what must start together next: the gang's minimum, or one more task once it has that.

        With `pipelined`, tasks count that will start only when room is released. On failure the steps
        taken so far stand, for the caller to keep or undo.
        """
        if self._shaped:
            return self._place_shaped(placer, pipelined)
        session, job, record = self._session, self.job, self.job.record
        mixed = len(record.pending_kinds) > 1
        tasks = list(self.tasks) if (mixed or record.pod_specific) and not job.started else []
        statement = session.begin()
        if self._place_in_order(placer, pipelined):
            return True
        if not tasks or statement.empty:
            return False
        # One pod may have taken the only node that another fits: a larger one, or one that its volume ties there.
        orders: list[_Order] = [_hardest_first] if mixed else []
        if record.pod_specific and placer.pod_specific:
            orders.append(self._fewest_nodes_first)
        for order in orders:
            if session.tiers.is_ready(job, pipelined=True):
                break
            statement.discard()
            self.tasks, self._failed = deque(job.required_roles_first(sorted(tasks, key=order))), set()
            if self._place_in_order(placer, pipelined):
                return True
        return False

    def _fewest_nodes_first(self, task: Task) -> tuple[object, ...]:
        """By the nodes that have room for it, and then by those where room could be made."""
        capacity = self._session.capacity
        possible, free = capacity.everywhere(), capacity.fits(task.pod.shape, capacity.future)
        for refusal in NodeChoice.of(self._session).filters(task):
            free &= ~refusal.nodes
            if not refusal.eviction_helps:
                possible &= ~refusal.nodes
        return (int(free.sum()), int(possible.sum()))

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
                return False
            if not placer.pod_specific:
                self._failed.add(task.signature)
        return False

    def _place_shaped(self, placer: Placer, pipelined: bool) -> bool:
        """With sub-groups or a topology. Room that is being released is used only if no idle room will do."""
        session, job = self._session, self.job
        search = self._domain_search = DomainSearch(session, job, list(self.tasks), placer)
        if search.place(pipelined=pipelined):
            self.tasks = deque(task for task in self.tasks if task.pod.name not in job.placements)
            return True
        if not pipelined and not (session.capacity.releasing and search.place(pipelined=True)):
            search.explain()
        self.tasks.clear()
        return False

    @property
    def rehearsing(self) -> bool:
        """Whether the placer is being asked in a dry run, where a failure says nothing of the job."""
        return self._domain_search is not None and not self._domain_search.explaining

    def explained(self, reason: Reason | None) -> Reason | None:
        """The placer's reason for the last failure, as a matter of topology or sub-groups if it was one."""
        own = self._domain_search.reason if self._domain_search else None
        if own is None or reason is None:
            return reason or own
        if own.cause is Cause.TOPOLOGY and reason.cause is Cause.NO_NODES:
            return replace(own, nodes=reason.nodes, more_nodes_help=reason.more_nodes_help)
        return reason

    def _within_reach(self) -> bool:
        job = self.job
        reachable = job.ready + job.pipelined + len(self.tasks) + job.record.best_effort
        return reachable >= job.min_member or not self._session.tiers.readiness


def _hardest_first(task: Task) -> tuple[object, ...]:
    shape = task.pod.shape
    devices = sum(amount for name, amount in shape.requests.items() if "/" in name)
    anywhere = not (shape.node_selector or shape.required_nodes or task.pod.claims)
    return (anywhere, -devices, -shape.requests.get(CPU, 0), -shape.requests.get(MEMORY, 0))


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
