"""Higher priority goes first, and preempts lower."""

from collections.abc import Sequence

from ....projections.tasks import Task
from ..hooks import Bid, Plugin
from ..job import Job


class Priority(Plugin):
    name = "priority"
    judges = ("preempt",)
    judges_gang_actions = True
    judges_each_pod = False

    def job_rank(self, job: Job) -> int:
        return -job.priority

    def task_rank(self, task: Task) -> int:
        return -task.priority

    def is_starving(self, job: Job) -> bool:
        return len(job.seated) < len(job.record.pending)

    def offers(self, bid: Bid, victims: Sequence[Task]) -> bool:
        owner = self.session.job(victims[0].job)
        return victims[0].priority < bid.task.priority if owner is bid.job else owner.priority < bid.job.priority

    def protects(self, bid: Bid, victims: Sequence[Task]) -> bool:
        return self.session.job(victims[0].job).priority > bid.job.priority
