"""Holds that last minutes at most: for a gang that has lost a node, and for a job whose pods are being made."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import numpy as np

from ....events.job_state import Placement
from ....events.memory import Recovery
from ....events.reasons import Cause, HoldCause
from ....events.resources import Resources, add_up
from ....projections.disruptions import is_sound
from ....projections.jobs import JobRecord
from ....projections.nodes import Ints, Mask
from ....projections.tasks import ALLOCATED, Task
from ....projections.waits import backing_off
from ..framework.action import PODS_DUE_AFTER
from ..framework.backlog import Backlog
from ..framework.capacity import pods_that_fit
from ..framework.holds import Hold, KeptWhole, NodeAmounts, Scope
from ..framework.job import Job
from ..framework.limits import shortfall
from ..framework.order import Line
from ..framework.queues import QueueState
from ..framework.session import Session
from ..framework.verdicts import Application
from .plan import usable_nodes

_Number = TypeVar("_Number", int, Ints)

MOST_ADMITTED = 16
"""Of a queue's jobs that were just admitted, only the best are held for."""


def hold_for_recovery(session: Session) -> None:
    """Keep each gang's sound nodes for it, and a node in place of the lost one as soon as there is one."""
    cache, length = session.cache, session.switches.recover_for
    recoveries = [each for each in cache.recoveries.by_job.values() if not session.has_come(each.since + length)]
    recoveries = [each for each in recoveries if not _is_over_capability(session, each.job)]
    recoveries.sort(key=lambda each: (each.since, each.job))
    vacant = [(recovery, *_vacant(session, recovery)) for recovery in recoveries]
    ceded = _ceded(session, {recovery.job: sound for recovery, sound, _ in vacant})
    for recovery, sound, lost in vacant:
        _hold_for_gang(session, recovery, sound, lost, ceded.get(recovery.job))
    for recovery, sound, lost in vacant:
        record = cache.jobs.get(recovery.job)
        if record is None or record.group is None or not record.waits or record.skipped:
            continue
        job = session.job(record.key)
        if job.phase == "Pending" and may_return(session, job):
            session.statement.admit(job, "recovery")
        spare = _replacements(session, job, sound, lost) if lost and not job.state.nomination else []
        if spare:
            session.holds.release(job.key, HoldCause.RECOVERY)
            _hold_for_gang(session, recovery, [*sound, *spare], [], ceded.get(recovery.job))


def _ceded(session: Session, held: Mapping[str, Sequence[Placement]]) -> dict[str, NodeAmounts]:
    """By job, what it leaves to the gangs before it on nodes that are too full for both. Else neither could start."""
    if len(held) < 2:
        return {}
    free, ceded = session.capacity.future, {}
    earlier = np.zeros_like(free)
    for key, placements in held.items():
        own = NodeAmounts.of(session.capacity.table, placements)
        theirs = earlier[:, own.rows]
        lacking = (own.matrix + theirs - free[:, own.rows]).clip(0, own.matrix) * (theirs > 0)
        if lacking.any():
            ceded[key] = own.holding(lacking)
        earlier[:, own.rows] += own.matrix
    return ceded


@dataclass(frozen=True)
class _KeptInPart:
    needs: NodeAmounts
    nodes: NodeAmounts
    queues: Mapping[QueueState, Resources]
    contested: tuple[()] = ()


def _vacant(session: Session, recovery: Recovery) -> tuple[list[Placement], list[Placement]]:
    """Where the gang ran and has no pod now: on nodes that are sound, and on those that are not."""
    record, loads = session.cache.jobs.get(recovery.job), session.cache.nodes.loads
    running = [task.node for task in record.tasks.values() if task.state in ALLOCATED] if record else []
    sound, lost = [], []
    for placement in recovery.placements:
        if placement.node in running:
            running.remove(placement.node)
        elif placement.node in loads and is_sound(loads[placement.node].node):
            sound.append(placement)
        else:
            lost.append(placement)
    return sound, lost


