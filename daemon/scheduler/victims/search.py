"""Finding the least harmful victims that let a gang's whole minimum start. Nothing is evicted in vain."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ....events.resources import PODS, Amounts, Resources, add_up
from ....projections.evictable import RunningPods
from ....projections.nodes import LARGEST, Ints, Mask
from ....projections.tasks import Task
from ..allocation.allocator import pipeline_on
from ..allocation.gang import Gang
from ..framework.capacity import pods_that_fit
from ..framework.hooks import LENDING
from ..framework.job import Job
from ..framework.limits import breach
from ..framework.nodes import NodeChoice
from ..framework.placer import Cost, Placer
from ..framework.queues import QueueState
from ..framework.statement import Statement, Step
from ..topology.domains import by_shape, most_tasks
from .harm import HOPELESS, Clearing, Frontier, Harm, estimates, harm_of, harm_of_all
from .pool import Pool, Source
from .rules import Bundle
from .taking import Plan, evict, evict_until, join_gangs, pipeline_on_free_nodes, spare_by_moving

BEYOND_DESERVED = "its queue would then have more than it deserves"
_MOST_GANGS_TRIED = 3
_TRIES = 128
_TRIES_A_TASK = 16
"""A search may try to clear every node once, and so many more times. Estimating the nodes counts as a few tries."""
_TRIES_BY_NODES = 8000
"""Once a task has found no node, the search for another arrangement has this many tries over the number of nodes."""


class _Leftover(NamedTuple):
    """What remains of a frontier once a task has its node. The gang's next task may go on from there."""

    frontier: Frontier
    placed: Task
    within: Mask | None

    def serves(self, job: Job, task: Task, within: Mask | None) -> bool:
        """Whether this is a like task among the same nodes, and the placement has not been undone."""
        alike = self.placed.signature == task.signature and self.within is within
        return alike and job.placements.get(self.placed.pod.name) is self.placed


