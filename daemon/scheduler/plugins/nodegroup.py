"""Tie queues to groups of nodes, and limit what a queue may hold of a group."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from ....events.annotations import NODEGROUP_LIMITS
from ....events.batch import ROOT_QUEUE, Queue
from ....events.reasons import Cause, Reason
from ....events.resources import Amounts
from ....projections.nodes import Ints, Mask
from ....projections.tasks import Task
from ..fit import node_groups
from ..fit.node_groups import GroupLimits
from ..framework.job import Job
from ..framework.plugin import Plugin, Reads
from ..framework.verdicts import Refusal


class NodeGroup(Plugin):
    name = "nodegroup"
    reads = Reads.SIGNATURES
    defaults: ClassVar[Mapping[str, Any]] = {"strict": True, "enablePreferredOrder": False}

    def refusals(self, task: Task) -> Iterable[Refusal]:
        queue = self._queue(task)
        yield node_groups.refusal(self.session.capacity.table, self._ruling(queue), self.argument("strict"))
        yield from GroupLimits.of(self.session).refusals(queue, task.pod.shape)

    def open_to(self, queue: str) -> Mask:
        ruling = self._ruling(self.session.cache.of(Queue).get(queue) or Queue(name=queue, uid=""))
        return ~node_groups.refusal(self.session.capacity.table, ruling, self.argument("strict")).nodes

    def over_limit(self, job: Job, footprints: Sequence[Amounts], count: int) -> Reason | None:
        task = next(iter(job.unplaced()))
        queue = self._queue(task)
        if not queue.annotations.get(NODEGROUP_LIMITS) or (ruling := self._ruling(queue)) is None:
            return None
        groups = node_groups.usable(ruling)
        selected = {each.pod.shape.node_selector.get(node_groups.LABEL) for each in job.unplaced()}
        if None not in selected:
            groups &= selected
        limits = GroupLimits.of(self.session)
        if not groups or sum(limits.most_pods(queue, group, footprints) for group in groups) >= count:
            return None
        detail = f"it would pass the limit of queue {queue.name} in node group {' and '.join(sorted(groups))}"
        return Reason(Cause.CAPABILITY, queue.name, detail=detail)

    def closed_by_holds(self, task: Task) -> Iterator[Mask]:
        queue = self._queue(task)
        for hold in self.session.holds.against(task) if queue.annotations.get(NODEGROUP_LIMITS) else ():
            if hold.queue and hold.queue.name == queue.name:
                yield from GroupLimits.of(self.session).closed(queue, task.pod.shape, hold.placements)

    def crowding_keys(self, task: Task) -> Iterable[str]:
        return [node_groups.LABEL] if self._queue(task).annotations.get(NODEGROUP_LIMITS) else []

    def scores(self, task: Task, rows: Ints) -> Iterator[tuple[str, Ints]]:
        if ruling := self._ruling(self._queue(task)):
            in_order = self.argument("enablePreferredOrder")
            yield self.name, node_groups.scores(self.session.capacity.table, ruling, in_order)[rows]

    def _queue(self, task: Task) -> Queue:
        cache = self.session.cache
        name = (task.job and cache.jobs[task.job].queue) or cache.policy.flags.default_queue
        return cache.of(Queue).get(name) or Queue(name=name, uid="")

    def _ruling(self, queue: Queue) -> Queue | None:
        """The queue whose affinity applies: this one, or in a hierarchy the nearest ancestor that has any."""
        queues, seen = self.session.cache.of(Queue), {queue.name}
        while not (queue.affinity or queue.anti_affinity):
            parent = queues.get(queue.parent or ROOT_QUEUE)
            if not self.hierarchical or parent is None or parent.name in seen:
                return None
            queue = parent
            seen.add(parent.name)
        return queue
