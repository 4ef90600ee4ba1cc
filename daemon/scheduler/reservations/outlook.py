"""What a reserved job waits for, when it can start, and what others may use meanwhile."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ....events.job_state import Placement, Reservation
from ....events.pods import Pod
from ....events.resources import PODS, Resources, accumulate, excess
from ....events.time import Millis
from ....projections.endings import UNKNOWN, Timeline
from ....projections.nodes import Ints, Mask
from ..framework.job import Job
from ..framework.node_amounts import NOWHERE, NodeAmounts, as_lines
from ..framework.queues import QueueState
from ..framework.session import Session
from .plan import Plan, Planner

TRUSTED_SLIPS = 4
"""After so many slips, a reservation gives no room away on the strength of a prediction."""


class Outlook(NamedTuple):
    start: Millis | None
    on_course: bool
    """Whether it has a start, and no job that it waits for has outlasted all like jobs."""
    free: int
    limits_only: bool
    slips: int
    slipped: Millis
    overran: tuple[str, ...]
    """The last five are as in `Reservation`."""


def need_of(placements: Sequence[Placement]) -> Resources:
    """The sum of the placements, most of which have the same requests as the one before."""
    need: Resources = {}
    for requests, alike in groupby(placements, attrgetter("requests")):
        accumulate(need, requests, len(list(alike)))
    return need


def look_ahead(session: Session, job: Job, planner: Planner, plan: Plan, need: Resources) -> Outlook:
    now, table, earlier = session.now, session.capacity.table, job.state.reservation
    limited = plan.limited
    start = UNKNOWN if plan.obstructed or limited else plan.ready

    free = (
        np.minimum(np.maximum(session.capacity.future[:, plan.needs.rows], 0), plan.needs.matrix).sum(axis=1).tolist()
    )
    room = {name: free[table.lines[name]] if name in table.lines else amount for name, amount in need.items()}
    under_limit: Mask | None = None
    # Under a shared limit a job lacks what it lacks on the nodes too, so one counts only once those are free.
    shared = session.tiers.shared_limits(job.queue) if plan.ready <= now else []
    for limit in (*session.tiers.limits(job.queue), *shared):
        left = {name: most - limit.queue.allocated.get(name, 0) for name, most in limit.amounts.items() if name in need}
        room = {name: min(amount, max(left.get(name, amount), 0)) for name, amount in room.items()}
        if lack := excess({name: need[name] for name in left}, left):
            limited, members = True, _members(session, planner.timeline, limit.queue)
            known = lack.keys() <= table.lines.keys() and not limit.shared
            ready = planner.timeline.ready_among(members, as_lines(table, lack)) if known else UNKNOWN
            if ready > start:
                start, under_limit = ready, members

    slips, slipped = (earlier.slips, earlier.slipped or earlier.since) if earlier else (0, now)
    doubtful, overran = False, []
    if now < start < UNKNOWN:
        timeline = planner.timeline
        awaited = (timeline.on(plan.needs.rows)[0] if under_limit is None else under_limit) & (timeline.ends <= start)
        started, overrun = timeline.started[awaited], timeline.overrun[awaited] > 0
        doubtful = bool(overrun.any())
        if (started > slipped).all():
            slips, slipped = slips + 1, now
        if earlier and doubtful:
            overran = _overran(session, timeline.rows[awaited][overrun], earlier.since)
    measured = [name for name in need if name != PODS] or [PODS]
    return Outlook(
        start=start if now < start < UNKNOWN else None,
        on_course=now < start < UNKNOWN and not doubtful,
        free=sum(room[name] * 10**6 // need[name] for name in measured) // len(measured),
        limits_only=limited and plan.ready <= now and not plan.obstructed,
        slips=slips,
        slipped=slipped,
        overran=tuple(overran),
    )


def _overran(session: Session, rows: Ints, since: Millis) -> list[str]:
    """The jobs on these nodes that started after that time, and have outlasted all like jobs."""
    cache, loads = session.cache, session.capacity.table.loads
    keys = {task.job for row in set(rows.tolist()) for task in loads[row].tasks.values() if task.job}
    later = (cache.jobs[key] for key in sorted(keys) if (cache.run_times.started(cache.jobs[key]) or 0) > since)
    return [job.key for job in later if (p := cache.run_times.predict(job, session.now)) and p.basis == "overrun"]


def _members(session: Session, timeline: Timeline, queue: QueueState) -> Mask:
    """The pods of a queue and of those beneath it."""
    numbers = [session.cache.endings.queue_number(each.name) for each in _subtree(queue)]
    members: Mask = timeline.queues == numbers[0] if len(numbers) == 1 else np.isin(timeline.queues, numbers)
    return members


def _subtree(queue: QueueState) -> Iterator[QueueState]:
    yield queue
    for child in queue.children:
        yield from _subtree(child)


class Reserved:
    """What a reservation keeps from others.

    Each part is worked out on first use, from the cache and the reservation alone, so it is the same whenever in the
    session that happens. With a trusted start, all that ends by then is counted as coming back. Without one, only the
    pods are that the job cannot start beside.
    """

    def __init__(self, session: Session, job: Job, reservation: Reservation, needs: NodeAmounts | None = None) -> None:
        self._session = session
        self._table = session.cache.nodes.table
        self._job = job
        self._reservation = reservation
        self._planned = needs
        self._trusted_start = reservation.start if reservation.slips < TRUSTED_SLIPS else None

    @cached_property
    def needs(self) -> NodeAmounts:
        if self._reservation.limits_only:
            return NOWHERE
        return self._planned or NodeAmounts.of(self._table, self._reservation.placements)

    @cached_property
    def nodes(self) -> NodeAmounts:
        needs = self.needs
        if not needs:
            return needs
        if self._trusted_start is None:
            back = self._by_node(self._bound_to_end)
        else:
            back = self._timeline.released(needs.rows, self._trusted_start)
        return needs.holding(np.maximum(needs.matrix - back, 0))

    @cached_property
    def queues(self) -> dict[QueueState, Resources]:
        session, table, timeline = self._session, self._table, self._timeline
        need, kept = need_of(self._reservation.placements), {}
        for queue in dict.fromkeys(limit.queue for limit in session.tiers.limits(self._job.queue)):
            members = _members(session, timeline, queue)
            if self._trusted_start is None:
                back = np.maximum(self._back_from_nodes(members), self._back_under_limits(queue, members, need))
            else:
                back = timeline.amounts[:, members & (timeline.ends <= self._trusted_start)].sum(axis=1)
            kept[queue] = excess(need, dict(zip(table.resources, back.tolist(), strict=True)))
        return kept

    @cached_property
    def contested(self) -> list[tuple[Pod, int]]:
        reservation, pending = self._reservation, self._job.record.pending
        planned = () if reservation.limits_only else reservation.placements
        pods = ((pending[each.pod_uid].pod, self._table.rows[each.node]) for each in planned if each.pod_uid)
        return [(pod, row) for pod, row in pods if reservation.obstructed or pod.shape.ports or pod.shape.anti_affinity]

    @cached_property
    def _timeline(self) -> Timeline:
        session = self._session
        learned = session.switches.learned_run_times
        return session.cache.endings.timeline(self._table, session.now, learned, without=self._job.key)

    @cached_property
    def _lack(self) -> Ints:
        table, rows = self._table, self.needs.rows
        free = table.allocatable[:, rows] - table.used[:, rows] + table.releasing[:, rows]
        return np.clip(self.needs.matrix - free, 0, None) * (self.needs.matrix > 0)

    @cached_property
    def _bound_to_end(self) -> Mask:
        """The pods on its nodes that the job could not start beside, even if all the others were gone."""
        timeline, needs = self._timeline, self.needs
        spare = np.maximum(timeline.released(needs.rows, UNKNOWN) - self._lack, 0)
        chosen, index = timeline.on(needs.rows)
        chosen[chosen] = ((timeline.amounts[:, chosen] > spare[:, index]) & (self._lack[:, index] > 0)).any(axis=0)
        return chosen

    def _by_node(self, pods: Mask) -> Ints:
        """What these pods use on each of the job's nodes."""
        chosen, index = self._timeline.on(self.needs.rows)
        used = np.zeros_like(self.needs.matrix)
        np.add.at(used.T, index[pods[chosen]], self._timeline.amounts[:, chosen & pods].T)
        return used

    def _back_from_nodes(self, members: Mask) -> Ints:
        """Whichever pods end, what the nodes lack comes back to the queue that now holds it."""
        if not self.needs:
            return np.zeros(len(self._table.resources), np.int64)
        lacking = np.minimum(self._lack, self._by_node(members))
        back: Ints = np.maximum(lacking, self._by_node(members & self._bound_to_end)).sum(axis=1)
        return back

    def _back_under_limits(self, queue: QueueState, members: Mask, need: Resources) -> Ints:
        """What the queue's pods use that are too large to run beside the job under one of its limits."""
        amounts, lines, own = self._timeline.amounts, self._table.lines, self._job.record.allocated
        too_large = np.zeros_like(members)
        for limit in self._session.tiers.limits(self._job.queue):
            for name in limit.amounts.keys() & need.keys() & lines.keys() if limit.queue is queue else ():
                too_large |= amounts[lines[name]] > max(limit.amounts[name] - own.get(name, 0) - need[name], 0)
        back: Ints = amounts[:, members & too_large].sum(axis=1)
        return back
