"""Evicting on trial, one bundle after another, and sparing victims by placing the gang again."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ....projections.nodes import Ints, Mask
from ....projections.tasks import Task
from ..allocation.gang import Gang
from ..framework.capacity import pods_that_fit
from ..framework.job import Job
from ..framework.limits import breach
from ..framework.nodes import NodeChoice
from ..framework.placer import Placer
from ..framework.session import Session
from ..framework.statement import Step
from .pool import Pool
from .rules import Bundle


def evict(session: Session, bundles: Iterable[Bundle]) -> None:
    for bundle in bundles:
        for task in bundle.tasks:
            session.statement.evict(task)


def evict_until(
    pool: Pool,
    groups: Iterable[Iterable[Task]],
    helps: Callable[[Task], bool],
    done: Callable[[], bool],
    largest: int | None = None,
) -> list[Bundle] | None:
    """Evict those that help, in order, until done. Where gangs are kept whole, a group's surplus pods go first.

    A bundle of more than `largest` pods is passed over. None means that all of them were not enough.
    """
    session, taken = pool.session, []
    for victims in groups:
        for may_break in (False, True) if pool.keeps_gangs_whole else (True,):
            spared: set[tuple[str, str]] = set()
            for task in victims:
                if task.pod.uid in session.evicted or (task.job, task.pod.shape.key) in spared or not helps(task):
                    continue
                if not may_break and not session.job(task.job).can_spare(task):
                    continue
                bundle = pool.bundle(task)
                if bundle and (largest is None or _joined_size(bundle) <= largest):
                    evict(session, [bundle])
                    taken.append(bundle)
                    if done():
                        return taken
                elif pool.keeps_gangs_whole and not session.job(task.job).can_spare(task):
                    spared.add((task.job, task.pod.shape.key))
    return None


def _joined_size(bundle: Bundle) -> int:
    return len(bundle.tasks) + (len(bundle.job.evicted) if bundle.whole else 0)


def join_gangs(bundles: list[Bundle]) -> list[Bundle]:
    """A gang that is taken whole takes in its surplus pods that went earlier: it is spared whole or not at all."""
    wholes = {bundle.job.key for bundle in bundles if bundle.whole}
    joined = [bundle for bundle in bundles if not bundle.whole and bundle.job.key not in wholes]
    for whole in (bundle for bundle in bundles if bundle.whole):
        joined.append(whole._replace(tasks=tuple(t for b in bundles if b.job is whole.job for t in b.tasks)))
    return joined


def pipeline_on_free_nodes(session: Session, job: Job, tasks: Iterable[Task]) -> list[Task]:
    """Pipeline what the job must start next, and return the placements. If there are none, nothing has changed."""
    statement = session.begin()
    if not Gang(session, job, tasks).place_next(_FreePlacer(session), pipelined=True):
        statement.discard()
    return statement.tasks(Step.PIPELINE)


class _FreePlacer(Placer):
    def __init__(self, session: Session) -> None:
        self._session = session
        self.pod_specific = False

    def is_barred(self, task: Task) -> bool:
        return breach(self._session, task) is not None

    def place(self, task: Task, within: Mask | None) -> bool:
        session = self._session
        if self.is_barred(task):
            return False
        choice = NodeChoice.of(session).choose(task, within)
        if choice is None:
            self.pod_specific |= any(refusal.pod_specific for refusal in NodeChoice.of(session).filters(task))
            return False
        session.statement.pipeline(task, choice.row)
        return True


_MOST_REPLACEMENTS = 16
"""Each places the whole gang, so their number must not grow with that of the victims."""


class Plan(NamedTuple):
    bundles: list[Bundle]
    placements: list[Task]


def spare_by_moving(session: Session, job: Job, plan: Plan, works: Callable[[Plan], bool]) -> Plan:
    """The plan, which must stand undone, less the victims that other placements make unneeded.

    All that the nodes have room for are spared at once. If a filter or a queue's limit objects, half as many are.
    """
    doubtful, at_once = plan.bundles[::-1], len(plan.bundles)
    for _ in range(_MOST_REPLACEMENTS):
        spared = _with_room_to_stay(session, plan, doubtful)[:at_once] if len(plan.bundles) > 1 else []
        if not spared:
            break
        others = _without(plan.bundles, spared)
        with session.begin():
            evict(session, others)
            placements = pipeline_on_free_nodes(
                session, job, (job.record.pending[placement.pod.uid] for placement in plan.placements)
            )
        if moved := bool(placements) and works(Plan(others, placements)):
            plan = Plan(others, placements)
        if moved or len(spared) == 1:
            doubtful = _without(doubtful, spared)
        else:
            at_once = len(spared) // 2
    return plan


def _with_room_to_stay(session: Session, plan: Plan, doubtful: list[Bundle]) -> list[Bundle]:
    """Those that can all stay, and leave the plan's nodes a slot for each placement. Only sizes are looked at."""
    capacity, rows = session.capacity, session.capacity.table.rows
    victims = [task for bundle in plan.bundles for task in bundle.tasks if task.node in rows]
    nodes = sorted({task.node for task in (*victims, *plan.placements)})
    columns = {name: column for column, name in enumerate(nodes)}
    free: Ints = capacity.future[:, [rows[name] for name in nodes]]
    needs = {placement.pod.shape.key: capacity.needs(placement.pod.shape) for placement in plan.placements}
    wanted = Counter(placement.pod.shape.key for placement in plan.placements)

    def release(bundle: Bundle, sign: int) -> None:
        for task in bundle.tasks:
            for line, amount in capacity.needs(task.pod.shape) if task.node in columns else ():
                free[line, columns[task.node]] += sign * amount

    for bundle in plan.bundles:
        release(bundle, +1)
    staying = []
    for bundle in doubtful:
        release(bundle, -1)
        if all(pods_that_fit(needs[shape], free).sum() >= count for shape, count in wanted.items()):
            staying.append(bundle)
        else:
            release(bundle, +1)
    return staying


def _without(bundles: list[Bundle], dropped: list[Bundle]) -> list[Bundle]:
    gone = set(map(id, dropped))
    return [bundle for bundle in bundles if id(bundle) not in gone]