class Search(Placer):
    """One job's search among the victims of some sources, in bundles of at most `largest` pods."""

    def __init__(self, sources: Sequence[Source], job: Job, barred: Collection[Hashable], largest: int | None) -> None:
        self._session = session = sources[0].rules.session
        self._nodes = NodeChoice.of(session)
        self._sources = sources
        self._job = job
        self._barred = barred
        self._largest = largest
        self._reclaim = next((source.rules for source in sources if source.rules.kind == "reclaim"), None)
        self._free_before = session.capacity.future.copy()
        self._used_before = session.capacity.used.copy()
        self._beyond_share = self._reclaim is None and session.switches.entitlement_share
        """A job that preempts takes the place of its queue's own pods, and so needs no room within the share."""
        self._pools: dict[Hashable, Pool] = {}
        self._bundles: dict[str, Bundle] = {}
        self._leftover: _Leftover | None = None
        self._estimates: dict[Hashable, dict[int, Harm]] = {}
        self._shortage = "it does not fit even without the pods that may be evicted"
        self._tries_left = len(session.capacity.table) + _TRIES + _TRIES_A_TASK * len(job.record.pending)

    @property
    def shortage(self) -> str:
        """Why it has failed."""
        return "the search for victims reached its limit" if self._tries_left < 0 else self._shortage

    def pool(self, task: Task) -> Pool:
        if task.signature not in self._pools:
            self._pools[task.signature] = Pool(self._sources, self._job, task, self._barred)
        return self._pools[task.signature]

    def could_fit(self, tasks: Sequence[Task]) -> bool:
        """Whether enough of these tasks would fit, going by sizes alone, if every candidate were gone."""
        session, job, kinds = self._session, self._job, by_shape(tasks)
        pools = [self.pool(task) for task in {task.signature: task for task in tasks}.values()]
        if not any(pools) and not job.awaiting:
            return False
        fitting = 0
        for kind in kinds:
            most = most_tasks(session, kind, self.most_free(kind[0]), clearing=True)
            fitting += min(int(most.sum()), len(kind))
        need = job.min_member - job.ready - job.pipelined - job.record.best_effort
        return fitting >= max(need if session.tiers.readiness else 1, 1)

    def run(self, gang: Gang) -> list[Bundle] | None:
        """The victims, if any are needed. On success they stand evicted and the job pipelined; else nothing changes."""
        session = self._session
        with session.begin() as statement:
            if not gang.place_next(self, pipelined=True):
                return None
            placed = statement.tasks(Step.PIPELINE)
            needed = self._spare(statement, self._bundles_since(statement), placed)
            plan = spare_by_moving(session, self._job, Plan(needed, placed), self._works)
            plan = self._cheaper_with_one_gang(plan) or plan
            if not self._carry_out(*plan):
                return None
            statement.commit()
        return plan.bundles

    def _cheaper_with_one_gang(self, plan: Plan) -> Plan | None:
        """Clearing node by node overlooks a gang that is dearer than any one node's victims, and cheaper than all."""
        if len(plan.bundles) < 2 or len(plan.placements) < 2:
            return None
        session, pool = self._session, next(iter(self._pools.values()))
        harm, tasks = harm_of(pool, plan.bundles), [self._job.record.pending[t.pod.uid] for t in plan.placements]
        for victim in self._gangs_cheaper_than(harm, pool, plan) if harm.breaks_gang and pool.keeps_gangs_whole else ():
            bundle = pool.bundle(victim)
            if not bundle or harm_of(pool, [bundle]) >= harm or len(bundle.tasks) > (self._largest or LARGEST):
                continue
            with session.begin():
                evict(session, [bundle])
                placed = pipeline_on_free_nodes(session, self._job, tasks)
            if placed and self._works(Plan([bundle], placed)):
                return Plan([bundle], placed)
        return None

    def _gangs_cheaper_than(self, harm: Harm, pool: Pool, plan: Plan) -> list[Task]:
        """A pod of each of the cheapest gangs that hold as much as the plan's nodes lack, and have borrowed that."""
        table, pods = self._session.capacity.table, pool.pods
        lack = np.zeros_like(self._free_before)
        for task in plan.placements:
            lack[:, table.rows[task.node]] += table.column(task.pod.shape.footprint)
        lack = (lack - self._free_before.clip(min=0)).clip(min=0).sum(axis=1, keepdims=True)
        pods = pods.only((pods.surplus == 0) & (pods.gang > pods.mates))
        work = pods.work(self._session.now, whole=pods.surplus == 0)
        enough = ((pods.job_allocated >= lack) | (pods.needs == 0)).all(axis=0)
        chosen = (work < harm.work) & enough & ((lack > 0) & (pods.needs > 0) & (pool.loans(pods) > 0)).any(axis=0)
        items = self._session.cache.evictable.sheet.items
        found = zip(work[chosen].tolist(), (items[slot] for slot in pods.slot[chosen].tolist()), strict=True)
        by_job = {task.job: task for _, task in sorted(found, key=lambda each: (each[0], each[1].pod.key))}
        return list(by_job.values())[:_MOST_GANGS_TRIED]

    def _bundles_since(self, statement: Statement) -> list[Bundle]:
        bundles = (self._bundles.get(task.pod.uid) for task in statement.tasks(Step.EVICT))
        return list({id(bundle): bundle for bundle in bundles if bundle}.values())

    @cached_property
    def _ceiling(self) -> Ints:
        """What each node has free with every candidate gone, plus what is in use. No step changes it."""
        pools = [self.pool(task) for task in {task.signature: task for task in self._job.unplaced()}.values()]
        if len(pools) == 1:
            return self._free_before + self._used_before + pools[0].by_node
        distinct = RunningPods.union([pool.pods for pool in pools])
        return self._free_before + self._used_before + distinct.by_node(len(self._session.capacity.table))

    def most_free(self, task: Task) -> Ints:
        return self._ceiling - self._session.capacity.used

    def estimate(self, task: Task, rows: Ints, lacking: int) -> Cost:
        """What the cheapest nodes would cost, of as many as it takes at least."""
        capacity = self._session.capacity
        if not lacking:
            return harm_of_all([])
        if task.signature not in self._estimates:
            full = ~capacity.fits(task.pod.shape, capacity.future)
            self._estimates[task.signature] = {
                row: harm for harm, row in estimates(self.pool(task), capacity.future, full)
            }
        most = int(pods_that_fit(capacity.needs(task.pod.shape), capacity.table.allocatable[:, rows]).max())
        harms = sorted(filter(None, map(self._estimates[task.signature].get, rows.tolist())))
        return harm_of_all(harms[: -(-lacking // max(most, 1))]) if harms else HOPELESS

    def cost(self, statement: Statement) -> Cost:
        return harm_of(next(iter(self._pools.values())), join_gangs(self._bundles_since(statement)))

    def is_barred(self, task: Task) -> bool:
        # A plan that also preempts can bring the queue back within what it deserves.
        return self._tries_left < 0 or (len(self._sources) == 1 and self._is_beyond_deserved(task))

    def _is_beyond_deserved(self, task: Task) -> bool:
        """A gang's launcher that asks for nothing that its queue deserves does not bar it, and evicts nobody."""
        if self._reclaim is None:
            return False
        # What a queue frees of its own must not let it reclaim more than it deserves.
        within = len(self._sources) == 1 or self._session.tiers.deserves(self._job.queue, task.charge)
        if within and self._reclaim.is_entitled(self._job, task):
            return False
        deserved = (plugin.deserved(self._job.queue) for plugin in self._session.tiers.entitlements)
        return any(amounts.keys() & task.charge.keys() - {PODS} for amounts in deserved)

    def place(self, task: Task, within: Mask | None) -> bool:
        if self.is_barred(task):
            self._shortage = BEYOND_DESERVED
            return False
        if choice := self._nodes.choose(task, within):
            return self._place_on_free_node(task, choice.row)
        if self._may_evict(task) and self._place_on_cheapest_node(task, within):
            return True
        self._tries_left = min(self._tries_left, _TRIES_BY_NODES // max(len(self._session.capacity.table), 1))
        return False

    def _may_evict(self, task: Task) -> bool:
        return any(rules.may_preempt(task) and rules.is_entitled(self._job, task) for rules, _, _ in self._sources)

    def _place_on_free_node(self, task: Task, row: int) -> bool:
        with self._session.begin() as statement:
            if (bundles := self._clear_queues(task)) is not None:
                self._pipeline(task, row, bundles)
                statement.commit()
        return bundles is not None

    def _place_on_cheapest_node(self, task: Task, within: Mask | None) -> bool:
        leftover, self._leftover = self._leftover, None
        self._tries_left -= 4
        with self._session.begin():
            if self._tries_left < 0 or self._clear_queues(task) is None:
                return False
        # A signature leaves out PVCs, which can tie each pod to other nodes.
        goes_on = leftover and leftover.serves(self._job, task, within) and not task.pod.claims
        frontier = leftover.frontier if leftover and goes_on else Frontier(self._survey(task, within))
        clearing = frontier.take_cheapest(lambda row: self._try_node(task, row))
        if clearing is None:
            return False
        evict(self._session, clearing.bundles)
        self._pipeline(task, clearing.row, clearing.bundles)
        lenders = {bundle.job.queue for bundle in clearing.bundles} - {self._job.queue}
        still_lend = all(p.may_lend(queue) for p in self._session.tiers.having(LENDING) for queue in lenders)
        if len(self._job.placements) < len(self._job.record.pending) and still_lend and not task.pod.claims:
            rows, changed = self._session.capacity.table.rows, ~self._session.capacity.everywhere()
            changed[[clearing.row, *(rows[t.node] for b in clearing.bundles for t in b.tasks if t.node in rows)]] = True
            frontier.offer(self._survey(task, changed if within is None else changed & within))
            self._leftover = _Leftover(frontier, self._job.placements[task.pod.name], within)
        return True

    def _pipeline(self, task: Task, row: int, bundles: list[Bundle]) -> None:
        self._bundles.update((victim.pod.uid, bundle) for bundle in bundles for victim in bundle.tasks)
        self._session.statement.pipeline(task, row)

    def _survey(self, task: Task, within: Mask | None) -> list[tuple[Harm, int]]:
        """The nodes that evictions might clear for the task, with their estimated harm."""
        session, capacity = self._session, self._session.capacity
        reserved = session.holds.needed_on_nodes(task)
        most = capacity.table.allocatable - capacity.table.foreign
        usable = capacity.fits(task.pod.shape, most if reserved is None else most - reserved)
        if within is not None:
            usable &= within
        if self._needs_own_victims(task):
            pool = self.pool(task)
            usable &= np.isin(np.arange(len(usable)), pool.pods.row[pool.beneath(self._job.queue)])
        for refusal in self._nodes.filters(task):
            self.pod_specific |= refusal.pod_specific
            if not refusal.eviction_helps:
                usable &= ~refusal.nodes
        return estimates(self.pool(task), self._free(task), usable) if usable.any() else []

    def _free(self, task: Task) -> Ints:
        """What was free of a reservation's resources must stay free."""
        future, held = self._session.capacity.future, self._session.holds.on_nodes(task)
        return future if held is None else future - np.minimum(held, self._free_before.clip(min=0))

    def _lacking(self, task: Task, row: int) -> Resources:
        capacity, shape = self._session.capacity, task.pod.shape
        free, held = capacity.future[:, row], self._session.holds.on_nodes(task)
        left = (
            free if held is None else free - np.minimum(held[:, row], self._free_before[:, row].clip(min=0))
        ).tolist()
        needs = zip(shape.footprint, capacity.needs(shape), strict=True)
        return {name: amount - left[line] for name, (line, amount) in needs if left[line] < amount}

    def _try_node(self, task: Task, row: int) -> Clearing | None:
        session, pool = self._session, self.pool(task)
        self._tries_left -= 1
        if self._tries_left < 0:
            return None
        lacking = self._lacking(task, row)
        with session.begin() as statement:
            bundles: list[Bundle] = []
            for clear in (partial(self._clear_node, row), partial(self._clear_obstacles, row), self._clear_queues):
                if (more := clear(task)) is None:
                    return None
                bundles += more
            if self._needs_own_victims(task):
                return None
            statement.pipeline(task, row)
            bundles = self._spare(statement, bundles, statement.tasks(Step.PIPELINE))
        return Clearing(harm_of(pool, bundles, lacking), row, bundles)

    def _clear_node(self, row: int, task: Task) -> list[Bundle] | None:
        """Evict on the node until the task's requests fit."""
        pool, lack = self.pool(task), self._lacking(task, row)

        def done() -> bool:
            nonlocal lack
            return not (lack := self._lacking(task, row))

        def helps(victim: Task) -> bool:
            return not lack.keys().isdisjoint(victim.pod.shape.footprint)

        return evict_until(pool, pool.in_order(pool.pods.row == row, lack), helps, done, self._largest) if lack else []

    def _clear_obstacles(self, row: int, task: Task) -> list[Bundle] | None:
        """Evict, wherever they run, the pods that make a filter refuse the node."""
        pool, taken = self.pool(task), []
        while refusal := next((each for each in self._nodes.filters(task) if each.nodes[row]), None):
            chosen = pool.among(refusal.obstacles(row)) if refusal.obstacles else pool.pods.row == row

            def done(why: str = refusal.why) -> bool:
                return not any(each.nodes[row] for each in self._nodes.filters(task) if each.why == why)

            more = (
                evict_until(pool, pool.in_order(chosen, {}), lambda _: True, done, self._largest)
                if chosen.any()
                else None
            )
            if not more:
                return None
            taken += more
        return taken

    def _clear_queues(self, task: Task) -> list[Bundle] | None:
        """Evict, on any node, until the task is within its queues' limits."""
        pool, taken = self.pool(task), []
        while over := self._over(task):
            queue, lack = over

            def done(queue: QueueState | None = queue, lack: Amounts = lack) -> bool:
                still = self._over(task)
                return still is None or (still[0], still[1].keys()) != (queue, lack.keys())

            def helps(victim: Task, lack: Amounts = lack) -> bool:
                return not lack.keys().isdisjoint(victim.charge)

            if not (lack and self._may_evict(task)):
                return None
            if not (more := evict_until(pool, pool.in_order(pool.beneath(queue), lack), helps, done, self._largest)):
                return None
            taken += more
        return taken

    def _over(self, task: Task) -> tuple[QueueState | None, Amounts] | None:
        """The first queue that has too little left for the task, and what evictions there could make up for."""
        if found := breach(self._session, task, beyond_share=self._beyond_share):
            short = found.shortfall
            return found.limit.counted_under, {} if found.hold else {short.resource: short.wanted - short.free}
        return None

    def _needs_own_victims(self, task: Task) -> bool:
        """Whether a plan that also preempts has yet to bring the queue within what it deserves.

        Only victims whose room the job takes can do that. Others would start again at once, and the queue would borrow.
        """
        return len(self._sources) > 1 and self._is_beyond_deserved(task)

    def _spare(self, statement: Statement, bundles: list[Bundle], placed: list[Task]) -> list[Bundle]:
        """Discard a plan, and return the victims that it cannot do without. The last taken are spared first."""
        needed = join_gangs(bundles)
        on_node: dict[str, list[Task]] = {}
        for task in placed:
            on_node.setdefault(task.node, []).append(task)
        doubtful = [bundle for bundle in reversed(needed) if not self._plainly_needed(bundle, on_node)]
        statement.discard()
        for bundle in doubtful:
            others = [other for other in needed if other is not bundle]
            if self._works(Plan(others, placed)):
                needed = others
        return needed

    def _plainly_needed(self, bundle: Bundle, placed: Mapping[str, list[Task]]) -> bool:
        """A quick test, made while the plan stands: a node that the gang gets would overflow with the bundle back."""
        capacity, table = self._session.capacity, self._session.capacity.table
        for node in {task.node for task in bundle.tasks} & placed.keys():
            back = add_up(task.pod.shape.footprint for task in bundle.tasks if task.node == node)
            wanted = {name for task in placed[node] for name in task.pod.shape.footprint}
            if any(capacity.future[table.line(name), table.rows[node]] < back.get(name, 0) for name in wanted):
                return True
        return False

    def _works(self, plan: Plan) -> bool:
        with self._session.begin():
            return self._carry_out(*plan)

    def _carry_out(self, bundles: list[Bundle], placed: list[Task]) -> bool:
        session, pending = self._session, self._job.record.pending
        evict(session, bundles)
        for each in placed:
            task = pending.get(each.pod.uid, each)
            if self._lacking(task, session.capacity.table.rows[each.node]) or self._over(task):
                return False
            if self._needs_own_victims(task) or not pipeline_on(session, task, each.node):
                return False
        return True
