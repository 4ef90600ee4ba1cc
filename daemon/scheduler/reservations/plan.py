"""Choosing the nodes where a job will run once running jobs have ended.

A plan starts as soon as the expected ends allow. Of the room that is free by then it takes what comes free last,
because every node that it takes sooner stands idle for that much longer.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from itertools import repeat
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ....events.job_state import Placement, Reservation
from ....events.time import Millis
from ....projections.endings import UNKNOWN, Timeline
from ....projections.nodes import LARGEST, Ints, Mask
from ....projections.tasks import ALLOCATED, Task
from ..allocation.gang import Gang
from ..fit.labels import surroundings
from ..framework.capacity import pods_that_fit
from ..framework.hooks import CROWDING
from ..framework.job import Job
from ..framework.node_amounts import NodeAmounts, as_lines
from ..framework.nodes import NodeChoice
from ..framework.placer import Cost, Placer
from ..framework.plugin import Reads
from ..framework.session import Session
from ..framework.statement import Step
from ..framework.verdicts import Refusal
from ..topology.survey import keeps_together

_SHORTLIST = 16
"""So many of the best nodes are tried where something other than room is in the way."""


class Plan(NamedTuple):
    placements: tuple[Placement, ...]
    needs: NodeAmounts
    ready: Millis
    """When its nodes will have the room."""
    limited: bool = False
    """Whether a limit on a group of nodes is in the way."""
    obstructed: bool = False
    """Whether a port, a volume, a device or a neighbour is."""


class Openings(NamedTuple):
    """At each time, a node gains room for so many more pods of one shape."""

    times: Ints
    rows: Ints
    counts: Ints

    def enough_for(self, pods: int) -> Millis:
        order = self.times.argsort()
        index = self.counts[order].cumsum().searchsorted(pods)
        return int(self.times[order[index]]) if index < len(order) else UNKNOWN


def timeline_for(session: Session, job: Job) -> Timeline:
    """The pods that the job could wait for, with those that this session has placed."""
    cache, now, learned = session.cache, session.now, session.switches.learned_run_times
    timeline = cache.endings.timeline(session.capacity.table, now, learned, without=job.key)
    placed = [
        cache.endings.describe(
            other.record, other.placements.values(), cache.run_times.predict(other.record, now) if learned else None
        )
        for other in (session.jobs.values() if session.taken else ())
        if other.placements and other is not job
    ]
    return Timeline(np.concatenate([timeline.pods, *placed])) if placed else timeline


def usable_nodes(session: Session, task: Task) -> Mask:
    """The nodes that could take the task once the pods of all jobs had ended."""
    table = session.capacity.table
    usable = session.capacity.fits(task.pod.shape, table.allocatable - table.foreign)
    for refusal in NodeChoice.of(session).filters(task):
        if not refusal.eviction_helps:
            usable &= ~refusal.nodes
    return usable


class Planner(Placer):
    """Plans one job's minimum on the nodes `within`. Without `trusting`, it takes the room that comes free first."""

    def __init__(self, session: Session, job: Job, within: Mask | None, *, trusting: bool) -> None:
        self._session = session
        self._job = job
        self._within = session.capacity.everywhere() if within is None else within
        self._trusting = trusting
        self._recorded = job.state.reservation
        self._statement = session.begin()
        self._limited = False
        self._ready: dict[str, tuple[int, Ints]] = {}
        """By shape: when each node has room for one more, as of so many changes to the session's capacity."""

    def plan(self) -> Plan | None:
        """None if no ending job would make room. No free room is passed over for a job that has overrun."""
        if plan := self._in_bulk():
            return plan
        plan = self._pod_by_pod()
        if plan and self._trusting and self._counts_on_overrun(plan.needs.rows, plan.ready):
            self._trusting = False
            return self._pod_by_pod()
        return plan

    def _counts_on_overrun(self, rows: Ints, ready: Millis) -> bool:
        if not self._session.now < ready < UNKNOWN:
            return False
        timeline = self.timeline
        overrun = timeline.rows[(timeline.overrun > 0) & (timeline.ends <= ready)]
        return bool(len(overrun)) and not set(rows.tolist()).isdisjoint(overrun.tolist())

    def _pod_by_pod(self) -> Plan | None:
        if self._recorded and (standing := self._if_still_best(self._recorded)):
            return standing
        self._prepare()
        with self._statement as statement:
            if not Gang.of_minimum(self._session, self._job).place_next(self, pipelined=True):
                return None
            assumed = statement.tasks(Step.ASSUME)
        return self._plan_of(tuple(Placement(t.pod.uid, t.node, t.pod.shape.footprint) for t in assumed))

    def _prepare(self) -> None:
        """Work out what depends on the session's capacity, before any of the job's pods is assumed there."""
        _ = self._returning, self._soonest_start

    @cached_property
    def timeline(self) -> Timeline:
        return timeline_for(self._session, self._job)

    @cached_property
    def _unplaced(self) -> list[Task]:
        return sorted(self._job.record.pending.values(), key=attrgetter("pod.name"))

    @cached_property
    def _sample(self) -> Task:
        return self._job.stand_in() if self._job.short_of_pods else self._unplaced[0]

    def _free(self, task: Task) -> Ints:
        """What is free beside all that the holds against the task will use."""
        future, needed = self._session.capacity.future, self._session.holds.needed_on_nodes(task)
        return future if needed is None else future - needed

    @cached_property
    def _planned_before(self) -> Mask:
        table = self._session.capacity.table
        planned = np.zeros(len(table), np.bool_)
        names = (placement.node for placement in self._recorded.placements) if self._recorded else ()
        planned[[table.rows[name] for name in names if name in table.rows]] = True
        return planned

    def _plan_of(self, placements: tuple[Placement, ...]) -> Plan:
        needs = NodeAmounts.of(self._session.capacity.table, placements)
        lack = np.where(needs.matrix > 0, needs.matrix - self._free(self._sample)[:, needs.rows], 0)
        ready = int(self.timeline.ready(needs.rows, lack, self._session.now).max())
        refusals = self._refusals(placements)
        limited = self._limited or any(refusal.is_limit for refusal in refusals)
        return Plan(placements, needs, ready, limited, obstructed=any(not refusal.is_limit for refusal in refusals))

    def _refusals(self, placements: Sequence[Placement]) -> list[Refusal]:
        """What, other than room, keeps the planned pods off their nodes now."""
        session, record = self._session, self._job.record
        kinds: dict[Hashable, tuple[Task, list[int]]] = {}
        for each in placements:
            if task := record.pending.get(each.pod_uid):
                kind = task.pod.uid if record.pod_specific else task.signature
                kinds.setdefault(kind, (task, []))[1].append(session.capacity.table.rows[each.node])
        return [
            refusal
            for task, rows in kinds.values()
            for refusal in NodeChoice.of(session).filters(task)
            if refusal.eviction_helps and refusal.nodes[rows].any()
        ]

    def _alike(self) -> list[str]:
        """The UIDs of the job's minimum, if its pods are interchangeable and bear on each other only by their size."""
        session, job, record, task = self._session, self._job, self._job.record, self._sample
        if job.has_topology or job.group.subgroups:
            return []
        if task.stand_in:
            return [""] * job.missing
        shape = task.pod.shape
        if len(record.pending_kinds) > 1 and any(each.pod.shape.key != shape.key for each in record.pending.values()):
            return []
        if shape.ports or shape.affinity or shape.anti_affinity or shape.spread or shape.unsupported:
            return []
        if record.pod_specific or session.resources_of(task) or Reads.IDENTITY in session.tiers.reads:
            return []
        filters = NodeChoice.of(session).filters(task)
        if self._crowding_keys(task) or any(refusal.eviction_helps and refusal.nodes.any() for refusal in filters):
            return []
        tasks, count = self._unplaced, job.missing if session.tiers.readiness else 1
        if count < len(tasks):
            tasks = job.required_roles_first(tasks)[:count]
            if not session.tiers.is_ready(job, also=tasks):
                return []
        return [each.pod.uid for each in tasks]

    def _openings(self, task: Task, most: int) -> Openings:
        session = self._session
        needs, free = session.capacity.needs(task.pod.shape), self._free(task)
        usable = usable_nodes(session, task) & self._within
        at_once = np.minimum(pods_that_fit(needs, free), most) * usable
        idle = at_once.nonzero()[0]
        present = Openings(np.full(len(idle), session.now), idle, at_once[idle])
        if at_once.sum() >= most:
            return present
        timeline = self.timeline
        chosen = usable[timeline.rows]
        rows, ends = timeline.rows[chosen], timeline.ends[chosen]
        after = np.minimum(pods_that_fit(needs, free[:, rows] + timeline.released(rows, ends)), most)
        before = at_once[rows]
        before[1:] = np.where(rows[1:] == rows[:-1], after[:-1], before[1:])
        gains = after > before
        later = (ends[gains], rows[gains], (after - before)[gains])
        return Openings(*map(np.concatenate, zip(present, later, strict=True)))

    def _in_bulk(self) -> Plan | None:
        """The plan for like pods, if their start is known, all found at once."""
        uids, table = self._alike(), self._session.capacity.table
        if (
            not uids
            or (ready := (openings := self._openings(self._sample, len(uids))).enough_for(len(uids))) == UNKNOWN
        ):
            return None
        in_time = openings.times <= ready
        times, rows, counts = (each[in_time] for each in openings)

        def first_by(key: Ints) -> Ints:
            order = np.lexsort((rows, ~self._planned_before[rows], key))[: len(uids)]
            return np.sort(rows[order].repeat(counts[order])[: len(uids)])

        chosen = first_by(-times if self._trusting else times)
        if self._trusting and self._counts_on_overrun(chosen, ready):
            chosen = first_by(times)
        requests, pods = self._sample.pod.shape.footprint, np.bincount(chosen)
        used = pods.nonzero()[0]
        needs = NodeAmounts(table.resources, used, as_lines(table, requests)[:, None] * pods[used])
        nodes = map(table.names.__getitem__, chosen.tolist())
        return Plan(tuple(map(Placement, uids, nodes, repeat(requests))), needs, ready)

    @cached_property
    def _soonest_start(self) -> Millis:
        """No plan can start before the commonest of the job's pods have room, where the job needs all its pods."""
        job = self._job
        tasks = [self._sample] * job.missing if self._sample.stand_in else self._unplaced
        shapes = Counter(task.pod.shape.key for task in tasks)
        task = min(tasks, key=lambda each: (-shapes[each.pod.shape.key], each.pod.name))
        pods = shapes[task.pod.shape.key] - (len(tasks) - job.missing)
        if pods < 1 or not self._session.tiers.readiness:
            return self._session.now
        return self._openings(task, pods).enough_for(pods)

    def _if_still_best(self, recorded: Reservation) -> Plan | None:
        """The recorded plan, if it is usable and can start as soon as any, or nothing suggests a better one."""
        session, job, placements = self._session, self._job, recorded.placements
        table, pending = session.capacity.table, job.record.pending
        if recorded.limits_only or job.record.pod_specific:
            return None
        if not all(each.pod_uid in pending and each.node in table.rows for each in placements):
            return None
        placed = [(pending[each.pod_uid], table.rows[each.node]) for each in placements]
        if not session.tiers.is_ready(job, also=[task for task, _ in placed]) or not keeps_together(
            session, job, placed
        ):
            return None
        kinds: dict[object, tuple[Task, list[int]]] = {}
        for task, row in placed:
            kinds.setdefault(task.signature, (task, []))[1].append(row)
        if not all((usable_nodes(session, task) & self._within)[rows].all() for task, rows in kinds.values()):
            return None
        plan = self._plan_of(placements)
        if plan.ready < UNKNOWN and plan.ready <= self._soonest_start and self._trusting and not recorded.obstructed:
            return plan
        elsewhere = self._within & ~self._planned_before
        if any(NodeChoice.of(session).feasible(task, elsewhere) is not None for task, _ in kinds.values()):
            return None
        return plan if plan.ready <= (recorded.start or UNKNOWN) else None

    @cached_property
    def _returning(self) -> Ints:
        """What other jobs' pods use."""
        capacity = self._session.capacity
        table = capacity.table
        returning: Ints = table.allocatable - table.foreign - capacity.future
        for task in self._job.record.tasks.values():
            if task.state in ALLOCATED and task.node in table.rows:
                returning[:, table.rows[task.node]] -= as_lines(table, task.pod.shape.footprint)
        return returning

    def most_free(self, task: Task) -> Ints:
        return self._session.capacity.future + self._returning

    def estimate(self, task: Task, rows: Ints, lacking: int) -> Cost:
        """The domain whose nodes come free soonest, then the fewest tasks that wait, then the least they wait for."""
        lack, ready = self._lack(task, rows), np.sort(self._ready_for(task)[rows])
        waits = ready[ready > self._session.now][:lacking]
        return (int(waits.max(initial=0)), lacking, int(np.sort(lack[lack > 0])[:lacking].sum()))

    def place(self, task: Task, within: Mask | None) -> bool:
        session = self._session
        usable = session.capacity.fits(task.pod.shape, self.most_free(task)) & self._within
        if within is not None:
            usable &= within
        refusals = NodeChoice.of(session).filters(task) if usable.any() else []
        contested = np.zeros_like(usable)
        for refusal in refusals:
            self.pod_specific |= refusal.pod_specific
            if refusal.eviction_helps:
                contested |= refusal.nodes
            else:
                usable &= ~refusal.nodes
        best = self._best(task, usable & ~contested)
        row = best[0] if best else self._vacated(task, usable & contested, refusals)
        if row is not None:
            session.statement.assume(task, row)
        return row is not None

    def _best(self, task: Task, among: Mask) -> list[int]:
        """The shortlist: the last nodes to be free in time, then the soonest, then those where least is lacking."""
        rows = np.flatnonzero(among)
        if len(rows) > 1:
            ready = self._ready_for(task)[rows]
            in_time = ready <= (self._soonest_start if self._trusting and self._soonest_start < UNKNOWN else 0)
            keys = (~self._planned_before[rows], self._lack(task, rows), np.where(in_time, -ready, ready))
            rows = rows[np.lexsort(keys)[:_SHORTLIST]]
        return [int(row) for row in rows]

    def _ready_for(self, task: Task) -> Ints:
        """When each node has room for the task, beside the tasks assumed so far."""
        shape, touched = task.pod.shape, self._session.capacity.touched
        seen, ready = self._ready.get(shape.key) or (0, None)
        if ready is None:
            ready = self._when_room(task, np.arange(len(self._within)))
        elif seen < len(touched):
            rows = np.unique(touched[seen:])
            ready[rows] = self._when_room(task, rows)
        self._ready[shape.key] = (len(touched), ready)
        return ready

    def _when_room(self, task: Task, rows: Ints) -> Ints:
        need = as_lines(self._session.capacity.table, task.pod.shape.footprint)[:, None]
        return self.timeline.ready(rows, np.where(need > 0, need - self._free(task)[:, rows], 0), self._session.now)

    def _lack(self, task: Task, rows: Ints) -> Ints:
        """In thousandths of the task's room."""
        capacity, free = self._session.capacity, self._session.holds.free_for(task)
        lack = np.zeros(len(rows), np.int64)
        for line, amount in capacity.needs(task.pod.shape):
            lack = np.maximum(lack, np.clip(amount - free[line, rows], 0, LARGEST) * 1000 // amount)
        return lack

    def _vacated(self, task: Task, among: Mask, refusals: list[Refusal]) -> int | None:
        """A node whose ports, volumes, cards, neighbours or limit are in the way only until running jobs end."""
        session, table = self._session, self._session.capacity.table
        own = np.zeros_like(among)
        own[[table.rows[placement.node] for placement in self._job.placements.values()]] = True
        # The gang's own nodes go last: its members may be what is in the way there.
        rows = [*self._best(task, among & ~own), *self._best(task, among & own)]
        if not rows:
            return None
        limited = any(refusal.is_limit and refusal.nodes[rows[0]] for refusal in refusals)
        statement = session.begin()
        for row in () if limited else rows:
            self._vacate([row])
            if NodeChoice.of(session).passes(task, row):
                return row
            statement.discard()
        if keys := self._crowding_keys(task):
            around = np.any([surroundings(table, key, rows) for key in keys], axis=0)
            self._vacate({*rows, *np.flatnonzero(around).tolist()})
            refusals = NodeChoice.of(session).filters(task)
            for row in rows:
                if not any(refusal.nodes[row] for refusal in refusals):
                    self._limited |= limited
                    return row
            statement.discard()
        return None

    def _crowding_keys(self, task: Task) -> list[str]:
        return sorted({key for plugin in self._session.tiers.having(CROWDING) for key in plugin.crowding_keys(task)})

    def _vacate(self, rows: Iterable[int]) -> None:
        session = self._session
        gone = {task.pod.uid for task in self._statement.tasks(Step.HIDE)} | session.evicted.keys()
        for row in sorted(rows):
            for other in session.capacity.table.loads[row].tasks.values():
                if other.job and other.job != self._job.key and other.pod.uid not in gone:
                    session.statement.take(Step.HIDE, other)
