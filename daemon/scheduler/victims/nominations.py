"""A job that evicts is nominated: what it frees is held for it, on nodes and in queues, until it starts or cannot."""

from collections.abc import Sequence
from itertools import chain
from typing import TypeAlias

from msgspec.structs import replace

from ....events.commands import Evict
from ....events.job_state import Nomination, Placement
from ....events.reasons import Cause, HoldCause, Reason
from ....events.resources import Resources, accumulate, excess
from ....events.time import MINUTE, SECOND, Millis
from ....projections.tasks import EVICTABLE
from ....projections.waits import hindrance
from ..allocation.allocator import Allocator, pipeline_on, start
from ..allocation.gang import Gang, lack_mates
from ..framework.action import reserve_for
from ..framework.hold import Hold
from ..framework.job import Job
from ..framework.limits import breach
from ..framework.nodes import NodeChoice
from ..framework.session import Session
from ..framework.statement import Step
from ..topology.survey import keeps_together
from .rules import is_shielded

Batch: TypeAlias = tuple[Evict, ...]
"""Evictions that go together or not at all."""

_VICTIMS_DUE_AFTER = 45 * SECOND
"""Half as long again as the default grace period of a pod."""
_WAITING = Reason(Cause.RELEASING, detail="the room that was freed for it")
_RATE_LIMITED = Reason(Cause.PAUSED, detail="its evictions are held back by the limit on evictions a minute")


def nominate(session: Session, job: Job, batches: Sequence[Batch]) -> None:
    """Evict the victims, which stand evicted on trial, and record the nodes that the job was planned on.

    A job that is nominated again in one session adds to its nomination.
    """
    session.holds.release(job.key, HoldCause.RESERVATION)
    if hold := session.holds.of(job.key, HoldCause.NOMINATION):
        session.holds.release(job.key, HoldCause.NOMINATION)
        for task in hold.pipelined:
            session.statement.take(Step.PIPELINE, task)
    placements = tuple(Placement(task.pod.uid, task.node) for task in job.awaiting.values())
    earlier = job.state.nomination.victims if job.state.nomination else ()
    victims = (*earlier, *(command.uid for batch in batches for command in batch))
    session.statement.update(
        job, nomination=Nomination(since=session.now, placements=placements, victims=victims), reservation=None
    )
    _evict_or_defer(session, job, batches)


def restore(session: Session) -> None:
    """Pipeline each job on its nominated nodes again before any other job is looked at, or end its nomination."""
    cache = session.cache
    nominated = sorted((each.since, key, each) for key in cache.marked if (each := cache.jobs[key].state.nomination))
    if not nominated:
        return
    limit = reserve_for(session)
    restored = []
    with session.looking_ahead():
        for since, key, nomination in nominated:
            job, statement = session.job(key), session.begin()
            batches = _still_running(session, nomination.deferred)
            lapsed = (limit is not None and session.has_come(since + limit)) or job.obstacle()
            if not lapsed and _evict_again(session, job, batches) and _pipeline_all(session, job, nomination):
                restored.append((job, batches))
            else:
                statement.discard()
                session.statement.update(job, nomination=None)
        # Only now, so that no job's deferred victims count against the queue limits of the next.
        for job, batches in restored:
            _evict_or_defer(session, job, batches)


def start_nominees(session: Session) -> None:
    """Start each nominated job whose nodes are ready for it, the oldest nomination first."""
    holds = sorted((hold.since, hold.owner) for hold in session.holds if hold.cause is HoldCause.NOMINATION)
    for _, key in holds:
        job = session.job(key)
        with session.begin() as statement:
            if not (started := _start_as_planned(session, job)):
                statement.discard()
            if started or _start_elsewhere(session, job):
                statement.commit()
        if job.state.nomination:
            job.wait(nominee_reason(job))


def _start_as_planned(session: Session, job: Job) -> bool:
    capacity, planned, statement = session.capacity, list(job.awaiting.values()), session.begin()
    session.holds.release(job.key, HoldCause.NOMINATION)
    for each in planned:
        task, row = job.record.pending[each.pod.uid], capacity.table.rows[each.node]
        if not capacity.fits_on(task.pod.shape, capacity.idle, row) or hindrance(session.cache, task, session.now):
            return False
        if breach(session, task, beyond_share=True) or not NodeChoice.of(session).passes(task, row):
            return False
        statement.allocate(task, row)
    start(session, job, statement.tasks(Step.ALLOCATE))
    return True


