"""Finding the running pods to move so that a waiting gang fits, and a place for each of them."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from ....events.pods import Shape
from ....events.resources import Amounts
from ....projections.evictable import RunningPods
from ....projections.nodes import Ints, Mask
from ....projections.tasks import State, Task
from ..allocation.gang import Gang
from ..framework.job import Job
from ..framework.limits import breach
from ..framework.nodes import NodeChoice
from ..framework.placer import Placer
from ..framework.session import Session, View
from ..framework.statement import Step
from . import taking
from .harm import Clearing, Frontier, Harm, sums_before
from .rules import Bundle, is_available, is_shielded, running
from .taking import evict, join_gangs

ACTION = "consolidate"


class Movable(View):
    """The pods that might be moved, and the room that they could be moved to, as the last decision left them."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._as_of = -1
        self._free: Ints = session.capacity.future
        self._pods: RunningPods | None = None
        self._eligible: dict[Hashable, Mask] = {}

    @property
    def free(self) -> Ints:
        """What will be free on each node."""
        session = self.session
        if self._as_of != len(session.commands):
            self._as_of, self._free, self._pods = len(session.commands), session.capacity.future.clip(min=0), None
        return self._free

    @property
    def pods(self) -> RunningPods:
        """Those that ask for no more than is free on some node that they may use. Protected ones are among them."""
        session, free, table = self.session, self.free, self.session.cache.evictable
        if self._pods is None:
            pods = table.of_queues((name for name, q in session.ledger.queues.items() if not q.fault), session.evicted)
            pods = pods.only((pods.movable > 0) & (pods.row >= 0))
            largest = np.zeros((len(free), len(table.shapes) + 1), np.int64)
            for number in np.unique(pods.movable).tolist():
                largest[:, number] = free[:, self.eligible(table.shapes[number])].max(axis=1, initial=0)
            self._pods = pods.only(np.logical_and.reduce(pods.needs <= largest[:, pods.movable]))
        return self._pods

    def for_priority(self, priority: int) -> RunningPods:
        pods = self.pods
        return pods.only((pods.job_priority <= priority) & ~pods.protected(self.session.now))

    def eligible(self, shape: Shape) -> Mask:
        if shape.node_terms not in self._eligible:
            self._eligible[shape.node_terms] = NodeChoice.of(self.session).eligible(shape)
        return self._eligible[shape.node_terms]

    def could_gather(self, job: Job, wanted: Amounts, pods: RunningPods) -> bool:
        """Moves free nothing, so that much must be free on the job's nodes and where these pods could go from them."""
        session, tasks = self.session, {task.pod.shape.key: task for task in job.unplaced()}.values()
        if not tasks:
            return False
        nodes = np.logical_or.reduce([self.eligible(task.pod.shape) for task in tasks])
        for number in np.unique(pods.movable[nodes[pods.row]]).tolist():
            nodes = nodes | self.eligible(session.cache.evictable.shapes[number])
        free = np.maximum.reduce([session.holds.free_for(task)[:, nodes] for task in tasks]).clip(min=0)
        return bool((free.sum(axis=1, dtype=np.float64) >= session.capacity.table.column(wanted)).all())


class Plan(NamedTuple):
    """The job's tasks on their nodes, the victims, and by a victim's UID the node for its successor."""

    placed: list[Task]
    bundles: list[Bundle]
    places: dict[str, str]


