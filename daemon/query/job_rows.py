"""Jobs as rows: those that exist come from the cache, and those that have gone from the history."""

from collections.abc import Sequence

from ...adapters.history import JobFilter
from ...events.history import Life
from ...events.resources import plus
from ...events.time import Millis
from ...projections.jobs import JobRecord
from ...projections.tasks import State
from ..scheduler.framework.reasons import places_in_line
from .answers.jobs import JobPage, JobRow, JobStage, Outcome
from .attempts import JobHistory, waited_and_ran
from .figures import has_come, instant, instant_by, numbers, seconds
from .past import Past
from .scene import Scene, created_at, is_job, state_of, wanted_by

WOULD_START = "Tephra would have acted on it; a shadow does nothing, and the other scheduler has not yet"
_ORDER = {"waiting": 0, "running": 1, "finished": 2}
_ENDINGS_BY_STATE = {"finished": {"Succeeded", "Failed"}, "deleted": {"Deleted"}}


def endings(state: JobStage | None, outcome: Outcome | None) -> set[str] | None:
    """Return the ways in which a job may have ended to have this state and outcome, or None for any."""
    by_state = _ENDINGS_BY_STATE.get(state, {""}) if state else None
    if not outcome:
        return by_state
    return {outcome.title()} if by_state is None else by_state & {outcome.title()}


def evicted_jobs(past: Past, since: Millis | None, until: Millis | None) -> set[tuple[str, str]]:
    """Return the jobs that lost pods to an eviction in a period, as `JobFilter.evicted` names them."""
    pods = past.store.evicted_between(since or 0, past.at if until is None else min(until, past.at))
    counted_in = {pod.counted_in for pod in pods}
    return {_identity(group) for group in past.store.groups_named({pod.job for pod in pods}) if group.id in counted_in}


def job_page(scene: Scene, wanted: JobFilter, state: JobStage | None, offset: int, limit: int) -> JobPage:
    """Return one page of the jobs that match: the longest waiting first, and then the others, newest first."""
    records = (record for record in scene.cache.jobs.values() if is_job(record))
    states = {r.key: state_of(r) for r in records if _matches(scene, r, wanted)}
    ranked = sorted(
        (_ORDER[each], _rank(scene, scene.cache.jobs[key], each), key)
        for key, each in states.items()
        if state in (None, each)
    )
    rows = job_rows(scene, [scene.cache.jobs[key] for *_, key in ranked[offset : offset + limit]])
    skipped, store = max(offset - len(ranked), 0), scene.past.store
    gone, lives = store.jobs_gone(scene.at, wanted, range(skipped, skipped + limit - len(rows)))
    return JobPage(
        at=instant(scene.at),
        total=len(ranked) + gone,
        offset=offset,
        jobs=rows + [row_of_life(scene.past, life) for life in lives],
        namespaces=sorted({*store.job_namespaces(), *(key.partition("/")[0] for key in scene.cache.jobs)}),
        queues=sorted({*store.queue_parents(), *scene.session.ledger.queues} - {""}),
    )


def _rank(scene: Scene, record: JobRecord, state: JobStage) -> Millis:
    return scene.waiting_since(record) if state == "waiting" else -created_at(record)


def _matches(scene: Scene, record: JobRecord, wanted: JobFilter) -> bool:
    """Filter a job that exists by the rules that `HistoryStore.jobs_gone` has for those that have gone."""
    if wanted.queues and record.queue not in wanted.queues:
        return False
    if wanted.namespace and not record.key.startswith(f"{wanted.namespace}/"):
        return False
    if wanted.search and wanted.search not in f"{record.key} {_owner(record)} {record.queue}".lower():
        return False
    if wanted.evicted is not None:
        groups = scene.groups_of(record)
        if not groups or _identity(groups[-1]) not in wanted.evicted:
            return False
    ended, outcome = _ending(scene, record)
    if (wanted.endings is not None and outcome not in wanted.endings) or (ended or scene.at) < (wanted.since or 0):
        return False
    if wanted.until is None:
        return True
    return has_come(ended if wanted.ended_in_period else scene.created(record), wanted.until)


def _ending(scene: Scene, record: JobRecord) -> tuple[Millis | None, str]:
    """Return when and how a job that still exists has finished. The time is unknown if it has run again since."""
    if state_of(record) != "finished":
        return None, ""
    groups = scene.groups_of(record)
    if groups and has_come(groups[-1].ended, scene.at):
        return groups[-1].ended, groups[-1].outcome
    return None, "Failed" if record.counts[State.FAILED] else "Succeeded"


