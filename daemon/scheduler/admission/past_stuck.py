"""A stuck job does not lock out jobs that can run."""

from collections.abc import Hashable, Iterator

import numpy as np

from ....projections.nodes import Mask
from ....projections.tasks import Task
from ..gang import Gang
from ..hooks import Application
from ..job import Job
from ..session import Session, Step
from ..slots import has_slot


class _Sketcher:
    """Seats tasks on idle room that is neither reserved nor kept, to see whether they would fit."""

    personal = False

    def __init__(self, session: Session) -> None:
        self._session = session

    def seat(self, task: Task, within: Mask | None) -> bool:
        choice = self._session.nodes.choose(task, within)
        if choice is None or not choice.now:
            self.personal |= not task.stand_in and self._session.nodes.tally(task, within)[1]
            return False
        self._session.seat(Step.SKETCH, task, choice.row)
        return True


class PastStuck:
    """Use it inside a trial: it leaves sketches on nodes."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._sketched: set[str] = set()
        self._admitted_seen: dict[str, int] = {}
        self._too_large: dict[Hashable, bool] = {}
        self.personal = False
        """Whether the last job to fail did so for a cause that a like job need not share."""

    @property
    def applies(self) -> bool:
        return self._session.switches.pass_stuck_jobs and bool(self._session.ledger.promised_to_stuck)

    def admits(self, job: Job) -> bool:
        self.personal = False
        if not self.applies or self._is_too_large(job):
            return False
        if self._session.tiers.objection(Application(job, past_stuck=True)):
            return False
        if not has_slot(self._session, job.queue) or not self._fits(job, keep=False):
            return False
        for untried in self._untried():
            self._fits(untried, keep=True)
        return self._fits(job, keep=True)

    def _is_too_large(self, job: Job) -> bool:
        """The usual answer in a full cluster, found once for like jobs of all queues: not one of its pods has room."""
        room, cohort = self._session.room, self._session.cohort_of(job)
        if cohort not in self._too_large:
            tasks = [job.stand_in()] if job.short_of_pods else job.unseated()
            shapes = {task.pod.shape.key: task.pod.shape for task in tasks}
            free = np.minimum(room.idle, room.future)
            self._too_large[cohort] = not any(np.count_nonzero(room.fits(shape, free)) for shape in shapes.values())
        return self._too_large[cohort]

    def _fits(self, job: Job, *, keep: bool) -> bool:
        session, sketcher = self._session, _Sketcher(self._session)
        mark = session.mark()
        fits = Gang.of_minimum(session, job).seat_next(sketcher, pipelined=True)
        self.personal = sketcher.personal
        if fits and keep:
            self._sketched.add(job.key)
            self._too_large.clear()
        else:
            session.undo(mark)
        return fits

    def _untried(self) -> Iterator[Job]:
        """Jobs that are admitted and have not had a turn, each once."""
        session = self._session
        keys: list[tuple[int, str]] = []
        for queue, heads in session.waiting.items():
            if queue.name not in self._admitted_seen and not queue.fault:
                for first, cohort in heads:
                    if first.phase == "Inqueue" and not first.marks.stuck:
                        keys += cohort
            admitted = session.admitted.get(queue.name, [])
            keys += ((job.group.created, job.key) for job in admitted[self._admitted_seen.get(queue.name, 0) :])
            self._admitted_seen[queue.name] = len(admitted)
        for _, key in sorted(keys):
            job = session.job(key)
            if key not in self._sketched and not job.seated and not job.started:
                yield job