class Mover(Placer):
    """One attempt at a plan that moves some of these pods, and leaves the `barred` UIDs where they are.

    It first clears the gang's nodes of the least work, and only then looks for the victims' places, so that none is
    put on a node that the gang needs too.
    """

    def __init__(self, session: Session, job: Job, pods: RunningPods, barred: Collection[str]) -> None:
        self._session = session
        self._nodes = NodeChoice.of(session)
        self._job = job
        self._barred = barred
        self._table = session.cache.evictable
        self._pods = pods
        self._movable = Movable.of(session)
        self._free = self._movable.free
        self._ceiling = session.capacity.future + session.capacity.used + self._pods.by_node(self._free.shape[1])
        self._bundles: dict[str, Bundle] = {}
        self._room_for: dict[str, list[int]] = {}
        self.searched = False
        """Whether it came as far as clearing a node on trial."""
        self.homeless: list[Task] = []
        """The victims to leave alone next time, if the attempt failed because they had no place."""

    def plan(self) -> Plan | None:
        """Leaves the session as it was."""
        session, job = self._session, self._job
        with session.begin() as statement:
            if not len(self._pods.slot) or not Gang(session, job, job.unplaced()).place_next(self, pipelined=True):
                return None
            placed = statement.tasks(Step.PIPELINE)
            taken = (self._bundles[task.pod.uid] for task in statement.tasks(Step.EVICT))
            bundles = join_gangs(list({id(bundle): bundle for bundle in taken}.values()))
        # A gang that was taken for one node may have left enough room on an earlier one, or on others.
        if any(len(bundle.tasks) > 1 for bundle in bundles):
            needed = taking.Plan(self._needed(bundles, placed), placed)
            bundles, placed = taking.spare_by_moving(session, job, needed, self._works)
        with session.begin():
            places = self._find_places(bundles) if self.carry_out(bundles, placed) else None
        return None if places is None else Plan(placed, bundles, places)

    def _works(self, plan: taking.Plan) -> bool:
        with self._session.begin():
            return self.carry_out(*plan)

    def carry_out(self, bundles: Sequence[Bundle], placed: Iterable[Task]) -> bool:
        """Evict the victims on trial, and pipeline the tasks on the nodes that they have. False if one does not fit."""
        session, pending = self._session, self._job.record.pending
        evict(session, bundles)
        for each in placed:
            task, row = pending[each.pod.uid], session.capacity.table.rows[each.node]
            if not self._takes(task, row):
                return False
            session.statement.pipeline(task, row)
        return True

    def most_free(self, task: Task) -> Ints:
        return self._ceiling - self._session.capacity.used

    def is_barred(self, task: Task) -> bool:
        return breach(self._session, task) is not None

    def place(self, task: Task, within: Mask | None) -> bool:
        if self.is_barred(task):
            return False
        if choice := self._nodes.choose(task, within):
            self._session.statement.pipeline(task, choice.row)
            return True
        frontier = Frontier(self._survey(task, within) if task.pod.shape.may_preempt else [])
        if (clearing := frontier.take_cheapest(lambda row: self._clear(task, row))) is None:
            return False
        self._bundles.update((victim.pod.uid, bundle) for bundle in clearing.bundles for victim in bundle.tasks)
        return self.carry_out(clearing.bundles, [replace(task, node=self._session.capacity.table.names[clearing.row])])

    def _takes(self, task: Task, row: int) -> bool:
        session = self._session
        fits = session.capacity.fits_on(task.pod.shape, session.holds.free_for(task), row)
        return fits and self._nodes.passes(task, row)

    def _survey(self, task: Task, within: Mask | None) -> list[tuple[Harm, int]]:
        """The nodes that moves might clear for the task, each with the work that this is likely to lose."""
        session, capacity, shape = self._session, self._session.capacity, task.pod.shape
        pods, free = self._present(), session.holds.free_for(task)
        usable = capacity.fits(shape, free + pods.by_node(free.shape[1]))
        if within is not None:
            usable &= within
        for refusal in self._nodes.filters(task) if usable.any() else ():
            self.pod_specific |= refusal.pod_specific
            if not refusal.eviction_helps:
                usable &= ~refusal.nodes
        pods = pods.only(usable[pods.row])
        if not len(pods.slot):
            return []
        lack = self._lack(task, free)[:, pods.row]
        work, price = self._costs(pods, lack)
        order = np.lexsort((work, *pods.needs, price, pods.row))
        rows, needs = pods.row[order], pods.needs[:, order]
        starts, before = sums_before(rows, needs)
        taken = ((before < lack[:, order]) & (needs > 0)).any(axis=0)
        lost = np.add.reduceat(taken * work[order], starts)
        return [(Harm(work=each), row) for each, row in zip(lost.tolist(), rows[starts].tolist(), strict=True)]

    def _present(self) -> RunningPods:
        slots = self._table.slots
        gone = [slots[uid] for uid in (*self._session.evicted, *self._barred) if uid in slots]
        return self._pods.only(~np.isin(self._pods.slot, gone)) if gone else self._pods

    def _lack(self, task: Task, free: Ints) -> Ints:
        wanted = np.array(self._session.capacity.table.column(task.pod.shape.footprint))[:, None]
        lack: Ints = np.maximum(wanted - free, 0) * (wanted > 0)
        return lack

    def _costs(self, pods: RunningPods, lack: Ints) -> tuple[Ints, NDArray[np.float64]]:
        """Each pod's part of the work that its move loses, and that work for the part of the lack that it frees."""
        whole = pods.surplus == 0
        together = np.where(whole, pods.mates, 1)
        work = pods.work(self._session.now, whole=whole)
        cover = np.minimum(pods.needs * (together / np.maximum(lack, 1)), lack > 0).max(axis=0)
        return work // together, work / np.maximum(cover, 1e-9)

    def _clear(self, task: Task, row: int) -> Clearing | None:
        self.searched = True
        session, pods = self._session, self._present()
        pods = pods.only(pods.row == row)
        lack = self._lack(task, session.holds.free_for(task))[:, pods.row]
        victims = (self._table.sheet.items[slot] for slot in pods.slot.tolist())
        priced = zip(self._costs(pods, lack)[1].tolist(), victims, strict=True)
        bundles: list[Bundle] = []
        with session.begin():
            for _, victim in sorted(priced, key=lambda each: (each[0], each[1].pod.key)):
                if bundle := self._bundle(victim):
                    evict(session, [bundle])
                    bundles.append(bundle)
                    if self._takes(task, row):
                        break
            else:
                return None
        bundles = self._needed(join_gangs(bundles), [replace(task, node=session.capacity.table.names[row])])
        return Clearing(Harm(work=sum(map(self._work, bundles))), row, bundles)

    def _work(self, bundle: Bundle) -> int:
        return sum(self._table.work_of(task, self._session.now) for task in bundle.tasks)

    def _needed(self, bundles: list[Bundle], placed: list[Task]) -> list[Bundle]:
        """The victims, less those that the placements can do without. The dearest are spared first."""
        for bundle in sorted(bundles, key=self._work, reverse=True) if len(bundles) > 1 else ():
            others = [other for other in bundles if other is not bundle]
            with self._session.begin():
                if self.carry_out(others, placed):
                    bundles = others
        return bundles

    def _bundle(self, task: Task) -> Bundle | None:
        """What must move if this pod does: itself if its job can spare it, and else the whole gang."""
        session, job = self._session, self._session.job(task.job)
        record = job.record
        unsettled = record.counts[State.HELD] or record.counts[State.BINDING] or record.moving or record.recovering
        if task.pod.uid in job.evicted or job is self._job or job.placements or job.state.nomination or unsettled:
            return None
        whole = not job.has_minimum(without=[task])
        rest = sorted((each for each in running(job) if each is not task), key=lambda t: t.pod.name) if whole else ()
        tasks = (task, *rest)
        if whole and (not job.has_minimum() or record.counts[State.SUCCEEDED]):
            return None  # It could not start again: it lacks members, or would have to repeat finished work.
        most = session.switches.max_evictions_per_minute
        if (most is not None and len(tasks) + whole * len(job.evicted) > most) or not self._fits_elsewhere(task):
            return None
        if not all(self._table.is_movable(each) and is_available(session, each) for each in tasks):
            return None
        if is_shielded(session, "preempt", self._job, tasks):
            return None
        return Bundle(job, tasks, breaks=whole, whole=whole, action=ACTION, offered_by="")

    def _fits_elsewhere(self, task: Task) -> bool:
        shape, capacity = task.pod.shape, self._session.capacity
        if shape.key not in self._room_for:
            roomy = capacity.fits(shape, self._free - self._held) & self._movable.eligible(shape)
            self._room_for[shape.key] = np.flatnonzero(roomy)[:2].tolist()
        return any(row != capacity.table.rows[task.node] for row in self._room_for[shape.key])

    def _find_places(self, bundles: Sequence[Bundle]) -> dict[str, str] | None:
        """Pipeline a successor for each victim, the hardest first, on room that is held for nobody else."""
        session, capacity, places = self._session, self._session.capacity, {}
        victims = [(task, bundle) for bundle in bundles for task in bundle.tasks]
        for task, bundle in sorted(victims, key=lambda each: self._hardest_first(each[0])):
            successor = Task(replace(task.pod, node="", phase="Pending"), task.job)
            room = capacity.fits(task.pod.shape, capacity.future - self._held)
            if self.is_barred(successor) or (choice := self._nodes.choose(successor, room)) is None:
                self.homeless += bundle.tasks
                continue
            session.statement.pipeline(successor, choice.row)
            places[task.pod.uid] = capacity.table.names[choice.row]
        return None if self.homeless else places

    def _hardest_first(self, task: Task) -> tuple[int, int, str]:
        shape = task.pod.shape
        nodes = self._session.capacity.fits(shape, self._session.capacity.future) & self._movable.eligible(shape)
        return (int(nodes.sum()), -self._table.size_of(task), task.pod.key)

    @cached_property
    def _held(self) -> Ints:
        held = np.zeros_like(self._free)
        for hold in self._session.holds:
            if hold.owner != self._job.key:
                held[:, hold.nodes.rows] += hold.nodes.matrix
        return held
