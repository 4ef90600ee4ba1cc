"""Jobs go in order of the time by which they should have started, and an overdue one is admitted and holds nodes."""

from contextlib import suppress
from typing import Literal

from ....events.annotations import SLA_WAIT, SLA_WAIT_BARE
from ....events.time import Millis, parse_duration
from ..framework.job import Job
from ..framework.plugin import Duration, Plugin, Reads
from ..framework.verdicts import Application


class ServiceLevel(Plugin):
    name = "sla"
    reads = Reads.CLOCK
    defaults = {SLA_WAIT_BARE: Duration(0)}

    def start_deadline(self, job: Job) -> Millis | None:
        annotations = job.group.annotations
        wait: Millis | None = self.argument(SLA_WAIT_BARE)
        if written := annotations.get(SLA_WAIT) or annotations.get(SLA_WAIT_BARE):
            with suppress(ValueError):
                wait = parse_duration(written) or wait
        return job.group.created + wait if wait else None

    def _is_overdue(self, job: Job) -> Literal[True] | None:
        deadline = self.start_deadline(job)
        return True if deadline is not None and self.session.has_come(deadline) else None

    def job_rank(self, job: Job) -> tuple[bool, Millis]:
        deadline = self.start_deadline(job)
        return (deadline is None, deadline or 0)

    def vote(self, application: Application) -> Literal[True] | None:
        return self._is_overdue(application.job)

    def may_hold_room(self, job: Job) -> bool | None:
        return self._is_overdue(job)
