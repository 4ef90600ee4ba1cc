"""What a session can tell without deciding: how each queue stands, and which nodes each pending pod fits."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ...events.events import Changed, Configured, Listed
from ...events.objects import KINDS, AnyObject
from ...events.pods import Pod
from ...events.policy import Policy
from ...events.reasons import NodeCount
from ...events.resources import Amounts
from ...events.time import Millis
from ...projections.cache import Cache
from ...projections.pod_limits import excesses
from ...projections.tasks import State, Task
from .decide import open_session
from .framework.nodes import NodeChoice, count_by_first
from .framework.session import Session
from .framework.verdicts import Refusal


class QueueReport(NamedTuple):
    share: float
    allocated: Amounts
    deserved: Amounts
    requested: Amounts
    promised: Amounts
    ceiling: Amounts
    weight: int
    overused: bool


def queue_reports(cache: Cache, now: Millis) -> dict[str, QueueReport]:
    session = open_session(cache, now)
    reports = {}
    for name, queue in session.ledger.queues.items():
        if not queue.exists:
            continue
        standing = next((plugin.standing(queue) for plugin in session.tiers.entitlements), None)
        reports[name] = QueueReport(
            share=standing.share if standing else 0.0,
            allocated=dict(cache.allocated_beneath(name)),
            deserved=standing.deserved if standing else {},
            requested=session.ledger.request(queue),
            promised=queue.promised,
            ceiling=standing.ceiling if standing else queue.capability,
            weight=queue.spec.weight,
            overused=session.tiers.overused(queue) is not None,
        )
    return reports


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
    for kind in KINDS:
        cache.fold(Listed(kind))
    cache.settle()
    session = open_session(cache, cache.now)
    pending = (task for task in cache.tasks.values() if task.state is State.PENDING)
    for task in sorted(pending, key=lambda task: task.pod.key):
        yield Fit(task.pod.key, session.capacity.table.names, list(_refusals(session, task)))


def _refusals(session: Session, task: Task) -> Iterator[Refusal]:
    pod, everywhere = task.pod, session.capacity.everywhere()
    yield from (Refusal(everywhere, f"ruled out by the scheduling gate {gate}") for gate in pod.gates)
    for need in pod.shape.unsupported + excesses(pod.shape):
        yield Refusal(everywhere, f"ruled out as {need} are not supported")
    if not excesses(pod.shape):
        yield from NodeChoice.of(session).refusals_now(task)
