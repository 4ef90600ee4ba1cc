"""Room that was freed for a job is kept for it, on nodes and in queues, until it starts or cannot."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from ...events.marks import KeptRoom, Seat
from ...events.reasons import Cause, Reason
from ...events.resources import Resources, accumulate, excess
from ...projections.tasks import Task
from .job import Job
from .network.survey import keeps_together
from .patience import reserve_for
from .session import Session, Step

WAITING = Reason(Cause.RELEASING, detail="the room that was freed for it")


def keep(session: Session, job: Job, victims: Iterable[Task]) -> None:
    """Record the room that the job's pipelined tasks were planned on."""
    seats = tuple(Seat(task.pod.uid, task.node) for task in job.awaiting.values())
    job.wait(WAITING)
    kept = KeptRoom(since=session.now, seats=seats, victims=tuple(task.pod.uid for task in victims))
    job.marks = replace(job.marks, kept=kept, reservation=None)
    _withhold_idle(session, job, +1)


def restore(session: Session) -> None:
    """Pipeline each job on its kept room again before any other job is looked at, or let the room go."""
    cache = session.cache
    kept = sorted((room.since, key, room) for key in cache.marked if (room := cache.jobs[key].marks.kept))
    if not kept:
        return
    limit = reserve_for(session)
    with session.looking_ahead():
        for since, key, room in kept:
            job, mark = session.job(key), session.mark()
            expired = limit is not None and session.has_come(since + limit)
            if expired or job.obstacle() or not _reseat_all(session, job, room):
                session.undo(mark)
                job.marks = replace(job.marks, kept=None)
            else:
                _withhold_idle(session, job, +1)


def _reseat_all(session: Session, job: Job, room: KeptRoom) -> bool:
    pending = job.record.pending
    seated = all(
        seat.pod_uid in pending and reseat(session, pending[seat.pod_uid], seat.node) for seat in room.seats
    )
    return seated and session.tiers.is_ready(job, pipelined=True) and keeps_together(session, job)


def reseat(session: Session, task: Task, node: str) -> bool:
    """Pipeline a task on the node that was planned for it, if it still fits there."""
    room = session.room
    row = room.table.rows.get(node)
    if (
        row is None
        or not room.fits_on(task.pod.shape, room.future, row)
        or not session.nodes.passes(task, row)
    ):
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
        job.wait(WAITING)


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
