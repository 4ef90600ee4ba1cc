"""How much harm a set of victims does, as a key that is lowest for the best choice."""

import heapq
from collections.abc import Callable
from typing import NamedTuple

from ....projections.tasks import Task
from ..framework.job import Job
from ..framework.placer import Cost
from .rules import Bundle, Rules, VictimOrder, leads


class Harm(NamedTuple):
    """The fields are in order of weight."""

    takes_leader: bool = False
    breaks_gang: bool = False
    top_priority: tuple[int, ...] = ()
    """That of the job, then that of the pod."""
    victims: int = 0
    whose: tuple[int, ...] = ()
    """Lowest for the nearest queue, and then for that of lowest priority."""


def estimate(nodes: list[Harm]) -> Cost:
    """The harm of clearing all these nodes, but for `whose`, given the least for each in rising order."""
    if not nodes:
        return Harm()[:-1]
    worst, counts = nodes[-1], [harm.victims for harm in nodes]
    # One gang may be the victim on several nodes.
    victims = max(len(counts), *counts) if worst.breaks_gang else sum(counts)
    return Harm(False, worst.breaks_gang, worst.top_priority, victims)[:-1]


HOPELESS: Cost = (True,)
"""Sorts after every `estimate`."""


class Assessor:
    def __init__(self, rules: Rules, order: VictimOrder) -> None:
        self._rules = rules
        self._order = order

    def of(self, bundles: list[Bundle]) -> Harm:
        if not bundles:
            return Harm()
        return Harm(
            takes_leader=any(not b.whole and leads(b.tasks[0]) and b.job.members > 1 for b in bundles),
            breaks_gang=any(bundle.breaks for bundle in bundles),
            top_priority=max((bundle.job.priority, task.priority) for bundle in bundles for task in bundle.tasks),
            victims=sum(len(bundle.tasks) for bundle in bundles),
            whose=max(self._whose(bundle.job) for bundle in bundles),
        )

    def at_least(self, task: Task, row: int, candidates: list[Task]) -> Harm | None:
        """No more than the harm of clearing a node for the task, or None if all its candidates would not do."""
        session, shape = self._rules.session, task.pod.shape
        victims = [victim for victim in candidates if victim.pod.uid not in session.evicted]
        if not victims:
            return None
        jobs = [session.job(victim.job) for victim in victims]
        breaks = not any(job.can_spare(victim) for job, victim in zip(jobs, victims, strict=True))
        by_gang = breaks and self._rules.keeps_gangs_whole
        bundles = 1
        for resource, (line, amount) in zip(shape.footprint, session.capacity.needs(shape), strict=True):
            if (lack := amount - int(session.capacity.future[line, row])) > 0:
                sizes: dict[str, int] = {}
                for victim in victims:
                    key = victim.job if by_gang else victim.pod.uid
                    sizes[key] = sizes.get(key, 0) + victim.pod.shape.footprint.get(resource, 0)
                if sum(sizes.values()) < lack:
                    return None
                bundles = max(bundles, -(-lack // max(sizes.values())))
        fewest = bundles * (min(job.members for job in jobs) if by_gang else 1)
        priority = min((job.priority, victim.priority) for job, victim in zip(jobs, victims, strict=True))
        return Harm(False, breaks, priority, fewest, min(map(self._whose, jobs)))

    def _whose(self, job: Job) -> tuple[int, int]:
        return (-self._order.nearness(job.queue), job.queue.spec.priority)


_MOST_COMPARED = 64
"""The bound can be loose, so the search settles for the best of this many nodes that work."""


class Clearing(NamedTuple):
    """The victims that make room for a task on one node."""

    harm: Harm
    row: int
    bundles: list[Bundle]


class Frontier:
    def __init__(self) -> None:
        self._bounds: list[tuple[Harm, int]] = []

    def offer(self, at_least: Harm, row: int) -> None:
        heapq.heappush(self._bounds, (at_least, row))

    def take_cheapest(self, clear: Callable[[int], Clearing | None]) -> Clearing | None:
        """The runners-up stay on offer, with their real harm as the bound."""
        tried: set[int] = set()
        found: list[Clearing] = []
        while self._bounds and len(found) < _MOST_COMPARED:
            if found and (found[0].harm, found[0].row) < self._bounds[0]:
                break
            _, row = heapq.heappop(self._bounds)
            if row not in tried and (clearing := clear(row)):
                heapq.heappush(found, clearing)
            tried.add(row)
        for runner_up in found[1:]:
            self.offer(runner_up.harm, runner_up.row)
        return found[0] if found else None
