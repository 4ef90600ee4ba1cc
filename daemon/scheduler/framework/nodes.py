"""Which nodes take a task, which is best, and why the others refuse."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from ....events.pods import Shape
from ....events.quantity import format_amount
from ....events.reasons import NodeCount
from ....events.resources import PODS
from ....events.selectors import Taint
from ....projections.nodes import Ints, Mask
from ....projections.tasks import Task
from .hooks import ELIGIBILITY, FILTER, LOAD_SCORE, SCORE, SPARSE_SCORE, NodeScore
from .ranking import LoadScores, Ranking, load_of, totals
from .session import Session, View
from .verdicts import Refusal

RESERVED = "set aside for another job"
_UNREADY = (Taint("node.kubernetes.io/not-ready", "NoSchedule"), Taint("node.kubernetes.io/unreachable", "NoSchedule"))
_MOST_RANKINGS = 128


class Choice(NamedTuple):
    row: int
    now: bool
    """False if terminating pods still use the room."""


class NodeChoice(View):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._load_scores_of: dict[Hashable, LoadScores] = {}
        self._rankings: dict[Hashable, Ranking] = {}
        self._roomy: set[str] = set()
        """The shapes for which some node has had room in this session."""

    @cached_property
    def _unready(self) -> list[Refusal]:
        table = self.session.capacity.table

        def find() -> list[Refusal]:
            unready = np.array([not node.ready for node in table.nodes], np.bool_)
            return [Refusal(unready, "not ready")] if unready.any() else []

        return table.memo("not ready", find)

    def filters(self, task: Task) -> list[Refusal]:
        """All refusals but those for a lack of room. Of a stand-in nothing is known but its size."""
        maintenance = self.session.holds.maintenance
        closed = maintenance.refusals(task) if maintenance else []
        if task.stand_in:
            return [Refusal(~self.session.capacity.table.open, "cordoned or not ready"), *closed]
        found = self._unready.copy() if self._unready and not tolerates_unready(task.pod.shape) else []
        found += closed
        for plugin in self.session.tiers.having(FILTER):
            found += plugin.refusals(task)
        for resource in self.session.resources_of(task):
            found += resource.filter(task)
        return found

    def eligible(self, shape: Shape) -> Mask:
        """The nodes that pods of this shape may use at all, whatever runs there."""
        nodes = self.session.capacity.everywhere()
        fixed = (
            refusal for plugin in self.session.tiers.having(ELIGIBILITY) for refusal in plugin.fixed_refusals(shape)
        )
        for refusal in chain(() if tolerates_unready(shape) else self._unready, fixed):
            nodes &= ~refusal.nodes
        return nodes

    def passes(self, task: Task, row: int) -> bool:
        return not any(refusal.nodes[row] for refusal in self.filters(task))

    def feasible(self, task: Task, within: Mask | None = None) -> Mask | None:
        """The nodes that take the task once terminating pods are gone, or None if there is none."""
        session, shape = self.session, task.pod.shape
        capacity = session.capacity
        mask = capacity.fits(shape, capacity.future)
        if within is not None:
            mask &= within
        if not np.count_nonzero(mask):
            return None
        return self._narrowed(task, mask, self.filters(task), session.holds.on_nodes(task))

    def _narrowed(self, task: Task, mask: Mask, refusals: list[Refusal], held: Ints | None) -> Mask | None:
        capacity = self.session.capacity
        if held is not None:
            mask = mask & capacity.fits(task.pod.shape, capacity.future - held)
        for refusal in refusals:
            mask = mask & ~refusal.nodes
        return mask if np.count_nonzero(mask) else None

    def choose(self, task: Task, within: Mask | None = None) -> Choice | None:
        """The best node with idle room, or failing that with room that is being released."""
        session, shape = self.session, task.pod.shape
        if shape.key not in self._roomy:
            # In a full cluster most pods fit nowhere, and then need no scores.
            if not np.count_nonzero(session.capacity.fits(shape, session.capacity.future)):
                return None
            self._roomy.add(shape.key)
        ranking = self._ranking(task)
        if (leader := ranking.leader()) is not None:
            refusals, held = self.filters(task), session.holds.on_nodes(task)
            if held is None and (within is None or within[leader]) and self._is_unrivalled(task, leader, refusals):
                return Choice(leader, True)
            idle = self._narrowed(
                task, ranking.fits.copy() if within is None else ranking.fits & within, refusals, held
            )
            if idle is not None:
                return Choice(self._best(task, idle, ranking), True)
        if not session.capacity.releasing:
            return None
        later = self.feasible(task, within)
        return None if later is None else Choice(self.best(task, later), False)

    def _is_unrivalled(self, task: Task, leader: int, refusals: list[Refusal]) -> bool:
        """Whether the best node by load is the best of all, so that no other need be looked at."""
        for refusal in refusals:
            if refusal.nodes[leader]:
                return False
        return not (task.backoff or self.session.tracer or self.session.holds.maintenance or self._scorers(task))

    def best(self, task: Task, among: Mask) -> int:
        """The row with the highest score, the first by name of equals. Nodes where the pod has failed go last."""
        return self._best(task, among, None)

    def _best(self, task: Task, among: Mask, ranking: Ranking | None) -> int:
        session = self.session
        if task.backoff:
            among = self._untried(task.backoff.nodes, among)
        if session.holds.maintenance:
            among = session.holds.maintenance.preferred(task, among)
        rows = among.nonzero()[0]
        row = int(rows[0])
        if len(rows) > 1:
            total = ranking.totals[rows] if ranking else totals(session.capacity, self._load_scores(task), rows)
            for plugin in self._scorers(task):
                for _, score in plugin.scores(task, rows):
                    total += score
            row = int(rows[total.argmax()])
        if session.tracer:
            session.tracer.chose(session, task, among, row)
        return row

    def _ranking(self, task: Task) -> Ranking:
        shape = task.pod.shape
        key = (shape.key, self._load_scores(task))
        if ranking := self._rankings.get(key):
            ranking.catch_up()
            return ranking
        if len(self._rankings) >= _MOST_RANKINGS:
            del self._rankings[next(iter(self._rankings))]
        ranking = self._rankings[key] = Ranking(self.session.capacity, shape, key[1])
        return ranking

    def _load_scores(self, task: Task) -> LoadScores:
        if task.stand_in:
            return ()
        key = task.pod.uid if task.pod.claims else task.signature
        scores = self._load_scores_of.get(key)
        if scores is None:
            scores = tuple(
                score for plugin in self.session.tiers.having(LOAD_SCORE) for score in plugin.load_scores(task)
            )
            self._load_scores_of[key] = scores
        return scores

    def _scorers(self, task: Task) -> list[NodeScore]:
        """The plugins that may have more to say of the task than its load scores."""
        if task.stand_in:
            return []
        return [plugin for plugin, has_scores in self._all_scorers if has_scores is None or has_scores(task)]

    @cached_property
    def _all_scorers(self) -> list[tuple[NodeScore, Callable[[Task], bool] | None]]:
        tiers = self.session.tiers
        sparse: dict[object, Callable[[Task], bool]] = {p: p.has_scores for p in tiers.having(SPARSE_SCORE)}
        return [(plugin, sparse.get(plugin)) for plugin in tiers.having(SCORE)]

    def _untried(self, tried: tuple[str, ...], among: Mask) -> Mask:
        """Those not tried, or failing that the one tried longest ago."""
        rows = self.session.capacity.table.rows
        left = among.copy()
        for row in (rows[name] for name in reversed(tried) if name in rows):
            if left[row] and np.count_nonzero(left) > 1:
                left[row] = False
        return left

    def scores(self, task: Task, rows: Ints) -> Iterator[tuple[str, Ints]]:
        """Each score by name, for these nodes. Those that would be the same for all may be left out."""
        load = load_of(self.session.capacity, rows)
        yield from ((score.name, score(load)) for score in self._load_scores(task))
        for plugin in self._scorers(task):
            yield from plugin.scores(task, rows)

    def refusals(self, task: Task) -> Iterator[Refusal]:
        """Every refusal: what no eviction can change first, then a lack of room, the other filters, and holds."""
        return chain(self._in_order(task, self.session.capacity.future), self._reserved(task))

    def refusals_now(self, task: Task) -> Iterator[Refusal]:
        """The same of the nodes as they stand: terminating pods hold their room, and none is reserved."""
        return self._in_order(task, self.session.capacity.idle)

    def _in_order(self, task: Task, free: Ints) -> Iterator[Refusal]:
        filters = self.filters(task)
        lasting = [refusal for refusal in filters if not refusal.eviction_helps]
        shortages = self._shortages(task, free, filters)
        return chain(lasting, shortages, (refusal for refusal in filters if refusal.eviction_helps))

    def _shortages(self, task: Task, free: Ints, filters: list[Refusal]) -> Iterator[Refusal]:
        capacity, shape = self.session.capacity, task.pod.shape
        needs = dict(zip(shape.footprint, capacity.needs(shape), strict=True))
        # A lack of GPUs says more than the lack of cpu that comes with it.
        for resource in sorted(needs, key=lambda name: ("/" not in name, name)):
            line, amount = needs[resource]

            def numbers(row: int, resource: str = resource, line: int = line) -> str:
                amounts = (shape.footprint[resource], free[line, row], capacity.table.allocatable[line, row])
                plain = "wants {}, {} free of {}".format(*(format_amount(resource, max(int(n), 0)) for n in amounts))
                fuller = (each for each in filters if each.explains and each.explains(resource) and each.nodes[row])
                return next((each.numbers(row) for each in fuller if each.numbers), plain)

            why = "too many pods" if resource == PODS else f"too few {resource}"
            yield Refusal(free[line] < amount, why, eviction_helps=True, numbers=numbers)

    def _reserved(self, task: Task) -> Iterator[Refusal]:
        capacity, shape = self.session.capacity, task.pod.shape
        fits = capacity.fits(shape, capacity.future)
        if np.count_nonzero(fits) and (held := self.session.holds.on_nodes(task)) is not None:
            pod_specific = any(hold.contested for hold in self.session.holds.against(task))
            yield Refusal(fits & ~capacity.fits(shape, capacity.future - held), RESERVED, pod_specific=pod_specific)

    def tally(self, task: Task, within: Mask | None = None) -> tuple[tuple[NodeCount, ...], bool]:
        """Each node counted under its first refusal, the commonest first; and whether any was pod_specific."""
        return count_by_first(self.refusals(task), self.session.capacity.everywhere() if within is None else within)


def tolerates_unready(shape: Shape) -> bool:
    """Whether to leave a node that is not ready to its taints, which say whether it is also unreachable."""
    return any(toleration.tolerates(taint) for toleration in shape.tolerations for taint in _UNREADY)


def count_by_first(refusals: Iterable[Refusal], among: Mask) -> tuple[tuple[NodeCount, ...], bool]:
    left = among.copy()
    counts: dict[str, int] = {}
    pod_specific = False
    for refusal in refusals:
        if count := int(np.count_nonzero(left & refusal.nodes)):
            counts[refusal.why] = counts.get(refusal.why, 0) + count
            pod_specific |= refusal.pod_specific
            left &= ~refusal.nodes
            if not np.count_nonzero(left):
                break
    ordered = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return tuple(NodeCount(why, count) for why, count in ordered), pod_specific