def _hold_for_gang(
    session: Session, recovery: Recovery, held: list[Placement], lost: list[Placement], ceded: NodeAmounts | None
) -> None:
    record, until = session.cache.jobs.get(recovery.job), recovery.since + session.switches.recover_for
    if not (held or lost) or (record and record.state.nomination):
        return
    queue = session.ledger.queues.get(recovery.queue)
    need, whole = (add_up(each.requests for each in part) for part in (held, [*held, *lost]))
    # A share shrinks with the lost node, and a capability does not.
    queues = {level: whole if level.spec.capability else need for level in (queue.lineage if queue else ())}
    nodes = needs = NodeAmounts.of(session.capacity.table, held)
    if ceded is not None:
        nodes = needs.holding(needs.matrix.copy())
        nodes.matrix[:, np.searchsorted(needs.rows, ceded.rows)] -= ceded.matrix
    about_to_start = not lost and record is not None and record.waits
    hold = Hold(
        cause=HoldCause.RECOVERY,
        owner=recovery.job,
        queue=queue,
        since=recovery.since,
        start=None if about_to_start else until,
        until=until,
        scope=Scope.PEER_JOBS,
        priority=session.cache.class_priority(recovery.priority_class),
        kept=_KeptInPart(needs, nodes, queues),
    )
    session.holds.put(hold)


def _is_over_capability(session: Session, key: str) -> bool:
    """Whether a capability was lowered so far that the job could not run in its empty queue."""
    record = session.cache.jobs.get(key)
    if record is None or record.group is None or (job := session.job(key)).queue.fault:
        return False
    # One with a detail is what guarantees leave, which may have shrunk with the lost node.
    limits = (each for each in session.tiers.limits(job.queue) if each.cause is Cause.CAPABILITY and not each.detail)
    return any(shortfall(job.unused_minimum, limit.amounts) for limit in limits)


def may_return(session: Session, job: Job) -> bool:
    """A gang that was admitted before its loss needs no room to be admitted again, only a capability that holds it."""
    if job.queue.fault or backing_off(session.cache, job.record.backoff, session.now):
        return False
    if _is_over_capability(session, job.key):
        return False
    return job.record.min_resources is None or session.tiers.objection(Application(job, reserving=True)) is None


def _replacements(session: Session, job: Job, sound: Sequence[Placement], lost: Sequence[Placement]) -> list[Placement]:
    """Free room for all the pods that were on lost nodes, or for none of them."""
    table, pending = session.capacity.table, sorted(job.unplaced(), key=lambda task: task.pod.name)
    own = NodeAmounts.of(table, sound)
    free = session.holds.free_for(pending[0] if pending else job.stand_in()).copy()
    free[:, own.rows] -= own.matrix
    spare = []
    for placement in lost:
        task = next((task for task in pending if task.pod.shape.footprint == placement.requests), job.stand_in())
        if not (rows := _rows_for(session, task, placement.requests, 1, free)):
            return []
        spare.append(Placement("", table.names[rows[0]], placement.requests))
        free[:, rows] -= NodeAmounts.of(table, spare[-1:]).matrix
    return spare


def _rows_for(session: Session, task: Task, requests: Resources, pods: int, free: Ints) -> list[int]:
    """A row for each of so many pods, or none if not all fit. The emptiest nodes are taken, where others lose least."""
    line = session.capacity.table.line
    counts = pods_that_fit([(line(name), amount) for name, amount in requests.items()], free)
    counts *= usable_nodes(session, task)
    order = np.argsort(-counts, kind="stable")[:pods]
    rows: list[int] = np.repeat(order, np.minimum(counts[order], pods))[:pods].tolist()
    return rows if len(rows) == pods else []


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
    if rows := _rows_for(session, task, requests, job.missing, session.holds.free_for(task)):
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
