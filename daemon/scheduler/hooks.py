"""What a plugin in another package imports. Every name here keeps working in later releases.

This is also the one place that knows the scheduler's names of earlier releases.
"""

import sys
from collections.abc import Callable
from operator import attrgetter
from types import ModuleType
from typing import Any

from ...projections.jobs import JobRecord
from ...projections.nodes import Mask
from ...projections.plugins import Projection
from ...projections.tasks import Task
from .fit import load, scores  # noqa: F401 - `load` must exist before it is given its old names
from .framework import limits, plugin, ranking, verdicts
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
from .framework.ledger import Ledger
from .framework.plugin import Duration, Reads
from .framework.queues import QueueState
from .framework.ranking import Load, LoadScore, LoadScores, want
from .framework.session import Session
from .framework.tiers import Tiers
from .framework.verdicts import POINT, Application, EvictionKind, Limit, Preemptor, Standing
from .shares.plugin import Shares, limiting

__all__ = [
    "POINT", "Application", "Bid", "Duration", "EnqueueVote", "Entitlement", "EvictionKind", "Job", "JobOrder",
    "Lender", "Limit", "Load", "LoadScore", "LoadScorer", "LoadScores", "Motive", "NodeFilter", "NodeScore",
    "Overuse", "PipelineVote", "Plugin", "Preemptive", "Preemptor", "Projection", "Protection", "Provider",
    "QueueLimits", "QueueOrder", "QueueState", "Readiness", "Reads", "Refusal", "Session", "Shuffler", "Standing",
    "Starvation", "TaskOrder", "Tiers", "VictimFilter", "VictimJudge", "want",
]  # fmt: skip

Bid = Preemptor
Motive = EvictionKind
VictimJudge = VictimFilter

_OLD_SETTINGS = {"judges": "filters_victims_of", "judges_gang_actions": "filters_gang_actions"}
"""What a plugin's class declared, by its old name."""
_OLD_ATTRIBUTES: dict[type, dict[str, str]] = {
    Job: {
        "is_owed_room": "is_owed_nodes",
        "marks": "state",
        "seated": "placements",
        "unseated": "unplaced",
        "was_cut_short": "partially_bound",
    },
    JobRecord: {"marks": "state"},
    Task: {"likeness": "signature", "setback": "backoff"},
}


class Plugin(plugin.Plugin):
    __doc__ = plugin.Plugin.__doc__

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for old, new in _OLD_SETTINGS.items():
            if hasattr(cls, old) and new not in vars(cls):
                setattr(cls, new, getattr(cls, old))


class Protection(plugin.Protection, Plugin):
    __doc__ = plugin.Protection.__doc__


class Refusal(verdicts.Refusal):
    """Nodes that refuse a task for one cause. `personal` is the old name of `pod_specific`.

    Only the fields that the first release had may be given by position.
    """

    def __init__(
        self,
        nodes: Mask,
        why: str,
        eviction_helps: bool = False,
        personal: bool = False,
        numbers: Callable[[int], str] | None = None,
        whatever_the_node: bool = False,
        **later: Any,
    ) -> None:
        super().__init__(nodes, why, eviction_helps, numbers=numbers, whatever_the_node=whatever_the_node, **later)
        self.pod_specific |= personal

    @property
    def personal(self) -> bool:
        return self.pod_specific


_OLD_PLACES: dict[str, dict[str, object]] = {
    "fit.load": {"Want": ranking.Want},
    "fit.ranking": {"LoadScore": LoadScore, "LoadScorer": LoadScorer, "LoadScores": LoadScores},
    "fit.weights": {"bad_weights": scores.bad_weights, "is_weight": scores.is_weight, "listed": scores.names_in},
    "job": {"Job": Job},
    "ledger": {"Ledger": Ledger, "QueueState": QueueState},
    "protection": {"Protection": Protection},
    "queue_room": {"shortfall": limits.shortfall},
    "session": {"Session": Session},
    "shares": {"Shares": Shares, "limiting": limiting},
    "tiers": {"Tiers": Tiers},
}
"""By module: what the first release's manual, and the plugins that it gave as examples, imported from there."""


def install_old_names() -> None:
    for owner, names in _OLD_ATTRIBUTES.items():
        for old, new in names.items():
            setattr(owner, old, property(attrgetter(new)))
    for place, contents in _OLD_PLACES.items():
        path = f"{__package__}.{place}"
        module = sys.modules.setdefault(path, ModuleType(path))
        vars(module).update(contents)
        package, _, name = path.rpartition(".")
        setattr(sys.modules[package], name, module)
