"""A queue's limits on what a pod is charged only once it has a node: a GPU model, or a part of a card's memory."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from ....events.quantity import format_amount
from ....events.reasons import Shortfall
from ....events.resources import Amounts, Resources, accumulate, add_up, base_of, excess, plus
from ....projections.nodes import Mask
from ....projections.residents import Move
from ....projections.tasks import ALLOCATED, Task
from ..framework.limits import shortfall
from ..framework.queues import QueueState
from ..framework.session import Session, View
from ..framework.verdicts import Limit, Refusal


def loan_on(model: str, resource: str, held: Amounts, deserved: Amounts) -> int:
    """How much of a resource a queue has borrowed, as it counts for its pods on one model.

    What it has too much of another model does not make those pods borrowers.
    """
    over = {name: held.get(name, 0) - amount for name, amount in deserved.items() if base_of(name, [resource])}
    own = over.pop(model, 0)
    in_all = held.get(resource, 0) - deserved[resource] if resource in deserved else 0
    return max(own, in_all - sum(max(amount, 0) for amount in over.values()), 0)


class ModelLimits(View):
    """Like other filters it follows moves, so that it also sees pods that are only assumed, or hidden."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._table = session.cache.nodes.table
        self._moved: dict[QueueState, Resources] = {}
        self._found: dict[QueueState, Resources] = {}
        self._surcharges: dict[str, list[tuple[Mask, Amounts, Amounts]]] = {}

    def follow(self, moves: Sequence[Move]) -> None:
        for task, sign in moves:
            if task.counted and task.state in ALLOCATED:
                for queue in self._lineage(task):
                    accumulate(self._moved.setdefault(queue, {}), task.charge, sign)

    def _lineage(self, task: Task) -> list[QueueState]:
        return self.session.ledger.queues[self.session.cache.jobs[task.job].queue].lineage

    def refusals(self, task: Task) -> Iterator[Refusal]:
        """The nodes where the task would count for more than it asks, and a limit has no room for that."""
        session, total = self.session, self.session.cache.nodes.total
        if not (surcharges := self._surcharges_of(task)):
            return
        job = session.job(task.job)
        shared = () if job.is_owed_nodes else session.tiers.shared_limits(job.queue)
        limits = [limit for limit in (*session.tiers.limits(job.queue), *shared) if not limit.soft]
        for nodes, charge, more in surcharges:
            for limit in limits:
                # That the cluster has no more is for the nodes to say.
                wanted = {name: charge[name] for name in more if limit.amounts.get(name, total[name]) < total[name]}
                if wanted and (short := shortfall(wanted, limit.amounts, self._held(limit))):
                    yield self._refusal(nodes, limit, short)
                    break

    def _surcharges_of(self, task: Task) -> list[tuple[Mask, Amounts, Amounts]]:
        """For each kind of node where it counts for more: those nodes, its charge there, and what is more."""
        shape, cache = task.pod.shape, self.session.cache
        if shape.key not in self._surcharges:
            charges = ((nodes, cache.charges.on(task, name)) for name, nodes in self._kinds_of_node())
            self._surcharges[shape.key] = [
                (nodes, charge, more)
                for nodes, charge in charges
                if (more := {r: n for r, n in excess(charge, task.charge).items() if r in cache.nodes.total})
            ]
        return self._surcharges[shape.key]

    def _kinds_of_node(self) -> list[tuple[str, Mask]]:
        """The sets of nodes that charge alike, each with the name of its first."""
        table, cache = self._table, self.session.cache
        labels = tuple(sorted(cache.charges.flavors.values()))

        def sort() -> list[tuple[str, Mask]]:
            kinds: dict[object, tuple[str, Mask]] = {}
            for row, node in enumerate(table.nodes):
                kind = (cache.cards.largest_on(node.name), *map(node.labels.get, labels))
                if kind not in kinds:
                    kinds[kind] = (node.name, np.zeros(len(table), np.bool_))
                kinds[kind][1][row] = True
            return list(kinds.values())

        return table.memo(("nodes by charge", labels), sort)

    def _held(self, limit: Limit) -> Amounts:
        queue = limit.queue
        if limit.shared:
            return queue.allocated
        if queue not in self._found:
            self._found[queue] = add_up(each.load.allocated for each in queue.subtree())
        return plus(self._found[queue], self._moved.get(queue, {}))

    def _refusal(self, nodes: Mask, limit: Limit, short: Shortfall) -> Refusal:
        amounts = (short.wanted, max(short.free, 0), short.limit)
        figures = "wants {}, {} free of {}".format(*(format_amount(short.resource, amount) for amount in amounts))
        return Refusal(
            nodes,
            f"over the {short.resource} limit of queue {limit.queue.name}",
            eviction_helps=True,
            pod_specific=True,
            numbers=lambda _: figures,
            is_limit=True,
            obstacles=partial(self._holders, limit.counted_under, short.resource),
        )

    def _holders(self, under: QueueState | None, resource: str, _row: int) -> Iterable[Task]:
        """The pods that count against the limit, wherever they run."""
        queues, jobs = self.session.cache.queues, self.session.cache.jobs
        for name, load in queues.loads.items():
            if resource in load.allocated and (under is None or under in self.session.ledger.queues[name].lineage):
                tasks = (t for members in load.running.values() for _, key in members for t in jobs[key].tasks.values())
                yield from (task for task in tasks if task.state in ALLOCATED and resource in task.charge)
