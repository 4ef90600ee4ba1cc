"""Where in the network a session's pods are, and how full each domain is."""

from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np

from ....events.resources import Amounts
from ....projections.nodes import Ints
from ....projections.residents import Move
from ....projections.tasks import ALLOCATED, State, Task
from ..framework.hooks import Hook
from ..framework.job import Job
from ..framework.session import Session, View
from ..framework.subgroups import SubGroup
from .tree import Floats, Tree, tree_of


class Spread:
    """How many of some pods are in each domain."""

    def __init__(self, tree: Tree, rows: Iterable[int] = ()) -> None:
        self._tree = tree
        self.counts: Ints = np.zeros(len(tree.names), np.int64)
        for row in rows:
            self.add(row, +1)

    def add(self, row: int, sign: int) -> None:
        self.counts[self._tree.above[row]] += sign

    @property
    def total(self) -> int:
        return int(self.counts[-1])

    def distances(self) -> Ints:
        """For each domain, the tier of its lowest common ancestor with all the pods."""
        tree = self._tree
        tiers: Ints = np.where(self.counts == self.total, tree.tiers, tree.top)[tree.lineage].min(axis=0)
        return tiers


class Survey(View):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.tree = tree_of(session.cache)
        self._spreads: dict[str, dict[SubGroup | None, Spread]] = {}
        self._used: tuple[Ints, Floats] | None = None
        self._touches_read = 0

    def follow(self, moves: Sequence[Move]) -> None:
        for task, sign in moves if self._spreads else ():
            if task.job in self._spreads and _was_placed(owner := self.session.job(task.job), task):
                self._count(owner, task, sign)

    def spread(self, job: Job, group: SubGroup | None = None) -> Spread:
        """Of the placed pods of a job, or of one of its sub-groups."""
        if job.key not in self._spreads:
            self._spreads[job.key] = {}
            placed = (task for task in job.record.tasks.values() if task.state in ALLOCATED)
            for task in (*placed, *job.placements.values()):
                self._count(job, task, +1)
        return self._spread(job, group)

    def _spread(self, job: Job, group: SubGroup | None) -> Spread:
        spreads = self._spreads[job.key]
        return spreads.get(group) or spreads.setdefault(group, Spread(self.tree))

    def _count(self, job: Job, task: Task, sign: int) -> None:
        row = self.session.capacity.table.rows.get(task.node)
        if row is not None:
            self._spread(job, None).add(row, sign)
            if group := job.subgroup_of(task):
                self._spread(job, group).add(row, sign)

    def used(self) -> Floats:
        """A line for each resource and a column for each domain."""
        capacity = self.session.capacity
        if self._used is None:
            self._used = (capacity.used.copy(), np.array([self.tree.totals(line) for line in capacity.used]))
        else:
            by_node, by_domain = self._used
            for row in dict.fromkeys(capacity.touched[self._touches_read :]):
                by_domain[:, self.tree.above[row]] += (capacity.used[:, row] - by_node[:, row])[:, None]
                by_node[:, row] = capacity.used[:, row]
        self._touches_read = len(capacity.touched)
        return self._used[1]


def _was_placed(job: Job, task: Task) -> bool:
    """Other moves only hide running pods from the filters, or show them again."""
    return task.state is State.BINDING and (task.stand_in or task.pod.uid in job.record.pending)


class Network(Protocol):
    """The plugin that has jobs keep to their topology."""

    def domain_scores(self, requests: Amounts) -> Ints:
        """For each domain, its score if pods that ask for this much went there."""

    def most_compared(self) -> int:
        """Among how many domains that work the least harmful one is sought."""


NETWORK = Hook(Network.domain_scores, "enabledHyperNodeGradient")


def network_for(session: Session, job: Job) -> Network | None:
    """The plugin, if there is one and the job or any of its sub-groups has a topology to enforce."""
    if not job.has_topology:
        return None
    topologies = (job.group.topology, *(policy.topology for policy in job.group.subgroups))
    networks = session.tiers.having(NETWORK)
    if networks and any(each and Survey.of(session).tree.enforces(each) for each in topologies):
        return networks[0]
    return None


def keeps_together(session: Session, job: Job, placements: Iterable[tuple[Task, int]] = ()) -> bool:
    """Whether the job's pods are within their tiers, with these tasks on these nodes too."""
    network = network_for(session, job)
    if network is None:
        return True
    survey = Survey.of(session)
    tree = survey.tree
    rows: dict[SubGroup | None, list[int]] = {None: []}
    for task in job.awaiting.values():
        rows.setdefault(job.subgroup_of(task), [])
    for task, row in placements:
        for scope in {None, job.subgroup_of(task)}:
            rows.setdefault(scope, []).append(row)
    for group, planned in rows.items():
        if topology := group.policy.topology if group else job.group.topology:
            spread = Spread(tree, planned)
            spread.counts += survey.spread(job, group).counts
            if spread.distances().min() > tree.limit(topology):
                return False
    return not tree.fault
