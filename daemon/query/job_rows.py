"""Jobs as rows: those that exist from the cache, and those that have gone from the history."""

from collections.abc import Sequence
from typing import NamedTuple

from ...events.history import Life
from ...projections.jobs import JobRecord
from ...projections.tasks import State
from ..scheduler.notes import places_in_line
from .answers import JobPage, JobRow, JobState
from .figures import has_come, instant, instant_by, numbers, seconds
from .past import Past
from .scene import Scene, created_at, is_job, state_of, wanted_by

_ORDER = {"waiting": 0, "running": 1, "finished": 2}
WOULD_START = "Tephra would have acted on it; a shadow does nothing, and the other scheduler has not yet"


class Filter(NamedTuple):
    search: str
    """In lower case."""
    queues: Sequence[str]
    namespace: str
    state: JobState | None

    def admits(self, record: JobRecord, state: JobState) -> bool:
        if (self.state and state != self.state) or (self.queues and record.queue not in self.queues):
            return False
        if self.namespace and not record.key.startswith(f"{self.namespace}/"):
            return False
        return not self.search or self.search in f"{record.key} {_owner(record)} {record.queue}".lower()


def job_page(scene: Scene, wanted: Filter, offset: int, limit: int) -> JobPage:
    ranked = sorted(
        (_ORDER[state], created_at(record) * (1 if state == "waiting" else -1), key)
        for key, record in scene.cache.jobs.items()
        if is_job(record) and wanted.admits(record, state := state_of(record))
    )
    rows = job_rows(scene, [scene.cache.jobs[key] for *_, key in ranked[offset : offset + limit]])
    total = len(ranked)
    if wanted.state in (None, "finished", "deleted"):
        skipped = max(offset - total, 0)
        gone, lives = scene.past.store.groups_gone(
            scene.at,
            range(skipped, skipped + limit - len(rows)),
            search=wanted.search,
            queues=wanted.queues,
            namespace=wanted.namespace,
            finished=None if wanted.state is None else wanted.state == "finished",
        )
        rows += (row_of_life(scene.past, life) for life in lives)
        total += gone
    return JobPage(at=instant(scene.at), total=total, offset=offset, jobs=rows)


def job_rows(scene: Scene, records: Sequence[JobRecord]) -> list[JobRow]:
    session = scene.session
    places: dict[str, int] = {}
    in_line = [session.job(record.key) for record in records if record.waits]
    for queue in dict.fromkeys(job.queue for job in in_line):
        jobs = [job for job in in_line if job.queue is queue]
        places.update(zip((job.key for job in jobs), places_in_line(session, queue, jobs), strict=True))
    return [job_row(scene, record, places.get(record.key)) for record in records]


def job_row(scene: Scene, record: JobRecord, place: int | None) -> JobRow:
    state, created, subject = state_of(record), created_at(record), scene.subject(record.key)
    _, namespace, name = subject.split("/", 2)
    started = scene.started(record)
    reason = scene.rehearsal.reason(record) if record.waits or state == "waiting" else None
    waited = scene.at - scene.waiting_since(record) if state == "waiting" else (started or created) - created
    return JobRow(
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
        waited=seconds(waited),
        min_member=record.min_member,
        placed=record.ready_count - record.counts[State.HELD],
        pending=len(record.pending) + record.counts[State.HELD],
        allocated=numbers(record.allocated),
        wanted=numbers(wanted_by(record)),
        place=place,
        cause=reason.cause if reason else "",
        reason=scene.describe(reason) if reason else WOULD_START if record.skipped and record.waits else "",
    )


def row_of_life(past: Past, life: Life) -> JobRow:
    """What the history alone can say. It does not count pods."""
    at, namespace = past.at, life.key.partition("/")[0]
    gone = has_come(life.gone, at)
    vanished = past.outage_hiding(life, life.gone) if gone else None
    last_seen = vanished.since if vanished else life.gone
    state: JobState = "running" if has_come(life.bound, at) else "waiting"
    state = "finished" if has_come(life.ended, at) else "deleted" if gone else state
    phase = "Pending" if state == "waiting" else "Vanished" if vanished else state.title()
    return JobRow(
        subject=f"job/{namespace}/{life.known_as}",
        uid=life.uid,
        namespace=namespace,
        name=life.known_as,
        owner=life.owner,
        queue=life.queue,
        state=state,
        phase=life.outcome if state == "finished" else phase,
        created=instant(life.created),
        started=instant_by(life.bound, at),
        waited=seconds(min(each for each in (life.bound, last_seen, at) if each is not None) - life.created),
    )


def _owner(record: JobRecord) -> str:
    owner = record.group.owner if record.group else None
    return f"{owner.kind}/{owner.name}" if owner else ""
