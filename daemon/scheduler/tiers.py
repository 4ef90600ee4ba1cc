"""How the plugins' answers combine, by Volcano's rules for tiers and switches."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

from ...events.policy import PluginConfig
from ...events.reasons import Reason
from ...events.resources import Amounts
from ...projections.tasks import Task
from . import hooks
from .hooks import Application, Limit, Motive, Plugin
from .job import Job
from .ledger import QueueState

if TYPE_CHECKING:
    from .session import Session

Timed: TypeAlias = Callable[[str], AbstractContextManager[object]]

VICTIM_SWITCHES: dict[Motive, str] = {"preempt": "enablePreemptable", "reclaim": "enableReclaimable"}


class Tiers:
    def __init__(self, session: "Session", known: Mapping[str, type[Plugin]], timed: Timed) -> None:
        def make(config: PluginConfig) -> Plugin:
            with timed(config.name):
                return known[config.name](session, config)

        self.tiers = [[make(c) for c in tier if c.name in known] for tier in session.policy.tiers]
        self.plugins = [plugin for tier in self.tiers for plugin in tier]

    def having(self, method: str, switch: str = "", among: Sequence[Plugin] | None = None) -> list[Any]:
        """The plugins that have a hook and its switch on, in the file's order."""
        plugins = self.plugins if among is None else among
        return [p for p in plugins if hasattr(p, method) and p.config.switches.get(switch, True)]

    def by_tier(self, method: str, switch: str) -> list[list[Any]]:
        return [found for tier in self.tiers if (found := self.having(method, switch, tier))]

    def named(self, name: str) -> Plugin | None:
        return next((plugin for plugin in self.plugins if plugin.name == name), None)

    @cached_property
    def _queue_orders(self) -> list[hooks.QueueOrder]:
        return self.having("queue_rank", "enableQueueOrder")

    def queue_rank(self, queue: QueueState) -> tuple[Any, ...]:
        return (*[plugin.queue_rank(queue) for plugin in self._queue_orders], queue.spec.created, queue.name)

    @cached_property
    def _job_orders(self) -> list[hooks.JobOrder]:
        return self.having("job_rank", "enableJobOrder")

    @cached_property
    def _after_priority(self) -> int:
        priority: object = self.named("priority")
        return next((at + 1 for at, plugin in enumerate(self._job_orders) if plugin is priority), 0)

    def plugin_rank(self, job: Job) -> list[Any]:
        return [plugin.job_rank(job) for plugin in self._job_orders]

    def job_rank(self, job: Job) -> tuple[Any, ...]:
        """A gang that runs below its minimum wastes what it holds, so it leads the jobs of its priority."""
        rank = self.plugin_rank(job)
        rank.insert(self._after_priority, not job.broken)
        return (*rank, job.group.created, job.key)

    @cached_property
    def _task_orders(self) -> list[hooks.TaskOrder]:
        return self.having("task_rank", "enableTaskOrder")

    def task_rank(self, task: Task) -> tuple[Any, ...]:
        pod = task.pod
        head, _, tail = pod.name.rpartition("-")
        index = int(tail) if "-" in head and tail.isdecimal() else -1
        return (*[plugin.task_rank(task) for plugin in self._task_orders], index, pod.created, pod.name)

    @cached_property
    def readiness(self) -> list[hooks.Readiness]:
        return self.having("is_ready", "enableJobReady")

    def is_ready(
        self, job: Job, pipelined: bool = False, without: Sequence[Task] = (), also: Sequence[Task] = ()
    ) -> bool:
        return all(plugin.is_ready(job, pipelined, without, also) for plugin in self.readiness)

    @cached_property
    def _starvation(self) -> list[hooks.Starvation]:
        return next(iter(self.by_tier("is_starving", "enableJobStarving")), [])

    def is_starving(self, job: Job) -> bool:
        return bool(self._starvation) and all(plugin.is_starving(job) for plugin in self._starvation)

    @cached_property
    def _pipeline_votes(self) -> list[list[hooks.PipelineVote]]:
        return self.by_tier("may_hold_room", "enableJobPipelined")

    def may_hold_room(self, job: Job) -> bool:
        for tier in self._pipeline_votes:
            votes = [plugin.may_hold_room(job) for plugin in tier]
            if False in votes or True in votes:
                return False not in votes
        return True

    @cached_property
    def _enqueue_votes(self) -> list[list[hooks.EnqueueVote]]:
        return self.by_tier("vote", "enableJobEnqueued")

    def objection(self, application: Application) -> Reason | None:
        """The enqueue vote. A tier that permits, and does not reject, is not overruled by later ones."""
        for tier in self._enqueue_votes:
            permitted = False
            for plugin in tier:
                vote = plugin.vote(application)
                if isinstance(vote, Reason):
                    return vote
                permitted |= vote is True
            if permitted:
                break
        return None

    @cached_property
    def _limiters(self) -> list[hooks.QueueLimits]:
        return self.having("limits", "enabledAllocatable")

    def limits(self, queue: QueueState) -> list[Limit]:
        return [limit for plugin in self._limiters for limit in plugin.limits(queue)]

    @cached_property
    def _overuse(self) -> list[hooks.Overuse]:
        return self.having("overused", "enabledOverused")

    def overused(self, queue: QueueState) -> Limit | None:
        return next((limit for plugin in self._overuse if (limit := plugin.overused(queue))), None)

    @cached_property
    def entitlements(self) -> list[hooks.Entitlement]:
        return self.having("deserves")

    def deserves(self, queue: QueueState, more: Amounts) -> bool:
        return all(plugin.deserves(queue, more) for plugin in self.entitlements)

    @cached_property
    def _preemptive(self) -> list[hooks.Preemptive]:
        return self.having("may_reclaim", "enablePreemptive")

    def may_reclaim(self, queue: QueueState, more: Amounts) -> bool:
        return all(plugin.may_reclaim(queue, more) for plugin in self._preemptive)

    @cached_property
    def filters(self) -> list[hooks.NodeFilter]:
        return self.having("refusals", "enablePredicate")

    @cached_property
    def filters_are_timeless(self) -> bool:
        return all(plugin.timeless for plugin in self.having("refusals", "enablePredicate"))

    @cached_property
    def scorers(self) -> list[hooks.NodeScore]:
        return self.having("scores", "enableNodeOrder")

    @cached_property
    def providers(self) -> list[hooks.Provider]:
        return self.having("provide", "enablePredicate")
