"""The actions that evict for a waiting job: preempt within its queue, and reclaim from queues that borrow."""

from ..framework.action import ACCEPTED
from ..victims.action import EvictingAction
from ..victims.lost_work import ARGUMENTS as LOST_WORK

# Domains are searched until one works, so maxDomains changes nothing.
_BY_GANG = {**LOST_WORK, "allowWholeBundle": True, "maxDomains": 8}


class Preempt(EvictingAction):
    """It takes other jobs' pods first, and then the job's own of lower priority."""

    name = "preempt"
    defaults = {
        **ACCEPTED,
        **LOST_WORK,
        "allowWholeBundle": True,
        # Every search considers all nodes and spares unneeded victims, so these change nothing.
        "enableTopologyAwarePreemption": False,
        "topologyAwarePreemptWorkerNum": 16,
        "minCandidateNodesPercentage": 10,
        "minCandidateNodesAbsolute": 1,
        "maxCandidateNodesAbsolute": 100,
    }


class Reclaim(EvictingAction):
    name = "reclaim"
    defaults = {**ACCEPTED, **LOST_WORK, "allowWholeBundle": True}


class GangPreempt(EvictingAction):
    """Like `GangReclaim`, it takes only surplus pods or whole gangs, whatever the plugins' switches say."""

    name = "gangpreempt"
    defaults = _BY_GANG


class GangReclaim(EvictingAction):
    name = "gangreclaim"
    defaults = _BY_GANG
