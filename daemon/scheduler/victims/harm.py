"""How much harm a set of victims does, and the search for the node that is least harmful to clear."""

import heapq
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ....projections.evictable import RunningPods, leads
from ....projections.nodes import LARGEST, Ints, Mask
from ..framework.placer import Cost
from ..framework.queues import QueueState
from .pool import Pool
from .rules import Bundle

_MOST_COMPARED = 8
"""An estimate can be too low, so the search settles for the best of this many nodes that work."""
_LOWEST = -(2**62)


class Harm(NamedTuple):
    """A sort key that is lowest for the best choice. The fields are in order of weight."""

    takes_leader: bool = False
    unborrowed: bool = False
    """A victim's queue holds no more than it deserves of what is lacking."""
    breaks_gang: bool = False
    top_priority: int = _LOWEST
    """That of the job, then that of the pod."""
    whose: int = _LOWEST
    work: int = 0
    """Size times time run."""
    victims: int = 0


HOPELESS: Cost = (True, True, True, -_LOWEST)


def harm_of(pool: Pool, bundles: Sequence[Bundle], lacking: Collection[str] = ()) -> Harm:
    """Of victims that are not evicted yet, and that make up for these resources."""
    if not bundles:
        return Harm()
    table, now = pool.session.cache.evictable, pool.session.now
    return Harm(
        takes_leader=any(not b.whole and leads(b.tasks[0]) and b.job.members > 1 for b in bundles),
        unborrowed=bool(lacking) and any(_has_not_borrowed(pool, bundle.job.queue, lacking) for bundle in bundles),
        breaks_gang=any(bundle.breaks for bundle in bundles),
        top_priority=max((bundle.job.priority << 32) + bundle.tasks[0].priority for bundle in bundles),
        whose=max(pool.whose(bundle.job.queue) for bundle in bundles),
        work=sum(table.work_of(task, now) for bundle in bundles for task in bundle.tasks),
        victims=sum(len(bundle.tasks) for bundle in bundles),
    )


def _has_not_borrowed(pool: Pool, queue: QueueState, resources: Collection[str]) -> bool:
    deserved = (plugin.deserved(queue) for plugin in pool.session.tiers.entitlements)
    within = (all(queue.allocated.get(name, 0) <= amounts.get(name, -1) for name in resources) for amounts in deserved)
    return queue is not pool.job.queue and any(within)


def estimates(pool: Pool, free: Ints, among: Mask) -> list[tuple[Harm, int]]:
    """For each of these nodes that its candidates could clear for the pool's task, the likely harm and its row.

    It takes each node's candidates in order until nothing is lacking, for all nodes at once.
    """
    table = pool.session.capacity.table
    lacks = np.maximum(np.array(table.column(pool.task.pod.shape.footprint))[:, None] - free, 0)
    lacks[[line for line, name in enumerate(table.resources) if name not in pool.task.pod.shape.footprint]] = 0
    short = lacks.any(axis=0)
    found = [(Harm(), row) for row in np.flatnonzero(among & ~short).tolist()]
    pods = pool.present(np.append(among & short, False)[pool.pods.row])
    pods = pods.only(((pods.needs > 0) & (lacks[:, pods.row] > 0)).any(axis=0))
    if not len(pods.slot):
        return found
    weights = pool.weigh(pods, lacks[:, pods.row])
    wanted = np.flatnonzero(lacks[:, among].any(axis=1))
    last = weights.unborrowed * 4 + (weights.breaks & pool.keeps_gangs_whole) * 2 + weights.leader
    ties = (weights.victims, weights.work, *pods.needs[wanted])
    order = np.lexsort((*ties, weights.price, weights.priority, weights.whose, pods.row * 8 + last))
    if not len(order := _while_borrowing(pool, pods, order)):
        return found
    rows, needs = pods.row[order], pods.needs[wanted][:, order]
    starts, before = sums_before(rows, needs)
    lack = lacks[wanted][:, rows]
    taken = ((before < lack) & (needs > 0)).any(axis=0)
    cleared = np.logical_or.reduceat((before + needs >= lack).all(axis=0), starts)
    worst = (weights.leader, weights.unborrowed, weights.breaks, weights.priority, weights.whose)
    fields = [np.maximum.reduceat(np.where(taken, each[order], _LOWEST), starts) for each in worst]
    fields += (np.add.reduceat(taken * each[order], starts) for each in (weights.work, weights.victims))
    return found + [(Harm(*each[:-1]), each[-1]) for each in np.vstack([*fields, rows[starts]])[:, cleared].T.tolist()]


def _while_borrowing(pool: Pool, pods: RunningPods, order: Ints) -> Ints:
    """Those of these pods whose queues would still be borrowing once the earlier pods on the same node had gone."""
    loans = pool.loans(pods)
    listed = (loans < LARGEST) & (pods.needs > 0)
    if not listed.any():
        return order
    groups = (pods.row << 24) + pods.queue
    by_queue = order[np.argsort(groups[order], kind="stable")]
    before = np.empty_like(loans)
    before[:, by_queue] = sums_before(groups[by_queue], pods.needs[:, by_queue])[1]
    before -= pods.needs * (pods.mates - 1) * (pods.surplus == 0)
    left = np.maximum(before, 0) < loans
    lends = (
        np.logical_and.reduce(left | ~listed)
        if pool.borrows
        else np.logical_or.reduce(left & listed | ~listed.any(axis=0))
    )
    kept: Ints = order[lends[order]]
    return kept


def sums_before(groups: Ints, amounts: Ints) -> tuple[Ints, Ints]:
    """Where each run of equal groups starts, and for each column the sum of the earlier ones of its run."""
    first = np.append(True, groups[1:] != groups[:-1])
    starts, before = np.flatnonzero(first), amounts.cumsum(axis=1) - amounts
    return starts, before - before[:, starts[first.cumsum() - 1]]


def harm_of_all(nodes: Sequence[Harm]) -> Cost:
    """The likely harm of clearing all these nodes, given that of each in rising order."""
    if not nodes:
        return Harm()
    worst = nodes[-1]
    # One gang may be the victim on several nodes.
    combine = max if worst.breaks_gang else sum
    return worst._replace(work=combine(harm.work for harm in nodes), victims=combine(harm.victims for harm in nodes))


class Clearing(NamedTuple):
    """The victims that make room for a task on one node."""

    harm: Harm
    row: int
    bundles: list[Bundle]


class Frontier:
    """Nodes are tried in order of their estimated harm, so most never are."""

    def __init__(self, found: list[tuple[Harm, int]]) -> None:
        self._nodes = found
        heapq.heapify(found)

    def offer(self, found: Iterable[tuple[Harm, int]]) -> None:
        for each in found:
            heapq.heappush(self._nodes, each)

    def take_cheapest(self, clear: Callable[[int], Clearing | None]) -> Clearing | None:
        """The runners-up stay on offer, at their real harm."""
        tried: set[int] = set()
        found: list[Clearing] = []
        while self._nodes and len(found) < _MOST_COMPARED:
            if found and (found[0].harm, found[0].row) < self._nodes[0]:
                break
            _, row = heapq.heappop(self._nodes)
            if row not in tried and (clearing := clear(row)):
                heapq.heappush(found, clearing)
            tried.add(row)
        self.offer((runner_up.harm, runner_up.row) for runner_up in found[1:])
        return found[0] if found else None
