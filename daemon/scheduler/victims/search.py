"""Finding the least harmful victims that let a gang's whole minimum start. Nothing is evicted in vain."""

import heapq
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from ....events.resources import add_up
from ....projections.nodes import Ints, Mask
from ....projections.tasks import Task
from ..gang import Gang
from ..hooks import Bid
from ..job import Job
from ..kept_room import reseat
from ..network.scout import Scout, slots
from ..queue_room import breach
from ..session import Session, Step
from .rules import Bundle, Rules, VictimOrder, leads

Cost: TypeAlias = tuple[Any, ...]
"""Taking a job's leader, breaking a gang, the top victim priority, the number of victims, whose they are."""


class _Option(NamedTuple):
    cost: Cost
    row: int
    bundles: list[Bundle] | None = None
    """None while the cost is only a lower bound."""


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


def evict_until(
    rules: Rules,
    bid: Bid,
    depth: int,
    victims: list[Task],
    helps: Callable[[Task], bool],
    done: Callable[[], bool],
) -> list[Bundle] | None:
    """Evict those that help, in order, until done. Where gangs are kept whole, surplus pods go before any gang."""
    session = rules.session
    taken: list[Bundle] = []
    for may_break in (False, True) if rules.keeps_gangs_whole else (True,):
        for task in victims:
            if done():
                return taken
            if task.pod.uid in session.evicted or not helps(task):
                continue
            if not may_break and not session.job(task.job).can_spare(task):
                continue
            if bundle := rules.bundle(bid, task, depth):
                evict(session, [bundle])
                taken.append(bundle)
    return taken if done() else None


def evict(session: Session, bundles: Iterable[Bundle]) -> None:
    for bundle in bundles:
        for task in bundle.tasks:
            session.take(Step.EVICT, task)


