"""The actions that evict for a waiting job: preempt within its queue, and reclaim from queues that borrow."""

from ..framework.action import ACCEPTED
from ..framework.job import Job
from ..victims.action import EvictingAction


class Preempt(EvictingAction):
    name = "preempt"
    kind = "preempt"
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


class Reclaim(EvictingAction):
    name = "reclaim"
    kind = "reclaim"
    defaults = {**ACCEPTED, "allowWholeBundle": True}


# Domains are searched until one works, so maxDomains changes nothing.
_DEFAULTS = {"allowWholeBundle": True, "maxDomains": 8}


class GangPreempt(EvictingAction):
    name = "gangpreempt"
    kind = "preempt"
    by_gang = True
    defaults = _DEFAULTS


class GangReclaim(EvictingAction):
    name = "gangreclaim"
    kind = "reclaim"
    by_gang = True
    defaults = _DEFAULTS
