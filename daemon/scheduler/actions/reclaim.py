"""Evict from queues that hold more than they deserve, for a queue that holds less."""

from ..action import ACCEPTED
from ..victims.action import EvictingAction


class Reclaim(EvictingAction):
    name = "reclaim"
    motive = "reclaim"
    defaults = {**ACCEPTED, "allowWholeBundle": True}
