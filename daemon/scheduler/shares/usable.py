"""The part of the cluster that Tephra's jobs could use, which is what shares divide."""

from collections.abc import Callable, Hashable, Iterable
from functools import cached_property, partial

import numpy as np

from ....events.batch import Queue
from ....events.resources import Resources, flavor_of
from ....projections.cache import POLICY
from ....projections.nodes import Ints, Mask
from ..fit.labels import domains
from ..framework.hooks import QUEUE_ELIGIBILITY
from ..framework.nodes import NodeChoice
from ..framework.session import Session, View


class UsableCapacity(View):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._table = session.cache.nodes.table

    @cached_property
    def ours(self) -> Resources:
        """The cluster less what other schedulers' pods hold."""
        return self._less(self._foreign)

    @cached_property
    def usable(self) -> Resources:
        """The same, less what is free on the nodes that no waiting or running job may use."""
        table = self._table
        rows = np.flatnonzero(table.open & ~self._reached())
        if not len(rows):
            return self.ours
        lost = self._foreign.copy()
        lost[:, rows] += np.maximum(table.allocatable[:, rows] - table.used[:, rows], 0)
        return self._less(lost)

    @cached_property
    def _foreign(self) -> Ints:
        return np.minimum(self._table.foreign, self._table.allocatable)

    def _less(self, lost: Ints) -> Resources:
        """The cluster's total without these amounts, which are laid out as the node table is."""
        table, cache = self._table, self.session.cache
        taken = dict(zip(table.resources, lost.sum(axis=1).tolist(), strict=True))
        for resource, label in cache.charges.flavors.items():
            if taken.get(resource):
                models, line = domains(table, label), lost[table.lines[resource]]
                for number, model in enumerate(models.values):
                    if model:
                        taken[flavor_of(resource, model)] = int(line[models.of_row == number].sum())
        return {name: max(amount - taken.get(name, 0), 0) for name, amount in cache.nodes.total.items()}

    def _reached(self) -> Mask:
        """Whether a job may use a node goes by labels and taints, and not by what runs there."""
        session, cache = self.session, self.session.cache
        nodes, terms = NodeChoice.of(session), cache.node_terms
        reached = self._any_of((terms.version,), lambda: (nodes.eligible(shape) for shape in terms.shapes()))
        for plugin in session.tiers.having(QUEUE_ELIGIBILITY):
            busy = frozenset(name for name, load in cache.queues.loads.items() if load.unfinished)
            reached = reached & self._any_of((busy, cache.versions[Queue.kind]), partial(map, plugin.open_to, busy))
        return reached

    def _any_of(self, key: tuple[Hashable, ...], masks: Callable[[], Iterable[Mask]]) -> Mask:
        def union() -> Mask:
            found = np.zeros(len(self._table), np.bool_)
            for mask in masks():
                found |= mask
                if found.all():
                    break
            return found

        return self._table.memo(("usable", self.session.cache.versions[POLICY], *key), union)
