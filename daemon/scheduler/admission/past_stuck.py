"""A stuck job does not lock out jobs that can run."""

from collections.abc import Hashable, Iterator

import numpy as np
from msgspec.structs import replace

from ....projections.nodes import Mask
from ....projections.tasks import Task
from ..allocation.gang import Gang
from ..framework.action import PODS_DUE_AFTER, reserve_after
from ..framework.backlog import Backlog
from ..framework.job import Job
from ..framework.nodes import NodeChoice
from ..framework.placer import Placer
from ..framework.queues import QueueState
from ..framework.session import Session
from ..framework.verdicts import Application


class _TrialPlacer(Placer):
    """Assumes tasks on idle resources that no hold keeps, to see whether they would fit."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def place(self, task: Task, within: Mask | None) -> bool:
        choice = NodeChoice.of(self._session).choose(task, within)
        if choice is None or not choice.now:
            self.pod_specific |= not task.stand_in and NodeChoice.of(self._session).tally(task, within)[1]
            return False
        self._session.statement.assume(task, choice.row)
        return True


class PastStuck:
    """It leaves tasks assumed on nodes, which the caller must retract."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._assumed: set[str] = set()
        self._admitted_seen: dict[str, int] = {}
        self._too_large: dict[Hashable, bool] = {}
        self.pod_specific = False
        """Whether the last job to fail did so for a cause that a like job need not share."""

    @property
    def applies(self) -> bool:
        return self._session.switches.pass_stuck_jobs and bool(self._session.ledger.promised_to_stuck)

    def admits(self, job: Job) -> bool:
        self.pod_specific = False
        if not self.applies or self._is_too_large(job):
            return False
        if self._session.tiers.objection(Application(job, past_stuck=True)):
            return False
        if not has_pass(self._session, job.queue) or not self._fits(job, keep=False):
            return False
        for untried in self._untried():
            self._fits(untried, keep=True)
        return self._fits(job, keep=True)

    def _is_too_large(self, job: Job) -> bool:
        """The usual answer in a full cluster, found once for like jobs of all queues: not one of its pods has room."""
        capacity, signature = self._session.capacity, self._session.signature_of(job)
        if signature not in self._too_large:
            tasks = [job.stand_in()] if job.short_of_pods else job.unplaced()
            shapes = {task.pod.shape.key: task.pod.shape for task in tasks}
            free = np.minimum(capacity.idle, capacity.future)
            self._too_large[signature] = not any(
                np.count_nonzero(capacity.fits(shape, free)) for shape in shapes.values()
            )
        return self._too_large[signature]

    def _fits(self, job: Job, *, keep: bool) -> bool:
        session, placer = self._session, _TrialPlacer(self._session)
        statement = session.begin()
        fits = Gang.of_minimum(session, job).place_next(placer, pipelined=True)
        self.pod_specific = placer.pod_specific
        if fits and keep:
            self._assumed.add(job.key)
            self._too_large.clear()
        else:
            statement.discard()
        return fits

    def _untried(self) -> Iterator[Job]:
        """Jobs that are admitted and have not had a turn, each once."""
        session = self._session
        keys: list[tuple[int, str]] = []
        if not self._admitted_seen:
            backlog = Backlog.of(session)
            untried = (backlog.jobs.admitted > backlog.jobs.started) & (backlog.jobs.stuck == 0)
            for entry in backlog.entries(untried):
                if entry.record.phase == "Inqueue" and not session.ledger.queues[entry.record.queue].fault:
                    keys += entry.members
            self._admitted_seen[""] = 0
        for name, admitted in session.admitted.items():
            keys += ((job.group.created, job.key) for job in admitted[self._admitted_seen.get(name, 0) :])
            self._admitted_seen[name] = len(admitted)
        for _, key in sorted(keys):
            job = session.job(key)
            if key not in self._assumed and not job.placements and not job.started:
                yield job


PASSES = 8
"""How many of a queue's jobs may be admitted against the vote at a time, so that a deep backlog makes no pods."""


def has_pass(session: Session, queue: QueueState) -> bool:
    """A job has its pass until it is placed: for a minute at most, or for `reserve-after` if it proves stuck."""
    cache, after = session.cache, reserve_after(session)
    earlier = (session.job(key) for key in cache.marked if cache.jobs[key].queue == queue.name)
    taken, ends = 0, []
    for job in {*earlier, *session.admitted.get(queue.name, ())}:
        since, length = job.state.passed_at, after if job.state.stuck else PODS_DUE_AFTER
        if since is not None and (length is None or since + length > session.now):
            taken += 1
            ends += [] if length is None else [since + length]
    if taken >= PASSES and ends:
        session.wake_at(min(ends))
    return taken < PASSES


def take_pass(session: Session, job: Job) -> None:
    job.state = replace(job.state, passed_at=session.now)
