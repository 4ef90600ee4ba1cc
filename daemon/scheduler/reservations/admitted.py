"""Holds for the jobs that were just admitted, while their controllers make their pods."""

from collections.abc import Iterator
from itertools import islice
from typing import TypeVar

import numpy as np

from ....events.job_state import Placement
from ....events.reasons import HoldCause
from ....events.resources import Resources
from ....projections.jobs import JobRecord
from ....projections.nodes import Ints, Mask
from ....projections.tasks import Task
from ..framework.action import PODS_DUE_AFTER
from ..framework.backlog import Backlog
from ..framework.capacity import pods_that_fit
from ..framework.hold import Hold, KeptWhole, Scope
from ..framework.job import Job
from ..framework.limits import shortfall
from ..framework.node_amounts import NodeAmounts
from ..framework.order import Line
from ..framework.queues import QueueState
from ..framework.session import Session
from .plan import usable_nodes

_Number = TypeVar("_Number", int, Ints)

MOST_ADMITTED = 16
"""Of a queue's jobs that were just admitted, only the best are held for."""


def hold_for_admitted(session: Session) -> None:
    """Keep free room for the jobs that will take it as soon as they have their pods."""
    backlog = Backlog.of(session)
    if not (backlog.jobs.pods.any() and (backlog.jobs.expects_pods.any() or session.admitted)):
        return
    names = {queue.name for queue in backlog.queues_of(backlog.jobs.expects_pods > 0)} | session.admitted.keys()
    queues = (session.ledger.queues[name] for name in sorted(names))
    jobs = [job for queue in queues for job in islice(_making_pods(session, queue), MOST_ADMITTED)]
    for job in sorted(jobs, key=lambda job: (-job.queue.spec.priority, -job.priority))[: 2 * MOST_ADMITTED]:
        _hold_for_pods(session, job)


def fit_beside_admitted(session: Session, chosen: Mask) -> Mask:
    """A screen: these jobs, less those that fit only what is held for jobs of a higher priority."""
    backlog, passing = Backlog.of(session), chosen.copy()
    holds = [hold for hold in session.holds if hold.cause is HoldCause.ADMISSION]
    if not (holds and chosen.any()):
        return passing
    jobs, free = backlog.jobs, session.capacity.future.clip(min=0)
    queue_priority = np.zeros(len(backlog.queue_names), np.int64)
    for queue in backlog.queues_of(chosen):
        queue_priority[backlog.table.queues[queue.name]] = queue.spec.priority
    priorities = _joint(queue_priority[jobs.queue], jobs.priority)
    owners = [(hold, _joint(hold.queue.spec.priority, hold.priority)) for hold in holds if hold.queue]
    beside = np.isin(jobs.queue, [backlog.table.queues[hold.queue.name] for hold in holds if hold.queue])
    behind = chosen & ~beside & (jobs.owed == 0) & (priorities < max(theirs for _, theirs in owners))
    for priority in np.unique(priorities[behind]).tolist():
        held = np.zeros_like(free)
        for hold, theirs in owners:
            if theirs > priority:
                held[:, hold.nodes.rows] += hold.nodes.matrix
        slots = np.flatnonzero(behind & (priorities == priority))
        passing[slots] = backlog.table.fitting_with(slots, -np.minimum(held, free)) >= backlog.need[slots]
    return passing


def _joint(queue_priority: _Number, job_priority: _Number) -> _Number:
    """One number that orders as the pair does."""
    return (queue_priority << 32) + job_priority


def _making_pods(session: Session, queue: QueueState) -> Iterator[Job]:
    def lacks_pods(record: JobRecord) -> bool:
        return bool(record.min_resources) and record.expects_pods

    backlog = Backlog.of(session)
    heads = backlog.heads_of(backlog.jobs.expects_pods > 0, queue)
    line = Line(session, queue, [head for head in heads if lacks_pods(head[0])])
    for fresh in session.admitted.get(queue.name, ()):
        if lacks_pods(fresh.record):
            line.again(fresh)
    while not queue.fault and (job := line.pop()):
        admitted = job.record.admitted_at
        held = job.state.reservation or job.state.nomination or job.record.recovering
        if not held and (admitted is None or not session.has_come(admitted + PODS_DUE_AFTER)):
            yield job


def _hold_for_pods(session: Session, job: Job) -> None:
    task, table, need = job.stand_in(), session.capacity.table, job.unused_minimum
    for limit in session.tiers.limits(job.queue):
        held, _ = session.holds.in_queue(task, limit.queue)
        if not limit.soft and shortfall(need, limit.amounts, limit.queue.allocated, held):
            return
    requests = task.pod.shape.footprint
    if rows := rows_for(session, task, requests, job.missing, session.holds.free_for(task)):
        needs = NodeAmounts.of(table, [Placement("", table.names[row], requests) for row in rows])
        hold = Hold(
            cause=HoldCause.ADMISSION,
            owner=job.key,
            queue=job.queue,
            since=job.record.admitted_at or session.now,
            scope=Scope.LOWER_PRIORITY,
            rank=session.rank(job),
            priority=job.priority,
            kept=KeptWhole(needs, dict.fromkeys(job.queue.lineage, need)),
        )
        session.holds.put(hold)


def rows_for(session: Session, task: Task, requests: Resources, pods: int, free: Ints) -> list[int]:
    """A row for each of so many pods, or none if not all fit. The emptiest nodes are taken, where others lose least."""
    line = session.capacity.table.line
    counts = pods_that_fit([(line(name), amount) for name, amount in requests.items()], free)
    counts *= usable_nodes(session, task)
    order = np.argsort(-counts, kind="stable")[:pods]
    rows: list[int] = np.repeat(order, np.minimum(counts[order], pods))[:pods].tolist()
    return rows if len(rows) == pods else []