def _start_elsewhere(session: Session, job: Job) -> bool:
    """A job keeps to the nodes that it has freed, unless nobody has been evicted yet or its victims are slow to go.

    One that runs already can wait for slow victims.
    """
    nomination = job.state.nomination
    if nomination is None:
        return False
    untouched = sum(map(len, nomination.deferred)) == len(nomination.victims)
    if not untouched and (job.started or not session.has_come(nomination.since + _VICTIMS_DUE_AFTER)):
        return False
    session.holds.release(job.key, HoldCause.NOMINATION)
    session.statement.update(job, nomination=None)
    return Allocator(session, Gang(session, job, job.unplaced())).take()


def _still_running(session: Session, batches: Sequence[Batch]) -> list[Batch]:
    def runs(uid: str) -> bool:
        task = session.cache.tasks.get(uid)
        return task is not None and task.state in EVICTABLE and uid not in session.evicted

    return [left for batch in batches if (left := tuple(command for command in batch if runs(command.uid)))]


def _evict_again(session: Session, job: Job, batches: Sequence[Batch]) -> bool:
    """Evict the deferred victims on trial. False if their time has come, and one has become protected meanwhile."""
    due = bool(batches) and lets_through(session, batches[0])
    for batch in batches:
        victims = [session.cache.tasks[command.uid] for command in batch]
        if due and is_shielded(session, "reclaim" if batch[0].action.endswith("reclaim") else "preempt", job, victims):
            return False
        for victim in victims:
            session.statement.evict(victim)
    return all(_still_has_a_place(session, command) for command in chain(*batches) if command.to_node)


def _still_has_a_place(session: Session, move: Evict) -> bool:
    capacity, shape = session.capacity, session.cache.tasks[move.uid].pod.shape
    row = capacity.table.rows.get(move.to_node)
    if row is None or not NodeChoice.of(session).eligible(shape)[row]:
        return False
    return capacity.fits_on(shape, capacity.future, row)


def _evict_or_defer(session: Session, job: Job, batches: Sequence[Batch]) -> None:
    """The victims stand evicted on trial. One that the rate limit defers counts in its queue until it goes."""
    deferred = tuple(issue_within_limit(session, batches))
    for command in chain(*deferred):
        session.statement.retract(Step.EVICT, session.cache.tasks[command.uid])
        session.statement.take(Step.EVICT_LATER, session.cache.tasks[command.uid])
    if job.state.nomination:
        session.statement.update(job, nomination=replace(job.state.nomination, deferred=deferred))
    job.wait(nominee_reason(job))
    _hold(session, job)


def nominee_reason(job: Job) -> Reason:
    return _RATE_LIMITED if job.state.nomination and job.state.nomination.deferred else _WAITING


def _pipeline_all(session: Session, job: Job, nomination: Nomination) -> bool:
    pending = job.record.pending
    for placement in nomination.placements:
        task = pending.get(placement.pod_uid)
        if task is None or breach(session, task, beyond_share=True):
            return False
        if not pipeline_on(session, task, placement.node):
            return False
    whole = session.tiers.is_ready(job, pipelined=True) and not lack_mates(session, job, job.awaiting.values())
    return whole and keeps_together(session, job)


def _hold(session: Session, job: Job) -> None:
    needs: dict[str, Resources] = {}
    for task in job.awaiting.values():
        accumulate(needs.setdefault(task.node, {}), task.pod.shape.footprint)
    for uid in job.state.nomination.victims if job.state.nomination else ():
        victim = session.evicted.get(uid) or session.cache.nodes.releasing.get(uid)
        if victim and victim.node in needs:
            needs[victim.node] = excess(needs[victim.node], victim.pod.shape.footprint)
    idle = {session.capacity.table.rows[node]: amounts for node, amounts in needs.items()}
    tasks, since = list(job.awaiting.values()), job.state.nomination.since if job.state.nomination else 0
    session.holds.put(Hold(cause=HoldCause.NOMINATION, owner=job.key, since=since, pipelined=tasks, idle=idle))


def issue_within_limit(session: Session, batches: Sequence[Batch]) -> Sequence[Batch]:
    """Issue as many as the limit allows, in order, and return the rest. A session runs when more may go."""
    most = session.switches.max_evictions_per_minute
    if most is None:
        session.statement.issue(command for batch in batches for command in batch)
        return ()
    recent = _recent(session)
    for at, batch in enumerate(batches):
        if len(recent) + len(batch) > most:
            if recent:
                session.wake_at(recent[0] + MINUTE)
            return batches[at:]
        session.statement.issue(batch)
        recent += [session.now] * len(batch)
    return ()


def lets_through(session: Session, batch: Batch) -> bool:
    most = session.switches.max_evictions_per_minute
    return most is None or len(_recent(session)) + len(batch) <= most


def _recent(session: Session) -> list[Millis]:
    """The time of each eviction of the last minute, oldest first."""
    earlier = [at for at in session.cache.inflight.evictions if at > session.now - MINUTE]
    return earlier + [session.now for command in session.commands if isinstance(command, Evict)]
