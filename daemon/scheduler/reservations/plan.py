"""Choosing the nodes where a job will run once running jobs have ended."""

from collections.abc import Iterable

import numpy as np

from ....events.marks import Placement, Reservation
from ....events.resources import Resources, add_up
from ....projections.nodes import LARGEST, Ints, Mask
from ....projections.tasks import ALLOCATED, Task
from ..allocation.gang import Gang
from ..fit.labels import surroundings
from ..framework.hooks import CROWDING
from ..framework.job import Job
from ..framework.limits import shortfall
from ..framework.nodes import NodeChoice
from ..framework.placer import Cost, Placer
from ..framework.session import Session
from ..framework.statement import Step
from ..topology.survey import keeps_together
from .outlook import declared_wait, free_on, leavers

_SHORTLIST = 16
"""Of so many nodes that lack least, the one that is declared to be free first is taken."""


def plan(session: Session, job: Job) -> tuple[Placement, ...] | None:
    """Places for the job's minimum, or None if no ending job would make room for it."""
    recorded = job.marks.reservation
    if recorded and _still_best(session, job, recorded):
        placements = recorded.placements
    else:
        with session.begin() as statement:
            if not Gang.of_minimum(session, job).place_next(_Planner(session, job), pipelined=True):
                return None
            placements = tuple(
                Placement(t.pod.uid, t.node, t.pod.shape.footprint) for t in statement.tasks(Step.ASSUME)
            )
    need: Resources = add_up(placement.requests for placement in placements)
    limits = (limit for limit in session.tiers.limits(job.queue) if not limit.soft)
    return None if any(shortfall(need, limit.amounts, job.allocated) for limit in limits) else placements


def _still_best(session: Session, job: Job, recorded: Reservation) -> bool:
    """Whether the recorded placements can stand: they are usable, and no other node has come free for them."""
    capacity, pending, placements = session.capacity, job.record.pending, recorded.placements
    table = capacity.table
    if not all(placement.pod_uid in pending and placement.node in table.rows for placement in placements):
        return False
    tasks = [pending[placement.pod_uid] for placement in placements]
    if job.record.pod_specific or not session.tiers.is_ready(job, also=tasks):
        return False
    if not keeps_together(
        session, job, zip(tasks, (table.rows[placement.node] for placement in placements), strict=True)
    ):
        return False
    rows: dict[object, tuple[Task, list[int]]] = {}
    for task, placement in zip(tasks, placements, strict=True):
        rows.setdefault(task.signature, (task, []))[1].append(table.rows[placement.node])
    for task, planned in rows.values():
        if any(r.nodes[planned].any() for r in NodeChoice.of(session).filters(task) if not r.eviction_helps):
            return False
        if any(table.allocatable[line, planned].min() < need for line, need in capacity.needs(task.pod.shape)):
            return False
        elsewhere = capacity.everywhere()
        elsewhere[planned] = False
        if NodeChoice.of(session).feasible(task, elsewhere) is not None:
            return False
    return True


class _Planner(Placer):
    def __init__(self, session: Session, job: Job) -> None:
        self._session = session
        self._job = job
        self._statement = session.begin()
        table = session.capacity.table
        self._returning: Ints = table.allocatable - table.foreign - session.capacity.future
        for task in job.record.tasks.values():
            if task.state in ALLOCATED and task.node in table.rows:
                for line, amount in session.capacity.needs(task.pod.shape):
                    self._returning[line, table.rows[task.node]] -= amount

    def most_free(self, task: Task) -> Ints:
        return self._session.capacity.future + self._returning

    def estimate(self, task: Task, rows: Ints, lacking: int) -> Cost:
        """The most free room: the fewest tasks that must wait, and then the least that they wait for."""
        lack = self._lack(task, rows)
        return (lacking, int(np.sort(lack[lack > 0])[:lacking].sum()))

    def place(self, task: Task, within: Mask | None) -> bool:
        session = self._session
        capacity = session.capacity
        usable = capacity.fits(task.pod.shape, self.most_free(task))
        if within is not None:
            usable &= within
        contested = np.zeros_like(usable)
        for refusal in NodeChoice.of(session).filters(task) if usable.any() else ():
            self.pod_specific |= refusal.pod_specific
            if refusal.eviction_helps:
                contested |= refusal.nodes
            else:
                usable &= ~refusal.nodes
        row = self._soonest(task, usable & ~contested)
        if row is None:
            row = self._vacated(task, usable & contested)
        if row is not None:
            session.statement.assume(task, row)
        return row is not None

    def _by_lack(self, task: Task, among: Mask) -> list[int]:
        """The shortlist: the nodes where the least of the task's room is taken, by others' reservations too."""
        rows = np.flatnonzero(among)
        if len(rows) <= 1:
            return [int(row) for row in rows]
        lack = self._lack(task, rows)
        order = np.argsort(lack, kind="stable")[: 1 if lack.min() == 0 else _SHORTLIST]
        return [int(row) for row in rows[order]]

    def _lack(self, task: Task, rows: Ints) -> Ints:
        """In thousandths of the task's room."""
        capacity, free = self._session.capacity, self._session.holds.free_for(task)
        lack = np.zeros(len(rows), np.int64)
        for line, amount in capacity.needs(task.pod.shape):
            lack = np.maximum(lack, np.clip(amount - free[line, rows], 0, LARGEST) * 1000 // amount)
        return lack

    def _soonest(self, task: Task, among: Mask) -> int | None:
        session, rows = self._session, self._by_lack(task, among)
        if len(rows) <= 1:
            return next(iter(rows), None)
        need = task.pod.shape.footprint
        waits = [
            declared_wait(session, need, free_on(session, row, need), leavers(session, self._job, row)) for row in rows
        ]
        starts = [(wait.start, at) for at, wait in enumerate(waits) if wait]
        return rows[min(starts)[1] if starts else 0]

    def _vacated(self, task: Task, among: Mask) -> int | None:
        """A node whose ports, volumes, cards or neighbours are in the way only until running jobs end."""
        session, table = self._session, self._session.capacity.table
        own = np.zeros_like(among)
        own[[table.rows[placement.node] for placement in self._job.placements.values()]] = True
        # The gang's own nodes go last: its members may be what is in the way there.
        rows = [*self._by_lack(task, among & ~own), *self._by_lack(task, among & own)]
        if not rows:
            return None
        statement = session.begin()
        for row in rows:
            self._vacate([row])
            if NodeChoice.of(session).passes(task, row):
                return row
            statement.discard()
        filters = session.tiers.having(CROWDING)
        if keys := sorted({key for plugin in filters for key in plugin.crowding_keys(task)}):
            around = np.any([surroundings(table, key, rows) for key in keys], axis=0)
            self._vacate({*rows, *np.flatnonzero(around).tolist()})
            refusals = NodeChoice.of(session).filters(task)
            for row in rows:
                if not any(refusal.nodes[row] for refusal in refusals):
                    return row
            statement.discard()
        return None

    def _vacate(self, rows: Iterable[int]) -> None:
        session = self._session
        gone = {task.pod.uid for task in self._statement.tasks(Step.HIDE)} | session.evicted.keys()
        for row in sorted(rows):
            for other in session.capacity.table.loads[row].tasks.values():
                if other.job and other.job != self._job.key and other.pod.uid not in gone:
                    session.statement.take(Step.HIDE, other)
