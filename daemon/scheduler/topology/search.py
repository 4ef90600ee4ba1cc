"""Placing a job that has sub-groups or a topology, by dry runs in one domain after another."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import islice
from typing import TypeAlias

from msgspec.structs import replace

from ....events.batch import Topology
from ....events.reasons import Cause, Reason
from ....events.resources import add_up
from ....projections.nodes import Mask
from ....projections.tasks import Task
from ..framework.job import Job
from ..framework.placer import Cost, Placer
from ..framework.session import Session
from ..framework.statement import Statement
from .arrangement import Arrangement, Budget, may_fit_otherwise
from .counting import Need
from .domains import Domains
from .lineup import Lineup, Unit
from .survey import Survey, network_for

Attempt: TypeAlias = Callable[[int | None], bool]
"""Places tasks in a domain, or anywhere. Its steps stand even if it fails."""

_FEWEST_RACK_SETS = 4
_MOST_PODS_IN_RACK_SETS = 256
"""Each set of racks takes a dry run, so a larger job tries fewer sets."""


class DomainSearch:
    """One try at what a job must start next: its minimum, or then one more sub-group or task."""

    def __init__(self, session: Session, job: Job, tasks: Sequence[Task], placer: Placer, budget: Budget) -> None:
        self._session = session
        self._job = job
        self._tasks = tasks
        self._placer = placer
        self._budget = budget
        self._network = network_for(session, job)
        self._pipelined = True
        self._misfits = 0
        """Counts the failures that other nodes might have avoided."""
        self._among: Mask | None = None
        """The nodes of the racks that the present attempt keeps to."""
        self._reached = 0
        """How many tasks the latest attempt that failed had placed one after another."""
        self._scoring = False
        self._scores: dict[str, int] = {}
        """Of the domain that each sub-group took in the latest dry run, by the name of its first pod."""
        self.explaining = False
        """False during dry runs, whose failures say nothing of the job."""
        self.reason: Reason | None = None

    def place(self, *, pipelined: bool) -> bool:
        """Without `pipelined`, only idle room will do. On failure nothing has changed."""
        self._pipelined = pipelined
        if self._network and (fault := Survey.of(self._session).tree.fault):
            self.reason = Reason(Cause.TOPOLOGY, detail=f"jobs with a network topology are paused: {fault}")
            return False
        lineup = Lineup(self._session, self._job, self._tasks, pipelined=pipelined)
        if self.explaining:
            self.reason = lineup.missing_members()
        unit = lineup.minimum()
        if len(unit.tasks) < unit.need:
            return False
        return self._place(unit, self._job.group.topology, None, partial(self._place_minimum, lineup, unit))

    def explain(self) -> None:
        """Fail once more, in the domain that comes closest, for the placer to note what is in the way there."""
        self.explaining = True
        with self._session.begin():
            self.place(pipelined=True)

    def _place(self, unit: Unit, topology: Topology | None, inside: int | None, attempt: Attempt) -> bool:
        """Make the attempt in the best domain where it works."""
        session, network = self._session, self._network
        if network is None or topology is None or not Survey.of(self._session).tree.enforces(topology):
            return self._try(attempt, inside)
        job, placer, among = self._job, self._placer, self._among
        domains = Domains(
            session, job, network, placer, unit, topology, inside=inside, among=among, pipelined=self._pipelined
        )
        explaining, self.explaining = self.explaining, False
        self._scoring |= domains.sums_scores
        placed = self._search(domains, attempt)
        self.explaining = explaining
        if explaining and not placed:
            self._note_closest(unit, domains, attempt)
        return placed

    def _try(self, attempt: Attempt, domain: int | None) -> bool:
        statement = self._session.begin()
        if not (worked := attempt(domain)):
            statement.discard()
        return worked

    def _search(self, domains: Domains, attempt: Attempt) -> bool:
        statement = self._session.begin()
        for ranked in domains.by_tier():
            working: list[tuple[Cost, int]] = []
            for at, (domain, estimate) in enumerate(ranked):
                if working and (len(working) >= domains.most_compared or min(working)[0][: len(estimate)] <= estimate):
                    break
                statement.discard()
                misfits = self._misfits
                if self._in_fewest_racks(domains, attempt, domain):
                    working.append((self._cost(domains, domain, statement), at))
                    continue
                domains.fitting[domain] = self._reached
                statement.discard()
                if self._misfits == misfits and not working:
                    return False
            if working:
                best = min(working)
                if best is working[-1] and not statement.empty:
                    return True
                statement.discard()
                return self._try(partial(self._in_fewest_racks, domains, attempt), ranked[best[1]][0])
        self._misfits += 1
        return False

    def _in_fewest_racks(self, domains: Domains, attempt: Attempt, domain: int | None) -> bool:
        """Make the attempt in as few of the domain's racks as it works in."""
        sets = iter(()) if domain is None else domains.rack_sets(domain)
        if (first := next(sets, None)) is None:
            return attempt(domain)
        steps = self._budget.left
        if self._try_among(first, attempt, domain):
            return True
        # Where the whole domain fails no part of it works. It gets the steps that it would have had alone.
        self._budget.left = steps
        statement = self._session.begin()
        if not attempt(domain):
            return False
        most = max(_FEWEST_RACK_SETS, _MOST_PODS_IN_RACK_SETS // len(self._tasks))
        statement.discard()
        if any(self._try_among(among, attempt, domain) for among in islice(sets, most)):
            return True
        self._budget.left = steps
        return attempt(domain)

    def _try_among(self, among: Mask, attempt: Attempt, domain: int | None) -> bool:
        outer = self._among
        self._among = among if outer is None else among & outer
        worked = self._try(attempt, domain)
        self._among = outer
        return worked

    def _cost(self, domains: Domains, domain: int, statement: Statement) -> Cost:
        """Of the attempt that has just worked."""
        if not domains.sums_scores:
            return self._placer.cost(statement)
        return domains.rank(domain, sum(self._scores.values()))

    def _place_minimum(self, lineup: Lineup, minimum: Unit, domain: int | None) -> bool:
        statement, misfits, placed = self._session.begin(), self._misfits, len(self._job.placements)
        if self._fill(lineup, minimum, domain):
            return True
        reached = self._reached = len(self._job.placements) - placed
        if self.explaining or (self._misfits == misfits and minimum.need == len(minimum.tasks)):
            return False
        statement.discard()
        # A small sub-group may have taken the only room that holds a large one.
        if (other := lineup.largest_first()) and self._try(partial(self._fill, other, minimum), domain):
            return True
        self._reached = reached
        grouped = bool(self._job.subgroups) and not minimum.tasks[0].stand_in
        if not self._job.started and (grouped or may_fit_otherwise(minimum.tasks, self._placer)):
            return self._arrange(minimum, lineup.need(minimum), domain)
        return False

    def _place_group(self, unit: Unit, domain: int | None) -> bool:
        statement, misfits, placed = self._session.begin(), self._misfits, len(self._job.placements)
        score = self._score(unit, domain)
        if not self._place_enough(unit, domain):
            self._reached = len(self._job.placements) - placed
            if self.explaining or self._misfits == misfits or not may_fit_otherwise(unit.tasks, self._placer):
                return False
            statement.discard()
            if not self._arrange(unit, Need(unit.need, starts_job=False), domain):
                return False
        self._scores[unit.tasks[0].pod.name] = score
        return True

    def _arrange(self, unit: Unit, need: Need, domain: int | None) -> bool:
        search = Arrangement(self._session, self._job, unit.tasks, need, self._placer, pipelined=self._pipelined)
        return search.find(self._within(domain), self._budget)

    def _fill(self, lineup: Lineup, minimum: Unit, domain: int | None) -> bool:
        """Place sub-groups and single tasks until the job is ready."""
        session, job = self._session, self._job
        failed: set[Hashable] = set()
        self._scores.clear()
        to_spare = len(minimum.tasks) - minimum.need
        for unit in lineup:
            if failed and unit.kind in failed:
                to_spare -= unit.need
            elif self._place_unit(unit, domain):
                task = unit.tasks[0]
                if task is self._tasks[-1] if task.stand_in else session.tiers.is_ready(job, self._pipelined):
                    return True
            else:
                to_spare -= unit.need
                if not self._placer.pod_specific:
                    failed.add(unit.kind)
            if to_spare < 0:
                break
        return False

    def _place_unit(self, unit: Unit, domain: int | None) -> bool:
        if unit.group is None:
            return self._place_task(unit.tasks[0], domain)
        return self._place(unit, unit.group.policy.topology, domain, partial(self._place_group, unit))

    def _place_enough(self, unit: Unit, domain: int | None) -> bool:
        need = unit.need
        for at, task in enumerate(unit.tasks):
            if not 0 < need <= len(unit.tasks) - at:
                break
            need -= self._place_task(task, domain)
        return need == 0

    def _score(self, unit: Unit, domain: int | None) -> int:
        if self._network is None or domain is None or not self._scoring:
            return 0
        requests = add_up(task.pod.shape.requests for task in unit.tasks)
        return int(self._network.domain_scores(requests)[domain])

    def _within(self, domain: int | None) -> Mask | None:
        if self._network is None or domain is None:
            return None
        nodes = Survey.of(self._session).tree.mask(domain)
        return nodes if self._among is None else nodes & self._among

    def _place_task(self, task: Task, domain: int | None) -> bool:
        statement = self._session.begin()
        if not self._placer.place(task, self._within(domain)):
            self._misfits += not self._placer.is_barred(task)
            return False
        if not self._pipelined and task.pod.name in self._job.awaiting:
            statement.discard()
            self._misfits += 1
            return False
        return True

    def _note_closest(self, unit: Unit, domains: Domains, attempt: Attempt) -> None:
        job, closest = self._job, domains.closest()
        reason = domains.reason(closest)
        if closest is not None:
            # Where there is too little room in all, that says more than which sub-group was left over.
            crowded = domains.too_small[closest] and job.subgroups is not None
            placed = len(job.placements)
            with self._session.begin():
                enough = self._place_enough(unit, closest) if crowded else attempt(closest)
                have = len(job.placements) - placed
            if reason and not enough and not unit.group and not job.has_minimum(pipelined=True):
                reason = replace(reason, have=job.ready + job.pipelined + have, need=job.fewest_members)
            elif reason and unit.group and unit.need > 1:
                size = unit.group.policy.size
                reason = replace(reason, have=size - unit.need + have, need=size)
        if self.reason is None or self.reason.cause is not Cause.TOPOLOGY:
            self.reason = reason or self.reason
