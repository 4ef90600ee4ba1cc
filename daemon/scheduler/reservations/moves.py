"""Holding the places of the pods that `consolidate` has moved, or is about to, until their successors take them."""

from collections.abc import Iterator
from itertools import chain

from ....events.commands import Evict
from ....events.job_state import Placement
from ....events.reasons import HoldCause
from ....events.resources import add_up
from ....projections.moves import held_until
from ..framework.hold import Hold, KeptWhole
from ..framework.node_amounts import NodeAmounts
from ..framework.session import Session
from .recovery import may_return


def hold_for_moves(session: Session) -> None:
    """Bring the holds up to date with the session's own decisions, and admit each moved job that was made anew."""
    cache, table = session.cache, session.capacity.table
    moves = [moved for moved in cache.moves.by_job.values() if not session.has_come(held_until(moved))]
    places = {moved.job: list(moved.placements) for moved in moves}
    queues = {moved.job: moved.queue for moved in moves}
    counted: dict[str, list[Placement]] = {}
    for command, deferred in _new_moves(session):
        if (task := cache.tasks.get(command.uid)) and task.job:
            placement = Placement(command.uid, command.to_node, task.pod.shape.footprint)
            places.setdefault(task.job, []).append(placement)
            queues[task.job] = cache.jobs[task.job].queue
            if deferred:
                counted.setdefault(task.job, []).append(placement)
    for key, placements in sorted(places.items()):
        queue = session.ledger.queues.get(queues[key])
        need = add_up(each.requests for each in placements if each not in counted.get(key, ()))
        nodes = NodeAmounts.of(table, [each for each in placements if each.node in table.rows])
        kept = KeptWhole(nodes, dict.fromkeys(queue.lineage if queue else (), need))
        session.holds.release(key, HoldCause.MOVE)
        session.holds.put(Hold(cause=HoldCause.MOVE, owner=key, queue=queue, kept=kept))
    for key in sorted(moved.job for moved in moves):
        record = cache.jobs.get(key)
        if record and record.group and record.waits:
            job = session.job(key)
            if job.phase == "Pending" and may_return(session, job):
                session.statement.admit(job, "move")


def _new_moves(session: Session) -> Iterator[tuple[Evict, bool]]:
    """The moves that the cache has not heard of, each with whether the eviction rate limit still defers it."""
    yield from ((each, False) for each in session.commands if isinstance(each, Evict) and each.to_node)
    for hold in session.holds:
        if hold.cause is HoldCause.NOMINATION and (nomination := session.job(hold.owner).state.nomination):
            yield from ((each, True) for each in chain(*nomination.deferred) if each.to_node)
