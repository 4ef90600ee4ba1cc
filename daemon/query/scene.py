"""The cluster at one time, with what every answer about it needs."""

from functools import cached_property

from ...events.batch import PodGroup
from ...events.cluster import Node
from ...events.history import Life
from ...events.reasons import Reason
from ...events.resources import Amounts
from ...events.time import Millis
from ...projections.cache import Cache
from ...projections.history.rows import subject_of
from ...projections.history.words import job_name, reason_in_words
from ...projections.jobs import JobRecord
from ...projections.tasks import State, Task
from ..scheduler.decide import open_session
from ..scheduler.framework.session import Session
from .answers.jobs import JobStage
from .attempts import JobHistory
from .dry_run import DryRun
from .past import Past


class Scene:
    """Joins the scheduler's cache at one time with the history up to then."""

    def __init__(self, cache: Cache, past: Past) -> None:
        self.cache = cache
        self.past = past
        self.at = past.at
        self._histories: dict[str, JobHistory] = {}

    @cached_property
    def session(self) -> Session:
        """A session that is opened and never run, so that it shows the cluster as it stood."""
        return open_session(self.cache, self.at)

    @cached_property
    def dry_run(self) -> DryRun:
        return DryRun(self.cache, self.at)

    def subject(self, key: str) -> str:
        """Return the subject of a job, with the name that it was submitted under."""
        group = self.cache.of(PodGroup).get(key)
        return f"job/{group.namespace}/{job_name(group)}" if group else subject_of(PodGroup.kind, key)

    def describe(self, reason: Reason) -> str:
        return reason_in_words(reason, lambda key: self.subject(key).partition("/")[2])

    @cached_property
    def _groups(self) -> dict[str, list[Life]]:
        found: dict[str, list[Life]] = {}
        for life in self.past.store.groups_named(self.cache.jobs):
            found.setdefault(life.key, []).append(life)
        return found

    def groups_of(self, record: JobRecord) -> list[Life]:
        """Return the history's lives of a job's group, the present one last. A restarted job has several."""
        lives = self._groups.get(record.key, [])
        own = next((life for life in reversed(lives) if record.group and life.uid == record.group.uid), None)
        return [life for life in lives if life is own or (own.recurs and life.id < own.id)] if own else []

    def history(self, record: JobRecord) -> JobHistory | None:
        """Return a job's history, or None for a pod that has no group."""
        if record.key not in self._histories and (groups := self.groups_of(record)):
            self._histories[record.key] = JobHistory(self.past, groups[-1])
        return self._histories.get(record.key)

    def created(self, record: JobRecord) -> Millis:
        """Return when a job was submitted, which a restart does not change."""
        groups = self.groups_of(record)
        return groups[0].created if groups else created_at(record)

    def started(self, record: JobRecord) -> Millis | None:
        """Return when a job's first pod got a node, though that pod may be gone."""
        bound = [life.bound for life in self.groups_of(record)] or [t.pod.scheduled for t in record.tasks.values()]
        return min((each for each in bound if each is not None and each <= self.at), default=None)

    def waiting_since(self, record: JobRecord) -> Millis:
        """Return when a job was submitted or, if it has run, when it last fell below its minimum.

        The further pods of a job that runs wait from their own creation.
        """
        if self.started(record) is None:
            return self.created(record)
        history = self.history(record) if state_of(record) == "waiting" else None
        if history and history.waiting_since is not None:
            return history.waiting_since
        return min((task.pod.created for task in record.pending.values()), default=created_at(record))

    def unready_nodes(self, record: JobRecord) -> list[str]:
        """Return the nodes that hold pods of this job and are not ready."""
        nodes = self.cache.of(Node)
        names = {task.node for task in record.tasks.values() if task.node and not task.pod.finished}
        return sorted(name for name in names if name in nodes and not nodes[name].ready)

    def sample(self, record: JobRecord) -> Task:
        """Return the pod that a waiting job would place first, or a stand-in while it has none."""
        if not record.pending:
            return self.session.job(record.key).stand_in()
        return min(record.pending.values(), key=self.session.tiers.task_rank)


def is_job(record: JobRecord) -> bool:
    """Return whether this is a job, and not just the pods that a deleted group has left behind."""
    return record.group is not None or record.waits


def state_of(record: JobRecord) -> JobStage:
    counts = record.counts
    whole = record.ready_count - counts[State.HELD] >= max(record.min_member, 1)
    if not whole and (record.waits or counts[State.HELD]):
        return "waiting"
    return "finished" if record.phase == "Completed" else "running"


def wanted_by(record: JobRecord) -> Amounts:
    return record.requested or ({} if record.tasks else record.min_resources) or {}


def created_at(record: JobRecord) -> Millis:
    return record.created if record.group else min(task.pod.created for task in record.tasks.values())
