"""Higher priority goes first, and preempts lower."""

from collections.abc import Sequence

from ....projections.evictable import RunningPods
from ....projections.nodes import Mask
from ....projections.tasks import Task
from ..framework.job import Job
from ..framework.plugin import Plugin, Reads
from ..framework.verdicts import EvictionRequest, Preemptor


class Priority(Plugin):
    name = "priority"
    reads = Reads.SIGNATURES
    filters_victims_of = ("preempt",)
    filters_gang_actions = True
    grants = "preempt"

    def job_rank(self, job: Job) -> int:
        return -job.priority

    def task_rank(self, task: Task) -> int:
        return -task.priority

    def is_starving(self, job: Job) -> bool:
        return len(job.placements) < len(job.record.pending)

    def offers(self, preemptor: Preemptor, victims: Sequence[Task]) -> bool:
        owner = self.session.job(victims[0].job)
        return (
            victims[0].priority < preemptor.task.priority
            if owner is preemptor.job
            else owner.priority < preemptor.job.priority
        )

    def might_offer(self, request: EvictionRequest, pods: RunningPods) -> Mask:
        return pods.job_priority < request.priority

    def protects(self, preemptor: Preemptor, victims: Sequence[Task]) -> bool:
        return self.session.job(victims[0].job).priority > preemptor.job.priority
