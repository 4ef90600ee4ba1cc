"""Within a queue, the namespace that has used least of late goes first. It evicts nobody."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, ClassVar

from ....events.quantity import UNIT, counts_bytes
from ....events.reasons import Cause, Reason
from ....events.resources import GPU, Resources, accumulate, plus
from ....events.time import SECOND
from ....projections.past_use import DEFAULT_HALF_LIFE_MINUTES, FAIRSHARE, HALF_LIFE_MINUTES, use_of
from ..framework.job import Job
from ..framework.plugin import Plugin, Reads
from ..framework.queues import QueueState
from ..framework.verdicts import Application

_QUEUES = "fairshare.targetQueues"
_RESOURCE = "fairshare.resourceKey"
_GATE = "fairshare.enableEnqueueGate"


class FairShare(Plugin):
    name = FAIRSHARE
    reads = Reads.CLOCK
    defaults: ClassVar[Mapping[str, Any]] = {
        _QUEUES: "",
        _RESOURCE: GPU,
        f"{_RESOURCE}.*": GPU,
        HALF_LIFE_MINUTES: float(DEFAULT_HALF_LIFE_MINUTES),
        _GATE: False,
        # Volcano's files may have these. Here usage is always kept, in the log.
        "fairshare.persistState": False,
        "fairshare.stateNamespace": "",
        "fairshare.stateConfigMap": "",
        "fairshare.flushIntervalSeconds": 30,
    }

    @classmethod
    def check(cls, arguments: Mapping[str, Any]) -> Iterable[tuple[str, str]]:
        if arguments.get(HALF_LIFE_MINUTES, 1) <= 0:
            yield HALF_LIFE_MINUTES, "must be more than 0"

    @cached_property
    def _targets(self) -> set[str]:
        return {name.strip() for name in self.argument(_QUEUES).split(",")} - {""}

    def resource_of(self, queue: QueueState) -> str | None:
        """What the queue's namespaces are compared on, or None if they are not."""
        if self._targets and queue.name not in self._targets:
            return None
        return self.config.arguments.get(f"{_RESOURCE}.{queue.name}") or self.argument(_RESOURCE) or GPU

    def job_rank(self, job: Job) -> tuple[int, int]:
        """Whole resource-seconds of past use, and then what the namespace holds now."""
        if (resource := self.resource_of(job.queue)) is None:
            return (0, 0)
        holder = (job.queue.name, job.group.namespace)
        if holder not in self._used:
            past = self.session.cache.past_use
            average = past.average(job.queue.name, self.session.now, job.group.namespace)
            used = use_of(average, past.namespace_half_life or 0, SECOND).get(resource, 0)
            self._used[holder] = used if counts_bytes(resource) else used // UNIT
        return (self._used[holder], self._held(job).get(resource, 0))

    @cached_property
    def _used(self) -> dict[tuple[str, str], int]:
        return {}

    @cached_property
    def _gained(self) -> "_Gains":
        return _Gains()

    def _held(self, job: Job) -> Resources:
        holder = (job.queue.name, job.group.namespace)
        gained = self._gained.after(self.session.ledger.charged).get(holder, {})
        return plus(self.session.cache.past_use.held(*holder), gained)

    def vote(self, application: Application) -> Reason | None:
        """With the gate on, a namespace that holds its max-min share of the queue gets no more admitted."""
        job, cache = application.job, self.session.cache
        resource = self.resource_of(job.queue) if self.argument(_GATE) and not application.reserving else None
        if resource is None or not (job.unused_minimum.get(resource) or job.record.requested.get(resource)):
            return None
        total = cache.nodes.total.get(resource, 0)
        demands = sorted(each.get(resource, 0) for each in cache.past_use.demands.get(job.queue.name, {}).values())
        level = _fair_level(min(job.queue.capability.get(resource, total), total), demands)
        if level is None or self._held(job).get(resource, 0) < max(level, 1):
            return None
        return Reason(Cause.SHARE, job.queue.name, detail=f"its namespace has its fair part of the queue's {resource}")


class _Gains:
    """What the session has added to each namespace of each queue."""

    def __init__(self) -> None:
        self._followed = 0
        self._counted: dict[Job, Resources] = {}
        self._gained: dict[tuple[str, str], Resources] = {}

    def after(self, charged: list[Job]) -> dict[tuple[str, str], Resources]:
        jobs, self._followed = dict.fromkeys(charged[self._followed :]), len(charged)
        for job in jobs:
            gained = self._gained.setdefault((job.queue.name, job.group.namespace), {})
            accumulate(gained, self._counted.get(job, job.record.allocated), -1)
            accumulate(gained, job.allocated)
            self._counted[job] = dict(job.allocated)
        return self._gained


def _fair_level(total: int, demands: list[int]) -> int | None:
    """The most that any of these ascending demands gets when `total` is shared equally. None if all are met."""
    for at, demand in enumerate(demands):
        if demand * (len(demands) - at) > total:
            return total // (len(demands) - at)
        total -= demand
    return None
