"""Where in the network a session's pods are, and how full each domain is."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Protocol

import numpy as np

from ....events.resources import Amounts
from ....projections.nodes import Ints
from ....projections.tasks import ALLOCATED, State, Task
from ..job import Job
from .subgroups import SubGroup
from .tree import Floats, Tree, tree_of

if TYPE_CHECKING:
    from ..session import Session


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


class Survey:
    """It catches up with the session when asked, so it needs no undo."""

    def __init__(self, session: "Session") -> None:
        self._session = session
        self.tree = tree_of(session.cache)
        self._spreads: dict[str, dict[SubGroup | None, Spread]] = {}
        self._moves_read = 0
        self._used: tuple[Ints, Floats] | None = None
        self._touches_read = 0

    def spread(self, job: Job, group: SubGroup | None = None) -> Spread:
        """Of the placed pods of a job, or of one of its sub-groups."""
        session = self._session
        for task, sign in session.moves[self._moves_read :] if self._spreads else ():
            if task.job in self._spreads and _was_seated(owner := session.job(task.job), task):
                self._count(owner, task, sign)
        self._moves_read = len(session.moves)
        if job.key not in self._spreads:
            self._spreads[job.key] = {}
            placed = (task for task in job.record.tasks.values() if task.state in ALLOCATED)
            for task in (*placed, *job.seated.values()):
                self._count(job, task, +1)
        return self._spread(job, group)

    def _spread(self, job: Job, group: SubGroup | None) -> Spread:
        spreads = self._spreads[job.key]
        return spreads.get(group) or spreads.setdefault(group, Spread(self.tree))

    def _count(self, job: Job, task: Task, sign: int) -> None:
        row = self._session.room.table.rows.get(task.node)
        if row is not None:
            self._spread(job, None).add(row, sign)
            if group := job.subgroup_of(task):
                self._spread(job, group).add(row, sign)

    def used(self) -> Floats:
        """A line for each resource and a column for each domain."""
        room = self._session.room
        if self._used is None:
            self._used = (room.used.copy(), np.array([self.tree.totals(line) for line in room.used]))
        else:
            by_node, by_domain = self._used
            for row in dict.fromkeys(room.touched[self._touches_read :]):
                by_domain[:, self.tree.above[row]] += (room.used[:, row] - by_node[:, row])[:, None]
                by_node[:, row] = room.used[:, row]
        self._touches_read = len(room.touched)
        return self._used[1]


def _was_seated(job: Job, task: Task) -> bool:
    """Other moves only hide running pods from the filters, or show them again."""
    return task.state is State.BINDING and (task.stand_in or task.pod.uid in job.record.pending)


class Network(Protocol):
    """The plugin that has jobs keep to their topology."""

    def survey(self) -> Survey: ...

    def domain_scores(self, requests: Amounts) -> Ints:
        """For each domain, its score if pods that ask for this much went there."""

    def most_compared(self) -> int:
        """Among how many domains that work the least harmful one is sought."""


def network_for(session: "Session", job: Job) -> Network | None:
    """The plugin, if there is one and the job or any of its sub-groups has a topology to enforce."""
    if not job.has_topology:
        return None
    topologies = (job.group.topology, *(policy.topology for policy in job.group.subgroups))
    networks: list[Network] = session.tiers.having("survey", "enabledHyperNodeGradient")
    if networks and any(each and networks[0].survey().tree.enforces(each) for each in topologies):
        return networks[0]
    return None


def keeps_together(session: "Session", job: Job, seats: Iterable[tuple[Task, int]] = ()) -> bool:
    """Whether the job's pods are within their tiers, with these tasks on these nodes too."""
    network = network_for(session, job)
    if network is None:
        return True
    survey = network.survey()
    tree = survey.tree
    rows: dict[SubGroup | None, list[int]] = {None: []}
    for task in job.awaiting.values():
        rows.setdefault(job.subgroup_of(task), [])
    for task, row in seats:
        for scope in {None, job.subgroup_of(task)}:
            rows.setdefault(scope, []).append(row)
    for group, planned in rows.items():
        if topology := group.policy.topology if group else job.group.topology:
            spread = Spread(tree, planned)
            spread.counts += survey.spread(job, group).counts
            if spread.distances().min() > tree.limit(topology):
                return False
    return not tree.fault
