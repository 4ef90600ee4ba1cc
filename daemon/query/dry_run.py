"""A session run again, for the fresh numbers and the detail that the log does not store."""

from typing import NamedTuple

import numpy as np

from ...events.commands import Command
from ...events.reasons import Reason
from ...events.time import Millis
from ...projections.cache import Cache
from ...projections.jobs import JobRecord
from ...projections.nodes import Ints, Mask
from ...projections.tasks import State, Task
from ...projections.waits import job_reason, shown_reason
from ..scheduler.decide import run
from ..scheduler.framework.job import Job
from ..scheduler.framework.nodes import NodeChoice
from ..scheduler.framework.session import Session, Tracer
from ..scheduler.registry import PLUGINS
from ..scheduler.resources import KINDS
from .answers.explanation import Fill
from .node_use import fills_with
from .refusals import Refused, refused


class Scored(NamedTuple):
    """The nodes that fitted a task, and each score for all of them."""

    rows: Ints
    scores: list[tuple[str, Ints]]
    totals: Ints
    finalists: list[int]
    """The chosen node and the runner-up, if there is one, as indexes into `rows`."""
    fills: list[list[Fill]]
    """How full each finalist would be with the task on it."""


def _scored(session: Session, task: Task, rows: Ints, chosen: int) -> Scored:
    zeros = np.zeros(len(rows), np.int64)
    scores = [(name, zeros + score) for name, score in NodeChoice.of(session).scores(task, rows)]
    totals = sum((score for _, score in scores), zeros)
    finalists = sorted(range(len(rows)), key=lambda i: (rows[i] != chosen, -totals[i], i))[:2]
    return Scored(rows, scores, totals, finalists, [fills_with(session, task, int(rows[i])) for i in finalists])


class _FreshReasonJob(Job):
    """A job that keeps its latest reason. The record has only the first of each kind, whose numbers grow old."""

    latest_reason: Reason | None = None

    def wait(self, reason: Reason | None, *, stuck: bool = False) -> None:
        self.latest_reason = reason
        super().wait(reason, stuck=stuck)


class _FreshReasonSession(Session):
    def job(self, key: str) -> Job:
        if key not in self.jobs:
            plain = super().job(key)
            self.jobs[key] = _FreshReasonJob(plain.record, plain.queue, plain.priority)
        return self.jobs[key]


class Trace(Tracer):
    """Notes why a session refuses some jobs, and how it scores the nodes for one pod."""

    def __init__(self, jobs: tuple[str, ...] = (), pod_uid: str = "") -> None:
        self.jobs = jobs
        self._pod_uid = pod_uid
        self.scored: dict[str, Scored] = {}
        """The scores are kept under the node that was chosen."""
        self.refused: dict[str, Refused] = {}
        self.no_eviction: dict[str, str] = {}

    def chose(self, session: Session, task: Task, among: Mask, row: int) -> None:
        if self._pod_uid and task.pod.uid == self._pod_uid:
            self.scored[session.capacity.table.names[row]] = _scored(session, task, among.nonzero()[0], row)

    def found_no_node(self, session: Session, task: Task, within: Mask | None) -> None:
        if within is None and task.job in self.jobs:
            self.refused[task.job] = refused(session, task)

    def evicted_nobody(self, job: Job, action: str, why: str) -> None:
        if job.key in self.jobs:
            self.no_eviction[action] = why


class DryRun:
    """Runs a session whose commands go nowhere. `session` is left as the run ended."""

    def __init__(self, cache: Cache, now: Millis, trace: Trace | None = None) -> None:
        self.session: Session = _FreshReasonSession(cache, now, PLUGINS, KINDS, trace)
        self.session.watched = trace.jobs if trace else ()
        self.commands: tuple[Command, ...] = run(self.session).commands if cache.complete else ()

    def reason(self, record: JobRecord) -> Reason | None:
        """Return why a job waits, with the numbers of this run."""
        cache, jobs = self.session.cache, self.session.jobs
        if record.counts[State.HELD]:
            return job_reason(cache, record)
        own, leader = jobs.get(record.key), jobs.get(leader_of(cache, record.key))
        standing = own.state.reason if own else record.state.reason
        if standing is None:
            return None
        # A follower is handed its leader's reason as that is recorded, with old numbers.
        follows = leader and leader.state.reason and leader.state.reason.kind == standing.kind
        tried = leader if follows else own
        fresh = tried.latest_reason if isinstance(tried, _FreshReasonJob) else None
        return shown_reason((own or record).state, fresh)


def leader_of(cache: Cache, key: str) -> str:
    """Return the job that a session tries in this one's place: the oldest of those that differ only in age."""
    account = cache.queues.accounts[key]
    if account.waiting is None:
        return key
    leader: str = cache.queues.loads[account.queue].waiting[account.waiting][0][1]
    return leader
