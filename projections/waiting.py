"""The waiting jobs as a table, so that a session can rule most of them out at once.

There is an entry for each scheduling signature of each queue, which describes the oldest job that has it.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..events.pods import Shape
from ..events.reasons import Cause
from ..events.resources import Resources, excess
from ..events.selectors import HOSTNAME, selects
from .gates import is_at_gate
from .jobs import JobRecord
from .nodes import Ints, Mask, NodeTable
from .queues import Members
from .sheet import Numbering, Sheet
from .tasks import EVICTABLE, Task

_MOST_CELLS = 1 << 21
"""Pods are matched against nodes in blocks of this many pairs, which bounds the memory that it takes."""

_FEW_KINDS = 8
"""Up to so many are quicker counted one by one than as a matrix."""

_BLAMES_LIMIT = (Cause.CAPABILITY, Cause.SHARE)


class WaitingJobs(NamedTuple):
    """The fields of the table. Each is a vector by slot, where a yes is 1."""

    queue: Ints
    """Its number in `WaitingTable.queues`; 0 in a free slot."""
    admitted: Ints
    created: Ints
    priority: Ints
    need: Ints
    """How many of its pods must fit together for it to start or grow. 0 if that cannot be told from sizes."""
    pods: Ints
    started: Ints
    best_effort: Ints
    at_gate: Ints
    """How many of its pods wait only for the queue gate."""
    outranks_own: Ints
    """A waiting pod has a higher priority than a running one of the same job."""
    stuck: Ints
    expects_pods: Ints
    follows: Ints
    """One of its pods has a required affinity to other pods, which no screen can judge."""
    owed: Ints
    """It runs, was nominated or moved, or has lost a node, so that holds for other jobs may not keep it out."""
    unreviewed: Ints
    """No session has looked at it since it changed."""
    unsettled: Ints
    """It is in the middle of something, such as a retry of a bind, that each session must carry on."""
    retry_at: Ints
    protected_until: Ints
    paused_since: Ints
    paused_until: Ints
    """These two span the pauses that actions have given it."""
    reviewed_at: Ints
    """When its queue's reservations were last reviewed, if this job keeps that time."""
    blames_limit: Ints
    more_nodes_help: Ints
    """These two are of its recorded reason."""


class _Kinds(NamedTuple):
    """An entry for each shape of pod that a job waits with."""

    job: Ints
    pods: Ints
    """0 once it is known that they may use no node at all."""
    pool: Ints
    """Which nodes it may use, as a column of `WaitingTable._pools`."""
    alone: Ints
    """No two of them can share a node."""
    counted: Ints
    fitting: Ints
    """How many fit `WaitingTable._free`, once they are `counted`."""


class Entry(NamedTuple):
    record: JobRecord
    members: Members
    least: Resources
    """The least that its next pods would count for in its queue."""
    smallest: Resources
    """The same of any one pod."""
    kinds: list[int]


