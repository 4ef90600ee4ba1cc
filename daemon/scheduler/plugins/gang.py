"""A job's minimum starts together or not at all, and only its surplus is offered for eviction."""

from collections.abc import Sequence

from ....projections.evictable import RunningPods
from ....projections.nodes import Mask
from ....projections.tasks import Task
from ..framework.job import Job
from ..framework.plugin import Plugin, Reads
from ..framework.verdicts import EvictionRequest, Preemptor


class Gang(Plugin):
    name = "gang"
    reads = Reads.SIGNATURES
    filters_gang_actions = True

    def job_rank(self, job: Job) -> bool:
        return job.has_minimum()

    def is_ready(self, job: Job, pipelined: bool, without: Sequence[Task], also: Sequence[Task]) -> bool:
        if job.record.best_effort and "backfill" not in self.session.policy.actions:
            # Nothing will ever place them, and Volcano does not wait for them.
            also = [*also, *(task for task in job.unplaced() if task.best_effort)]
        return job.has_minimum(pipelined=pipelined, without=without, also=also)

    def may_hold_room(self, job: Job) -> bool:
        return self.is_ready(job, pipelined=True, without=(), also=())

    def is_starving(self, job: Job) -> bool:
        return not job.has_minimum(pipelined=True)

    def offers(self, preemptor: Preemptor, victims: Sequence[Task]) -> bool:
        return self.session.job(victims[0].job).has_minimum(pipelined=True, without=victims)

    def might_offer(self, request: EvictionRequest, pods: RunningPods) -> Mask:
        return pods.surplus > 0
