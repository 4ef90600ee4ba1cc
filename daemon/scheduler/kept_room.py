"""Room that was freed for a job is kept for it, on nodes and in queues, until it starts or cannot."""

from msgspec.structs import replace

from ...events.marks import KeptRoom, Seat
from ...events.reasons import Cause, Reason
from ...projections.tasks import Task
from .job import Job
from .patience import reserve_for
from .session import Session, Step

WAITING = Reason(Cause.RELEASING, detail="the room that was freed for it")


def keep(session: Session, job: Job) -> None:
    """Record the room that the job's pipelined tasks were planned on."""
    seats = tuple(Seat(task.pod.uid, task.node) for task in job.awaiting.values())
    job.wait(WAITING)
    job.marks = replace(job.marks, kept=KeptRoom(since=session.now, seats=seats), reservation=None)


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


def _reseat_all(session: Session, job: Job, room: KeptRoom) -> bool:
    pending = job.record.pending
    seated = all(
        seat.pod_uid in pending and reseat(session, pending[seat.pod_uid], seat.node) for seat in room.seats
    )
    return seated and session.tiers.is_ready(job, pipelined=True)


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


def lend_back(session: Session, job: Job) -> None:
    """Take the job off its kept room for its own turn. Undoing the turn puts it back."""
    for task in list(job.awaiting.values()):
        session.take(Step.PIPELINE, task, -1)
