"""Placing a job that has sub-groups or a topology, by dry runs in one domain after another."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import TypeAlias

from msgspec.structs import replace

from ....events.batch import Topology
from ....events.reasons import Cause, Reason
from ....events.resources import add_up
from ....projections.tasks import Task
from ..framework.job import Job
from ..framework.placer import Cost, Placer
from ..framework.session import Session
from ..framework.statement import Statement
from .domains import Domains
from .lineup import Lineup, Unit
from .survey import Survey, network_for

Attempt: TypeAlias = Callable[[int | None], bool]
"""Places tasks in a domain, or anywhere. Its steps stand even if it fails."""


class DomainSearch:
    """One try at what a job must start next: its minimum, or then one more sub-group or task."""

    def __init__(self, session: Session, job: Job, tasks: Sequence[Task], placer: Placer) -> None:
        self._session = session
        self._job = job
        self._tasks = tasks
        self._placer = placer
        self._network = network_for(session, job)
        self._pipelined = True
        self._misfits = 0
        """Counts the failures that other nodes might have avoided."""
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
        place = partial(self._place, unit, self._job.group.topology, None, partial(self._fill, lineup, unit))
        # A small sub-group may have taken the only room that holds a large one.
        return place() or (not self.explaining and lineup.put_largest_first() and place())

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
        domains = Domains(
            session, self._job, network, self._placer, unit, topology, inside=inside, pipelined=self._pipelined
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
        session, placed = self._session, self._job.placements
        statement, before = session.begin(), len(placed)
        for ranked in domains.by_tier():
            working: list[tuple[Cost, int]] = []
            for at, (domain, estimate) in enumerate(ranked):
                if working and (len(working) >= domains.most_compared or min(working)[0][: len(estimate)] <= estimate):
                    break
                statement.discard()
                misfits = self._misfits
                if attempt(domain):
                    working.append((self._cost(domains, domain, statement), at))
                    continue
                domains.fitting[domain] = len(placed) - before
                statement.discard()
                if self._misfits == misfits and not working:
                    return False
            if working:
                best = min(working)
                if best is working[-1] and not statement.empty:
                    return True
                statement.discard()
                return self._try(attempt, ranked[best[1]][0])
        self._misfits += 1
        return False

    def _cost(self, domains: Domains, domain: int, statement: Statement) -> Cost:
        """Of the attempt that has just worked."""
        if not domains.sums_scores:
            return self._placer.cost(statement)
        return domains.rank(domain, sum(self._scores.values()))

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
        return self._place(unit, unit.group.policy.topology, domain, partial(self._place_enough, unit))

    def _place_enough(self, unit: Unit, domain: int | None) -> bool:
        need, score = unit.need, self._score(unit, domain)
        for at, task in enumerate(unit.tasks):
            if not 0 < need <= len(unit.tasks) - at:
                break
            need -= self._place_task(task, domain)
        if need == 0:
            self._scores[unit.tasks[0].pod.name] = score
        return need == 0

    def _score(self, unit: Unit, domain: int | None) -> int:
        if self._network is None or domain is None or not self._scoring:
            return 0
        requests = add_up(task.pod.shape.requests for task in unit.tasks)
        return int(self._network.domain_scores(requests)[domain])

    def _place_task(self, task: Task, domain: int | None) -> bool:
        session, network = self._session, self._network
        within = None if network is None or domain is None else Survey.of(self._session).tree.mask(domain)
        statement = session.begin()
        if not self._placer.place(task, within):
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
