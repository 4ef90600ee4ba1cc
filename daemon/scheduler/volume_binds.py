"""Binding a pod whose volumes are not ready: hold its node, ask for them, and bind or revert in a later session."""

from ...events.cluster import Node
from ...events.commands import Bind, BindVolumes, RevertCause, RevertVolumes, VolumeChoice
from ...events.storage import Claim, ClaimRef, Volume
from ...events.time import SECOND, Millis
from ...projections.inflight import backoff
from ...projections.nodes import Ints
from ...projections.tasks import State, Task
from ...projections.waits import backing_off
from .fit.reach import reach
from .job import Job
from .session import Session

FIRST_BACKOFF = 10 * SECOND
_LIMIT = "volumebinding.bindTimeoutSeconds"


def start(session: Session, job: Job, placed: list[Task]) -> None:
    """Bind tasks that were placed together, or hold their nodes if any of them, or their gang, must wait."""
    waiting = job.holding + _held(job) if job.record.counts[State.HELD] else job.holding
    if not any(task.volumes for task in placed) and not (waiting and _needs(session, job, waiting)):
        session.commands += map(_bind, placed)
        return
    session.wake_at(session.now + _limit(session))
    session.commands += (
        BindVolumes(
            pod=task.pod.key,
            uid=task.pod.uid,
            node=task.node,
            unit=placed[0].pod.uid,
            volumes=task.volumes,
            annotations=task.annotations or {},
            lock_node=task.lock_node,
        )
        for task in placed
    )
    job.holding += placed


def advance(session: Session) -> None:
    """Bind each unit whose volumes are ready, and revert each that has failed."""
    cache = session.cache
    for key in sorted(cache.marked):
        if cache.jobs[key].counts[State.HELD]:
            _advance_job(session, session.job(key))


def _advance_job(session: Session, job: Job) -> None:
    units: dict[str, list[Task]] = {}
    for task in _held(job):
        hold = session.cache.inflight.assumed(task.pod.uid)
        units.setdefault(hold.unit if isinstance(hold, BindVolumes) else "", []).append(task)
    causes = {task.pod.uid: _failure(session, task) for unit in units.values() for task in unit}
    failed = [task for unit in units.values() if any(causes[t.pod.uid] for t in unit) for task in unit]
    if _needs(session, job, failed):
        failed = _held(job)
    if failed:
        _revert(session, job, [(task, causes[task.pod.uid] or "gang") for task in failed])
    gone = {task.pod.uid for task in failed}
    alive = [unit for unit in units.values() if unit[0].pod.uid not in gone]
    unready = [task for unit in alive if not all(_can_bind(session, t) for t in unit) for task in unit]
    if not _needs(session, job, failed + unready):
        gone.update(task.pod.uid for task in unready)
        session.commands += (_bind(task) for unit in alive for task in unit if task.pod.uid not in gone)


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
    return int(predicates.argument(_LIMIT) if predicates else 600) * SECOND


def _unbound(session: Session, task: Task) -> list[ClaimRef]:
    claims, volumes = session.cache.of(Claim), session.cache.of(Volume)
    refs = (choice.claim for choice in task.volumes)
    return [ref for ref in refs if not ((claim := claims.get(ref.key)) and claim.bound and claim.volume in volumes)]


def _failure(session: Session, task: Task) -> RevertCause | None:
    row = session.room.table.rows.get(task.node)
    if row is None:
        return "node-gone"
    table = session.room.table
    # Other schedulers cannot see that the node is held.
    if _overflows(session, task, table.used[:, row] - table.releasing[:, row]):
        return "node-full"
    if any(_lost(session, choice, row) for choice in task.volumes):
        return "claim-lost"
    if not _unbound(session, task):
        return None
    issued = session.cache.inflight.issued[task.pod.uid]
    return issued.failure or ("timeout" if session.has_come(issued.at + _limit(session)) else None)


def _overflows(session: Session, task: Task, used: Ints) -> bool:
    room = session.room
    allocatable = room.table.allocatable[:, room.table.rows[task.node]]
    return any(used[line] > allocatable[line] for line, _ in room.needs(task.pod.shape))


def _can_bind(session: Session, task: Task) -> bool:
    table = session.room.table
    return not _unbound(session, task) and not _overflows(session, task, table.used[:, table.rows[task.node]])


def _lost(session: Session, choice: VolumeChoice, row: int) -> bool:
    """Whether the claim can no longer get a volume that this node can use."""
    claim = session.cache.of(Claim).get(choice.claim.key)
    if claim is None or claim.uid != choice.claim.uid or claim.terminating:
        return True
    volume = session.cache.of(Volume).get(claim.volume or choice.volume)
    if claim.bound:
        return volume is not None and not reach(session.room.table, volume.nodes)[row]
    if choice.volume:
        return volume is None or (volume.claim is not None and volume.claim.key != claim.key)
    return False


def _revert(session: Session, job: Job, failed: list[tuple[Task, RevertCause]]) -> None:
    job.resting = True
    attempts = max((task.setback.attempts for task, _ in failed if task.setback), default=0)
    at_fault = any(cause != "gang" for _, cause in failed)
    for task, cause in failed:
        issued = session.cache.inflight.issued.get(task.pod.uid)
        session.commands.append(
            RevertVolumes(
                pod=task.pod.key,
                uid=task.pod.uid,
                node=task.node,
                cause=cause,
                claims=tuple(_unbound(session, task)),
                waited=session.now - issued.at if issued else 0,
                limit=_limit(session),
                retry_at=session.now + (backoff(FIRST_BACKOFF, attempts) if at_fault else 0),
            )
        )


def unpin(session: Session, job: Job) -> None:
    """Free the claims of waiting pods from nodes that went away after the pods had let go of them."""
    cache = session.cache
    claims, nodes = cache.of(Claim), cache.of(Node)
    for task in sorted((task for task in job.unseated() if task.pod.claims), key=lambda task: task.pod.name):
        found = (claims.get(f"{task.pod.namespace}/{ref.name}") for ref in task.pod.claims)
        pinned = [c for c in found if c and not c.bound and c.selected_node and c.selected_node not in nodes]
        if not pinned or task.pod.uid in cache.inflight.issued or backing_off(cache, task.setback, session.now):
            continue
        choices = tuple(VolumeChoice(ClaimRef(claim.key, claim.uid)) for claim in pinned)
        stranded = Task(task.pod, task.job, node=pinned[0].selected_node, volumes=choices, setback=task.setback)
        _revert(session, job, [(stranded, "node-gone")])
