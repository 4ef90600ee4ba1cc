"""Finding the least harmful victims that let a gang's whole minimum start. Nothing is evicted in vain."""

from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ....events.resources import add_up
from ....projections.nodes import Ints, Mask
from ....projections.tasks import Task
from ..allocation.allocator import pipeline_on
from ..allocation.gang import Gang
from ..framework.capacity import pods_that_fit
from ..framework.job import Job
from ..framework.limits import breach
from ..framework.nodes import NodeChoice
from ..framework.placer import Cost, Placer
from ..framework.statement import Statement, Step
from ..framework.verdicts import Preemptor
from .harm import HOPELESS, Assessor, Clearing, Frontier, Harm, estimate
from .rules import Bundle, Rules, VictimOrder
from .taking import Plan, evict, evict_until, join_gangs, spare_by_moving

BEYOND_DESERVED = "its queue would be beyond what it deserves"


class _Leftover(NamedTuple):
    """What remains of a frontier once a task has its placement. The gang's next task may go on from there."""

    frontier: Frontier
    placement: Task
    within: Mask | None

    def serves(self, job: Job, task: Task, within: Mask | None) -> bool:
        """Whether this is a like task among the same nodes, and the placement has not been undone.

        Likeness leaves out claims, which can tie each pod to other nodes.
        """
        has_claims = task.pod.claims or self.placement.pod.claims
        alike = self.placement.signature == task.signature and self.within is within and not has_claims
        return alike and job.placements.get(self.placement.pod.name) is self.placement


class Pool:
    """The candidates for one kind of task."""

    def __init__(self, tasks: list[Task], order: VictimOrder) -> None:
        self.tasks = tasks
        self._order = order

    @cached_property
    def by_node(self) -> dict[str, list[Task]]:
        nodes: dict[str, list[Task]] = {}
        for task in self.tasks:
            nodes.setdefault(task.node, []).append(task)
        return nodes

    @cached_property
    def in_order(self) -> list[Task]:
        return sorted(self.tasks, key=self._order, reverse=True)


