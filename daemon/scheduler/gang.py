"""Seating a gang: which of its tasks go together, and in what order.

How one task finds a node is the caller's affair, so allocation, eviction, reservation and admission
all agree on what a job's minimum is.
"""

from collections import deque
from collections.abc import Callable, Hashable, Iterable
from typing import Protocol

from ...events.reasons import Cause, Reason
from ...projections.nodes import Mask
from ...projections.tasks import Task
from ...projections.waits import hindrance
from .job import Job
from .session import Session


class Seater(Protocol):
    personal: bool
    """Whether a task has failed for a cause that a like task need not share."""

    def seat(self, task: Task, within: Mask | None) -> bool:
        """Give the task one of these nodes by taking steps in the session, or take none and fail."""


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
        self.tasks = deque(self._required_roles_first(usable))
        """Those not tried yet."""
        self._failed: set[Hashable] = set()

    @classmethod
    def of_minimum(cls, session: Session, job: Job) -> "Gang":
        """The job's pods or, if it has yet to make enough, their stand-ins."""
        return cls(session, job, job.stand_ins() if job.short_of_pods else job.unseated())

    def _order(self) -> Callable[[Task], tuple[object, ...]]:
        rank, kept = self._session.tiers.task_rank, self.job.marks.kept
        planned = {seat.pod_uid: at for at, seat in enumerate(kept.seats)} if kept else {}
        return lambda task: (planned.get(task.pod.uid, len(planned)), task.best_effort, *rank(task))

    def _required_roles_first(self, tasks: list[Task]) -> list[Task]:
        """Else spare pods of one role could take the room that the only pod of another needs."""
        lacking = {role: self.job.lacking(role) for role in self.job.min_roles}
        required, others = [], []
        for task in tasks:
            if lacking.get(task.pod.role, 0) > 0:
                lacking[task.pod.role] -= 1
                required.append(task)
            else:
                others.append(task)
        return required + others

    def seat_next(self, seater: Seater, *, pipelined: bool) -> bool:
        """Seat what must start together next: the gang's minimum, or one more task once it has that.

        With `pipelined`, tasks count that will start only when room is released. On failure the steps
        taken so far stand, for the caller to keep or undo.
        """
        tiers, job = self._session.tiers, self.job
        while self.tasks:
            task = self.tasks.popleft()
            if task.likeness in self._failed:
                continue
            if seater.seat(task, None):
                if task.stand_in and self.tasks:
                    continue
                if task.stand_in or tiers.is_ready(job, pipelined):
                    return True
                continue
            if task.stand_in or not self._within_reach():
                return False
            if not seater.personal:
                self._failed.add(task.likeness)
        return False

    def _within_reach(self) -> bool:
        job = self.job
        reachable = job.ready + job.pipelined + len(self.tasks) + job.record.best_effort
        return reachable >= job.min_member or not self._session.tiers.readiness


def missing_pods(job: Job) -> Reason:
    record = job.record
    exist = record.ready_count + len(record.pending)
    for role, need in sorted(job.min_roles.items()) if exist >= job.min_member else ():
        have = record.ready_roles[role] + sum(task.pod.role == role for task in record.pending.values())
        if have < need:
            return Reason(Cause.MISSING_PODS, detail=f"{role} ", have=have, need=need)
    return Reason(Cause.MISSING_PODS, have=exist, need=max(job.min_member, 1))
