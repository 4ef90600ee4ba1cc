"""Room that was freed for a job is kept for it, on nodes and in queues, until it starts or cannot."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

from msgspec.structs import replace

from ...events.marks import KeptRoom, Seat
from ...events.reasons import Cause, Reason
from ...events.resources import Resources, accumulate, excess
from ...projections.tasks import EVICTABLE, Task
from .job import Job
from .network.survey import keeps_together
from .patience import reserve_for
from .queue_room import breach
from .session import Session, Step
from .victims import brake
from .victims.brake import Batch
from .victims.rules import is_shielded

_WAITING = Reason(Cause.RELEASING, detail="the room that was freed for it")
_BRAKED = Reason(Cause.PAUSED, detail="its evictions are held back by the limit on evictions a minute")


def keep(session: Session, job: Job, batches: Sequence[Batch]) -> None:
    """Evict the victims, which stand evicted on trial, and record the room that the job was planned on."""
    seats = tuple(Seat(task.pod.uid, task.node) for task in job.awaiting.values())
    victims = tuple(command.uid for batch in batches for command in batch)
    job.marks = replace(job.marks, kept=KeptRoom(since=session.now, seats=seats, victims=victims), reservation=None)
    _evict_or_defer(session, job, batches)


def restore(session: Session) -> None:
    """Pipeline each job on its kept room again before any other job is looked at, or let the room go."""
    cache = session.cache
    kept = sorted((room.since, key, room) for key in cache.marked if (room := cache.jobs[key].marks.kept))
    if not kept:
        return
    limit = reserve_for(session)
    restored = []
    with session.looking_ahead():
        for since, key, room in kept:
            job, mark = session.job(key), session.mark()
            batches = _still_running(session, room.deferred)
            lapsed = (limit is not None and session.has_come(since + limit)) or job.obstacle()
            if not lapsed and _evict_again(session, job, batches) and _reseat_all(session, job, room):
                restored.append((job, batches))
            else:
                session.undo(mark)
                job.marks = replace(job.marks, kept=None)
        # Only now, so that no job's deferred victims count against the queue limits of the next.
        for job, batches in restored:
            _evict_or_defer(session, job, batches)


def _still_running(session: Session, batches: Sequence[Batch]) -> list[Batch]:
    def runs(uid: str) -> bool:
        task = session.cache.tasks.get(uid)
        return task is not None and task.state in EVICTABLE and uid not in session.evicted

    return [left for batch in batches if (left := tuple(command for command in batch if runs(command.uid)))]


def _evict_again(session: Session, job: Job, batches: Sequence[Batch]) -> bool:
    """Evict the deferred victims on trial. False if their time has come, and one has become protected meanwhile."""
    due = bool(batches) and brake.lets_through(session, batches[0])
    for batch in batches:
        victims = [session.cache.tasks[command.uid] for command in batch]
        if due and is_shielded(session, batch[0].action, job, victims):
            return False
        for victim in victims:
            session.take(Step.EVICT, victim)
    return True


def _evict_or_defer(session: Session, job: Job, batches: Sequence[Batch]) -> None:
    """The victims stand evicted on trial. One that the brake holds back keeps its room in its queue until it goes."""
    deferred = tuple(brake.release(session, batches))
    for command in chain(*deferred):
        session.take(Step.EVICT, session.cache.tasks[command.uid], -1)
        session.take(Step.CONDEMN, session.cache.tasks[command.uid])
    if job.marks.kept:
        job.marks = replace(job.marks, kept=replace(job.marks.kept, deferred=deferred))
    job.wait(_reason(job))
    _withhold_idle(session, job, +1)


def _reason(job: Job) -> Reason:
    return _BRAKED if job.marks.kept and job.marks.kept.deferred else _WAITING


def _reseat_all(session: Session, job: Job, room: KeptRoom) -> bool:
    pending = job.record.pending
    for seat in room.seats:
        task = pending.get(seat.pod_uid)
        if task is None or (not task.best_effort and breach(session, task, beyond_share=True)):
            return False
        if not reseat(session, task, seat.node):
            return False
    return session.tiers.is_ready(job, pipelined=True) and keeps_together(session, job)


def reseat(session: Session, task: Task, node: str) -> bool:
    """Pipeline a task on the node that was planned for it, if it still fits there."""
    room = session.room
    row = room.table.rows.get(node)
    if row is None or not room.fits_on(task.pod.shape, room.future, row) or not session.nodes.passes(task, row):
        return False
    session.seat(Step.PIPELINE, task, row)
    return True


@contextmanager
def handed_over(session: Session, job: Job) -> Iterator[None]:
    """Hand a job its kept room for its turn, and keep it again if the job cannot start yet."""
    mark = session.mark()
    _withhold_idle(session, job, -1)
    for task in list(job.awaiting.values()):
        session.take(Step.PIPELINE, task, -1)
    yield
    if job.marks.kept:
        session.undo(mark)
        _withhold_idle(session, job, +1)
        job.wait(_reason(job))


def _withhold_idle(session: Session, job: Job, sign: int) -> None:
    """Else another job could swap the idle part of the room for a part that is released later."""
    needs: dict[str, Resources] = {}
    for task in job.awaiting.values():
        accumulate(needs.setdefault(task.node, {}), task.pod.shape.footprint)
    for uid in job.marks.kept.victims if job.marks.kept else ():
        victim = session.evicted.get(uid) or session.cache.nodes.releasing.get(uid)
        if victim and victim.node in needs:
            needs[victim.node] = excess(needs[victim.node], victim.pod.shape.footprint)
    for node, amounts in needs.items():
        session.room.withhold(amounts, session.room.table.rows[node], sign)
