"""Which domains are worth a dry run for some tasks, and in what order."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, reduce

import numpy as np

from ....events.batch import Topology
from ....events.reasons import Cause, Reason, Shortfall
from ....events.resources import PODS, Amounts, Resources, accumulate, add_up, highest
from ....events.selectors import selects
from ....projections.nodes import Ints, Mask
from ....projections.tasks import Task
from ..fit.labels import domains, everywhere
from ..framework.capacity import pods_that_fit
from ..framework.job import Job
from ..framework.limits import shortfall
from ..framework.nodes import NodeChoice
from ..framework.placer import Cost, Placer
from ..framework.session import Session
from .lineup import Unit
from .members import enforces
from .racks import Racks
from .survey import Network, Spread, Survey
from .tree import Floats

_MOST_SUMMED = 8
_MOST_IN_DRY_RUNS = 256
"""Summing scores takes a dry run in each domain, so it covers only so many domains, and so many pods in all."""

_TOP_SCORE = 2**63


class Domains:
    """For one unit, as the session stands."""

    def __init__(
        self,
        session: Session,
        job: Job,
        network: Network,
        placer: Placer,
        unit: Unit,
        topology: Topology,
        *,
        inside: int | None,
        among: Mask | None,
        pipelined: bool,
    ) -> None:
        self._session = session
        self._job = job
        self._network = network
        self._placer = placer
        self._unit = unit
        self._among = among
        self._pipelined = pipelined
        self._tree = tree = Survey.of(self._session).tree
        self._limit = tree.limit(topology)
        self._own = Survey.of(self._session).spread(job, unit.group)
        self._distances = self._own.distances()
        self._allowed: Mask = (np.maximum(self._distances, tree.tiers) <= self._limit) & (tree.sizes > 0)
        if inside is not None:
            self._allowed &= tree.beneath(inside)
        self._kinds = by_shape(unit.tasks)
        self._commonest = max(self._kinds, key=len)[0]
        self._clearing = placer.most_free(self._commonest) is not None
        affordable = min(_MOST_SUMMED, _MOST_IN_DRY_RUNS // len(unit.tasks))
        self.sums_scores = (
            affordable > 1 and not (unit.group or self._clearing) and any(map(job.subgroup_of, unit.tasks))
        )
        """Whether domains compare by the summed scores of the job's sub-groups."""
        self.most_compared = affordable if self.sums_scores else network.most_compared()
        self._room = self._by_node(self._kinds)
        self.fitting = self._most_that_fit(self._kinds)
        """For each domain, no fewer than the tasks that would fit. A dry run may correct it."""
        self._racks_taken = np.zeros(len(tree.names), np.int64)
        self.too_small: Mask = self.fitting < unit.need
        for groups, count in unit.required:
            self._charge_for_fragments(groups, count)

    def by_tier(self) -> Iterator[list[tuple[int, Cost]]]:
        """The domains that might work, each with its estimate: tier by tier, and the best of each first."""
        tree, planned = self._tree, self._planned
        possible = self._allowed & (self.fitting >= self._unit.need)
        if planned is not None and possible[planned] and self._job.state.nomination:
            yield [(planned, ())]
            possible[planned] = False
        possible &= self._holds_minimum
        for tier in dict.fromkeys(tree.tiers[possible].tolist()):
            domains = np.flatnonzero(possible & (tree.tiers == tier))
            yield self._ranked(domains) if len(domains) > 1 else [(int(domains[0]), ())]

    def _ranked(self, domains: Ints) -> list[tuple[int, Cost]]:
        tree, placer = self._tree, self._placer
        scores = self._network.domain_scores(self._requests)
        compactness = (self._fewest_racks(domains), self._own.counts == 0, -self._counted)
        keys = (*self._remoteness, *compactness, -scores, -self._own.counts)
        ordered: list[int] = domains[np.lexsort([key[domains] for key in reversed(keys)])].tolist()
        if self.sums_scores:
            return [(domain, self.rank(domain, _TOP_SCORE)) for domain in ordered]
        if not self._clearing:
            return [(domain, ()) for domain in ordered]
        lacking = self._lacking().tolist()
        estimates = [(d, placer.estimate(self._commonest, tree.rows[d], lacking[d])) for d in ordered]
        return sorted(estimates, key=lambda entry: entry[1])

    @cached_property
    def _remoteness(self) -> tuple[Mask | Ints, ...]:
        """Sort keys that come before any score: from the room planned for the tasks, and from the placed pods."""
        unplanned = np.arange(len(self._tree.names)) != self._planned
        return unplanned, self._distances, Survey.of(self._session).spread(self._job).distances()

    def rank(self, domain: int, score: int) -> Cost:
        """The place of a domain where the job's sub-groups score so much in all. The lowest is best."""
        return (*(int(key[domain]) for key in (*self._remoteness, self._racks_taken)), -score, domain)

    def _spans_racks(self, domain: int) -> bool:
        """Whether there is a choice of racks. Where room must be made, the harm or the wait decides instead."""
        return not self._clearing and self._unit.need > 1 and bool(self._tree.tiers[domain] > self._tree.tiers[0])

    def _fewest_racks(self, domains: Ints) -> Ints:
        for domain in filter(self._spans_racks, domains.tolist()):
            self._racks_taken[domain] = self._racks.fewest(domain, self._wanted_in(domain))
        return self._racks_taken

    def rack_sets(self, domain: int) -> Iterator[Mask]:
        """Parts of the domain that may hold the tasks, those of the fewest racks first."""
        return self._racks.sets(domain, self._wanted_in(domain)) if self._spans_racks(domain) else iter(())

    def _wanted_in(self, domain: int) -> int:
        """Surplus pods follow the minimum, so racks are chosen for as many of them as fit."""
        return max(self._unit.need, int(self._counted[domain]))

    @cached_property
    def _racks(self) -> Racks:
        racks = Racks(self._tree, *self._room, [len(tasks) for tasks in self._kinds], self._own.counts)
        units = [unit for units, _ in self._unit.required for unit in units]
        topologies = [unit.group and unit.group.policy.topology for unit in units]
        in_racks = all(each and self._tree.limit(each) <= self._tree.tiers[0] for each in topologies)
        if in_racks and sum(unit.need for unit in units) == len(self._unit.tasks):
            racks.keep_whole(math.gcd(*(unit.need for unit in units)))
        return racks

    @cached_property
    def _requests(self) -> Resources:
        total: Resources = {}
        for tasks in self._kinds:
            accumulate(total, tasks[0].pod.shape.requests, len(tasks))
        return total

    @cached_property
    def _planned(self) -> int | None:
        """The lowest domain around the room that is kept or reserved for these tasks."""
        job_state, rows = self._job.state, self._session.capacity.table.rows
        plan = job_state.nomination or job_state.reservation
        if plan is None:
            return None
        uids = {task.pod.uid for task in self._unit.tasks}
        placements = [placement for placement in plan.placements if placement.pod_uid in uids or not self._unit.group]
        spread = Spread(self._tree, (rows[placement.node] for placement in placements if placement.node in rows))
        around = np.flatnonzero(self._allowed & (spread.counts == spread.total))
        return int(around[0]) if spread.total and len(around) else None

    def _most_free(self, task: Task) -> Ints:
        capacity, more = self._session.capacity, self._placer.most_free(task)
        if more is not None:
            return more
        return capacity.future if self._pipelined else np.minimum(capacity.idle, capacity.future)

    def _most_that_fit(self, kinds: list[list[Task]]) -> Floats:
        return self._by_domain(kinds, *(self._room if kinds is self._kinds else self._by_node(kinds)))

    @cached_property
    def _counted(self) -> Floats:
        """How many of the tasks each domain has room for, whatever dry runs have shown since."""
        return self._by_domain(self._kinds, *self._room)

    def _by_domain(self, kinds: list[list[Task]], by_shape: list[Ints], in_all: Ints) -> Floats:
        totals = self._tree.totals
        each = [np.minimum(totals(most), len(tasks)) for most, tasks in zip(by_shape, kinds, strict=True)]
        fitting: Floats = each[0] if len(each) == 1 else np.minimum(np.sum(each, axis=0), totals(in_all))
        return fitting

    def _by_node(self, kinds: list[list[Task]]) -> tuple[list[Ints], Ints]:
        """How many tasks of each shape fit each node, and how many of all shapes together."""
        session, frees = self._session, [self._most_free(tasks[0]) for tasks in kinds]
        found = [most_tasks(session, *pair, clearing=self._clearing) for pair in zip(kinds, frees, strict=True)]
        if self._among is not None:
            found = [most * self._among for most in found]
        if len(kinds) == 1:
            return found, found[0]
        # Shapes that fit one at a time may not fit together, but each takes at least what they all take.
        needs = [dict(session.capacity.needs(tasks[0].pod.shape)) for tasks in kinds]
        least = [(line, min(each.get(line, 0) for each in needs)) for line in needs[0]]
        return found, np.minimum(pods_that_fit(least, reduce(np.maximum, frees)), np.sum(found, axis=0))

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
        free = session.holds.free_for(task)
        by_node = most_tasks(session, max(self._kinds, key=len), free, clearing=False)
        return np.maximum(self._unit.need - self._tree.totals(by_node), 0).astype(np.int64)

    @cached_property
    def _minimum(self) -> Amounts:
        """A job's first pods go only where its minResources would fit: a driver leaves room for its executors."""
        if self._unit.group or self._own.total or self._job.ready:
            return {}
        return {name: amount for name, amount in self._job.unused_minimum.items() if name != PODS}

    def _free(self, resource: str) -> Floats:
        line = self._session.capacity.table.line(resource)
        return self._tree.totals(np.maximum(self._most_free(self._commonest)[line], 0))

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
        unit, line = self._unit, self._session.capacity.table.line
        wanted = highest(add_up(task.pod.shape.footprint for task in unit.tasks[: unit.need]), self._minimum)
        size = {name: int(self._tree.allocatable[line(name), domain]) for name in wanted}
        return shortfall(wanted, size, {name: size[name] - int(self._free(name)[domain]) for name in wanted})


