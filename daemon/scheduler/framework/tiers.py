"""How the plugins' answers combine, by Volcano's rules for tiers and switches."""

from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any, TypeVar

from ....events.reasons import Reason
from ....events.resources import Amounts
from ....projections.tasks import Task
from . import hooks
from .hooks import Hook
from .job import Job
from .plugin import Plugin, Reads
from .queues import QueueState
from .verdicts import Application, Limit

_P = TypeVar("_P")


class Tiers:
    def __init__(self, tiers: list[list[Plugin]]) -> None:
        self.tiers = tiers
        self.plugins = [plugin for tier in tiers for plugin in tier]
        self._having: dict[Hook[Any], list[Any]] = {}
        self._by_tier: dict[Hook[Any], list[list[Any]]] = {}
        self._limits: dict[QueueState, list[Limit]] = {}

    def having(self, hook: Hook[_P]) -> list[_P]:
        """The plugins that have a hook and its switch on, in the file's order."""
        found = self._having.get(hook)
        if found is None:
            found = self._having[hook] = [plugin for tier in self.by_tier(hook) for plugin in tier]
        return found

    def by_tier(self, hook: Hook[_P]) -> list[list[_P]]:
        """The same, for each tier that has any."""
        if hook not in self._by_tier:
            tiers = self._by_tier[hook] = []
            for tier in self.tiers:
                if having := [p for p in tier if hasattr(p, hook.method) and p.is_on(hook.switch)]:
                    tiers.append(having)
        return self._by_tier[hook]

    def named(self, name: str) -> Plugin | None:
        return next((plugin for plugin in self.plugins if plugin.name == name), None)

    @cached_property
    def reads(self) -> Reads:
        """What any of the plugins reads."""
        return reduce(Reads.__or__, (plugin.reads for plugin in self.plugins), Reads.SIGNATURES)

    def queue_rank(self, queue: QueueState) -> tuple[Any, ...]:
        ranks = [plugin.queue_rank(queue) for plugin in self.having(hooks.QUEUE_ORDER)]
        return (queue.over_budget, *ranks, queue.spec.created, queue.name)

    @cached_property
    def _after_priority(self) -> int:
        priority: object = self.named("priority")
        return next((at + 1 for at, plugin in enumerate(self.having(hooks.JOB_ORDER)) if plugin is priority), 0)

    def plugin_rank(self, job: Job) -> list[Any]:
        return [plugin.job_rank(job) for plugin in self.having(hooks.JOB_ORDER)]

    def job_rank(self, job: Job) -> tuple[Any, ...]:
        """A gang that runs below its minimum wastes what it holds, so it leads the jobs of its priority."""
        rank = self.plugin_rank(job)
        rank.insert(self._after_priority, not (job.broken or job.record.recovering))
        return (*rank, job.group.created, job.key)

    def task_rank(self, task: Task) -> tuple[Any, ...]:
        pod = task.pod
        head, _, tail = pod.name.rpartition("-")
        index = int(tail) if "-" in head and tail.isdecimal() else -1
        return (*[plugin.task_rank(task) for plugin in self.having(hooks.TASK_ORDER)], index, pod.created, pod.name)

    @cached_property
    def readiness(self) -> list[hooks.Readiness]:
        return self.having(hooks.READINESS)

    @cached_property
    def gangs_start_whole(self) -> bool:
        """Whether a job that cannot get its whole minimum is sure to be given nothing."""
        votes = self.by_tier(hooks.PIPELINE_VOTE)[:1]
        return self._has_gang(self.readiness) and any(map(self._has_gang, votes))

    @cached_property
    def starves_below_minimum(self) -> bool:
        """Whether a job that has its minimum is sure not to be starving."""
        return any(map(self._has_gang, self.by_tier(hooks.STARVATION)[:1]))

    def _has_gang(self, plugins: Sequence[object]) -> bool:
        return self.named("gang") in plugins

    def is_ready(
        self, job: Job, pipelined: bool = False, without: Sequence[Task] = (), also: Sequence[Task] = ()
    ) -> bool:
        return all(plugin.is_ready(job, pipelined, without, also) for plugin in self.readiness)

    def is_starving(self, job: Job) -> bool:
        """The first tier that has the hook decides, and all its plugins must agree."""
        tiers = self.by_tier(hooks.STARVATION)
        return bool(tiers) and all(plugin.is_starving(job) for plugin in tiers[0])

    def may_hold_room(self, job: Job) -> bool:
        for tier in self.by_tier(hooks.PIPELINE_VOTE):
            votes = [plugin.may_hold_room(job) for plugin in tier]
            if False in votes or True in votes:
                return False not in votes
        return True

    def objection(self, application: Application) -> Reason | None:
        """The enqueue vote. A tier that permits, and does not reject, is not overruled by later ones."""
        for tier in self.by_tier(hooks.ENQUEUE_VOTE):
            permitted = False
            for plugin in tier:
                vote = plugin.vote(application)
                if isinstance(vote, Reason):
                    return vote
                permitted |= vote is True
            if permitted:
                break
        return None

    def limits(self, queue: QueueState) -> list[Limit]:
        if queue not in self._limits:
            self._limits[queue] = [limit for plugin in self.having(hooks.LIMITS) for limit in plugin.limits(queue)]
        return self._limits[queue]

    def shared_limits(self, queue: QueueState, promised_to: Job | None = None) -> list[Limit]:
        """They hold only until the session next changes."""
        plugins = self.having(hooks.SHARED_LIMITS)
        return [limit for plugin in plugins for limit in plugin.shared_limits(queue, promised_to)]

    def overused(self, queue: QueueState) -> Limit | None:
        return next((limit for plugin in self.having(hooks.OVERUSE) if (limit := plugin.overused(queue))), None)

    @property
    def entitlements(self) -> list[hooks.Entitlement]:
        return self.having(hooks.ENTITLEMENT)

    def deserves(self, queue: QueueState, more: Amounts) -> bool:
        return all(plugin.deserves(queue, more) for plugin in self.entitlements)

    def may_reclaim(self, queue: QueueState, more: Amounts) -> bool:
        return all(plugin.may_reclaim(queue, more) for plugin in self.having(hooks.PREEMPTIVE))