class Search(Placer):
    """One job's search among the victims of one tier, in bundles of at most `largest` pods."""

    def __init__(
        self, rules: Rules, job: Job, tier: int, gather: Callable[[Preemptor], list[Task]], largest: int | None
    ) -> None:
        self._rules = rules
        self._session = rules.session
        self._job = job
        self._tier = tier
        self._gather = gather
        self._largest = largest
        self._order = VictimOrder(rules.session, job)
        self._harm = Assessor(rules, self._order)
        self._free_before = rules.session.capacity.future.copy() if rules.session.holds else None
        self._pools: dict[Hashable, Pool] = {}
        self._bundles: dict[str, Bundle] = {}
        self._leftover: _Leftover | None = None
        self._least_harms: dict[tuple[Hashable, int], Harm | None] = {}
        self.pod_specific = False
        self.shortage = "it does not fit even then"

    def pool(self, task: Task) -> Pool:
        if task.signature not in self._pools:
            self._pools[task.signature] = Pool(self._gather(self._preemptor(task)), self._order)
        return self._pools[task.signature]

    def run(self, gang: Gang) -> list[Bundle] | None:
        """The victims. On success they stand evicted and the job pipelined; on failure nothing has changed."""
        session = self._session
        statement = session.begin()
        if gang.place_next(self, pipelined=True):
            placements = statement.tasks(Step.PIPELINE)
            needed = self._spare(statement, self._bundles_since(statement), placements)
            needed, placements = spare_by_moving(session, self._job, Plan(needed, placements))
            if needed and self._carry_out(needed, placements):
                return needed
        statement.discard()
        return None

    def _bundles_since(self, statement: Statement) -> list[Bundle]:
        firsts = (self._bundles.get(task.pod.uid) for task in statement.tasks(Step.EVICT))
        return list({id(bundle): bundle for bundle in firsts if bundle}.values())

    @cached_property
    def _ceiling(self) -> Ints:
        """What each node has free with every candidate gone, plus what is in use. No step changes it."""
        capacity = self._session.capacity
        ceiling = capacity.future + capacity.used
        pools = {id(pool): pool for pool in map(self.pool, self._job.unplaced())}
        for victim in {task.pod.uid: task for pool in pools.values() for task in pool.tasks}.values():
            if (row := capacity.table.rows.get(victim.node)) is not None:
                for line, amount in capacity.needs(victim.pod.shape):
                    ceiling[line, row] += amount
        return ceiling

    def most_free(self, task: Task) -> Ints:
        return self._ceiling - self._session.capacity.used

    def estimate(self, task: Task, rows: Ints, lacking: int) -> Cost:
        """What the cheapest nodes would cost, of as many as it takes at least."""
        capacity = self._session.capacity
        if not lacking:
            return estimate([])
        most = int(pods_that_fit(capacity.needs(task.pod.shape), capacity.table.allocatable[:, rows]).max())
        harms = sorted(filter(None, (self._least_harm(task, row) for row in rows.tolist())))
        fewest_nodes = -(-lacking // max(most, 1))
        return estimate(harms[:fewest_nodes]) if harms else HOPELESS

    def _least_harm(self, task: Task, row: int) -> Harm | None:
        key = (task.pod.shape.key, row)
        if key not in self._least_harms:
            candidates = self.pool(task).by_node.get(self._session.capacity.table.names[row], [])
            self._least_harms[key] = self._harm.at_least(task, row, candidates)
        return self._least_harms[key]

    def cost(self, statement: Statement) -> Cost:
        return self._harm.of(join_gangs(self._bundles_since(statement)))

    def is_barred(self, task: Task) -> bool:
        """A gang's launcher that asks for nothing that its queue deserves does not bar it, and evicts nobody."""
        if self._rules.is_entitled(self._job, task):
            return False
        standings = (plugin.standing(self._job.queue) for plugin in self._session.tiers.entitlements)
        return any(standing.deserved.keys() & task.pod.shape.requests.keys() for standing in standings)

    def place(self, task: Task, within: Mask | None) -> bool:
        if self.is_barred(task):
            self.shortage = BEYOND_DESERVED
            return False
        if choice := NodeChoice.of(self._session).choose(task, within):
            return self._place_on_free_node(task, choice.row)
        return self._may_evict(task) and self._place_on_cheapest_node(task, within)

    def _place_on_free_node(self, task: Task, row: int) -> bool:
        statement = self._session.begin()
        bundles = self._make_queue_room(task)
        if bundles is None:
            statement.discard()
            return False
        self._pipeline(task, row, bundles)
        return True

    def _place_on_cheapest_node(self, task: Task, within: Mask | None) -> bool:
        frontier = self._frontier(task, within)
        clearing = frontier.take_cheapest(lambda row: self._try_node(task, row))
        if clearing is None:
            return False
        evict(self._session, clearing.bundles)
        self._pipeline(task, clearing.row, clearing.bundles)
        names, changed = self._session.capacity.table.names, {clearing.row, *self._rows_of(clearing.bundles)}
        self._offer(frontier, task, within, (names[row] for row in sorted(changed)))
        self._leftover = _Leftover(frontier, self._job.placements[task.pod.name], within)
        return True

    def _pipeline(self, task: Task, row: int, bundles: list[Bundle]) -> None:
        self._bundles.update((victim.pod.uid, bundle) for bundle in bundles for victim in bundle.tasks)
        self._session.statement.pipeline(task, row)

    def _preemptor(self, task: Task) -> Preemptor:
        return Preemptor(self._rules.kind, self._job, task)

    def _may_evict(self, task: Task) -> bool:
        return self._rules.may_preempt(task) and self._rules.is_entitled(self._job, task)

    def _make_queue_room(self, task: Task) -> list[Bundle] | None:
        """Evict, on any node, until the task is within its queues' limits."""
        session = self._session

        def done() -> bool:
            return task.best_effort or breach(session, task) is None

        def helps(victim: Task) -> bool:
            found = breach(session, task)
            return (
                found is not None
                and found.hold is None
                and found.shortfall.resource in victim.pod.shape.footprint
                and found.limit.queue in session.job(victim.job).queue.lineage
            )

        if done():
            return []
        victims = self.pool(task).in_order if self._may_evict(task) else []
        return evict_until(self._rules, self._preemptor(task), self._tier, victims, helps, done, self._largest)

    def _frontier(self, task: Task, within: Mask | None) -> Frontier:
        leftover, self._leftover = self._leftover, None
        if leftover and leftover.serves(self._job, task, within):
            return leftover.frontier
        frontier = Frontier()
        self._offer(frontier, task, within, self.pool(task).by_node)
        return frontier

    def _rows_of(self, bundles: list[Bundle]) -> set[int]:
        rows = self._session.capacity.table.rows
        return {rows[task.node] for bundle in bundles for task in bundle.tasks if task.node in rows}

    def _offer(self, frontier: Frontier, task: Task, within: Mask | None, nodes: Iterable[str]) -> None:
        session = self._session
        table = session.capacity.table
        reserved = session.holds.needed_on_nodes(task)
        usable = session.capacity.fits(
            task.pod.shape, table.allocatable - table.foreign - (0 if reserved is None else reserved)
        )
        if within is not None:
            usable &= within
        for refusal in NodeChoice.of(session).filters(task):
            self.pod_specific |= refusal.pod_specific
            if not refusal.eviction_helps:
                usable &= ~refusal.nodes
        by_node = self.pool(task).by_node
        for name in nodes:
            row = table.rows.get(name)
            if row is not None and usable[row] and (bound := self._harm.at_least(task, row, by_node.get(name, []))):
                frontier.offer(bound, row)

    def _try_node(self, task: Task, row: int) -> Clearing | None:
        session, capacity = self._session, self._session.capacity

        def helps(victim: Task) -> bool:
            lacking = self._lacking(task, row)
            return not lacking or any(resource in victim.pod.shape.footprint for resource in lacking)

        def done() -> bool:
            return not self._lacking(task, row) and NodeChoice.of(session).passes(task, row)

        victims = sorted(self.pool(task).by_node.get(capacity.table.names[row], ()), key=self._order, reverse=True)
        with session.begin() as statement:
            on_node = evict_until(self._rules, self._preemptor(task), self._tier, victims, helps, done, self._largest)
            in_queue = None if on_node is None else self._make_queue_room(task)
            if on_node is None or in_queue is None:
                return None
            session.statement.pipeline(task, row)
            bundles = self._spare(statement, on_node + in_queue, statement.tasks(Step.PIPELINE))
        return Clearing(self._harm.of(bundles), row, bundles)

    def _lacking(self, task: Task, row: int) -> list[str]:
        """What the node is short of. What was free of a reservation's room must stay free."""
        capacity, shape = self._session.capacity, task.pod.shape
        free = capacity.future[:, row]
        if self._free_before is not None and (held := self._session.holds.on_nodes(task)) is not None:
            free = free - np.minimum(held[:, row], self._free_before[:, row].clip(min=0))
        return [
            name
            for name, (line, amount) in zip(shape.footprint, capacity.needs(shape), strict=True)
            if free[line] < amount
        ]

    def _spare(self, statement: Statement, bundles: list[Bundle], placements: list[Task]) -> list[Bundle]:
        """Undo a plan, and return the victims that it cannot do without. The last taken are spared first."""
        session = self._session
        needed = join_gangs(bundles)
        doubtful = [bundle for bundle in reversed(needed) if not self._plainly_needed(bundle, placements)]
        statement.discard()
        for bundle in doubtful:
            others = [other for other in needed if other is not bundle]
            with session.begin():
                if self._carry_out(others, placements):
                    needed = others
        return needed

    def _plainly_needed(self, bundle: Bundle, placements: list[Task]) -> bool:
        """A quick test, made while the plan stands: the placements' nodes would overflow with the bundle back."""
        capacity = self._session.capacity
        for placement in placements:
            if back := [task.pod.shape.footprint for task in bundle.tasks if task.node == placement.node]:
                row, total = capacity.table.rows[placement.node], add_up(back)
                if any(
                    capacity.future[capacity.table.line(r), row] < total.get(r, 0)
                    for r in placement.pod.shape.footprint
                ):
                    return True
        return False

    def _carry_out(self, bundles: list[Bundle], placements: list[Task]) -> bool:
        session = self._session
        evict(session, bundles)
        pending = self._job.record.pending
        for placement in placements:
            task = pending.get(placement.pod.uid, placement)
            if self._lacking(task, session.capacity.table.rows[placement.node]):
                return False
            if (not task.best_effort and breach(session, task)) or not pipeline_on(session, task, placement.node):
                return False
        return True
