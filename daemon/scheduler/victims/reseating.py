"""Sparing victims by moving seats: a victim taken for a gang's later pod may free enough for the earlier ones too."""

from collections import Counter
from typing import NamedTuple

from ....projections.nodes import Ints
from ....projections.tasks import Task
from ..job import Job
from ..network.scout import slots
from ..session import Session
from .free_room import seat_on_free_room
from .rules import Bundle
from .taking import evict

_MOST_RESEATINGS = 16
"""Each seats the whole gang, so their number must not grow with that of the victims."""


class Plan(NamedTuple):
    bundles: list[Bundle]
    seats: list[Task]


def spare_by_reseating(session: Session, job: Job, plan: Plan) -> Plan:
    """The plan, which must stand undone, less the victims that other seats make unneeded.

    All that the nodes have room for are spared at once. If a filter or a queue's limit objects, half as many are.
    """
    doubtful, at_once = plan.bundles[::-1], len(plan.bundles)
    for _ in range(_MOST_RESEATINGS):
        spared = _with_room_to_stay(session, plan, doubtful)[:at_once] if len(plan.bundles) > 1 else []
        if not spared:
            break
        others = _without(plan.bundles, spared)
        with session.trial():
            evict(session, others)
            seats = seat_on_free_room(session, job, (job.record.pending[seat.pod.uid] for seat in plan.seats))
        if seats:
            plan = Plan(others, seats)
        if seats or len(spared) == 1:
            doubtful = _without(doubtful, spared)
        else:
            at_once = len(spared) // 2
    return plan


def _with_room_to_stay(session: Session, plan: Plan, doubtful: list[Bundle]) -> list[Bundle]:
    """Those that can all stay, and leave the plan's nodes a slot for each seat. Only sizes are looked at."""
    room, rows = session.room, session.room.table.rows
    victims = [task for bundle in plan.bundles for task in bundle.tasks if task.node in rows]
    nodes = sorted({task.node for task in (*victims, *plan.seats)})
    columns = {name: column for column, name in enumerate(nodes)}
    free: Ints = room.future[:, [rows[name] for name in nodes]]
    needs = {seat.pod.shape.key: room.needs(seat.pod.shape) for seat in plan.seats}
    wanted = Counter(seat.pod.shape.key for seat in plan.seats)

    def release(bundle: Bundle, sign: int) -> None:
        for task in bundle.tasks:
            for line, amount in room.needs(task.pod.shape) if task.node in columns else ():
                free[line, columns[task.node]] += sign * amount

    for bundle in plan.bundles:
        release(bundle, +1)
    staying = []
    for bundle in doubtful:
        release(bundle, -1)
        if all(slots(needs[shape], free).sum() >= count for shape, count in wanted.items()):
            staying.append(bundle)
        else:
            release(bundle, +1)
    return staying


def _without(bundles: list[Bundle], dropped: list[Bundle]) -> list[Bundle]:
    gone = set(map(id, dropped))
    return [bundle for bundle in bundles if id(bundle) not in gone]
