"""Binding a pod whose volumes or devices are not ready: hold its node, ask for them, and bind or revert later."""

from typing import Literal

from ....events.commands import Bind, BindVolumes, RevertCause, RevertVolumes
from ....events.time import SECOND, Millis
from ....projections.inflight import backoff_delay
from ....projections.nodes import Ints
from ....projections.tasks import State, Task
from ....projections.waits import backing_off
from ..framework.job import Job
from ..framework.session import Session
from ..resources import KINDS
from ..resources.volumes.resource import BIND_TIMEOUT, stranded, unbound_claims
from .gang import lack_mates

FIRST_BACKOFF = 10 * SECOND


def start(session: Session, job: Job, placed: list[Task]) -> None:
    """Bind tasks that were placed together, or hold their nodes if any of them, or their gang, must wait."""
    waiting = job.holding + _held(job) if job.record.counts[State.HELD] else job.holding
    needs_pre_bind = any(each.needs_pre_bind(task) for task in placed for each in session.resources_of(task))
    if not needs_pre_bind and not (waiting and _needs(session, job, waiting)):
        session.statement.issue(map(_bind, placed))
        return
    session.wake_at(session.now + _limit(session))
    session.statement.issue(
        BindVolumes(
            pod=task.pod.key,
            uid=task.pod.uid,
            node=task.node,
            unit=placed[0].pod.uid,
            unit_size=len(placed),
            volumes=task.volumes,
            annotations=task.annotations or {},
            lock_node=task.lock_node,
        )
        for task in placed
    )
    job.holding += placed


def advance(session: Session) -> bool:
    """Bind each unit whose volumes are ready, and revert each that has failed. Returns whether any has failed."""
    cache, before = session.cache, len(session.commands)
    for key in sorted(cache.marked):
        if cache.jobs[key].counts[State.HELD]:
            _advance_job(session, session.job(key))
    return any(isinstance(command, RevertVolumes) for command in session.commands[before:])


def _advance_job(session: Session, job: Job) -> None:
    units: dict[str, list[Task]] = {}
    for task in _held(job):
        hold = session.cache.inflight.assumed(task.pod.uid)
        units.setdefault(hold.unit if isinstance(hold, BindVolumes) else "", []).append(task)
    causes = {task.pod.uid: _failure(session, task) for unit in units.values() for task in unit}
    broken = (unit for unit in units.values() if any(causes[t.pod.uid] for t in unit) or _is_cut(session, job, unit))
    failed = [task for unit in broken for task in unit]
    if job.record.group is None or _needs(session, job, failed):
        failed = _held(job)
    if failed:
        _revert(session, job, [(task, causes[task.pod.uid] or "gang") for task in failed])
    gone = {task.pod.uid for task in failed}
    alive = [unit for unit in units.values() if unit[0].pod.uid not in gone]
    unready = [task for unit in alive if not all(_can_bind(session, t) for t in unit) for task in unit]
    if not _needs(session, job, failed + unready):
        gone.update(task.pod.uid for task in unready)
        session.statement.issue(_bind(task) for unit in alive for task in unit if task.pod.uid not in gone)


def _is_cut(session: Session, job: Job, unit: list[Task]) -> bool:
    """Whether pods that may make up a sub-group have lost one of their number, or a member that was there before."""
    if not job.group.subgroups:
        return False
    hold = session.cache.inflight.assumed(unit[0].pod.uid)
    return (isinstance(hold, BindVolumes) and len(unit) < hold.unit_size) or lack_mates(session, job, unit)


def _held(job: Job) -> list[Task]:
    return sorted((t for t in job.record.tasks.values() if t.state is State.HELD), key=lambda t: t.pod.name)


def _needs(session: Session, job: Job, tasks: list[Task]) -> bool:
    """Whether the gang may not start without these tasks."""
    return not session.tiers.is_ready(job, without=tasks)


def _bind(task: Task) -> Bind:
    pod = task.pod
    return Bind(pod=pod.key, uid=pod.uid, node=task.node, annotations=task.annotations or {}, lock_node=task.lock_node)


def _limit(session: Session) -> Millis:
    predicates = session.tiers.named("predicates")
    return int(predicates.argument(BIND_TIMEOUT) if predicates else 600) * SECOND


def _failure(session: Session, task: Task) -> RevertCause | None:
    row = session.capacity.table.rows.get(task.node)
    if row is None:
        return "node-gone"
    table = session.capacity.table
    # Other schedulers cannot see that the node is held.
    if _overflows(session, task, table.used[:, row] - table.releasing[:, row]):
        return "node-full"
    progress = _pre_bind(session, task)
    if progress != "waiting":
        return None if progress == "ready" else progress
    issued = session.cache.inflight.issued[task.pod.uid]
    late: RevertCause = "timeout" if unbound_claims(session.cache, task) else "devices-timeout"
    return issued.failure or (late if session.has_come(issued.at + _limit(session)) else None)


def _pre_bind(session: Session, task: Task) -> Literal["ready", "waiting"] | RevertCause:
    """Every kind is asked, for the configuration may have turned one off since the node was held."""
    row = session.capacity.table.rows[task.node]
    answers = [kind.of(session).pre_bind(task, row) for kind in KINDS if kind.concerns(task.pod)]
    return min(answers, key=lambda answer: (answer == "ready", answer == "waiting"), default="ready")


def _overflows(session: Session, task: Task, used: Ints) -> bool:
    capacity = session.capacity
    allocatable = capacity.table.allocatable[:, capacity.table.rows[task.node]]
    return any(used[line] > allocatable[line] for line, _ in capacity.needs(task.pod.shape))


def _can_bind(session: Session, task: Task) -> bool:
    table = session.capacity.table
    return _pre_bind(session, task) == "ready" and not _overflows(session, task, table.used[:, table.rows[task.node]])


def _revert(session: Session, job: Job, failed: list[tuple[Task, RevertCause]]) -> None:
    job.resting = True
    attempts = max((task.backoff.attempts for task, _ in failed if task.backoff), default=0)
    at_fault = any(cause != "gang" for _, cause in failed)
    for task, cause in failed:
        issued = session.cache.inflight.issued.get(task.pod.uid)
        command = RevertVolumes(
            pod=task.pod.key,
            uid=task.pod.uid,
            node=task.node,
            cause=cause,
            claims=tuple(unbound_claims(session.cache, task)),
            waited=session.now - issued.at if issued else 0,
            limit=_limit(session),
            retry_at=session.now + (backoff_delay(FIRST_BACKOFF, attempts) if at_fault else 0),
        )
        session.statement.issue([command])


def unpin(session: Session, job: Job) -> None:
    """Free the claims of waiting pods from nodes that went away after the pods had let go of them."""
    cache = session.cache
    for task in sorted((task for task in job.unplaced() if task.pod.claims), key=lambda task: task.pod.name):
        pinned = stranded(cache, task)
        if pinned and task.pod.uid not in cache.inflight.issued and not backing_off(cache, task.backoff, session.now):
            _revert(session, job, [(pinned, "node-gone")])


def finish(session: Session) -> None:
    """Add the writes of each kind of resource that the session has had to do with."""
    for kind in KINDS:
        if kind in session.views or kind.has_work(session.cache):
            session.statement.issue(list(kind.of(session).commands()))
