"""What a reserved job waits for: when it can start, how much of its room is free, and what others may still use."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ....events.marks import Seat
from ....events.resources import PODS, Amounts, Resources, accumulate, add_up, excess, highest, lowest
from ....events.time import Millis
from ....projections.tasks import ALLOCATED, Task, declared_runtime
from ..job import Job
from ..ledger import QueueState
from ..session import Session


class Wait(NamedTuple):
    start: Millis
    awaited: list[Task]


class Outlook(NamedTuple):
    start: Millis | None
    free: int
    """In millionths."""
    nodes: dict[int, Resources]
    queues: dict[QueueState, Resources]


def outlook(session: Session, job: Job, seats: Iterable[Seat]) -> Outlook:
    needs: dict[int, Resources] = {}
    for seat in seats:
        accumulate(needs.setdefault(session.room.table.rows[seat.node], {}), seat.requests)
    need = add_up(needs.values())
    free = {row: free_on(session, row, amounts) for row, amounts in needs.items()}
    present = {row: leavers(session, job, row) for row in needs if excess(needs[row], free[row])}
    waits = {row: declared_wait(session, needs[row], free[row], tasks) for row, tasks in present.items()}
    known = {row: wait for row, wait in waits.items() if wait}
    declared = len(known) == len(waits)
    awaited = {
        row: known[row].awaited if declared else _indispensable(needs[row], free[row], tasks)
        for row, tasks in present.items()
    }
    queues = {}
    for queue in job.queue.lineage:
        returning = (
            highest(
                _held_in(session, queue, awaited[row]),
                lowest(excess(needs[row], free[row]), _held_in(session, queue, tasks)),
            )
            for row, tasks in present.items()
        )
        queues[queue] = excess(need, add_up(returning))
    start = max((wait.start for wait in known.values()), default=session.now) if declared else None
    room = add_up(lowest(needs[row], excess(free[row], {})) for row in needs)
    for limit in session.tiers.limits(job.queue):
        left = {
            name: most - limit.queue.allocated.get(name, 0)
            for name, most in limit.amounts.items()
            if name in need
        }
        room = {name: min(amount, max(left.get(name, amount), 0)) for name, amount in room.items()}
        if start is not None and any(
            queues[limit.queue].get(name, 0) > amount for name, amount in left.items()
        ):
            wait = declared_wait(
                session, {name: need[name] for name in left}, left, _members(session, job, limit.queue)
            )
            start = max(start, wait.start) if wait else None
    measured = [name for name in need if name != PODS] or [PODS]
    return Outlook(
        start=start if start != session.now else None,
        free=sum(room.get(name, 0) * 10**6 // need[name] for name in measured) // len(measured),
        nodes={row: excess(needs[row], _footprint(awaited.get(row, ()))) for row in needs},
        queues=queues,
    )


def free_on(session: Session, row: int, resources: Iterable[str]) -> Resources:
    room = session.room
    return {name: int(room.future[room.table.line(name), row]) for name in resources}


def leavers(session: Session, job: Job, row: int) -> list[Task]:
    """Other jobs' pods on a node."""
    tasks = session.room.table.loads[row].tasks.values()
    return [task for task in tasks if task.job and task.job != job.key and task.state in ALLOCATED]


def declared_wait(session: Session, need: Amounts, free: Amounts, tasks: Iterable[Task]) -> Wait | None:
    """The first pods to end that make the room, if enough of them have declared an end and not overrun it."""
    lack = excess(need, free)
    if not lack:
        return Wait(session.now, [])
    ends = []
    for task in tasks:
        runtime = declared_runtime(task.pod, session.cache.jobs[task.job].group)
        if runtime is not None:
            end = (session.now if task.pod.scheduled is None else task.pod.scheduled) + runtime
            if end > session.now:
                ends.append((end, task.pod.key, task))
    awaited = []
    for end, _, task in sorted(ends):
        if lack.keys() & task.pod.shape.footprint.keys():
            awaited.append(task)
            if not (lack := excess(lack, task.pod.shape.footprint)):
                return Wait(end, awaited)
    return None


def _indispensable(need: Amounts, free: Amounts, tasks: list[Task]) -> list[Task]:
    """The pods that must end before the job can start, in whatever order pods end."""
    everything = _footprint(tasks)
    spare = {name: free[name] + everything.get(name, 0) - amount for name, amount in need.items()}
    return [
        t
        for t in tasks
        if any(t.pod.shape.footprint.get(name, 0) > max(left, 0) for name, left in spare.items())
    ]


def _footprint(tasks: Iterable[Task]) -> Resources:
    return add_up(task.pod.shape.footprint for task in tasks)


def _held_in(session: Session, queue: QueueState, tasks: Iterable[Task]) -> Resources:
    jobs, queues = session.cache.jobs, session.ledger.queues
    return _footprint(task for task in tasks if queue in queues[jobs[task.job].queue].lineage)


def _members(session: Session, job: Job, queue: QueueState) -> Iterator[Task]:
    """Other jobs' pods in a queue and beneath it."""
    for cohort in queue.load.running.values():
        for _, key in cohort:
            if key != job.key:
                yield from (
                    task for task in session.cache.jobs[key].tasks.values() if task.state in ALLOCATED
                )
    for child in queue.children:
        yield from _members(session, job, child)
