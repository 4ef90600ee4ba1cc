"""Choose the node and the cards that strand the least GPU for the pods that this cluster tends to get."""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from ....events.pods import CardRequest
from ....events.quantity import UNIT
from ....events.resources import CPU, GPU, MEMORY
from ....projections.nodes import Ints, Mask
from ....projections.tasks import Task
from ..framework.plugin import Plugin, Reads
from ..resources.vgpu.stock import Stock, allot
from ..resources.vgpu.stranding import Hosts, Yardstick
from ..resources.vgpu.view import CardView

_TIE_BREAK = 10
"""What each free GPU takes off a node's score, so that of equal nodes the fullest wins and empty ones stay whole."""


class Fragmentation(Plugin):
    """A node loses a point for each thousandth of a GPU that the pod would strand there."""

    name = "fragmentation"
    reads = Reads.SIGNATURES

    def has_scores(self, _task: Task) -> bool:
        return self._yardstick is not None

    def scores(self, task: Task, rows: Ints) -> Iterator[tuple[str, Ints]]:
        if self._yardstick is None:
            return
        hosts = self._hosts(rows, self._view.stock.only(rows))
        allowed = self._view.allowed(task)[:, rows]
        columns, equals = hosts.distinct(allowed)
        before = hosts.only(columns)
        after = _without(before, task)
        if requests := task.pod.shape.cards:
            allotment = allot(after.stock, requests, allowed[:, columns], partial(self._ranking, after))
            after = after._replace(stock=allotment.grants[-1].after)
        earlier, later = self._yardstick.stranded(before.beside(after)).reshape(2, -1)
        yield self.name, (earlier - later - before.free_gpu() * _TIE_BREAK // UNIT)[equals]

    def card_costs(self, task: Task, rows: Ints, stock: Stock, request: CardRequest, among: Mask) -> Ints:
        return self._ranking(_without(self._hosts(rows, stock), task), stock, request, among)[0]

    def _ranking(self, hosts: Hosts, stock: Stock, request: CardRequest, among: Mask) -> list[Ints]:
        """What each node would strand with a slice on each card; then, of equal cards, the fullest."""
        hosts = hosts._replace(stock=stock)
        costs = np.zeros_like(stock.slots)
        twins = _first_twins(stock, among)
        positions = np.arange(len(among))[:, None]
        options = among & (twins == positions)
        at, columns = np.nonzero(options & (options.sum(axis=0) > 1))
        if self._yardstick and len(at):
            trials = hosts.only(columns)
            trials = trials._replace(stock=trials.stock.after(request, positions == at))
            costs[at, columns] = self._yardstick.stranded(trials)
        return [np.take_along_axis(costs, twins, axis=0) * (UNIT + 1) + hosts.free_shares()]

    @cached_property
    def _yardstick(self) -> Yardstick | None:
        mix = self.session.cache.demand.save()
        return Yardstick(mix) if mix else None

    @property
    def _view(self) -> CardView:
        return CardView.of(self.session)

    def _hosts(self, rows: Ints, stock: Stock) -> Hosts:
        capacity = self.session.capacity
        cpu, memory, gpus = (capacity.future[capacity.table.line(resource), rows] for resource in (CPU, MEMORY, GPU))
        return Hosts(cpu, memory, gpus, stock)


def _without(hosts: Hosts, task: Task) -> Hosts:
    """The hosts less what a task takes beside its cards."""
    cpu, memory, gpus = (task.pod.shape.requests.get(resource, 0) for resource in (CPU, MEMORY, GPU))
    return Hosts(hosts.cpu - cpu, hosts.memory - memory, hosts.gpus - gpus, hosts.stock)


def _first_twins(stock: Stock, among: Mask) -> Ints:
    """For each card, the first position on its node of a card just like it, which need be tried only once."""
    alike = np.all([line[:, None] == line for line in (among, stock.slots, stock.memory, *stock.used)], axis=0)
    twins: Ints = alike.argmax(axis=0)
    return twins
