"""Idle capacity, by what keeps it idle."""

from collections.abc import Hashable, Iterable, Iterator

import numpy as np

from ...events.quantity import to_number
from ...events.reasons import Cause
from ...events.resources import PODS, Amounts
from ...projections.jobs import JobRecord
from ...projections.nodes import LARGEST, Ints, Mask, NodeTable
from ...projections.tasks import State, Task
from .answers import IdlePart, IdleResource
from .figures import scarce_first
from .holders import requests_of
from .scene import Scene

CAUSES = {
    "held-for-volumes": "held for pods whose volumes are not ready",
    "not-ready": "on nodes that are not ready",
    "cordoned": "on cordoned nodes",
    "kept": "kept for jobs that evicted others",
    "reserved": "reserved for jobs that have waited long",
    "quota": "waiting pods would fit, but their queue or quota forbids it",
    "gang": "waiting pods would fit, but not their whole gang",
    "blocked": "waiting pods would fit, but wait for something else",
    "stranded": "stranded: the node lacks another resource that waiting pods need",
    "fragmented": "too little on one node for any waiting pod",
    "unsuitable": "on nodes that the waiting pods may not use",
    "no-demand": "no waiting job asks for it",
}
"""In the order in which they claim a node's idle room."""

_MOST_SAMPLES = 500
_BY_CAUSE = {
    **dict.fromkeys((Cause.CAPABILITY, Cause.SHARE, Cause.OVERCOMMIT, Cause.QUOTA), "quota"),
    **dict.fromkeys((Cause.NO_NODES, Cause.TOPOLOGY, Cause.MISSING_PODS), "gang"),
    Cause.RESERVED: "reserved",
}


def waiting_samples(scene: Scene) -> list[tuple[JobRecord, Task]]:
    """One pod of each sort that waits, for each cause that it waits for."""
    cache, samples = scene.cache, dict[Hashable, tuple[JobRecord, Task]]()
    leaders = (cohort[0] for load in cache.queues.loads.values() for cohort in load.waiting.values())
    for _, key in sorted(leaders):
        record = cache.jobs[key]
        kinds = {task.likeness: task for task in record.pending.values()}
        for task in kinds.values() or [scene.sample(record)]:
            samples.setdefault((task.likeness, record.marks.reason and record.marks.reason.cause), (record, task))
        if len(samples) >= _MOST_SAMPLES:
            break
    return list(samples.values())


def idle_resources(scene: Scene, row: int | None = None) -> list[IdleResource]:
    """Of all nodes, or of one."""
    table = scene.cache.nodes.table
    parts = _divide(scene, table)
    rows = np.arange(len(table)) if row is None else np.array([row])
    found = []
    for resource in sorted(table.resources[1:], key=scarce_first):
        line = table.lines[resource]
        total = sum(table.allocatable[line, rows].tolist())
        if resource == PODS or not total:
            continue
        amounts = {cause: parts[cause][line, rows] for cause in CAUSES}
        idle = sum(sum(each.tolist()) for each in amounts.values())
        used = sum((table.used - parts["held-for-volumes"])[line, rows].tolist())
        shown = [_part(table, resource, cause, each, rows) for cause, each in amounts.items() if each.any()]
        total_, used_, idle_ = (to_number(resource, amount) for amount in (total, used, idle))
        shown.sort(key=lambda part: -part.amount)
        found.append(IdleResource(resource=resource, total=total_, used=used_, idle=idle_, parts=shown))
    return found


def _part(table: NodeTable, resource: str, cause: str, amounts: Ints, rows: Ints) -> IdlePart:
    most = [index for index in np.argsort(-amounts, kind="stable")[:3] if amounts[index]]
    return IdlePart(
        cause=cause,
        text=CAUSES[cause],
        amount=to_number(resource, sum(amounts.tolist())),
        nodes=int(np.count_nonzero(amounts)),
        examples=[f"node/{table.names[rows[index]]}" for index in most],
    )


def _divide(scene: Scene, table: NodeTable) -> dict[str, Ints]:
    """For each cause, a matrix laid out as the node table's."""
    marked = [scene.cache.jobs[key] for key in scene.cache.marked]
    held = [(t.node, t.pod.shape.footprint) for r in marked for t in r.tasks.values() if t.state is State.HELD]
    kept = [(s.node, requests_of(r, s)) for r in marked if r.marks.kept for s in r.marks.kept.seats]
    holds = scene.rehearsal.session.set_aside.holds.values()
    reserved = [(table.names[row], amounts) for hold in holds for row, amounts in hold.nodes.items()]
    ready = np.array([node.ready for node in table.nodes], np.bool_)
    left = np.maximum(table.allocatable - table.used, 0)
    parts = {cause: np.zeros_like(left) for cause in CAUSES}
    parts["held-for-volumes"] = _matrix(table, held)

    def claim(cause: str, most: Ints) -> None:
        taken = np.clip(most, 0, left)
        parts[cause] += taken
        np.subtract(left, taken, out=left)

    claim("not-ready", left * ~ready)
    claim("cordoned", left * ~table.open)
    claim("kept", _matrix(table, kept) - table.releasing)
    claim("reserved", _matrix(table, reserved) - table.releasing)
    wanted = {cause: np.zeros(left.shape, np.bool_) for cause in CAUSES}
    for cause, line, nodes in _demands(scene, left):
        wanted[cause][line] |= nodes
    for cause, where in wanted.items():
        claim(cause, left * where)
    claim("no-demand", left)
    return parts


def _demands(scene: Scene, free: Ints) -> Iterator[tuple[str, int, Mask]]:
    """For each resource that a waiting pod asks for: the nodes where a cause keeps the pod from it."""
    session = scene.session
    for record, task in waiting_samples(scene):
        if record.marks.kept:
            continue
        reason, shape = record.marks.reason, task.pod.shape
        allowed = session.room.everywhere()
        for refusal in session.nodes.filters(task):
            allowed &= ~refusal.nodes
        fits = allowed & session.room.fits(shape, free)
        for line, amount in session.room.needs(shape):
            yield _BY_CAUSE.get(reason.cause, "blocked") if reason else "blocked", line, fits
            yield "stranded", line, allowed & ~fits & (free[line] >= amount)
            yield "fragmented", line, allowed & (free[line] < amount)
            yield "unsuitable", line, ~allowed


def _matrix(table: NodeTable, seats: Iterable[tuple[str, Amounts]]) -> Ints:
    matrix = np.zeros_like(table.used)
    for node, amounts in seats:
        for resource, amount in amounts.items() if node in table.rows else ():
            matrix[table.line(resource), table.rows[node]] += min(amount, LARGEST)
    return matrix
