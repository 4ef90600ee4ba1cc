"""Admit no more than the cluster holds, and a margin."""

from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property
from typing import Literal

from ....events.reasons import Cause, Reason
from ....events.resources import Amounts, Resources, accumulate, add_up
from ..framework.limits import shortfall
from ..framework.plugin import Plugin, Reads
from ..framework.queues import QueueState
from ..framework.verdicts import Application
from ..shares.plugin import limiting

_FACTOR = "overcommit-factor"


class Overcommit(Plugin):
    name = "overcommit"
    reads = Reads.SIGNATURES
    defaults = {_FACTOR: 1.2}

    @cached_property
    def _limit(self) -> Resources:
        written = self.argument(_FACTOR)
        factor = Fraction(str(written if 1 <= written < 1e18 else self.defaults[_FACTOR]))
        return {r: n * factor.numerator // factor.denominator for r, n in self.session.cache.nodes.total.items()}

    @cached_property
    def _releasing(self) -> Resources:
        return add_up(task.pod.shape.footprint for task in self.session.cache.nodes.releasing.values())

    @cached_property
    def _known(self) -> dict[tuple[int, bool, bool], Resources]:
        return {}

    def _taken(self, past_stuck: bool, after_evictions: bool) -> Resources:
        session, ledger = self.session, self.session.ledger
        key = (ledger.version, past_stuck, after_evictions)
        if key not in self._known:
            ledger.post_promises()
            taken = self._known[key] = add_up((session.cache.nodes.used, session.taken, ledger.promised))
            if past_stuck:
                accumulate(taken, ledger.promised_to_stuck, -1)
            if after_evictions:
                accumulate(taken, self._releasing, -1)
                accumulate(taken, session.freed, -1)
        return self._known[key]

    def headroom(self, queue: QueueState, past_stuck: bool) -> Iterator[Amounts]:
        if not self.session.switches.elastic_cluster:
            taken = self._taken(past_stuck, after_evictions=False)
            yield {name: most - taken.get(name, 0) for name, most in limiting(self._limit).items()}

    def vote(self, application: Application) -> Reason | Literal[True] | None:
        if application.reserving or self.session.switches.elastic_cluster:
            return None
        wanted = limiting(application.job.unused_minimum)
        taken = self._taken(application.past_stuck, application.after_evictions)
        short = shortfall(wanted, dict.fromkeys(wanted, 0) | self._limit, taken)
        return Reason(Cause.OVERCOMMIT, shortfall=short, more_nodes_help=True) if short else True