def _identity(group: Life) -> tuple[str, str]:
    return group.key, "" if group.recurs else group.uid


def job_rows(scene: Scene, records: Sequence[JobRecord]) -> list[JobRow]:
    """Return the rows of jobs that exist, each with its place in its queue's line."""
    session = scene.session
    places: dict[str, int] = {}
    in_line = [session.job(record.key) for record in records if record.waits]
    for queue in dict.fromkeys(job.queue for job in in_line):
        jobs = [job for job in in_line if job.queue is queue]
        places.update(zip((job.key for job in jobs), places_in_line(session, queue, jobs), strict=True))
    return [job_row(scene, record, places.get(record.key)) for record in records]


def job_row(scene: Scene, record: JobRecord, place: int | None) -> JobRow:
    state, created, subject = state_of(record), scene.created(record), scene.subject(record.key)
    _, namespace, name = subject.split("/", 2)
    started, (ended, outcome) = scene.started(record), _ending(scene, record)
    reason = scene.dry_run.reason(record) if record.waits or state == "waiting" else None
    waited = scene.at - scene.waiting_since(record) if state == "waiting" else (started or created) - created
    row = JobRow(
        subject=subject,
        uid=record.group.uid if record.group and subject.startswith("job/") else "",
        namespace=namespace,
        name=name,
        owner=_owner(record),
        queue=record.queue,
        state=state,
        phase=record.phase,
        created=instant(created),
        started=instant_by(started, scene.at),
        ended=instant_by(ended, scene.at),
        outcome=outcome.lower(),
        waited=seconds(waited),
        total_waited=seconds(waited),
        ran=seconds(scene.at - started) if started is not None and state == "running" else 0,
        min_member=record.min_member,
        placed=record.ready_count - record.counts[State.HELD],
        pending=len(record.pending) + record.counts[State.HELD],
        pods=record.allocated_count + len(record.pending) or record.min_member,
        size=numbers(plus(record.allocated, wanted_by(record))),
        allocated=numbers(record.allocated),
        wanted=numbers(wanted_by(record)),
        not_ready=scene.unready_nodes(record),
        place=place,
        cause=reason.cause if reason else "",
        reason=scene.describe(reason) if reason else WOULD_START if record.skipped and record.waits else "",
    )
    if started is not None and (history := scene.history(record)):
        _add_history(row, history, scene.at)
    return row


def row_of_life(past: Past, life: Life) -> JobRow:
    """Return what the history alone can say of a job. It has no place in line and no reason."""
    at, namespace, history = past.at, life.key.partition("/")[0], JobHistory(past, life)
    state: JobStage = "waiting" if history.waiting_since is not None else "running"
    state = "deleted" if history.outcome == "Deleted" else "finished" if history.outcome else state
    vanished = state == "deleted" and past.outage_hiding(life, life.gone)
    row = JobRow(
        subject=f"job/{namespace}/{life.known_as}",
        uid=life.uid,
        namespace=namespace,
        name=life.known_as,
        owner=life.owner,
        queue=life.queue,
        state=state,
        phase="Vanished" if vanished else history.outcome or ("Pending" if state == "waiting" else "Running"),
        created=instant(history.created),
        started=instant_by(history.first_bound, at),
        ended=instant_by(history.ended, at),
        outcome=history.outcome.lower(),
        min_member=life.min_member,
        placed=history.pod_count if state in ("running", "finished") else 0,
    )
    _add_history(row, history, at)
    if state == "waiting":
        row.waited = seconds(at - (history.waiting_since or at))
    else:
        row.waited = row.total_waited if history.first_bound is None else seconds(history.first_bound - history.created)
    return row


def _add_history(row: JobRow, history: JobHistory, at: Millis) -> None:
    attempts = history.attempts(waits=row.state == "waiting")
    row.total_waited, row.ran = waited_and_ran(attempts, at)
    row.attempts, row.evictions = len(attempts), len(history.evicted)
    if not row.size:
        row.pods, row.size = history.pod_count or row.min_member, numbers(history.size)


def _owner(record: JobRecord) -> str:
    owner = record.group.owner if record.group else None
    return f"{owner.kind}/{owner.name}" if owner else ""
