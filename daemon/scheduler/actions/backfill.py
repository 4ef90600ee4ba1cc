"""Place pods that request nothing. They count against no queue's limits."""

from ..allocation.allocator import Allocator, waits_for_pods
from ..allocation.gang import Gang
from ..framework.action import ACCEPTED, Action
from ..framework.backlog import Backlog
from ..framework.job import Job
from ..framework.order import Line, admitted_turns, is_full


class Backfill(Action):
    name = "backfill"
    defaults = ACCEPTED

    def run(self) -> None:
        session, backlog = self.session, Backlog.of(self.session)
        among = backlog.jobs.best_effort > 0
        for job, line in (
            admitted_turns(session, self.name, among, lambda jobs: jobs & backlog.fit()) if among.any() else ()
        ):
            if job.resting or job.state.nomination or waits_for_pods(session, job):
                continue
            # Allocate has had the turn of a gang that needs pods of both kinds.
            if job.started or job.record.best_effort == len(job.record.pending):
                self._fill(job, line)

    def _fill(self, job: Job, line: Line) -> None:
        session = self.session
        gang = Gang(session, job, (task for task in job.unplaced() if task.best_effort))
        while (gang.tasks or gang.hindrance) and not is_full(session):
            turn = Allocator(session, gang)
            if not turn.take():
                line.dismiss(job, alone=turn.pod_specific)
                return
