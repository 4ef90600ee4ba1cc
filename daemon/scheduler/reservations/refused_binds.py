"""Holding the nodes of the pods whose bind was refused while the rest of their gang was bound."""

from collections.abc import Iterator

from msgspec.structs import replace

from ....events.memory import Backoff
from ....events.reasons import HoldCause
from ....events.time import MINUTE
from ....projections.tasks import State, Task
from ..allocation.allocator import pipeline_on
from ..framework.hold import Hold
from ..framework.job import Job
from ..framework.nodes import NodeChoice
from ..framework.session import Session
from ..framework.statement import Step

_REFUSALS_THAT_HOLD_A_NODE = 5
"""Half a minute of back-offs. A pod that is denied for good must not keep a node idle."""
_UNTRIABLE_FOR = MINUTE
"""Nor must one whose claim is gone for good."""


def hold_refused_nodes(session: Session, job: Job) -> None:
    """Hold the previous nodes of the pods whose bind failed, so that no other gang takes them first.

    A pod that may try again has its node until the job's turn, and one that is backing off for the whole session.
    """
    due = []
    for task, backoff in _refused(job):
        may_retry = session.has_come(backoff.retry_at)
        if pipeline_on(session, task, backoff.nodes[-1]) and may_retry:
            due.append(job.placements[task.pod.name])
    if due:
        session.holds.put(Hold(cause=HoldCause.PARTIAL_BIND, owner=job.key, queue=job.queue, pipelined=due))


def hold_while_untriable(session: Session, job: Job) -> None:
    """Go on holding the node of a pod that no node can take just now, as while a new leader lists the devices."""
    capacity = session.capacity
    for task, backoff in _refused(job) if job.partially_bound else ():
        row = capacity.table.rows.get(backoff.nodes[-1])
        if row is None or not capacity.fits_on(task.pod.shape, capacity.future, row):
            continue
        refusals = [each for each in NodeChoice.of(session).filters(task) if each.nodes[row]]
        untriable = refusals and all(each.whatever_the_node for each in refusals)
        if untriable and not session.has_come(backoff.retry_at + _UNTRIABLE_FOR):
            # It takes only its amounts, since its devices cannot be chosen.
            session.statement.take(Step.PIPELINE, replace(task, state=State.BINDING, node=backoff.nodes[-1]))


def _refused(job: Job) -> Iterator[tuple[Task, Backoff]]:
    """The waiting pods that have a claim to the node where they last failed."""
    for task in sorted(job.unplaced(), key=lambda task: task.pod.name):
        backoff = task.backoff
        if backoff and backoff.nodes and not backoff.claims and backoff.attempts <= _REFUSALS_THAT_HOLD_A_NODE:
            yield task, backoff
