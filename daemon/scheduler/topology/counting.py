"""Counts that rule out the rest of a gang without trying it. Each is a test that every arrangement passes."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, reduce
from typing import NamedTuple, TypeAlias

import numpy as np

from ....projections.nodes import Ints, Mask
from ....projections.tasks import Task
from ..fit import spread
from ..fit.labels import Domains, domains
from ..fit.neighbours import Neighbours, Provisional
from ..framework.capacity import pods_that_fit
from ..framework.job import Job
from ..framework.nodes import NodeChoice
from ..framework.placer import Placer
from ..framework.session import Session
from ..framework.subgroups import SubGroup
from .members import Kind, Members, Rule

_MOST_SLOT_SIZES = 24
_MOST_SLOTS = 2**30


class Need(NamedTuple):
    """What must be placed for a job to start, or less."""

    total: int
    roles: Mapping[str, int] = {}
    groups: Mapping[SubGroup, int] = {}
    """What each sub-group lacks to be whole. It gets all of that or nothing."""
    wanting: Mapping[int, int] = {}
    """How many of those must become whole, by the index of their policy."""
    starts_job: bool = True
    """False for one sub-group alone, after which the job need not be ready."""


def need_of(session: Session, job: Job, tasks: Sequence[Task]) -> Need:
    """Without its sub-groups. Members that request nothing, and are left to backfill, are taken to be coming."""
    if not session.tiers.readiness:
        return Need(1)
    coming: Counter[str] = Counter()
    if job.record.best_effort:
        offered = {task.pod.uid for task in tasks} if "backfill" in session.policy.actions else set()
        coming.update(task.pod.role for task in job.unplaced() if task.best_effort and task.pod.uid not in offered)
    total = max(job.min_member - job.ready - job.pipelined - coming.total(), 1)
    return Need(total, {role: job.lacking(role) - coming[role] for role in job.min_roles})


def free_for(session: Session, placer: Placer, task: Task, *, pipelined: bool) -> Ints:
    """The most that the placer could find for a task on each node."""
    if (more := placer.most_free(task)) is not None:
        return more
    free = session.holds.free_for(task)
    return free if pipelined else np.minimum(session.capacity.idle, free)


class Vacancy(NamedTuple):
    most: Ints
    """For each node, no fewer than the pods of the kind that it can still take."""
    later: Mask
    """The nodes that refuse the kind until other members are placed."""
    free: Ints


Vacancies: TypeAlias = dict[Kind, Vacancy]
_Counts: TypeAlias = dict[Kind, int]


class Counting:
    """It reads the session and the kinds as they stand at each call."""

    def __init__(self, session: Session, members: Members, need: Need, placer: Placer, *, pipelined: bool) -> None:
        self._session = session
        self._members = members
        self._need = need
        self._placer = placer
        self._pipelined = pipelined
        self._table = session.capacity.table
        self.clearing = placer.most_free(members.kinds[0].tasks[0]) is not None
        self._by_role: dict[str, list[Kind]] = {}
        self._by_group: dict[SubGroup, list[Kind]] = {}
        for kind in members.kinds:
            self._by_role.setdefault(kind.pod.role, []).append(kind)
            if kind.group and kind.group in need.groups:
                self._by_group.setdefault(kind.group, []).append(kind)
        self.needed = self._musts({kind: kind.left for kind in members.kinds}) or {}
        """How many pods of each kind the gang cannot do without, on any nodes."""
        self._together = members.together([kind for kind, count in self.needed.items() if count])

    def vacancy(self, kind: Kind, among: Mask) -> Vacancy:
        """For one kind, whatever the others need."""
        session, task = self._session, kind.next
        free = free_for(session, self._placer, task, pipelined=self._pipelined)
        later = np.zeros_like(among)
        for refusal in NodeChoice.of(session).filters(task):
            if self.clearing and refusal.eviction_helps:
                continue
            if isinstance(refusal, Provisional):
                later |= refusal.nodes
            else:
                among = among & ~refusal.nodes
        if kind.group and (rule := self._members.confined.get(kind.group)):
            among = among & _still_open(rule)[rule.domains.of_row]
        most = np.minimum(pods_that_fit(session.capacity.needs(task.pod.shape), free), kind.left) * among
        return Vacancy(most, later, free)

    def narrow(self, vacancies: Vacancies) -> bool:
        """Take out of the rooms the nodes that the kinds' rules put out of reach. False if the gang cannot fit."""
        self._follow_leaders(vacancies)
        for rule in self._members.apart:
            taken = np.bincount(rule.domains.of_row[rule.rows], minlength=len(rule.domains.values))
            for kind in _among(rule.kinds, vacancies):
                most, labelled = vacancies[kind].most, rule.domains.labelled
                most[labelled] = np.minimum(most, taken[rule.domains.of_row] == 0)[labelled]
        lacking = self._need.total - sum(len(kind.rows) for kind in self._members.kinds)
        must = self._musts(possible := self._possible(vacancies))
        if must is not None and self._together:
            for rule in self._together:
                self._keep_together(rule, vacancies, must, _needed_under(rule, must, possible, lacking))
            must = self._musts(possible := self._possible(vacancies))
        if must is None:
            return False
        if any(_most_apart(r, vacancies) < _needed_under(r, must, possible, lacking) for r in self._members.apart):
            return False
        more = lacking - sum(must.values())
        return bool(self._packs(vacancies, must, max(more, 0), None).all())

    def _follow_leaders(self, vacancies: Vacancies) -> None:
        """A follower needs a domain that has a pod that it wants, or that could get one."""
        for kind, following in self._members.following.items():
            if kind not in vacancies:
                continue
            counts = Neighbours.of(self._session).counts(following.wanted)
            divisions = [domains(self._table, key) for key in following.keys]
            first = self.clearing or not any(division.totals(counts).any() for division in divisions)
            if first and kind in following.selected:
                continue
            leaders = following.selected if first else following.leaders
            counts = sum((vacancies[leader].most for leader in _among(leaders, vacancies)), counts)
            for division in divisions:
                vacancies[kind].most[division.around(counts) == 0] = 0

    def _possible(self, vacancies: Vacancies) -> _Counts:
        possible = {kind: min(kind.left, int(vacancy.most.sum())) for kind, vacancy in vacancies.items()}
        for rule in self._members.apart:
            for kind in _among(rule.kinds, vacancies):
                possible[kind] = min(possible[kind], _most_apart(rule._replace(kinds=[kind]), vacancies))
        for kind, constraint, counted in () if self.clearing else self._members.spreading:
            if kind in vacancies:
                coming = sum(
                    (vacancies[each].most for each in _among(counted, vacancies)), np.zeros_like(vacancies[kind].most)
                )
                neighbours = Neighbours.of(self._session)
                most = spread.most_within(self._table, neighbours, kind.pod, constraint, vacancies[kind].most, coming)
                possible[kind] = min(possible[kind], most)
        return possible

    def _musts(self, possible: _Counts) -> _Counts | None:
        """How many more of each kind are needed, if no more than these are possible. None if that is too few."""
        need = self._need

        def spare(kinds: Iterable[Kind], count: int) -> int:
            return sum(possible.get(kind, 0) + len(kind.rows) for kind in kinds) - count

        viable = {group: kinds for group, kinds in self._by_group.items() if spare(kinds, need.groups[group]) >= 0}
        whole = Counter(group.policy_index for group in viable)
        if any(whole[policy] < count for policy, count in need.wanting.items()):
            return None
        demands = [(self._members.kinds, need.total)]
        demands += ((self._by_role.get(role, []), count) for role, count in need.roles.items())
        for group, kinds in self._by_group.items():
            if any(kind.rows for kind in kinds):
                demands.append((kinds, need.groups[group]))
            elif group not in viable:
                possible.update(dict.fromkeys(_among(kinds, possible), 0))
            elif whole[group.policy_index] == need.wanting.get(group.policy_index):
                demands.append((kinds, need.groups[group]))
        must = dict.fromkeys(possible, 0)
        for kinds, count in demands:
            if (slack := spare(kinds, count)) < 0:
                return None
            for kind in _among(kinds, possible):
                must[kind] = max(must[kind], possible[kind] - slack)
        return must

    def _keep_together(self, rule: Rule, vacancies: Vacancies, must: _Counts, needed: int) -> None:
        own = {kind: vacancies[kind] for kind in _among(rule.kinds, vacancies)}
        if not own:
            return
        holds = _still_open(rule) & self._packs(own, must, needed - sum(must[kind] for kind in own), rule.domains)
        for kind, vacancy in own.items():
            holds &= rule.domains.totals(vacancy.most) >= must[kind]
        for vacancy in own.values():
            vacancy.most[~holds[rule.domains.of_row]] = 0

    def _packs(self, vacancies: Vacancies, must: _Counts, more: int, division: Domains | None) -> Mask:
        """For each domain, or for all nodes as one, whether it has the slots for these pods and `more` of any kind.

        A slot is so much of one resource. A node has only whole slots, and a pod takes as many as its request holds.
        """
        if len(vacancies) < 2:
            return np.ones(1, np.bool_)
        lines, sizes, weights = self._slots
        taken = np.array([weights[kind] for kind in vacancies]).T
        wanted = taken @ np.array([must[kind] for kind in vacancies])
        if more:
            wanted += more * taken[:, [kind.left > must[kind] for kind in vacancies]].min(axis=1, initial=_MOST_SLOTS)
        free = reduce(np.maximum, {id(vacancy.free): vacancy.free for vacancy in vacancies.values()}.values())
        usable = taken @ np.array([vacancy.most for vacancy in vacancies.values()])
        slots = np.minimum(np.maximum(free[lines], 0) // sizes[:, None], np.minimum(usable, wanted[:, None]))
        totals = slots.sum(axis=1, keepdims=True) if division is None else np.array(list(map(division.totals, slots)))
        holds: Mask = (totals >= wanted[:, None]).all(axis=0)
        return holds

    @cached_property
    def _slots(self) -> tuple[Ints, Ints, dict[Kind, list[int]]]:
        """The line and the size of each sort of slot, and how many of each a pod of each kind takes."""
        sorts = dict.fromkeys(self.measures.items())
        sorts.update(dict.fromkeys(each for needs in self._needs.values() for each in needs.items()))
        chosen = list(sorts)[:_MOST_SLOT_SIZES]
        weights = {
            kind: [min(needs.get(line, 0) // size, _MOST_SLOTS) for line, size in chosen]
            for kind, needs in self._needs.items()
        }
        return np.array([line for line, _ in chosen]), np.array([size for _, size in chosen]), weights

    @cached_property
    def _needs(self) -> dict[Kind, dict[int, int]]:
        return {kind: dict(self._session.capacity.needs(kind.pod.shape)) for kind in self._members.kinds}

    @cached_property
    def measures(self) -> dict[int, int]:
        """For each line of the node table that the gang asks for, the largest amount that divides all its requests."""
        found: dict[int, int] = {}
        for needs in self._needs.values():
            for line, amount in needs.items():
                found[line] = math.gcd(found.get(line, 0), amount)
        return found

    def usable(self, vacancies: Vacancies) -> Iterable[Ints]:
        """Of each resource, how much on each node the gang could use. Nodes that agree in these are as roomy."""
        for line, measure in self.measures.items():
            wants = (
                min(self._needs[kind].get(line, 0) // measure, _MOST_SLOTS) * r.most for kind, r in vacancies.items()
            )
            most = reduce(np.add, wants)
            for free in {id(vacancy.free): vacancy.free for vacancy in vacancies.values()}.values():
                yield np.clip(free[line] // measure, 0, most)


def _among(kinds: Iterable[Kind], known: Mapping[Kind, object]) -> list[Kind]:
    return [kind for kind in kinds if kind in known]


def _needed_under(rule: Rule, must: _Counts, possible: _Counts, lacking: int) -> int:
    """How many more pods of the rule's kinds the gang needs, however many of its other pods are placed."""
    others = sum(possible.values()) - sum(possible.get(kind, 0) for kind in rule.kinds)
    return max(sum(must.get(kind, 0) for kind in rule.kinds), lacking - others)


def _still_open(rule: Rule) -> Mask:
    """For each domain, whether it holds every placed pod of kinds that keep together."""
    rows = rule.rows
    holds: Mask = np.bincount(rule.domains.of_row[rows], minlength=len(rule.domains.values)) == len(rows)
    holds[0] = False
    return holds


def _most_apart(rule: Rule, vacancies: Vacancies) -> int:
    """How many more pods of kinds that keep apart can be placed. Nodes without the label take any number."""
    own = [vacancies[kind].most for kind in _among(rule.kinds, vacancies)]
    if not own:
        return 0
    most = reduce(np.add, own)
    return int(np.count_nonzero(rule.domains.totals(most)) + most[~rule.domains.labelled].sum())
