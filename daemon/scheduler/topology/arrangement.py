"""The search for a gang's nodes, once placing its pods one after another has failed.

It is a depth-first search over the placer's own choices. A count cuts off each branch that cannot be finished, and a
node that led nowhere takes with it every node that the gang cannot tell from it.
"""

from collections.abc import Hashable, Sequence
from enum import Enum, auto
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from ....events.resources import CPU, MEMORY
from ....projections.nodes import Mask
from ....projections.tasks import Task
from ..fit.labels import everywhere
from ..framework.job import Job
from ..framework.nodes import NodeChoice
from ..framework.placer import Placer
from ..framework.session import Session, View
from ..framework.statement import Statement
from .counting import Counting, Need, Vacancies, Vacancy
from .members import Kind, Members

GAVE_UP = "the search for another arrangement of its pods stopped at its limit, so one may exist"

STEPS_A_POD = 16
"""Every search may take so many steps for each pod. A step is placing a pod, or counting the room for one kind."""
SHARED_STEPS = 8000
"""In each session, the searches of one queue share so many more."""
_RETRY_STEPS = 500
"""Of those, the most for a job whose last search stopped at the limit, which would else cost that in every session."""
_CLEARING_STEPS = 8
"""What it counts to place a pod where others must leave."""
_FEW_KINDS = 8
"""With more kinds, the room is counted only after a dead end, and not after each pod."""


class _SharedSteps(View):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.spent: dict[str, int] = {}


class Budget:
    """The steps that are left for placing one job."""

    def __init__(self, session: Session, job: Job, pods: int) -> None:
        self._spent = _SharedSteps.of(session).spent
        self._queue = job.queue.name
        reason = job.record.state.reason
        most = _RETRY_STEPS if reason and GAVE_UP in reason.detail else SHARED_STEPS
        self._shared = min(most, SHARED_STEPS - self._spent.get(self._queue, 0))
        self.left = STEPS_A_POD * pods + self._shared
        self.gave_up = False

    def spend(self, steps: int) -> None:
        self.left -= steps
        if (shared := self._shared - max(self.left, 0)) > 0:
            self._shared -= shared
            self._spent[self._queue] = self._spent.get(self._queue, 0) + shared


class _Pass(Enum):
    BY_SCORE = auto()
    """Each pod tries the nodes in the placer's order."""
    TIGHTEST = auto()
    """Each pod tries the fullest node first, which finds tight packings sooner."""
    EVERY_ORDER = auto()
    """A node that led nowhere is tried again after each other pod."""


class _Level(NamedTuple):
    """What is known of the ways to place one more pod."""

    closed: dict[Kind, Mask]
    """The nodes where each kind leads nowhere. It is shared between levels, and never written to."""
    limited: bool = False
    """Whether a kind was closed by its queue's limit, which other nodes would not change."""
    tried: tuple[int, ...] = ()
    """The nodes that have led nowhere at this level."""


class _Choice(NamedTuple):
    level: _Level
    kind: Kind
    statement: Statement
    misfits: int