def by_shape(tasks: Sequence[Task]) -> list[list[Task]]:
    kinds: dict[str, list[Task]] = {}
    for task in tasks:
        kinds.setdefault(task.pod.shape.key, []).append(task)
    return list(kinds.values())


def most_tasks(session: Session, tasks: Sequence[Task], free: Ints, *, clearing: bool) -> Ints:
    """For tasks of one shape. With `clearing`, the pods that are in their way may yet go."""
    first = tasks[0].pod
    most = pods_that_fit(session.capacity.needs(first.shape), free)
    if all(task.pod.role == first.role and task.pod.annotations == first.annotations for task in tasks):
        for refusal in NodeChoice.of(session).filters(tasks[0]):
            if not (refusal.pod_specific or (clearing and refusal.eviction_helps)):
                most[refusal.nodes] = 0
    for single in _taking_one(session, tasks):
        most[single & (most > 1)] = 1
    return most


def _taking_one(session: Session, tasks: Sequence[Task]) -> list[Mask]:
    """The nodes that no two of the tasks can share, as they would clash or repel each other."""
    shape, table = tasks[0].pod.shape, session.capacity.table
    if shape.ports and enforces(session, "NodePorts"):
        return [everywhere(table)]
    return [
        domains(table, term.topology_key).labelled
        for term in shape.anti_affinity
        if enforces(session, "PodAffinity")
        and not (term.weight or term.namespaces or term.namespace_selector)
        and all(selects(term.selector, task.pod.labels) for task in tasks)
    ]