class WaitingTable:
    """It is good for one `NodeTable.layout`, one policy and one set of priority classes."""

    def __init__(self, nodes: NodeTable, priority_of: Callable[[JobRecord], int]) -> None:
        self._nodes = nodes
        self._priority_of = priority_of
        self._lines = len(nodes.resources)
        self.sheet: Sheet[Entry] = Sheet(len(WaitingJobs._fields) + 2 * self._lines)
        self.slots: dict[tuple[str, Hashable], int] = {}
        """By queue and signature."""
        self.queues = Numbering()
        self._kinds: Sheet[tuple[Shape, bool]] = Sheet(len(_Kinds._fields) + self._lines)
        self._pool_numbers: dict[Hashable, int] = {}
        self._pools: Mask = np.zeros((len(nodes), 1), np.bool_)
        self._pools_used = 0
        self._free: Ints = np.zeros_like(nodes.allocatable)

    @property
    def sparse(self) -> bool:
        return self._kinds.sparse or len(self._pool_numbers) > 2 * len(self._kinds.items) + 256

    @property
    def jobs(self) -> WaitingJobs:
        return self.sheet.lines(WaitingJobs)

    @property
    def least(self) -> Ints:
        """`Entry.least`, with a line for each line of the node table."""
        return self.sheet.cells[-2 * self._lines : -self._lines]

    @property
    def minimum(self) -> Ints:
        """The part of its minResources that it does not use, laid out likewise."""
        return self.sheet.cells[-self._lines :]

    def put(self, queue: str, signature: Hashable, head: tuple[JobRecord, Members] | None) -> None:
        """Replace a signature's entry, or with no head remove it."""
        if (slot := self.slots.pop((queue, signature), None)) is not None:
            for kind in self.sheet.items[slot].kinds:
                self._kinds.remove(kind)
            self.sheet.remove(slot)
        if head is None:
            return
        record, members = head
        kinds = _kinds_of(record)
        need = max(record.min_member - record.ready_count - record.best_effort, 1)
        entry = Entry(record, members, _least([*kinds, *_at_gate(record)], need), _least(kinds, 1), [])
        minimum = excess(record.min_resources or {}, record.allocated)
        fields = self._fields_of(record, 0 if _may_lack_roles(record) else need)
        values = (*fields, *self._nodes.column(entry.least), *self._nodes.column(minimum))
        slot = self.slots[queue, signature] = self.sheet.add(entry, values)
        for tasks in kinds:
            shape = tasks[0].pod.shape
            needs = self._nodes.column(shape.footprint)
            needs[0] = not shape.footprint.keys() <= self._nodes.lines.keys()
            cells = (slot, len(tasks), 0, 0, 0, 0, *needs)
            entry.kinds.append(self._kinds.add((shape, _repel_each_other(tasks)), cells))

    def _fields_of(self, record: JobRecord, need: int) -> tuple[int, ...]:
        job_state, pending = record.state, record.pending.values()
        cause = job_state.reason and job_state.reason.cause
        running = (task.priority for task in record.tasks.values() if task.state in EVICTABLE)
        lowest = min(running, default=None) if record.allocated else None
        return (
            self.queues[record.queue],
            record.phase != "Pending",
            record.created,
            self._priority_of(record),
            need,
            len(pending),
            record.ready_count >= record.quorum,
            record.best_effort > 0,
            len(_at_gate(record)),
            lowest is not None and any(task.priority > lowest for task in pending),
            job_state.stuck,
            record.phase == "Inqueue" and not job_state.stuck and record.expects_pods,
            any(not term.weight for task in pending for term in task.pod.shape.affinity),
            bool(record.ready_count or record.moving or record.recovering or job_state.nomination),
            not record.reviewed,
            cause is Cause.RELEASING or any(task.backoff for task in pending),
            job_state.retry_at or 0,
            job_state.protected_until or 0,
            min((pause.since for pause in job_state.pauses.values()), default=0),
            max((pause.until for pause in job_state.pauses.values()), default=0),
            job_state.reviewed_at or 0,
            cause in _BLAMES_LIMIT,
            bool(job_state.reason and job_state.reason.more_nodes_help),
        )

    def fitting(self, free: Ints, eligible: "Eligibility") -> Ints:
        """For each job, no fewer than how many of its waiting pods fit what is free on the nodes that they may use.

        The counts are kept, and made again only for the nodes where `free` differs from that of the last call.
        """
        kinds, free = self._kind_fields, np.maximum(free, 0)
        changed = np.flatnonzero((free != self._free).any(axis=0))
        if len(changed):
            most = np.maximum(free[:, changed], self._free[:, changed]).max(axis=1, keepdims=True)
            small: Mask = np.logical_and.reduce(self._kinds.cells[-self._lines :] <= most)
            near: Mask = np.logical_or.reduce(self._pools[changed])[kinds.pool]
            known = np.flatnonzero(small & near & (kinds.counted * kinds.pods > 0))
            if len(known) <= _FEW_KINDS or 2 * len(changed) > len(self._nodes):
                kinds.fitting[known] = self._count_on_all(known, free)
            else:
                kinds.fitting[known] += self._count(known, free, changed) - self._count(known, self._free, changed)
            self._free = free
        if len(new := np.flatnonzero(kinds.pods * (1 - kinds.counted))):
            for slot in new.tolist():
                shape, repel = self._kinds.items[slot]
                kinds.pool[slot], kinds.alone[slot] = self._pool(shape, eligible), repel and eligible.keeps_apart
                kinds.pods[slot] *= kinds.pool[slot] > 0
            kinds.fitting[new], kinds.counted[new] = self._count_on_all(new, free), 1
        return self._by_job(kinds.job, np.minimum(kinds.fitting, kinds.pods))

    def fitting_with(self, slots: Sequence[int] | Ints, more: Ints) -> Ints:
        """The same for some jobs, if the nodes had this much more than in the last call of `fitting`."""
        fields, chosen = self._kind_fields, np.zeros(self.sheet.cells.shape[1], np.bool_)
        chosen[slots] = True
        kinds = (chosen[fields.job] & (fields.pods > 0)).nonzero()[0]
        free = self._free + more
        if len(kinds) <= _FEW_KINDS:
            fitting = self._count_on_all(kinds, free)
        else:
            rows = np.flatnonzero(more.any(axis=0))
            gained = self._count(kinds, free, rows) - self._count(kinds, self._free, rows)
            fitting = fields.fitting[kinds] + gained
        return self._by_job(fields.job[kinds], np.minimum(fitting, fields.pods[kinds]))[slots]

    def with_nodes(self) -> Ints:
        """For each job, how many of its waiting pods may use some node, as of the last call of `fitting`."""
        return self._by_job(self._kind_fields.job, self._kind_fields.pods)

    @property
    def _kind_fields(self) -> _Kinds:
        return self._kinds.lines(_Kinds)

    def _by_job(self, jobs: Ints, counts: Ints) -> Ints:
        return np.bincount(jobs, counts, self.sheet.cells.shape[1]).astype(np.int64)

    def _pool(self, shape: Shape, eligible: "Eligibility") -> int:
        """Pool 0 is that of no nodes."""
        key = shape.node_terms
        if key not in self._pool_numbers:
            self._pool_numbers[key] = 0
            if (nodes := eligible.nodes(shape)).any():
                number = self._pool_numbers[key] = self._pools_used = self._pools_used + 1
                if number == self._pools.shape[1]:
                    self._pools = np.hstack([self._pools, self._pools])
                self._pools[:, number] = nodes
        return self._pool_numbers[key]

    def _count_on_all(self, kinds: Ints, free: Ints) -> Ints:
        """How many pods of each kind fit all nodes."""
        if len(kinds) > _FEW_KINDS:
            return self._count(kinds, free, np.arange(len(self._nodes)))
        counts = []
        for cells in self._kinds.cells.take(kinds, axis=1).T.tolist():
            kind, needs = _Kinds(*cells[: len(_Kinds._fields)]), cells[-self._lines :]
            most = self._pools[:, kind.pool] * (1 if kind.alone else kind.pods)
            counts.append(
                reduce(np.minimum, (free[line] // need for line, need in enumerate(needs) if need), most).sum()
            )
        return np.array(counts, np.int64)

    def _count(self, kinds: Ints, free: Ints, rows: Ints) -> Ints:
        """How many pods of each kind fit these nodes."""
        fields, counts = self._kind_fields, np.zeros(len(kinds), np.int64)
        needs, pools = self._kinds.cells[-self._lines :].take(kinds, axis=1), fields.pool[kinds]
        lines = np.flatnonzero(needs.any(axis=1)).tolist()
        step = _MOST_CELLS // max(len(kinds), 1) + 1
        for first in range(0, len(rows) if lines else 0, step):
            block = rows[first : first + step]
            has = free.take(block, axis=1)
            fits = self._pools[block].take(pools, axis=1)
            for line in lines:
                fits &= has[line, :, None] >= needs[line]
            node, kind = np.divmod(np.flatnonzero(fits), len(kinds))
            pods = np.where(fields.alone[kinds[kind]], 1, fields.pods[kinds[kind]])
            for line in lines:
                need = needs[line, kind]
                pods = np.where(need, np.minimum(pods, has[line, node] // np.maximum(need, 1)), pods)
            counts += np.bincount(kind, pods, len(kinds)).astype(np.int64)
        return counts


class Eligibility(NamedTuple):
    """What the configured filters say of pods, whatever runs on the nodes."""

    nodes: Callable[[Shape], Mask]
    """The nodes that a shape may use, going by its node selector, node affinity and tolerations alone."""
    keeps_apart: bool
    """Whether anti-affinity is enforced, and every node has a hostname of its own."""


def _kinds_of(record: JobRecord) -> list[list[Task]]:
    """Its waiting pods by shape or, for a job that makes them once it is admitted, what stands in for them."""
    if record.phase == "Pending" and record.ready_count + len(record.pending) < record.quorum:
        return [[record.stand_in(record.allocated, record.ready_count)] * record.missing(record.ready_count)]
    kinds: dict[str, list[Task]] = {}
    for task in record.pending.values():
        if not task.pod.gates:
            kinds.setdefault(task.pod.shape.key, []).append(task)
    return list(kinds.values())


def _at_gate(record: JobRecord) -> list[list[Task]]:
    """Its pods at the queue gate. They need no node yet, and do need room in the queue."""
    if not record.gated or record.phase == "Pending":
        return []
    return [[task] for task in record.pending.values() if is_at_gate(task.pod)]


def _may_lack_roles(record: JobRecord) -> bool:
    """Whether admission may judge the job by stand-ins, although it has enough pods."""
    group = record.group
    return record.phase == "Pending" and bool(group and record.pending and (group.min_roles or group.subgroups))


def _least(kinds: list[list[Task]], need: int) -> Resources:
    """For each resource, what the `need` pods that ask for least of it add up to."""
    least: Resources = {}
    charges = [({} if tasks[0].best_effort else tasks[0].charge, len(tasks)) for tasks in kinds]
    for resource in {name for charge, _ in charges for name in charge}:
        left, least[resource] = need, 0
        for amount, count in sorted((charge.get(resource, 0), count) for charge, count in charges):
            least[resource] += amount * min(count, left)
            left -= min(count, left)
    return least


def _repel_each_other(tasks: list[Task]) -> bool:
    return any(
        term.topology_key == HOSTNAME
        and not (term.weight or term.namespaces or term.namespace_selector)
        and all(selects(term.selector, task.pod.labels) for task in tasks)
        for term in tasks[0].pod.shape.anti_affinity
    )