class Arrangement:
    """One search for nodes, among some, that give a job what it needs."""

    def __init__(
        self, session: Session, job: Job, tasks: Sequence[Task], need: Need, placer: Placer, *, pipelined: bool
    ) -> None:
        self._session = session
        self._job = job
        self._need = need
        self._placer = placer
        self._pipelined = pipelined
        self._members = Members(session, job, tasks)
        self._counting = Counting(session, self._members, need, placer, pipelined=pipelined)
        self._placing_steps = _CLEARING_STEPS if self._counting.clearing else 1
        self._within = everywhere(session.capacity.table)
        self._order: list[Kind] = []
        self._manner = _Pass.BY_SCORE
        self._misfits = 0
        """Counts the dead ends that other nodes might have avoided."""

    def find(self, within: Mask | None, budget: Budget) -> bool:
        """Place the tasks, or leave everything as it was."""
        self._within = everywhere(self._session.capacity.table) if within is None else within
        for kind in self._members.kinds:
            kind.rows.clear()
        vacancies = self._vacancies(_Level({}), budget)
        if not self._counting.narrow(vacancies):
            return False
        self._order = sorted(vacancies, key=lambda kind: self._difficulty(kind, vacancies[kind]))
        if any(self._falls_short_alone(kind, budget) for kind in self._order[:_FEW_KINDS]):
            return False
        found = self._search(_Pass.BY_SCORE, budget, keep=budget.left // 2)
        if found is None:
            found = self._search(_Pass.TIGHTEST, budget, keep=0)
        if found is False and self._members.order_matters:
            found = self._search(_Pass.EVERY_ORDER, budget, keep=0)
        if found is False and (order := _largest_slices_first(self._order)) != self._order:
            self._order = order
            found = self._search(_Pass.BY_SCORE, budget, keep=0)
        budget.gave_up |= found is None
        return bool(found)

    def _difficulty(self, kind: Kind, vacancy: Vacancy) -> tuple[object, ...]:
        """Needed kinds first; then a sub-group at a time, the largest first; then those with the least room."""
        group, requests = kind.group, kind.pod.shape.requests
        return (
            not self._counting.needed.get(kind),
            (-self._need.groups.get(group, 0), group.order) if group and group in self._members.confined else (0,),
            int(np.count_nonzero(vacancy.most)),
            (-_devices(kind), -requests.get(CPU, 0), -requests.get(MEMORY, 0)),
        )

    def _falls_short_alone(self, kind: Kind, budget: Budget) -> bool:
        """Whether the gang cannot get enough of one kind, even if that has the nodes to itself.

        A count knows nothing of particular cards and devices, nor of which pods may be made to leave.
        """
        with self._session.begin():
            for task in kind.tasks[: self._worth_trying_alone(kind)]:
                budget.spend(self._placing_steps)
                if not self._placer.place(task, self._within):
                    # What counts under a queue's limit differs from node to node, so other nodes may do.
                    limits = (each.is_limit for each in NodeChoice.of(self._session).filters(task))
                    return not (self._placer.is_barred(task) or any(limits))
        return False

    def _worth_trying_alone(self, kind: Kind) -> int:
        """How many of the kind's pods must fit on their own, where the count may have overrated it."""
        needed, shape, members = self._counting.needed.get(kind, 0), kind.pod.shape, self._members
        if not (needed and members.stands_alone(kind)):
            return 0
        if not self._counting.clearing:
            return needed if needed > 1 and (shape.cards or shape.devices) and members.fills_nodes_singly(kind) else 0
        # A pod that lacks only resources may get them from its mates' victims. The search itself tries the first kind.
        if kind is self._order[0]:
            return 0
        refusals = NodeChoice.of(self._session).filters(kind.next)
        return int(not reduce(np.logical_and, (~each.nodes for each in refusals), self._within).any())

    def _search(self, manner: _Pass, budget: Budget, keep: int) -> bool | None:
        """None if the steps ran out, but for those to `keep`."""
        self._manner = manner
        path: list[_Choice] = []
        level, seen = _Level({}), set[Hashable]()
        while budget.left > keep:
            if option := self._option(level, budget):
                kind, vacancy = option
                among = self._preferred(vacancy, level)
                statement = self._session.begin()
                budget.spend(self._placing_steps)
                if not self._place(kind, among, statement):
                    barred = self._placer.is_barred(kind.next)
                    level = _closing(level, kind, self._within if barred else among, limited=barred)
                    continue
                path.append(_Choice(level, kind, statement, self._misfits))
                if len(path) >= self._need.total and self._is_done():
                    return True
                level = _Level({} if manner is _Pass.EVERY_ORDER else level.closed, level.limited)
                if manner is not _Pass.EVERY_ORDER or self._is_new(seen):
                    continue
            self._misfits += not level.limited
            if not path:
                return False
            level = self._take_back(path.pop(), budget)
        for choice in reversed(path):
            choice.statement.discard()
            choice.kind.rows.pop()
        return None

    def _vacancies(self, level: _Level, budget: Budget) -> Vacancies:
        return {kind: self._vacancy(kind, level, budget) for kind in self._members.kinds if kind.left}

    def _vacancy(self, kind: Kind, level: _Level, budget: Budget) -> Vacancy:
        budget.spend(1)
        # A node that is closed only until the next pod is placed still counts as room.
        closed = None if self._manner is _Pass.EVERY_ORDER else level.closed.get(kind)
        return self._counting.vacancy(kind, self._within if closed is None else self._within & ~closed)

    def _option(self, level: _Level, budget: Budget) -> tuple[Kind, Vacancy] | None:
        """The next kind that has a node to try, unless a count shows that none can lead anywhere."""
        vacancies: Vacancies = {}
        if len(self._order) <= _FEW_KINDS or level.tried:
            vacancies = self._vacancies(level, budget)
            if not self._counting.narrow(vacancies):
                return None
        for kind in self._order:
            if kind.left:
                vacancy = vacancies.get(kind) or self._vacancy(kind, level, budget)
                vacancy.most[vacancy.later | level.closed.get(kind, False)] = 0
                if vacancy.most.any():
                    return kind, vacancy
        return None

    def _preferred(self, vacancy: Vacancy, level: _Level) -> Mask:
        """The nodes for the placer to choose from. A zone or a rack that has been tried waits for the others."""
        among: Mask = vacancy.most > 0
        for division in self._members.divisions if level.tried else ():
            if (fresh := among & ~np.isin(division.of_row, division.of_row[list(level.tried)])).any():
                among = fresh
        if self._manner is _Pass.TIGHTEST:
            for line in sorted(self._counting.measures, key=self._scarcity.__getitem__):
                among &= vacancy.free[line] == vacancy.free[line, among].min()
        return among

    @cached_property
    def _scarcity(self) -> dict[int, int]:
        """For each line, what the nodes have in thousandths of what the gang asks for."""
        capacity, wanted = self._session.capacity, dict[int, int]()
        for kind in self._order:
            for line, amount in capacity.needs(kind.pod.shape):
                wanted[line] = wanted.get(line, 0) + amount * len(kind.tasks)
        return {line: 1000 * sum(capacity.table.allocatable[line].tolist()) // n for line, n in wanted.items()}

    def _place(self, kind: Kind, among: Mask, statement: Statement) -> bool:
        job, task = self._job, kind.next
        if self._placer.place(task, among) and (self._pipelined or task.pod.name not in job.awaiting):
            kind.rows.append(self._session.capacity.table.rows[job.placements[task.pod.name].node])
            return True
        statement.discard()
        return False

    def _is_done(self) -> bool:
        lacking = dict(self._need.groups)
        for kind in self._order:
            if kind.group and kind.group in lacking:
                lacking[kind.group] -= len(kind.rows)
        if any(0 < count < self._need.groups[group] for group, count in lacking.items()):
            return False
        return not self._need.starts_job or self._session.tiers.is_ready(self._job, self._pipelined)

    def _is_new(self, seen: set[Hashable]) -> bool:
        state = tuple(tuple(sorted(kind.rows)) for kind in self._order)
        new = state not in seen
        seen.add(state)
        return new

    def _take_back(self, choice: _Choice, budget: Budget) -> _Level:
        """Undo a choice that led nowhere, and close to its kind all the nodes that would fare no better."""
        level, kind = choice.level, choice.kind
        choice.statement.discard()
        row = kind.rows.pop()
        level = level._replace(tried=(*level.tried, row))
        if self._misfits == choice.misfits:
            return _closing(level, kind, self._within, limited=True)
        if not self._members.has_twins:
            return _closing(level, kind, np.arange(len(self._within)) == row)
        return _closing(level, kind, self._twins(row, self._vacancies(level, budget)))

    def _twins(self, row: int, vacancies: Vacancies) -> Mask:
        """The nodes that could change places with this one in any arrangement."""
        features = [*self._counting.usable(vacancies), *self._members.counts(), *self._members.models()]
        features += (2 * vacancy.most + vacancy.later for vacancy in vacancies.values())
        for division in self._members.divisions:
            alone = (np.bincount(division.of_row) == 1)[division.of_row] & division.labelled
            features.append(np.where(alone, -1, division.of_row))
        matrix = np.array(features)
        twins: Mask = (matrix == matrix[:, [row]]).all(axis=0)
        return twins


def may_fit_otherwise(tasks: Sequence[Task], placer: Placer) -> bool:
    """After a failure. Like pods that only a lack of room has stopped would fare the same on any other nodes."""
    first = tasks[0]
    if len(tasks) < 2 or first.stand_in:
        return False
    return placer.pod_specific or bool(first.pod.shape.devices) or any(t.signature != first.signature for t in tasks)


def _devices(kind: Kind) -> int:
    return sum(amount for name, amount in kind.pod.shape.requests.items() if "/" in name)


def _largest_slices_first(order: list[Kind]) -> list[Kind]:
    """The search does not choose cards, so a small pod may take the only card that holds a large one."""
    sharing = iter(sorted((kind for kind in order if kind.pod.shape.cards), key=_devices, reverse=True))
    return [next(sharing) if kind.pod.shape.cards else kind for kind in order]


def _closing(level: _Level, kind: Kind, nodes: Mask, *, limited: bool = False) -> _Level:
    closed = level.closed | {kind: level.closed.get(kind, False) | nodes}
    return _Level(closed, level.limited or limited, level.tried)
