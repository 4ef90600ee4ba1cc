"""What can be evicted: the running pods of Tephra's jobs as a table, which all waiting jobs share."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np

from ..events.annotations import PREEMPTABLE
from ..events.pods import Shape
from ..events.time import SECOND, Millis
from .jobs import JobRecord
from .nodes import Ints, Mask, NodeTable
from .protections import Protections, started_at
from .sheet import Numbering, Sheet
from .tasks import EVICTABLE, Task

_LEADERS = (("spark-role", "driver"), ("ray.io/node-type", "head"), ("training.kubeflow.org/job-role", "master"))
REMAKE_PODS = frozenset(
    {"Job", "ReplicaSet", "ReplicationController", "StatefulSet", "RayCluster"}
    | {"PyTorchJob", "TFJob", "MPIJob", "XGBoostJob", "PaddleJob", "JAXJob"}
)
"""The kinds of owner whose controllers replace a pod that is deleted."""
_WHOLE_NODE = 4096
"""The size of a pod that fills the largest node in some resource."""


def is_true(marker: str | None, default: bool) -> bool:
    """A marker as Go reads it; one that cannot be read is false."""
    return default if marker is None else marker in ("1", "t", "T", "true", "TRUE", "True")


def is_preemptable(task: Task) -> bool:
    return is_true(task.pod.marker(PREEMPTABLE), default=True)


def leads(task: Task) -> bool:
    labels = task.pod.labels
    return bool(labels) and any(labels.get(key) == value for key, value in _LEADERS)


def is_made_again(task: Task) -> bool:
    """Whether a controller will replace the pod. A Spark driver is the controller of its executors."""
    pod = task.pod
    return pod.owner is not None and (pod.owner.kind in REMAKE_PODS or pod.labels.get("spark-role") == "executor")


class _Field:
    """A line of the table, which is read for some pods when it is first asked for."""

    def __init__(self, line: int) -> None:
        self.line = line

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, pods: "RunningPods", owner: type) -> Ints:
        values: Ints = pods.cells[self.line].take(pods.slot)
        vars(pods)[self._name] = values
        return values


class RunningPods:
    """Some of the table's pods. Each field is a vector with an element for each, where a yes is 1."""

    queue = _Field(1)
    """Its number in `EvictableTable.queues`."""
    row = _Field(2)
    """Its node's, or -1 if that is not known."""
    job_priority = _Field(3)
    priority = _Field(4)
    leader = _Field(5)
    surplus = _Field(6)
    """Its job has more members than its minimum."""
    mates = _Field(7)
    """The pods of its job on its node, itself included."""
    gang = _Field(8)
    """The running pods of its job."""
    protected_until = _Field(9)
    """When its job's minimum run time ends; 0 if it has none."""
    movable = _Field(10)
    """0 if it may not be moved. Else the nodes that it may use, as a key of `EvictableTable.shapes`."""
    size = _Field(11)
    size_by_start = _Field(12)
    gang_size = _Field(13)
    gang_size_by_start = _Field(14)
    waited = _Field(15)
    """The seconds from its creation to its start."""

    def __init__(self, cells: Ints, slot: Ints) -> None:
        self.cells = cells
        self.slot = slot

    @cached_property
    def needs(self) -> Ints:
        """Its footprint, with a line for each line of the node table."""
        return self.cells[_VECTORS : (_VECTORS + len(self.cells)) // 2].take(self.slot, axis=1)

    @cached_property
    def job_allocated(self) -> Ints:
        """Laid out as `needs` is."""
        return self.cells[(_VECTORS + len(self.cells)) // 2 :].take(self.slot, axis=1)

    @staticmethod
    def union(some: Sequence["RunningPods"]) -> "RunningPods":
        return RunningPods(some[0].cells, np.unique(np.concatenate([pods.slot for pods in some])))

    def only(self, chosen: Mask | Ints) -> "RunningPods":
        return RunningPods(self.cells, self.slot[chosen])

    def protected(self, now: Millis) -> Mask:
        """Those that a minimum run time protects. Of a job with pods to spare, that is sure only of its leader."""
        protected: Mask = (self.protected_until > now) & ((self.surplus == 0) | (self.leader > 0))
        return protected

    def work(self, now: Millis, *, whole: Mask) -> Ints:
        """What evicting each would lose: size times seconds run, of the pod or where `whole` of its gang."""
        size = np.where(whole, self.gang_size, self.size)
        work: Ints = size * (now // SECOND + 1) - np.where(whole, self.gang_size_by_start, self.size_by_start)
        return np.maximum(work, size)

    def loss(self, now: Millis, *, whole: Mask) -> Ints:
        """Its work, and as much again for the time that it waited and may have to wait again."""
        size: Ints = np.where(whole, self.gang_size, self.size)
        loss: Ints = self.work(now, whole=whole) + size * self.waited
        return loss

    def by_node(self, nodes: int) -> Ints:
        """Their footprints, summed and laid out as the node table is."""
        total = np.zeros((len(self.needs), nodes + 1), np.int64)
        for line, needs in enumerate(self.needs[1:], 1):
            np.add.at(total[line], self.row, needs)
        return total[:, :nodes]


_VECTORS = 1 + sum(isinstance(each, _Field) for each in vars(RunningPods).values())
_PROTECTED_UNTIL, _MOVABLE = (vars(RunningPods)[name].line for name in ("protected_until", "movable"))


class EvictableTable:
    """It is good for one `NodeTable.layout`, one policy, and one set of queues and of priority classes.

    Pods that are marked as not preemptable are left out.
    """

    def __init__(self, nodes: NodeTable, priority_of: Callable[[JobRecord], int], protections: Protections) -> None:
        self._nodes = nodes
        self._protections = protections
        self._priority_of = priority_of
        self._largest = dict(zip(nodes.resources, nodes.allocatable.max(axis=1, initial=0).tolist(), strict=True))
        self.sheet: Sheet[Task] = Sheet(_VECTORS + 2 * len(nodes.resources))
        self.slots: dict[str, int] = {}
        """By pod UID."""
        self.queues = Numbering()
        self.shapes: dict[int, Shape] = {}
        """One shape for each set of node selector, node affinity and tolerations that a movable pod has had."""
        self._node_terms = Numbering()
        self._by_job: dict[str, list[str]] = {}

    @property
    def sparse(self) -> bool:
        return self.sheet.sparse or len(self.shapes) > 2 * len(self.slots) + 256

    def of_queues(self, names: Iterable[str], without: Iterable[str]) -> RunningPods:
        """The pods of these queues, but for some UIDs."""
        cells, wanted = self.sheet.cells, np.zeros(len(self.queues) + 1, np.bool_)
        wanted[[self.queues[name] for name in names if name in self.queues]] = True
        chosen = wanted[cells[1]]
        chosen[[self.slots[uid] for uid in without if uid in self.slots]] = False
        return RunningPods(cells, np.flatnonzero(chosen))

    def _number_of(self, shape: Shape) -> int:
        number = self._node_terms[shape.node_terms]
        self.shapes.setdefault(number, shape)
        return number

    def protected_until(self, task: Task) -> Millis:
        slot = self.slots.get(task.pod.uid)
        return 0 if slot is None else int(self.sheet.cells[_PROTECTED_UNTIL, slot])

    def is_movable(self, task: Task) -> bool:
        return task.pod.uid in self.slots and bool(self.sheet.cells[_MOVABLE, self.slots[task.pod.uid]])

    def protection_ends(self, now: Millis) -> tuple[Millis, Millis | None]:
        """When a minimum run time last ended, or 0, and when the next will."""
        ends = self.sheet.cells[_PROTECTED_UNTIL]
        coming = ends[ends > now]
        return int(ends[ends <= now].max(initial=0)), int(coming.min()) if len(coming) else None

    def size_of(self, task: Task) -> int:
        """Its dominant share of the largest node."""
        requests, largest = task.pod.shape.requests, self._largest
        shares = (min(n, most) * _WHOLE_NODE // most for name, n in requests.items() if (most := largest.get(name)))
        return max(shares, default=0) or 1

    def work_of(self, task: Task, now: Millis) -> int:
        return self.size_of(task) * max(now // SECOND + 1 - _start(task), 1)

    def loss_of(self, task: Task, now: Millis) -> int:
        return self.work_of(task, now) + self.size_of(task) * _waited(task)

    def put(self, key: str, record: JobRecord | None) -> None:
        """Replace the entries of a job's pods, or with no record remove them."""
        for uid in self._by_job.pop(key, ()):
            self.sheet.remove(self.slots.pop(uid))
        if record is None or record.group is None or not record.allocated:
            return
        tasks = [task for task in record.tasks.values() if task.state in EVICTABLE]
        nodes, on_node = self._nodes, Counter(task.node for task in tasks)
        shapes = {task.pod.shape.key: task for task in tasks}
        sizes = {key: (self.size_of(task), nodes.column(task.pod.shape.footprint)) for key, task in shapes.items()}
        works = [(size := sizes[task.pod.shape.key][0], size * _start(task)) for task in tasks]
        gang = [sum(each) for each in zip(*works, strict=True)]
        queue, priority, allocated = (
            self.queues[record.queue],
            self._priority_of(record),
            nodes.column(record.allocated),
        )
        surplus, uids = record.ready_count > record.min_member, []
        protection, past = self._protections.of(record), self._protections.past_of(record)
        until, moved = protection.until if protection else 0, past.moved if past else None
        anywhere = not (record.group.topology or record.group.subgroups)
        for task, work in zip(tasks, works, strict=True):
            if is_preemptable(task):
                place = (0, queue, nodes.rows.get(task.node, -1), priority, _int32(task.priority))
                ties = (len(tasks) > 1 and leads(task), surplus, on_node[task.node], len(tasks))
                movable = anywhere and _may_move(task, moved) and not (surplus and ties[0])
                guards = (until, self._number_of(task.pod.shape) if movable else 0)
                needs = sizes[task.pod.shape.key][1]
                slot = self.sheet.add(task, (*place, *ties, *guards, *work, *gang, _waited(task), *needs, *allocated))
                self.sheet.cells[0, slot] = self.slots[task.pod.uid] = slot
                uids.append(task.pod.uid)
        if uids:
            self._by_job[key] = uids


def _may_move(task: Task, moved: Millis | None) -> bool:
    """A pod that may be the successor of a moved one stays. So does one with devices, as only amounts can be held."""
    pod = task.pod
    is_successor = moved is not None and pod.created > moved - SECOND
    return is_made_again(task) and not (is_successor or pod.shape.cards or pod.shape.devices)


def _start(task: Task) -> int:
    return started_at(task) // SECOND


def _waited(task: Task) -> int:
    return max(_start(task) - task.pod.created // SECOND, 0)


def _int32(number: int) -> int:
    """An annotation can hold a priority that the API server would not take in a spec."""
    return max(min(number, 2**31 - 1), -(2**31))
