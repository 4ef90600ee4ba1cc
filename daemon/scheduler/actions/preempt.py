"""Evict within a queue: other jobs' pods first, then the job's own of lower priority."""

from ..action import ACCEPTED
from ..job import Job
from ..victims.action import EvictingAction


class Preempt(EvictingAction):
    name = "preempt"
    motive = "preempt"
    defaults = {
        **ACCEPTED,
        "allowWholeBundle": True,
        # Every search tries all nodes and spares unneeded victims, so these change nothing.
        "enableTopologyAwarePreemption": False,
        "topologyAwarePreemptWorkerNum": 16,
        "minCandidateNodesPercentage": 10,
        "minCandidateNodesAbsolute": 1,
        "maxCandidateNodesAbsolute": 100,
    }

    def declines(self, job: Job) -> str | None:
        return "only gangpreempt preempts for a job with a network topology" if job.group.topology else None
