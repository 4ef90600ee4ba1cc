"""The minimum run time: how long a job is safe from eviction after it starts, and how often it has been evicted."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ..events.annotations import MIN_RUNTIME
from ..events.batch import ROOT_QUEUE, Queue
from ..events.commands import Evict
from ..events.memory import PastEvictions
from ..events.time import DAY, SECOND, Millis, parse_duration
from .jobs import LONE, JobRecord
from .tasks import EVICTABLE, State, Task

MOST_DOUBLINGS = 6
REMEMBERED_DAYS = 7
"""A job's evictions are forgotten at the first midnight, UTC, that is so many days after the last of them."""


class MinRuntime(NamedTuple):
    length: Millis = 0
    set_by: str = ""
    """The queue whose annotation it is."""


class Protection(NamedTuple):
    since: Millis
    until: Millis
    evictions: int
    """Each has doubled its length."""


def started_at(task: Task) -> Millis:
    pod = task.pod
    return pod.created if pod.scheduled is None else pod.scheduled


def run_start(job: JobRecord) -> Millis | None:
    """When the last pod of its minimum was bound. Pods beyond the minimum do not move it."""
    members = (task for task in job.tasks.values() if task.state in EVICTABLE or task.state is State.SUCCEEDED)
    return max(sorted(map(started_at, members))[: job.quorum], default=None)


def workload_of(job: JobRecord) -> str:
    """A UID that stays the same when a controller starts the job again with a new PodGroup."""
    if job.group is None:
        return ""
    owner = next(iter(job.tasks.values())).pod.owner if job.key.endswith(LONE) else job.group.owner
    return owner.uid if owner and owner.uid else job.group.uid


class Protections:
    def __init__(self, queues: Mapping[str, Queue]) -> None:
        self._queues = queues
        self._inherited: dict[str, MinRuntime] = {}
        self._configured: bool | None = None
        self._past: dict[str, dict[str, PastEvictions]] = {}
        """By workload, and then by job."""

    def see_queues(self) -> None:
        self._inherited, self._configured = {}, None

    @property
    def configured(self) -> bool:
        """Whether any queue has a minimum run time."""
        if self._configured is None:
            self._configured = any(self.min_runtime(name).length for name in self._queues)
        return self._configured

    def min_runtime(self, name: str) -> MinRuntime:
        """That of the nearest queue, from this one up to the root, that has one which can be read."""
        if name not in self._inherited:
            found, seen, queue = MinRuntime(), set[str](), self._queues.get(name)
            while queue and queue.name not in seen and not found.set_by:
                if MIN_RUNTIME in queue.annotations and not self.fault(queue.name):
                    found = MinRuntime(parse_duration(queue.annotations[MIN_RUNTIME]), queue.name)
                seen.add(queue.name)
                queue = self._queues.get(queue.parent or ROOT_QUEUE)
            self._inherited[name] = found
        return self._inherited[name]

    def fault(self, name: str) -> str:
        """Why the queue's own annotation cannot be read, or nothing."""
        try:
            parse_duration(self._queues[name].annotations.get(MIN_RUNTIME, 0) if name in self._queues else 0)
        except ValueError as error:
            return str(error)
        return ""

    def of(self, job: JobRecord) -> Protection | None:
        """The protection of the job's present run, which may be over."""
        length = self.min_runtime(job.queue).length
        if not length or (since := run_start(job)) is None:
            return None
        past = self.past_of(job)
        # If the run that was last evicted still goes on, that eviction was refused.
        evictions = past.times - (past.run == since) if past else 0
        return Protection(since, since + (length << min(evictions, MOST_DOUBLINGS)), evictions)

    def past_of(self, job: JobRecord) -> PastEvictions | None:
        return self._past.get(workload_of(job), {}).get(job.key) if self._past else None

    def note_evictions(self, job: JobRecord, commands: Sequence[Evict], now: Millis) -> None:
        """Call it while the victims still count as running. Only the loss of its minimum counts as an eviction."""
        breaks = job.ready_count >= job.quorum > job.ready_count - len(commands)
        moves = any(command.to_node for command in commands)
        if not (breaks or moves) or not (workload := workload_of(job)):
            return
        past = replace(self.past_of(job) or PastEvictions(job=job.key, workload=workload, at=now), at=now)
        if breaks and past.run != (run := run_start(job)):
            past = replace(past, times=past.times + 1, run=run)
        if moves and past.moved is None:
            past = replace(past, moved=now)
        self._past.setdefault(workload, {})[job.key] = past

    def follow_restarts(self, touched: Iterable[JobRecord], jobs: Mapping[str, JobRecord]) -> list[tuple[str, str]]:
        """Hand each past to the job that its controller has made anew under another name. Returns both keys."""

        def is_vacant(past: PastEvictions, heir: JobRecord) -> bool:
            earlier = jobs.get(past.job)
            gone = earlier is None or not (earlier.allocated_count or earlier.pending)
            return gone and heir.created > past.at - SECOND  # Kubernetes gives creation times in whole seconds.

        renamed = []
        for job in sorted((job for job in touched if job.waits), key=lambda job: job.key) if self._past else ():
            pasts = self._past.get(workload_of(job), {})
            if job.key not in pasts and (vacant := [key for key, past in pasts.items() if is_vacant(past, job)]):
                earlier = max(vacant, key=lambda key: (pasts[key].at, key))
                pasts[job.key] = replace(pasts.pop(earlier), job=job.key)
                renamed.append((earlier, job.key))
        return renamed

    def forget_old(self, now: Millis) -> None:
        self.load([past for past in self.save() if past.at // DAY + REMEMBERED_DAYS >= now // DAY])

    def save(self) -> tuple[PastEvictions, ...]:
        pasts = (past for by_job in self._past.values() for past in by_job.values())
        return tuple(sorted(pasts, key=lambda past: (past.job, past.at, past.workload)))

    def load(self, pasts: Iterable[PastEvictions]) -> None:
        self._past = {}
        for past in pasts:
            self._past.setdefault(past.workload, {})[past.job] = past
