"""Holds for a gang that has lost a node, until it runs again or `recover-for` has passed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ....events.job_state import Placement
from ....events.memory import Recovery
from ....events.reasons import Cause, HoldCause
from ....events.resources import Resources, add_up
from ....projections.disruptions import is_sound
from ....projections.tasks import ALLOCATED
from ....projections.waits import backing_off
from ..framework.hold import Hold, Scope
from ..framework.job import Job
from ..framework.limits import shortfall
from ..framework.node_amounts import NodeAmounts
from ..framework.queues import QueueState
from ..framework.session import Session
from ..framework.verdicts import Application
from .admitted import rows_for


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
    """Others must leave free less than the gang needs, by what it cedes to the gangs before it."""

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
        if not (rows := rows_for(session, task, placement.requests, 1, free)):
            return []
        spare.append(Placement("", table.names[rows[0]], placement.requests))
        free[:, rows] -= NodeAmounts.of(table, spare[-1:]).matrix
    return spare
