"""Each queue deserves a stated amount, borrows up to its ceiling, and gives back what it borrowed."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ....events.resources import Amounts, Resources, excess, highest
from ....projections.evictable import RunningPods
from ....projections.nodes import LARGEST, Mask
from ....projections.queue_tree import listed
from ....projections.tasks import Task
from ..framework.limits import shortfall
from ..framework.plugin import Reads
from ..framework.queues import QueueState
from ..framework.verdicts import EvictionRequest, Limit, Preemptor
from ..shares.models import loan_on
from ..shares.plugin import WHOLE, Shares, limiting
from ..victims.pool import Loans


class Capacity(Shares):
    name = "capacity"
    reads = Reads.SIGNATURES
    filters_gang_actions = True
    defaults = {
        "ancestorReclaimLevel": 0,
        # Volcano's files may have these. Devices always count here.
        "capacity.DynamicResourceAllocationEnable": False,
        "capacity.DRAConsumableCapacityEnable": False,
    }

    @cached_property
    def _deserved(self) -> dict[QueueState, Resources]:
        return {}

    def deserved(self, queue: QueueState) -> Amounts:
        """A queue that has spent its budget deserves only its guarantee."""
        stated = self.divisor(queue)
        return dict.fromkeys(stated, 0) | self.guarantee(queue) if queue.over_budget else stated

    def divisor(self, queue: QueueState) -> Amounts:
        if queue not in self._deserved:
            stated = listed(queue.spec.deserved)
            if not self.session.ledger.hierarchical:
                ceiling = self.ceiling(queue)
                stated = {name: min(amount, ceiling.get(name, amount)) for name, amount in stated.items()}
            self._deserved[queue] = highest(stated, self.guarantee(queue))
        return self._deserved[queue]

    def share(self, queue: QueueState) -> tuple[int, str]:
        share, resource = super().share(queue)
        return (share, resource) if resource else (WHOLE, "")

    def queue_rank(self, queue: QueueState) -> Any:
        """Leaves compare by their branches just below the common ancestor. One that deserves nothing loses ties."""
        branches, remembers = [], self.session.switches.usage_half_life
        for branch in reversed(queue.lineage[:-1] or queue.lineage):
            share, resource = self.share(branch)
            use = self.rank_with_memory(branch, queue) if remembers else share
            branches.append((use, not resource, branch.name if branch.parent else ""))
        return (-queue.spec.priority, branches)

    def limits(self, queue: QueueState) -> Sequence[Limit]:
        return self.hard_limits(queue)

    def _guardians(self, queue: QueueState) -> list[QueueState]:
        """The ancestors whose deserved amounts take part in reclaim. The root is never one."""
        return queue.lineage[1:-1][: max(self.argument("ancestorReclaimLevel"), 0)]

    def _has_room(self, queue: QueueState, more: Amounts) -> list[bool]:
        """For each resource that is both wanted and deserved, whether the queue stays within it."""
        deserved = limiting(self.deserved(queue))
        rooms = {r: queue.allocated.get(r, 0) + n <= deserved[r] for r, n in more.items() if r in deserved}
        for resource in self.session.switches.resource_flavors.keys() & more.keys():
            models = [name for name in deserved if self.base_of(name) == resource]
            if not all(rooms.get(model, True) for model in models):
                return [False]  # No room in other resources makes up for the model that it is after.
            if models and resource not in deserved and resource not in map(self.base_of, more):
                free = excess({model: deserved[model] for model in models}, queue.allocated)
                rooms[resource] = more[resource] <= sum(free.values())
        return list(rooms.values())

    def deserves(self, queue: QueueState, more: Amounts) -> bool:
        rooms = (self._has_room(level, more) for level in (queue, *self._guardians(queue)))
        return any(room and all(room) for room in rooms)

    def may_reclaim(self, queue: QueueState, more: Amounts) -> bool:
        if shortfall(limiting(more), self.ceiling(queue), queue.allocated):
            return False
        return any(any(self._has_room(level, more)) for level in (queue, *self._guardians(queue)))

    def may_lend(self, queue: QueueState) -> bool:
        deserved = self.deserved(queue)
        held = self.counted(queue, queue.allocated)
        return any(name not in deserved or amount > deserved[name] for name, amount in held.items())

    def offers(self, preemptor: Preemptor, victims: Sequence[Task]) -> bool:
        queue, held = self.session.job(victims[0].job).queue, victims[0].charge
        claimant, asked = preemptor.job.queue, preemptor.task.charge
        wanted = limiting(self.session.cache.charges.on(preemptor.task, victims[0].node))
        if not wanted.keys() & held.keys() or not self.keeps_guarantee(queue, victims):
            return False
        if not wanted.keys() <= asked.keys() and not self.may_reclaim(claimant, wanted):
            return False
        guardians = self._guardians(queue)
        shared = any(guardian in self._guardians(claimant) for guardian in guardians)
        if (
            shared
            and not self.deserved(queue).keys() & held.keys()
            and not self.deserved(claimant).keys() & wanted.keys()
        ):
            return False
        return all(self._borrows(level, held) for level in (queue, *guardians) if level not in claimant.lineage)

    def might_offer(self, request: EvictionRequest, pods: RunningPods) -> Mask:
        if request.kind != "reclaim":
            return np.ones(len(pods.slot), np.bool_)
        loans, holds = Loans.of(self.session).of_pods(pods), pods.needs > 0
        listed = holds & (loans < LARGEST)
        might: Mask = np.logical_or((listed & (loans > 0)).any(axis=0), ~listed.any(axis=0))
        return might

    def _borrows(self, queue: QueueState, held: Amounts) -> bool:
        deserved = self.deserved(queue)
        over = {name: queue.allocated.get(name, 0) - deserved[name] for name in held if name in deserved}
        for model in list(over):
            if resource := self.base_of(model):
                over[resource] = loan_on(model, resource, queue.allocated, deserved)
        return not over or any(amount > 0 for amount in over.values())
