"""The cluster at one time, with what every answer about it needs."""

from functools import cached_property

from ...events.batch import Group
from ...events.reasons import Reason
from ...events.resources import Amounts
from ...events.time import Millis
from ...projections.cache import Cache
from ...projections.history.rows import subject_of
from ...projections.history.words import job_name, reason_in_words
from ...projections.jobs import JobRecord
from ...projections.tasks import State, Task
from ..scheduler.decide import open_session
from ..scheduler.session import Session
from .answers import JobState
from .past import Past
from .rehearsal import Rehearsal


class Scene:
    def __init__(self, cache: Cache, past: Past) -> None:
        self.cache = cache
        self.past = past
        self.at = past.at

    @cached_property
    def session(self) -> Session:
        """Opened, and never run."""
        return open_session(self.cache, self.at)

    @cached_property
    def rehearsal(self) -> Rehearsal:
        return Rehearsal(self.cache, self.at)

    def subject(self, key: str) -> str:
        """A job, by the name that it was submitted under."""
        group = self.cache.of(Group).get(key)
        return f"job/{group.namespace}/{job_name(group)}" if group else subject_of(Group.kind, key)

    def describe(self, reason: Reason) -> str:
        return reason_in_words(reason, lambda key: self.subject(key).partition("/")[2])

    def started(self, record: JobRecord) -> Millis | None:
        """When its first pod got a node, though that pod may be gone."""
        lives = self.past.store.named(Group.kind, record.key) if record.group else []
        bound = [life.bound for life in lives if record.group and life.uid == record.group.uid]
        bound += (task.pod.scheduled for task in record.tasks.values() if not lives)
        return min((each for each in bound if each is not None and each <= self.at), default=None)

    def waiting_since(self, record: JobRecord) -> Millis:
        """Its creation or, for a job that has run, the end of the pod that took it below its minimum.

        The further pods of a job that runs wait from their own creation.
        """
        if self.started(record) is None:
            return created_at(record)
        if record.group and state_of(record) == "waiting":
            fell = self.past.fell_below(record.group, record.quorum)
            if fell is not None:
                return fell
        return min((task.pod.created for task in record.pending.values()), default=created_at(record))

    def sample(self, record: JobRecord) -> Task:
        """The pod that a waiting job would place first, or a stand-in while it has none."""
        if not record.pending:
            return self.session.job(record.key).stand_in()
        return min(record.pending.values(), key=self.session.tiers.task_rank)


def is_job(record: JobRecord) -> bool:
    """False for the pods that a deleted group has left behind."""
    return record.group is not None or record.waits


def state_of(record: JobRecord) -> JobState:
    counts = record.counts
    whole = record.ready_count - counts[State.HELD] >= max(record.min_member, 1)
    if not whole and (record.waits or counts[State.HELD]):
        return "waiting"
    return "finished" if record.phase == "Completed" else "running"


def wanted_by(record: JobRecord) -> Amounts:
    return record.requested or ({} if record.tasks else record.min_resources) or {}


def created_at(record: JobRecord) -> Millis:
    return record.created if record.group else min(task.pod.created for task in record.tasks.values())
