"""What a reserved job waits for: when it can start, how much of its room is free, and what others may still use."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from ....events.marks import Placement
from ....events.pods import Pod
from ....events.resources import PODS, Amounts, Resources, accumulate, add_up, excess, highest, lowest
from ....events.time import Millis
from ....projections.queues import Cohort
from ....projections.tasks import ALLOCATED, Task, declared_runtime
from ..framework.job import Job
from ..framework.nodes import NodeChoice
from ..framework.queues import QueueState
from ..framework.session import Session
from ..framework.verdicts import Limit, Refusal


class Wait(NamedTuple):
    start: Millis
    awaited: list[Task]


class Outlook(NamedTuple):
    start: Millis | None
    free: int
    """In millionths."""
    needs: dict[int, Resources]
    nodes: dict[int, Resources]
    queues: dict[QueueState, Resources]
    contested: list[tuple[Pod, int]]
    """These four are as in `Hold`."""


def outlook(session: Session, job: Job, placements: Sequence[Placement]) -> Outlook:
    needs: dict[int, Resources] = {}
    for placement in placements:
        accumulate(needs.setdefault(session.capacity.table.rows[placement.node], {}), placement.requests)
    need = add_up(needs.values())
    free = {row: free_on(session, row, amounts) for row, amounts in needs.items()}
    present = {row: leavers(session, job, row) for row in needs if excess(needs[row], free[row])}
    contested, obstructed = _contested(session, job, placements)
    start, awaited = _wait_for_nodes(session, needs, free, present, declarable=not obstructed)
    queues = {}
    for queue in job.queue.lineage:
        # Whichever pods end, what the nodes lack comes back to the queue that now holds it.
        lacks = (lowest(excess(needs[row], free[row]), _held_in(session, queue, present[row])) for row in present)
        sure = (_held_in(session, queue, awaited[row]) for row in present)
        queues[queue] = excess(need, add_up(map(highest, lacks, sure)))
    capacity = add_up(lowest(needs[row], excess(free[row], {})) for row in needs)
    for limit in session.tiers.limits(job.queue):
        queue = limit.queue
        left = {name: most - queue.allocated.get(name, 0) for name, most in limit.amounts.items() if name in need}
        capacity = {name: min(amount, max(left.get(name, amount), 0)) for name, amount in capacity.items()}
        if any(queues[queue].get(name, 0) > amount for name, amount in left.items()):
            start, ending = _wait_for_queue(session, job, limit, {name: need[name] for name in left}, start)
            queues[queue] = lowest(queues[queue], excess(need, _footprint(ending)))
    measured = [name for name in need if name != PODS] or [PODS]
    return Outlook(
        start=start if start != session.now else None,
        free=sum(capacity.get(name, 0) * 10**6 // need[name] for name in measured) // len(measured),
        needs=needs,
        nodes={row: excess(needs[row], _footprint(awaited.get(row, ()))) for row in needs},
        queues=queues,
        contested=contested,
    )


def _contested(session: Session, job: Job, placements: Sequence[Placement]) -> tuple[list[tuple[Pod, int]], bool]:
    """The pods that need more of their nodes than room, and whether something other than room stops one now."""
    contested, obstructed, rows = [], False, session.capacity.table.rows
    refusals: dict[Hashable, list[Refusal]] = {}
    for placement in placements:
        if task := job.record.pending.get(placement.pod_uid):
            kind = task.pod.uid if task.pod.claims else task.signature
            if kind not in refusals:
                refusals[kind] = [refusal for refusal in NodeChoice.of(session).filters(task) if refusal.eviction_helps]
            refused = any(refusal.nodes[rows[placement.node]] for refusal in refusals[kind])
            obstructed |= refused
            if refused or task.pod.shape.ports or task.pod.shape.anti_affinity:
                contested.append((task.pod, rows[placement.node]))
    return contested, obstructed


def _wait_for_nodes(
    session: Session,
    needs: dict[int, Resources],
    free: dict[int, Resources],
    present: dict[int, list[Task]],
    *,
    declarable: bool,
) -> tuple[Millis | None, dict[int, list[Task]]]:
    """When the nodes will have the room, if that is declared, and the pods that will be gone from each by then."""
    waits = {row: wait for row in present if (wait := declared_wait(session, needs[row], free[row], present[row]))}
    if declarable and len(waits) == len(present):
        start = max((wait.start for wait in waits.values()), default=session.now)
        return start, {row: wait.awaited for row, wait in waits.items()}
    awaited = {}
    for row, tasks in present.items():
        everything = _footprint(tasks)
        spare = {name: free[row][name] + everything.get(name, 0) - amount for name, amount in needs[row].items()}
        awaited[row] = [task for task in tasks if _must_end(task, spare)]
    return None, awaited


def _wait_for_queue(
    session: Session, job: Job, limit: Limit, need: Amounts, start: Millis | None
) -> tuple[Millis | None, list[Task]]:
    """The same for a limit that the queue has reached, given when the nodes will be ready."""
    if start is not None:
        left = {name: limit.amounts[name] - limit.queue.allocated.get(name, 0) for name in need}
        members = (task for cohort in _cohorts(limit.queue) for task in _pods_of(session, job, cohort))
        if wait := declared_wait(session, need, left, members):
            return max(start, wait.start), wait.awaited
    spare = {name: limit.amounts[name] - job.allocated.get(name, 0) - amount for name, amount in need.items()}
    large = (c for c in _cohorts(limit.queue) if any(_must_end(t, spare) for t in _pods_of(session, None, c[:1])))
    return None, [task for cohort in large for task in _pods_of(session, job, cohort) if _must_end(task, spare)]


def free_on(session: Session, row: int, resources: Iterable[str]) -> Resources:
    capacity = session.capacity
    return {name: int(capacity.future[capacity.table.line(name), row]) for name in resources}


def leavers(session: Session, job: Job, row: int) -> list[Task]:
    """Other jobs' pods on a node."""
    tasks = session.capacity.table.loads[row].tasks.values()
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


def _must_end(task: Task, spare: Amounts) -> bool:
    """Whether the job cannot start beside this pod, given what would be left over if all pods were gone."""
    return any(task.pod.shape.footprint.get(name, 0) > max(left, 0) for name, left in spare.items())


def _footprint(tasks: Iterable[Task]) -> Resources:
    return add_up(task.pod.shape.footprint for task in tasks)


def _held_in(session: Session, queue: QueueState, tasks: Iterable[Task]) -> Resources:
    jobs, queues = session.cache.jobs, session.ledger.queues
    return _footprint(task for task in tasks if queue in queues[jobs[task.job].queue].lineage)


def _cohorts(queue: QueueState) -> Iterator[Cohort]:
    """The running jobs of a queue and of those beneath it."""
    yield from queue.load.running.values()
    for child in queue.children:
        yield from _cohorts(child)


def _pods_of(session: Session, besides: Job | None, members: Iterable[tuple[Millis, str]]) -> Iterator[Task]:
    for _, key in members:
        if besides is None or key != besides.key:
            yield from (task for task in session.cache.jobs[key].tasks.values() if task.state in ALLOCATED)
