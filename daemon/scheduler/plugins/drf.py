"""Dominant resource fairness: among jobs, and with `enableHierarchy` among a weighted tree of queues."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ....events.resources import Amounts, add_up, excess, plus
from ....projections.evictable import RunningPods
from ....projections.nodes import Mask
from ....projections.tasks import Task
from ..framework.job import Job
from ..framework.plugin import Plugin, Reads
from ..framework.queues import QueueState
from ..framework.verdicts import EvictionKind, EvictionRequest, Preemptor
from ..shares.drf_tree import DrfTree


class DominantShares(Plugin):
    name = "drf"
    reads = Reads.SIGNATURES

    @property
    def filters_victims_of(self) -> tuple[EvictionKind, ...]:
        return ("preempt", "reclaim") if self.hierarchical else ("preempt",)

    @cached_property
    def _whole(self) -> int:
        """A common denominator, which makes every share an exact integer."""
        return math.lcm(*self.session.cache.nodes.total.values())

    @cached_property
    def _scale(self) -> Mapping[str, int]:
        return {name: self._whole // amount for name, amount in self.session.cache.nodes.total.items()}

    def _share(self, allocated: Amounts) -> int:
        scale = self._scale
        return max([amount * scale.get(name, 0) for name, amount in allocated.items()], default=0)

    @cached_property
    def _tree(self) -> DrfTree:
        return DrfTree(self.session, self._share)

    def job_rank(self, job: Job) -> int:
        return self._share(job.allocated) if job.allocated else 0

    def queue_rank(self, queue: QueueState) -> Any:
        return self._tree.ranks().get(queue, ()) if self.hierarchical else ()

    def offers(self, preemptor: Preemptor, victims: Sequence[Task]) -> bool:
        owner = self.session.job(victims[0].job)
        gaining = plus(preemptor.job.allocated, preemptor.task.pod.shape.footprint)
        if preemptor.kind == "preempt":
            losing = excess(owner.allocated, victims[0].pod.shape.footprint)
            return (self._share(gaining) - self._share(losing)) * 10**6 <= self._whole
        losing = excess(owner.allocated, add_up(task.pod.shape.footprint for task in victims))
        ranks = self._tree.ranks({preemptor.job: gaining, owner: losing})
        return ranks.get(preemptor.job.queue, ()) < ranks.get(owner.queue, ())

    def might_offer(self, request: EvictionRequest, pods: RunningPods) -> Mask:
        if request.kind != "preempt":
            return np.ones(len(pods.slot), np.bool_)
        total, table = self.session.cache.nodes.total, self.session.capacity.table
        scale = np.array([1 / total[name] if total.get(name) else 0 for name in table.resources])
        losing = ((pods.job_allocated - pods.needs) * scale[:, None]).max(axis=0)
        # Twice the margin of `offers`, which leaves room for the rounding of floats.
        might: Mask = self._share(plus(request.allocated, request.more)) / self._whole <= losing + 2e-6
        return might
