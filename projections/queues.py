"""Each queue's totals, and its jobs sorted by scheduling signature.

Jobs have one signature if a session cannot tell them apart except by name and age. What holds for the oldest holds
for the rest, so a session tries the others only if the oldest has had a chance.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import NamedTuple, TypeAlias

from sortedcontainers import SortedList

from ..events.resources import Amounts, Resources, accumulate
from ..events.time import Millis
from .jobs import JobRecord, Promise
from .queue_tree import QueueTree
from .run_times import family_of

Members: TypeAlias = "SortedList[tuple[Millis, str]]"
"""The jobs of one signature, oldest first, as creation times and keys."""


EVERY_QUEUE = "*"
"""Stands for all jobs together. No queue can have this name."""


class Totals:
    def __init__(self) -> None:
        self.allocated: Resources = {}
        self.promised: Resources = {}
        self.promised_to_stuck: Resources = {}
        self.elastic: Resources = {}

    def add(self, other: "Totals", sign: int) -> None:
        accumulate(self.allocated, other.allocated, sign)
        accumulate(self.promised, other.promised, sign)
        accumulate(self.promised_to_stuck, other.promised_to_stuck, sign)
        accumulate(self.elastic, other.elastic, sign)


class QueueLoad(Totals):
    """The jobs that name one queue, which need not exist."""

    def __init__(self) -> None:
        super().__init__()
        self.jobs = 0
        self.unfinished = 0
        self.requested: Resources = {}
        self.waiting: dict[Hashable, Members] = {}
        self.running: dict[Hashable, Members] = {}


class Account(NamedTuple):
    """What one job adds to its queue."""

    queue: str
    member: tuple[Millis, str]
    unfinished: bool
    allocated: Amounts
    requested: Amounts
    promise: Promise
    kept: Amounts
    stuck: bool
    waiting: Hashable
    running: Hashable


class Queues:
    def __init__(self) -> None:
        self.loads: dict[str, QueueLoad] = {}
        self.accounts: dict[str, Account] = {}
        self._tree: QueueTree | None = None
        self._subtrees: defaultdict[str, Totals] = defaultdict(Totals)
        self._counted: dict[str, Totals] = {}
        """What each queue's load was when it was last added to `_subtrees`."""
        self._stale: set[str] = set()
        self.kept: dict[str, Resources] = {}
        """By queue, what its running groups were admitted for and do not use yet."""
        self.promised_to: set[str] = set()
        """Those groups."""

    def update(self, job: JobRecord) -> None:
        account = _account_of(job)
        if account != self.accounts.get(job.key):
            self.remove(job.key)
            self.accounts[job.key] = account
            self._post(account, +1)

    def remove(self, key: str) -> None:
        if account := self.accounts.pop(key, None):
            self._post(account, -1)

    def subtrees(self, tree: QueueTree) -> Mapping[str, Totals]:
        """The totals of each queue with those beneath it, whether or not a plugin reads the tree.

        A queue is left out if no job has ever been in it or beneath it.
        """
        if tree is not self._tree:
            self._tree, self._counted, self._stale = tree, {}, set(self.loads)
            self._subtrees = defaultdict(Totals, {EVERY_QUEUE: Totals()})
        for name in self._stale:
            change, present = Totals(), Totals()
            if name in self.loads:
                present.add(self.loads[name], +1)
            change.add(present, +1)
            change.add(self._counted.pop(name, Totals()), -1)
            if name in self.loads:
                self._counted[name] = present
            for level in (
                (name, *tree.branches[name].ancestors, EVERY_QUEUE) if name in tree.branches else [EVERY_QUEUE]
            ):
                self._subtrees[level].add(change, +1)
        self._stale.clear()
        return self._subtrees

    def _post(self, account: Account, sign: int) -> None:
        load = self.loads.get(account.queue) or self.loads.setdefault(account.queue, QueueLoad())
        self._stale.add(account.queue)
        load.jobs += sign
        load.unfinished += sign * account.unfinished
        accumulate(load.allocated, account.allocated, sign)
        accumulate(load.requested, account.requested, sign)
        if account.kept:
            self._keep(account, sign)
        accumulate(load.promised, account.promise.unused, sign)
        accumulate(load.elastic, account.promise.elastic, sign)
        if account.stuck:
            accumulate(load.promised_to_stuck, account.promise.unused, sign)
        _enrol(load.waiting, account.waiting, account.member, sign)
        _enrol(load.running, account.running, account.member, sign)
        if not load.jobs:
            del self.loads[account.queue]

    def _keep(self, account: Account, sign: int) -> None:
        self.promised_to ^= {account.member[1]}
        accumulate(self.kept.setdefault(account.queue, {}), account.kept, sign)
        if not self.kept[account.queue]:
            del self.kept[account.queue]


def _enrol(signatures: dict[Hashable, Members], key: Hashable, member: tuple[Millis, str], sign: int) -> None:
    if key is None:
        return
    if sign > 0:
        if key not in signatures:
            signatures[key] = SortedList()
        signatures[key].add(member)
    elif len(signatures[key]) > 1:
        signatures[key].remove(member)
    else:
        del signatures[key]


def _account_of(job: JobRecord) -> Account:
    return Account(
        queue=job.queue,
        member=(job.created, job.key),
        unfinished=job.phase != "Completed",
        allocated=dict(job.allocated),
        requested=dict(job.requested),
        promise=job.promise(job.phase, job.allocated, job.allocated_count),
        kept=job.kept(job.allocated, job.ready_count),
        stuck=job.state.stuck and job.phase == "Inqueue",
        waiting=_waiting_signature(job) if job.waits and not job.skipped else None,
        running=_running_signature(job) if job.allocated_kinds else None,
    )


def _terms(job: JobRecord) -> Hashable:
    group = job.group
    if group is None:
        return job.key
    return (
        group.priority_class,
        group.min_member,
        group.topology,
        group.subgroups and job.key,
        frozenset(group.min_roles.items()),
        frozenset(group.annotations.items()),
    )


def _waiting_signature(job: JobRecord) -> Hashable:
    group, job_state = job.group, job.state
    started = len(job.tasks) > len(job.pending)
    if (
        group is None
        or started
        or job.recovering
        or job.moving
        or job.pod_specific
        or job.backoff
        or job_state.reservation
        or job_state.nomination
    ):
        return job.key
    return (
        _terms(job),
        job.phase,
        group.namespace,
        family_of(group),
        None if group.min_resources is None else frozenset(group.min_resources.items()),
        frozenset(job.pending_kinds.items()),
        job_state.reason and job_state.reason.kind,
        job_state.stuck,
        job.expects_pods,
        job_state.lapsed_at is not None,
    )


def _running_signature(job: JobRecord) -> Hashable:
    return (_terms(job), frozenset(job.allocated_kinds.items()), tuple(job.counts))
