"""What a plugin in another package imports. Every name here keeps working in later releases.

This is also the one place that knows the names which earlier releases used.
"""

import sys
from typing import Any

from .framework import plugin, verdicts
from .framework.hooks import (
    EnqueueVote,
    Entitlement,
    JobOrder,
    Lender,
    LoadScorer,
    NodeFilter,
    NodeScore,
    Overuse,
    PipelineVote,
    Preemptive,
    Provider,
    QueueLimits,
    QueueOrder,
    Readiness,
    Shuffler,
    Starvation,
    TaskOrder,
    VictimFilter,
)
from .framework.job import Job
from .framework.plugin import Duration, Reads
from .framework.queues import QueueState
from .framework.ranking import LoadScore, LoadScores
from .framework.session import Session
from .framework.tiers import Tiers
from .framework.verdicts import POINT, Application, EvictionKind, Limit, Preemptor, Standing

__all__ = [
    "POINT", "Application", "Bid", "Duration", "EnqueueVote", "Entitlement", "EvictionKind", "Job", "JobOrder",
    "Lender", "Limit", "LoadScore", "LoadScorer", "LoadScores", "Motive", "NodeFilter", "NodeScore", "Overuse",
    "PipelineVote", "Plugin", "Preemptive", "Preemptor", "Protection", "Provider", "QueueLimits", "QueueOrder",
    "QueueState", "Readiness", "Reads", "Refusal", "Session", "Shuffler", "Standing", "Starvation", "TaskOrder",
    "Tiers", "VictimFilter", "VictimJudge",
]  # fmt: skip

Bid = Preemptor
Motive = EvictionKind
VictimJudge = VictimFilter

_OLD_ATTRIBUTES = {"judges": "filters_victims_of", "judges_gang_actions": "filters_gang_actions"}
_OLD_MODULES = ("fit.ranking", "job", "ledger", "protection", "session", "tiers")


class Plugin(plugin.Plugin):
    __doc__ = plugin.Plugin.__doc__

    def __init_subclass__(cls) -> None:
        for old, new in _OLD_ATTRIBUTES.items():
            if old in vars(cls):
                setattr(cls, new, vars(cls)[old])


class Protection(plugin.Protection, Plugin):
    __doc__ = plugin.Protection.__doc__


class Refusal(verdicts.Refusal):
    """Nodes that refuse a task for one cause. `personal` is the old name of `pod_specific`."""

    def __init__(self, *fields: Any, personal: bool = False, **named: Any) -> None:
        super().__init__(*fields, **named)
        self.pod_specific |= personal

    @property
    def personal(self) -> bool:
        return self.pod_specific


def answer_to_old_module_names() -> None:
    for name in _OLD_MODULES:
        sys.modules[f"{__package__}.{name}"] = sys.modules[__name__]
