"""Which jobs hold resources: on some nodes, in a queue, or by a reservation or nomination."""

from collections.abc import Iterable
from typing import Literal, TypeAlias

from ...events.job_state import Placement
from ...events.resources import Amounts, add_up
from ...events.time import format_instant
from ...projections.jobs import LONE, JobRecord
from ...projections.moves import held_until
from ...projections.tasks import ALLOCATED, State, Task, declared_runtime
from ..scheduler.framework.queues import QueueState
from .answers.explanation import HeldResources, Holder
from .figures import format_numbers, instant, lasting, numbers, scarce_first, some_of
from .scene import Scene

MOST_HOLDERS = 8
Holders: TypeAlias = tuple[list[Holder], int]
"""The largest few, and how many more there are."""
_How: TypeAlias = Literal["running", "terminating", "held for volumes", "promised", "other scheduler"]
_Holding: TypeAlias = tuple[str, _How]
_HOW: dict[State, _How] = {State.RELEASING: "terminating", State.HELD: "held for volumes"}


def holders_on(scene: Scene, tasks: Iterable[Task], resource: str) -> Holders:
    """Return the jobs of these tasks, largest first. With a resource, count only that one."""
    return _largest(scene, _by_holder(tasks, resource), {}, resource)


def holders_in(scene: Scene, queue: QueueState | None, resource: str, *, promised: bool) -> Holders:
    """Return the holders in a queue's subtree, or in all queues. With `promised`, admitted jobs count too."""
    cache, queues = scene.cache, scene.session.ledger.queues
    records = [r for r in cache.jobs.values() if queue is None or queue in queues[r.queue].lineage]
    tasks = (t for r in records if r.allocated for t in r.tasks.values() if t.state in ALLOCATED)
    unused = {r.key: cache.queues.accounts[r.key].promise.unused for r in records} if promised else {}
    promises = {key: some for key, some in unused.items() if (resource in some if resource else some)}
    return _largest(scene, _by_holder(tasks, resource), promises, resource)


def _by_holder(tasks: Iterable[Task], resource: str) -> dict[_Holding, list[Task]]:
    found: dict[_Holding, list[Task]] = {}
    for task in tasks:
        if not resource or resource in task.pod.shape.footprint:
            how = _HOW.get(task.state, "running" if task.job else "other scheduler")
            found.setdefault((task.job or task.pod.key + LONE, how), []).append(task)
    return found


def _largest(scene: Scene, tasks: dict[_Holding, list[Task]], promises: dict[str, Amounts], resource: str) -> Holders:
    held: dict[_Holding, Amounts] = {(key, "promised"): amounts for key, amounts in promises.items()}
    held |= {holding: add_up(t.pod.shape.footprint for t in some) for holding, some in tasks.items()}
    measure = resource or min({name for some in held.values() for name in some}, key=scarce_first, default="")
    order = sorted(held, key=lambda holding: (-held[holding].get(measure, 0), holding))
    shown = [
        _holder(scene, each, held[each], tasks.get(each, []), resource)
        for each in order[: scene.past.most(MOST_HOLDERS)]
    ]
    return shown, len(order) - len(shown)


def _holder(scene: Scene, holding: _Holding, amounts: Amounts, tasks: list[Task], resource: str) -> Holder:
    key, how = holding
    record = scene.cache.jobs.get(key)
    since = [task.pod.scheduled for task in tasks if task.pod.scheduled is not None]
    runtimes = [declared_runtime(task.pod, record.group if record else None) for task in tasks]
    declared = [runtime for runtime in runtimes if runtime is not None]
    ends = max(map(sum, zip(since, declared, strict=True))) if 0 < len(tasks) == len(since) == len(declared) else None
    return Holder(
        subject=scene.subject(key),
        queue=record.queue if record else "",
        how=how,
        amounts=numbers({resource: amounts[resource]}, pods=True) if resource else numbers(amounts),
        pods=len(tasks),
        nodes=sorted({task.node for task in tasks})[: scene.past.most(3)],
        since=instant(min(since)) if since else None,
        ends=None if ends is None else instant(ends),
    )


def held_resources_of(scene: Scene, record: JobRecord) -> HeldResources | None:
    nomination, reservation = record.state.nomination, record.state.reservation
    held = nomination or reservation
    if held is None:
        return _held_for_recovery(scene, record) or _held_for_move(scene, record)
    limits_only = reservation is not None and reservation.limits_only and not nomination
    nodes = [] if limits_only else sorted({placement.node for placement in held.placements})
    amounts = numbers(add_up(requests_of(record, placement) for placement in held.placements))
    start, subject = reservation.start if reservation and not nomination else None, scene.subject(record.key)
    text = f"{subject} has had {format_numbers(amounts)} "
    text += "of its queue's limit, on no particular node, " if limits_only else f"on {some_of(nodes)} "
    text += f"{'kept' if nomination else 'reserved'} for {lasting(scene.at - held.since)}"
    if nomination:
        text += "; it starts when the evicted pods have left"
    elif start is not None:
        text += f"; expected start {format_instant(start)}, in {lasting(start - scene.at)}"
    else:
        text += "; its start is unknown, as a job that it waits for has no expected end"
    return HeldResources(
        kind="kept" if nomination else "reserved",
        subject=subject,
        since=instant(held.since),
        nodes=nodes,
        amounts=amounts,
        expected_start=None if start is None else instant(start),
        text=text,
    )


def _held_for_recovery(scene: Scene, record: JobRecord) -> HeldResources | None:
    recovery = scene.cache.recoveries.by_job.get(record.key)
    if recovery is None or (until := recovery.since + scene.cache.policy.switches.recover_for) <= scene.at:
        return None
    sound = [each for each in recovery.placements if each.node != recovery.node]
    nodes, subject = sorted({each.node for each in sound}), scene.subject(record.key)
    text = f"{subject} lost node {recovery.node} {lasting(scene.at - recovery.since)} ago, and keeps its place on "
    return HeldResources(
        kind="reserved",
        subject=subject,
        since=instant(recovery.since),
        nodes=nodes,
        amounts=numbers(add_up(each.requests for each in sound)),
        text=f"{text}{some_of(nodes)} until {format_instant(until)} (recover-for)",
    )


def _held_for_move(scene: Scene, record: JobRecord) -> HeldResources | None:
    moved = scene.cache.moves.by_job.get(record.key)
    if moved is None or held_until(moved) <= scene.at:
        return None
    nodes, subject = sorted({each.node for each in moved.placements}), scene.subject(record.key)
    return HeldResources(
        kind="reserved",
        subject=subject,
        since=instant(moved.since),
        nodes=nodes,
        amounts=numbers(add_up(each.requests for each in moved.placements)),
        text=f"{subject} is being moved by consolidate, and resources on {some_of(nodes)} are held for its new pods",
    )


def all_held_resources(scene: Scene) -> list[tuple[JobRecord, HeldResources]]:
    cache = scene.cache
    returning = (cache.recoveries.by_job.keys() | cache.moves.by_job.keys()) & cache.jobs.keys()
    records = (cache.jobs[key] for key in sorted(cache.marked | returning))
    return [(record, held) for record in records if (held := held_resources_of(scene, record))]


def requests_of(record: JobRecord, placement: Placement) -> Amounts:
    task = record.tasks.get(placement.pod_uid)
    return placement.requests or (task.pod.shape.requests if task else {})
