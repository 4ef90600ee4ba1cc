"""Which nodes each pending pod would fit if it were the only one, and why not the others."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ....events.events import Changed, Configured
from ....events.objects import AnyObject
from ....events.pods import Pod
from ....events.policy import Policy
from ....events.reasons import NodeCount
from ....projections.cache import Cache
from ....projections.tasks import State, Task
from ..decide import open_session
from ..hooks import Refusal
from ..node_choice import count_by_first
from ..session import Session


class Fit(NamedTuple):
    """It reads a session that never moves, so the refusals' numbers stay good."""

    pod: str
    nodes: Sequence[str]
    refusals: Sequence[Refusal]

    @property
    def fitting(self) -> list[str]:
        refused = np.zeros(len(self.nodes), np.bool_)
        for refusal in self.refusals:
            refused |= refusal.nodes
        return [self.nodes[row] for row in np.flatnonzero(~refused).tolist()]

    @property
    def summary(self) -> tuple[NodeCount, ...]:
        return count_by_first(self.refusals, np.ones(len(self.nodes), np.bool_))[0]

    @property
    def rejected(self) -> dict[str, list[str]]:
        """All of each node's objections, with its numbers."""
        found: dict[int, dict[str, None]] = {}
        for refusal in self.refusals:
            for row in np.flatnonzero(refusal.nodes).tolist():
                words = f"{refusal.why}: {refusal.numbers(row)}" if refusal.numbers else refusal.why
                found.setdefault(row, {})[words] = None
        return {self.nodes[row]: list(found[row]) for row in sorted(found)}


def fits(objects: Sequence[AnyObject], policy: Policy) -> Iterator[Fit]:
    """In order of name, whichever scheduler the pod asks for."""
    schedulers = {each.shape.scheduler for each in objects if isinstance(each, Pod) and not each.node}
    flags = replace(policy.flags, scheduler_names=tuple(sorted(schedulers.union(policy.flags.scheduler_names))))
    cache = Cache()
    cache.fold(Configured(replace(policy, flags=flags)))
    for each in objects:
        cache.fold(Changed(each))
    cache.settle()
    session = open_session(cache, cache.now)
    pending = (task for task in cache.tasks.values() if task.state is State.PENDING)
    for task in sorted(pending, key=lambda task: task.pod.key):
        yield Fit(task.pod.key, session.room.table.names, list(_refusals(session, task)))


def _refusals(session: Session, task: Task) -> Iterator[Refusal]:
    pod, everywhere = task.pod, session.room.everywhere()
    yield from (Refusal(everywhere, f"ruled out by the scheduling gate {gate}") for gate in pod.gates)
    yield from (Refusal(everywhere, f"ruled out as {need} are not supported") for need in pod.shape.unsupported)
    yield from session.nodes.refusals_now(task)
