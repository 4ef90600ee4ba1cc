"""Choosing the nodes where a job will run once running jobs have ended."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np

from ....events.marks import Reservation, Seat
from ....events.resources import Resources, add_up
from ....projections.nodes import LARGEST, Ints, Mask
from ....projections.tasks import ALLOCATED, Task
from ..fit.labels import surroundings
from ..gang import Gang
from ..job import Job
from ..network.scout import Cost, Scout
from ..network.survey import keeps_together
from ..queue_room import shortfall
from ..session import Session, Step
from .outlook import declared_wait, free_on, leavers

_SHORTLIST = 16
"""Of so many nodes that lack least, the one that is declared to be free first is taken."""


class Crowding(Protocol):
    """A filter that counts the pods on other nodes too."""

    def crowding_keys(self, task: Task) -> Iterable[str]:
        """The labels by which a node shares a domain with those whose pods can keep the task off it."""


def plan(session: Session, job: Job) -> tuple[Seat, ...] | None:
    """Seats for the job's minimum, or None if no ending job would make room for it."""
    recorded = job.marks.reservation
    if recorded and _still_best(session, job, recorded):
        seats = recorded.seats
    else:
        with session.trial() as mark:
            if not Gang.of_minimum(session, job).seat_next(_Planner(session, job), pipelined=True):
                return None
            seats = tuple(Seat(t.pod.uid, t.node, t.pod.shape.footprint) for t in session.since(mark, Step.SKETCH))
    need: Resources = add_up(seat.requests for seat in seats)
    limits = (limit for limit in session.tiers.limits(job.queue) if not limit.soft)
    return None if any(shortfall(need, limit.amounts, job.allocated) for limit in limits) else seats


def _still_best(session: Session, job: Job, recorded: Reservation) -> bool:
    """Whether the recorded seats can stand: they are usable, and no other node has come free for them."""
    room, pending, seats = session.room, job.record.pending, recorded.seats
    table = room.table
    if not all(seat.pod_uid in pending and seat.node in table.rows for seat in seats):
        return False
    tasks = [pending[seat.pod_uid] for seat in seats]
    if job.record.peculiar or not session.tiers.is_ready(job, also=tasks):
        return False
    if not keeps_together(session, job, zip(tasks, (table.rows[seat.node] for seat in seats), strict=True)):
        return False
    rows: dict[object, tuple[Task, list[int]]] = {}
    for task, seat in zip(tasks, seats, strict=True):
        rows.setdefault(task.likeness, (task, []))[1].append(table.rows[seat.node])
    for task, planned in rows.values():
        if any(r.nodes[planned].any() for r in session.nodes.filters(task) if not r.eviction_helps):
            return False
        if any(table.allocatable[line, planned].min() < need for line, need in room.needs(task.pod.shape)):
            return False
        elsewhere = room.everywhere()
        elsewhere[planned] = False
        if session.nodes.feasible(task, elsewhere) is not None:
            return False
    return True


class _Planner(Scout):
    personal = False

    def __init__(self, session: Session, job: Job) -> None:
        self._session = session
        self._job = job
        self._mark = session.mark()
        table = session.room.table
        self._returning: Ints = table.allocatable - table.foreign - session.room.future
        for task in job.record.tasks.values():
            if task.state in ALLOCATED and task.node in table.rows:
                for line, amount in session.room.needs(task.pod.shape):
                    self._returning[line, table.rows[task.node]] -= amount

    def room_for(self, task: Task) -> Ints:
        return self._session.room.future + self._returning

    def estimate(self, task: Task, rows: Ints, lacking: int) -> Cost:
        """The most free room: the fewest tasks that must wait, and then the least that they wait for."""
        lack = self._lack(task, rows)
        return (lacking, int(np.sort(lack[lack > 0])[:lacking].sum()))

    def seat(self, task: Task, within: Mask | None) -> bool:
        session = self._session
        room = session.room
        usable = room.fits(task.pod.shape, self.room_for(task))
        if within is not None:
            usable &= within
        contested = np.zeros_like(usable)
        for refusal in session.nodes.filters(task) if usable.any() else ():
            self.personal |= refusal.personal
            if refusal.eviction_helps:
                contested |= refusal.nodes
            else:
                usable &= ~refusal.nodes
        row = self._soonest(task, usable & ~contested)
        if row is None:
            row = self._vacated(task, usable & contested)
        if row is not None:
            session.seat(Step.SKETCH, task, row)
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
        room, held = self._session.room, self._session.set_aside.on_nodes(task)
        lack = np.zeros(len(rows), np.int64)
        for line, amount in room.needs(task.pod.shape):
            free = room.future[line, rows] if held is None else room.future[line, rows] - held[line, rows]
            lack = np.maximum(lack, np.clip(amount - free, 0, LARGEST) * 1000 // amount)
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
        session, table = self._session, self._session.room.table
        own = np.zeros_like(among)
        own[[table.rows[seat.node] for seat in self._job.seated.values()]] = True
        # The gang's own nodes go last: its members may be what is in the way there.
        rows = [*self._by_lack(task, among & ~own), *self._by_lack(task, among & own)]
        if not rows:
            return None
        mark = session.mark()
        for row in rows:
            self._vacate([row])
            if session.nodes.passes(task, row):
                return row
            session.undo(mark)
        filters: list[Crowding] = session.tiers.having("crowding_keys", "enablePredicate")
        if keys := sorted({key for plugin in filters for key in plugin.crowding_keys(task)}):
            around = np.any([surroundings(table, key, rows) for key in keys], axis=0)
            self._vacate({*rows, *np.flatnonzero(around).tolist()})
            refusals = session.nodes.filters(task)
            for row in rows:
                if not any(refusal.nodes[row] for refusal in refusals):
                    return row
            session.undo(mark)
        return None

    def _vacate(self, rows: Iterable[int]) -> None:
        session = self._session
        gone = {task.pod.uid for task in session.since(self._mark, Step.VANISH)} | session.evicted.keys()
        for row in sorted(rows):
            for other in session.room.table.loads[row].tasks.values():
                if other.job and other.job != self._job.key and other.pod.uid not in gone:
                    session.take(Step.VANISH, other)