class Search(Scout):
    """One job's search among the victims of the first `depth` tiers."""

    def __init__(self, rules: Rules, job: Job, depth: int, gather: Callable[[Bid], list[Task]]) -> None:
        self._rules = rules
        self._session = rules.session
        self._job = job
        self._depth = depth
        self._gather = gather
        self._order = VictimOrder(rules.session, job)
        self._pools: dict[Hashable, Pool] = {}
        self._bundles: dict[str, Bundle] = {}
        self._options: list[_Option] = []
        self._options_for: tuple[Hashable, Mask | None, Task | None] = (None, None, None)
        self._node_costs: dict[tuple[Hashable, int], Cost | None] = {}
        self.personal = False
        self.shortage = "it does not fit even then"

    def pool(self, task: Task) -> Pool:
        if task.likeness not in self._pools:
            self._pools[task.likeness] = Pool(self._gather(self._bid(task)), self._order)
        return self._pools[task.likeness]

    def run(self, gang: Gang) -> list[Bundle] | None:
        """The victims. On success they stand evicted and the job pipelined; on failure nothing has changed."""
        session = self._session
        mark = session.mark()
        if gang.seat_next(self, pipelined=True):
            seats = session.since(mark, Step.PIPELINE)
            needed = self._spare(mark, self._bundles_since(mark), seats)
            if needed and self._carry_out(needed, seats):
                return needed
        session.undo(mark)
        return None

    def _bundles_since(self, mark: int) -> list[Bundle]:
        firsts = (self._bundles.get(task.pod.uid) for task in self._session.since(mark, Step.EVICT))
        return list({id(bundle): bundle for bundle in firsts if bundle}.values())

    @cached_property
    def _ceiling(self) -> Ints:
        """Each node's room with every candidate gone, plus what is in use: neither seats nor evictions change it."""
        room = self._session.room
        ceiling = room.future + room.used
        pools = {id(pool): pool for pool in map(self.pool, self._job.unseated())}
        for victim in {task.pod.uid: task for pool in pools.values() for task in pool.tasks}.values():
            if (row := room.table.rows.get(victim.node)) is not None:
                for line, amount in room.needs(victim.pod.shape):
                    ceiling[line, row] += amount
        return ceiling

    def room_for(self, task: Task) -> Ints:
        return self._ceiling - self._session.room.used

    def estimate(self, task: Task, rows: Ints, lacking: int) -> Cost:
        """What the cheapest nodes would cost, of as many as it takes at least."""
        room = self._session.room
        if not lacking:
            return self._cost([])[:4]
        most = int(slots(room.needs(task.pod.shape), room.table.allocatable[:, rows]).max())
        costs = sorted(filter(None, (self._node_cost(task, row) for row in rows.tolist())))
        cheapest = costs[: -(-lacking // max(most, 1))]
        if not cheapest:
            return (True,)
        _, breaks, priority, *_ = cheapest[-1]
        # One gang may be the victim on several nodes.
        victims = [cost[3] for cost in cheapest]
        return (False, breaks, priority, max(len(victims), *victims) if breaks else sum(victims))

    def _node_cost(self, task: Task, row: int) -> Cost | None:
        key = (task.pod.shape.key, row)
        if key not in self._node_costs:
            candidates = self.pool(task).by_node.get(self._session.room.table.names[row], [])
            self._node_costs[key] = self._bound(task, row, candidates)
        return self._node_costs[key]

    def cost(self, mark: int) -> Cost:
        return self._cost(_join_gangs(self._bundles_since(mark)))

    def is_barred(self, task: Task) -> bool:
        may_reclaim = self._session.tiers.may_reclaim
        return self._rules.motive == "reclaim" and not may_reclaim(self._job.queue, task.pod.shape.footprint)

    def seat(self, task: Task, within: Mask | None) -> bool:
        session = self._session
        if self.is_barred(task):
            self.shortage = "its queue would be beyond what it deserves"
            return False
        mark = session.mark()
        choice = session.nodes.choose(task, within)
        if choice:
            row, bundles = choice.row, self._make_queue_room(task)
        else:
            row, bundles = self._cheapest_node(task, within)
            evict(session, bundles or ())
        if bundles is None:
            session.undo(mark)
            return False
        self._bundles.update((victim.pod.uid, bundle) for bundle in bundles for victim in bundle.tasks)
        session.seat(Step.PIPELINE, task, row)
        if not choice:
            self._reopen(task, within, {row, *self._rows_of(bundles)})
        return True

    def _bid(self, task: Task) -> Bid:
        return Bid(self._rules.motive, self._job, task)

    def _may_evict(self, task: Task) -> bool:
        return task.pod.shape.may_preempt or self._rules.by_gang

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
        return evict_until(self._rules, self._bid(task), self._depth, victims, helps, done)

    def _cheapest_node(self, task: Task, within: Mask | None) -> tuple[int, list[Bundle] | None]:
        """Nodes are tried in order of a bound on their cost, so most never are."""
        if not self._may_evict(task):
            return -1, None
        likeness, mask, last = self._options_for
        if (
            likeness != task.likeness
            or mask is not within
            or not last
            or self._job.seated.get(last.pod.name) is not last
        ):
            self._options = []
            self._offer(task, within, self.pool(task).by_node)
        self._options_for = (None, None, None)
        tried: set[int] = set()
        exact: list[_Option] = []
        while self._options and not (exact and exact[0] < self._options[0]):
            row = heapq.heappop(self._options).row
            if row not in tried and (option := self._try_node(task, row)):
                heapq.heappush(exact, option)
            tried.add(row)
        for option in exact[1:]:
            heapq.heappush(self._options, _Option(option.cost, option.row))
        return (exact[0].row, exact[0].bundles) if exact else (-1, None)

    def _reopen(self, task: Task, within: Mask | None, rows: set[int]) -> None:
        """Keep the options for the gang's next task, with new bounds where things have changed."""
        names = self._session.room.table.names
        self._offer(task, within, (names[row] for row in sorted(rows)))
        self._options_for = (task.likeness, within, self._job.seated[task.pod.name])

    def _rows_of(self, bundles: list[Bundle]) -> set[int]:
        rows = self._session.room.table.rows
        return {rows[task.node] for bundle in bundles for task in bundle.tasks if task.node in rows}

    def _offer(self, task: Task, within: Mask | None, nodes: Iterable[str]) -> None:
        session = self._session
        table = session.room.table
        usable = session.room.fits(task.pod.shape, table.allocatable)
        if within is not None:
            usable &= within
        if (held := session.set_aside.on_nodes(task)) is not None:
            usable &= ~held.any(axis=0)
        for refusal in session.nodes.filters(task):
            self.personal |= refusal.personal
            if not refusal.eviction_helps:
                usable &= ~refusal.nodes
        by_node = self.pool(task).by_node
        for name in nodes:
            row = table.rows.get(name)
            if row is not None and usable[row] and (bound := self._bound(task, row, by_node.get(name, []))):
                heapq.heappush(self._options, _Option(bound, row))

    def _bound(self, task: Task, row: int, candidates: list[Task]) -> Cost | None:
        """No more than the node's true cost, or None if all its candidates together would not make the room."""
        session, shape = self._session, task.pod.shape
        victims = [victim for victim in candidates if victim.pod.uid not in session.evicted]
        fewest = 1
        for resource, (line, amount) in zip(shape.footprint, session.room.needs(shape), strict=True):
            if (lack := amount - int(session.room.future[line, row])) > 0:
                sizes = [victim.pod.shape.footprint.get(resource, 0) for victim in victims]
                if sum(sizes) < lack:
                    return None
                fewest = max(fewest, -(-lack // max(sizes)))
        if not victims:
            return None
        jobs = [session.job(victim.job) for victim in victims]
        breaks = not any(job.can_spare(victim) for job, victim in zip(jobs, victims, strict=True))
        if breaks and self._rules.keeps_gangs_whole:
            fewest = max(fewest, min(job.members for job in jobs))
        priority = min((job.priority, victim.priority) for job, victim in zip(jobs, victims, strict=True))
        return (False, breaks, priority, fewest, min(map(self._whose, jobs)))

    def _whose(self, job: Job) -> tuple[int, int]:
        return (-self._order.nearness(job.queue), job.queue.spec.priority)

    def _try_node(self, task: Task, row: int) -> _Option | None:
        session, shape = self._session, task.pod.shape
        room = session.room
        needs = dict(zip(shape.footprint, room.needs(shape), strict=True))

        def helps(victim: Task) -> bool:
            lacking = [
                resource for resource, (line, amount) in needs.items() if room.future[line, row] < amount
            ]
            return not lacking or any(resource in victim.pod.shape.footprint for resource in lacking)

        def done() -> bool:
            return room.fits_on(shape, room.future, row) and session.nodes.passes(task, row)

        victims = sorted(
            self.pool(task).by_node.get(room.table.names[row], ()), key=self._order, reverse=True
        )
        with session.trial() as mark:
            on_node = evict_until(self._rules, self._bid(task), self._depth, victims, helps, done)
            in_queue = None if on_node is None else self._make_queue_room(task)
            if on_node is None or in_queue is None:
                return None
            session.seat(Step.PIPELINE, task, row)
            bundles = self._spare(mark, on_node + in_queue, session.since(mark, Step.PIPELINE))
        return _Option(self._cost(bundles), row, bundles)

    def _cost(self, bundles: list[Bundle]) -> Cost:
        if not bundles:
            return (False, False, (), 0, ())
        return (
            any(not b.whole and leads(b.tasks[0]) and b.job.members > 1 for b in bundles),
            any(bundle.breaks for bundle in bundles),
            max((bundle.job.priority, task.priority) for bundle in bundles for task in bundle.tasks),
            sum(len(bundle.tasks) for bundle in bundles),
            max(self._whose(bundle.job) for bundle in bundles),
        )

    def _spare(self, mark: int, bundles: list[Bundle], seats: list[Task]) -> list[Bundle]:
        """Undo a plan, and return the victims that it cannot do without. The last taken are spared first."""
        session = self._session
        needed = _join_gangs(bundles)
        doubtful = [bundle for bundle in reversed(needed) if not self._plainly_needed(bundle, seats)]
        session.undo(mark)
        for bundle in doubtful:
            others = [other for other in needed if other is not bundle]
            with session.trial():
                if self._carry_out(others, seats):
                    needed = others
        return needed

    def _plainly_needed(self, bundle: Bundle, seats: list[Task]) -> bool:
        """A quick test, made while the plan stands: the seats' nodes would overflow with the bundle back."""
        room = self._session.room
        for seat in seats:
            if back := [task.pod.shape.footprint for task in bundle.tasks if task.node == seat.node]:
                row, total = room.table.rows[seat.node], add_up(back)
                if any(
                    room.future[room.table.line(r), row] < total.get(r, 0) for r in seat.pod.shape.footprint
                ):
                    return True
        return False

    def _carry_out(self, bundles: list[Bundle], seats: list[Task]) -> bool:
        session = self._session
        evict(session, bundles)
        pending = self._job.record.pending
        for seat in seats:
            task = pending.get(seat.pod.uid, seat)
            if (not task.best_effort and breach(session, task)) or not reseat(session, task, seat.node):
                return False
        return True


def _join_gangs(bundles: list[Bundle]) -> list[Bundle]:
    """A gang that is taken whole takes in its surplus pods that went earlier: it is spared whole or not at all."""
    wholes = {bundle.job.key for bundle in bundles if bundle.whole}
    return [
        bundle._replace(tasks=tuple(t for b in bundles if b.job is bundle.job for t in b.tasks))
        if bundle.whole
        else bundle
        for bundle in bundles
        if bundle.whole or bundle.job.key not in wholes
    ]
