"""Which domains are worth a dry run for some tasks, and in what order."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ....events.batch import Topology
from ....events.reasons import Cause, Reason, Shortfall
from ....events.resources import PODS, Amounts, Resources, accumulate, add_up, highest
from ....projections.nodes import Ints, Mask
from ....projections.tasks import Task
from ..job import Job
from ..queue_room import shortfall
from ..session import Session
from .bounds import by_shape, seats
from .lineup import Unit
from .scout import Cost, Scout, slots
from .survey import Network, Spread
from .tree import Floats

_MOST_SUMMED = 8
_MOST_REHEARSED = 256
"""Summing scores takes a dry run in each domain, so it covers only so many domains, and so many pods in all."""

_TOP_SCORE = 2**63


class Domains:
    """For one unit, as the session stands."""

    def __init__(
        self,
        session: Session,
        job: Job,
        network: Network,
        scout: Scout,
        unit: Unit,
        topology: Topology,
        *,
        inside: int | None,
        pipelined: bool,
    ) -> None:
        self._session = session
        self._job = job
        self._network = network
        self._scout = scout
        self._unit = unit
        self._pipelined = pipelined
        self._tree = tree = network.survey().tree
        self._limit = tree.limit(topology)
        self._own = network.survey().spread(job, unit.group)
        self._distances = self._own.distances()
        self._allowed: Mask = (np.maximum(self._distances, tree.tiers) <= self._limit) & (tree.sizes > 0)
        if inside is not None:
            self._allowed &= tree.beneath(inside)
        self._kinds = by_shape(unit.tasks)
        self._commonest = max(self._kinds, key=len)[0]
        self._clearing = scout.room_for(self._commonest) is not None
        affordable = min(_MOST_SUMMED, _MOST_REHEARSED // len(unit.tasks))
        self.sums_scores = (
            affordable > 1 and not (unit.group or self._clearing) and any(map(job.subgroup_of, unit.tasks))
        )
        """Whether domains compare by the summed scores of the job's sub-groups."""
        self.most_compared = affordable if self.sums_scores else network.most_compared()
        self.fitting = self._most_that_fit(self._kinds)
        """For each domain, no fewer than the tasks that would fit. A dry run may correct it."""
        self.too_small: Mask = self.fitting < unit.need
        for groups, count in unit.required:
            self._charge_for_fragments(groups, count)

    def by_tier(self) -> Iterator[list[tuple[int, Cost]]]:
        """The domains that might work, each with its estimate: tier by tier, and the best of each first."""
        tree, planned = self._tree, self._planned
        possible = self._allowed & (self.fitting >= self._unit.need)
        if planned is not None and possible[planned] and self._job.marks.kept:
            yield [(planned, ())]
            possible[planned] = False
        possible &= self._holds_minimum
        for tier in dict.fromkeys(tree.tiers[possible].tolist()):
            domains = np.flatnonzero(possible & (tree.tiers == tier))
            yield self._ranked(domains) if len(domains) > 1 else [(int(domains[0]), ())]

    def _ranked(self, domains: Ints) -> list[tuple[int, Cost]]:
        tree, scout = self._tree, self._scout
        keys = (*self._remoteness, -self._network.domain_scores(self._requests), -self._own.counts)
        ordered: list[int] = domains[np.lexsort([key[domains] for key in reversed(keys)])].tolist()
        if self.sums_scores:
            return [(domain, self.rank(domain, _TOP_SCORE)) for domain in ordered]
        if not self._clearing:
            return [(domain, ()) for domain in ordered]
        lacking = self._lacking().tolist()
        estimates = [(d, scout.estimate(self._commonest, tree.rows[d], lacking[d])) for d in ordered]
        return sorted(estimates, key=lambda entry: entry[1])

    @cached_property
    def _remoteness(self) -> tuple[Mask | Ints, ...]:
        """Sort keys that come before any score: from the room planned for the tasks, and from the placed pods."""
        unplanned = np.arange(len(self._tree.names)) != self._planned
        return unplanned, self._distances, self._network.survey().spread(self._job).distances()

    def rank(self, domain: int, score: int) -> Cost:
        """The place of a domain where the job's sub-groups score so much in all. The lowest is best."""
        return (*(int(key[domain]) for key in self._remoteness), -score, domain)

    @cached_property
    def _requests(self) -> Resources:
        total: Resources = {}
        for tasks in self._kinds:
            accumulate(total, tasks[0].pod.shape.requests, len(tasks))
        return total

    @cached_property
    def _planned(self) -> int | None:
        """The lowest domain around the room that is kept or reserved for these tasks."""
        marks, rows = self._job.marks, self._session.room.table.rows
        plan = marks.kept or marks.reservation
        if plan is None:
            return None
        uids = {task.pod.uid for task in self._unit.tasks}
        seats = [seat for seat in plan.seats if seat.pod_uid in uids or not self._unit.group]
        spread = Spread(self._tree, (rows[seat.node] for seat in seats if seat.node in rows))
        around = np.flatnonzero(self._allowed & (spread.counts == spread.total))
        return int(around[0]) if spread.total and len(around) else None

    def _room(self, task: Task) -> Ints:
        room, more = self._session.room, self._scout.room_for(task)
        if more is not None:
            return more
        return room.future if self._pipelined else np.minimum(room.idle, room.future)

    def _most_that_fit(self, kinds: list[list[Task]]) -> Floats:
        room, totals = self._session.room, self._tree.totals
        firsts = [tasks[0] for tasks in kinds]
        fitting = np.zeros(len(self._tree.names))
        for tasks in kinds:
            by_node = seats(self._session, tasks, self._room(tasks[0]), clearing=self._clearing)
            fitting += np.minimum(totals(by_node), len(tasks))
        if len(firsts) > 1:
            # Kinds that fit one at a time may not fit together, but each takes at least what they all take.
            needs = [dict(room.needs(task.pod.shape)) for task in firsts]
            least = [(line, min(each.get(line, 0) for each in needs)) for line in needs[0]]
            most = np.maximum.reduce([self._room(task) for task in firsts])
            fitting = np.minimum(fitting, totals(slots(least, most)))
        return fitting

    def _charge_for_fragments(self, groups: list[Unit], count: int) -> None:
        """Room counts towards sub-groups with a topology of their own only where it holds whole ones."""
        tree, topology = self._tree, groups[0].group and groups[0].group.policy.topology
        if not topology:
            return
        size = min(group.need for group in groups)
        whole = self._most_that_fit(by_shape([task for group in groups for task in group.tasks])) // size
        missing = np.maximum(count - tree.gathered(whole, tree.limit(topology)), 0)
        self.fitting = np.minimum(self.fitting, self._unit.need - missing * size)

    def _lacking(self) -> Ints:
        """For how many of the tasks each domain has no free room."""
        session, task = self._session, self._commonest
        held = session.set_aside.on_nodes(task)
        free = session.room.future if held is None else session.room.future - held
        by_node = seats(session, max(self._kinds, key=len), free, clearing=False)
        return np.maximum(self._unit.need - self._tree.totals(by_node), 0).astype(np.int64)

    @cached_property
    def _minimum(self) -> Amounts:
        """A job's first pods go only where its minResources would fit: a driver leaves room for its executors."""
        if self._unit.group or self._own.total:
            return {}
        return {name: amount for name, amount in self._job.unused_minimum.items() if name != PODS}

    def _free(self, resource: str) -> Floats:
        line = self._session.room.table.line(resource)
        return self._tree.totals(np.maximum(self._room(self._commonest)[line], 0))

    @cached_property
    def _share_of_minimum(self) -> Floats:
        share = np.ones(len(self._tree.names))
        for resource, amount in self._minimum.items():
            share = np.minimum(share, self._free(resource) / amount)
        return share

    @property
    def _holds_minimum(self) -> Mask:
        holds = self._share_of_minimum >= 1
        holds[self._tree.root] = True
        if self._planned is not None:
            holds[self._planned] = True
        return holds

    def closest(self) -> int | None:
        """The domain that comes nearest to working, if any is allowed at all."""
        tree, domains = self._tree, np.flatnonzero(self._allowed)
        if not len(domains):
            return None
        if self._allowed[tree.root]:
            return tree.root
        keys = (tree.sizes, self._share_of_minimum, np.minimum(self.fitting, self._unit.need))
        return int(domains[np.lexsort([-key[domains] for key in keys])[0]])

    def reason(self, closest: int | None) -> Reason | None:
        """Why no domain works, unless the topology allows any node and so is not to blame."""
        tree, group = self._tree, self._unit.group
        if self._limit >= tree.top:
            return None
        whom = f"sub-group {group.name}" if group else "the job"
        hypernode = f"no HyperNode of tier {self._limit} or lower"
        flaw = f" ({tree.flaw})" if tree.flaw else ""
        if closest is None:
            what = f"holds all the placed pods of {whom}" if self._own.total else f"has a node for {whom}"
            return Reason(Cause.TOPOLOGY, detail=f"{hypernode} {what}{flaw}")
        around = " around its placed pods" if self._own.total else ""
        detail = f"{hypernode} has room for {whom}{around}{flaw}"
        return Reason(Cause.TOPOLOGY, subject=tree.names[closest], detail=detail, shortfall=self._short(closest))

    def _short(self, domain: int) -> Shortfall | None:
        unit, line = self._unit, self._session.room.table.line
        wanted = highest(add_up(task.pod.shape.footprint for task in unit.tasks[: unit.need]), self._minimum)
        size = {name: int(self._tree.allocatable[line(name), domain]) for name in wanted}
        return shortfall(wanted, size, {name: size[name] - int(self._free(name)[domain]) for name in wanted})
