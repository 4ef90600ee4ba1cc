"""Admit no more than the cluster holds, and a margin."""

from fractions import Fraction
from functools import cached_property
from typing import Literal

from ....events.reasons import Cause, Reason
from ....events.resources import PODS, Resources, accumulate, add_up
from ..hooks import Application, Plugin
from ..queue_room import shortfall

_FACTOR = "overcommit-factor"


class Overcommit(Plugin):
    name = "overcommit"
    defaults = {_FACTOR: 1.2}

    @cached_property
    def _limit(self) -> Resources:
        written = self.argument(_FACTOR)
        factor = Fraction(str(written if 1 <= written < 1e18 else self.defaults[_FACTOR]))
        return {r: n * factor.numerator // factor.denominator for r, n in self.session.cache.nodes.total.items()}

    @cached_property
    def _releasing(self) -> Resources:
        return add_up(task.pod.shape.footprint for task in self.session.cache.nodes.releasing.values())

    def vote(self, application: Application) -> Reason | Literal[True] | None:
        session = self.session
        if application.reserving or session.switches.elastic_cluster:
            return None
        ledger = session.ledger
        ledger.post_promises()
        taken = add_up((session.cache.nodes.used, session.taken, ledger.promised))
        if application.past_stuck:
            accumulate(taken, ledger.promised_to_stuck, -1)
        if application.after_evictions:
            accumulate(taken, self._releasing, -1)
            accumulate(taken, session.freed, -1)
        wanted = {name: amount for name, amount in application.job.unused_minimum.items() if name != PODS}
        short = shortfall(wanted, dict.fromkeys(wanted, 0) | self._limit, taken)
        return Reason(Cause.OVERCOMMIT, shortfall=short, more_nodes_help=True) if short else True
