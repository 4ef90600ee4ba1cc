"""Preempt and reclaim that take only surplus pods or whole gangs, whatever the plugins' switches say."""

from ..victims.action import EvictingAction

# Domains are searched until one works, so maxDomains changes nothing.
_DEFAULTS = {"allowWholeBundle": True, "maxDomains": 8}


class GangPreempt(EvictingAction):
    name = "gangpreempt"
    motive = "preempt"
    by_gang = True
    defaults = _DEFAULTS


class GangReclaim(EvictingAction):
    name = "gangreclaim"
    motive = "reclaim"
    by_gang = True
    defaults = _DEFAULTS
