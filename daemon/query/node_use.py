"""How full a node is, or would be with one more pod: the figures that scores are worked out from."""

from collections import Counter
from collections.abc import Iterable

from ...events.quantity import to_number
from ...events.resources import CPU, MEMORY
from ...events.storage import CSINode
from ...projections.cache import Cache
from ...projections.storage import disks_of
from ...projections.tasks import Task
from ..scheduler.framework.session import Session
from .answers.explanation import Fill
from .figures import scarce_first


def fills_with(session: Session, task: Task, row: int) -> list[Fill]:
    """Return how full the node would be with the task on it: in cpu, memory, its other requests and attach slots."""
    table, requests = session.capacity.table, task.pod.shape.requests
    fills = []
    for resource in sorted({CPU, MEMORY, *requests} & set(table.lines), key=scarce_first):
        line = table.lines[resource]
        used, total = (
            int(session.capacity.used[line, row]) + requests.get(resource, 0),
            int(table.allocatable[line, row]),
        )
        fills.append(Fill(resource=resource, used=to_number(resource, used), total=to_number(resource, total)))
    node, drivers = table.names[row], {disk.driver for disk in disks_of(task.pod, session.cache.objects)}
    slots = attach_slots(session.cache, node, [*_mounting(session, node), task])
    return fills + [each for each in slots if each.driver in drivers]


def attach_slots(cache: Cache, node: str, tasks: Iterable[Task]) -> list[Fill]:
    """Return the attach slots that these tasks use, for each driver that has a limit on the node."""
    drivers = cache.of(CSINode).get(node)
    used = Counter(disk.driver for disk in cache.indexes.storage.disks_on(node, tasks, cache.objects))
    return [
        Fill(resource=f"attach slots of {driver}", driver=driver, used=used[driver], total=limit)
        for driver, limit in sorted(drivers.limits.items() if drivers else ())
        if limit is not None
    ]


def _mounting(session: Session, node: str) -> list[Task]:
    """Return the tasks with volumes on a node, after what the session has placed and evicted so far."""
    tasks = dict(session.cache.indexes.storage.mounting[node])
    there = Counter(tasks.keys())
    for task, sign in session.moves:
        if task.node == node:
            tasks[task.pod.uid] = task
            there[task.pod.uid] += sign
    return [task for uid, task in tasks.items() if there[uid] > 0]
