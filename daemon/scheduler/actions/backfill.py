"""Place pods that request nothing. They count against no queue's limits."""

from ..allocation.allocator import Allocator, is_full, waits_for_pods
from ..allocation.gang import Gang
from ..framework.action import ACCEPTED, Action
from ..framework.job import Job
from ..framework.order import Line, admitted_lines, take_turns


class Backfill(Action):
    name = "backfill"
    defaults = ACCEPTED

    def run(self) -> None:
        session = self.session
        lines = admitted_lines(session, lambda record: record.best_effort > 0)
        for job, line in take_turns(session, lines):
            if job.resting or job.marks.nomination or waits_for_pods(session, job):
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
                if not turn.pod_specific:
                    line.dismiss(job)
                return
