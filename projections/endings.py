"""When the pods on each node are expected to end, as arrays that reservations can search."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..events.batch import PodGroup
from ..events.memory import JobProfile
from ..events.pods import Pod
from ..events.time import Millis
from .jobs import JobRecord
from .nodes import LARGEST, Ints, Mask, NodeTable
from .run_times import Prediction, RunTimes, sources_of
from .tasks import ALLOCATED, Task, declared_runtime

_TIME_BITS = 44
UNKNOWN: Millis = (1 << _TIME_BITS) - 1
"""The end of a pod that has no expected end. It lies after every other time."""
_FIELDS = 5


def expected_end(pod: Pod, group: PodGroup | None, predicted: Millis, now: Millis) -> Millis:
    """The sooner of its job's predicted end and its own declared one. Once it has overrun that, it is unknown."""
    declared = declared_runtime(pod, group)
    bound = UNKNOWN if declared is None else (pod.scheduled or now) + declared
    return min(predicted, bound, UNKNOWN) if bound > now else UNKNOWN


class Timeline:
    """The pods of jobs on nodes, in order of node and then of expected end. Each vector has one entry for a pod.

    Pods that tie are in no particular order, so every answer takes all of them or none.
    """

    def __init__(self, pods: Ints) -> None:
        """`pods` has a line for each pod, as `Endings.describe` makes them."""
        keys = (pods[:, 0] << _TIME_BITS) | pods[:, 1]
        order = keys.argsort()
        self.pods, self._keys = pods[order], keys[order]
        self.rows, self.ends, self.started, self.queues, self.overrun = self.pods.T[:_FIELDS]
        self.amounts: Ints = self.pods.T[_FIELDS:]
        """Their footprints, in the lines of the node table."""

    @cached_property
    def _totals(self) -> Ints:
        totals = np.zeros((len(self.amounts), len(self.rows) + 1), np.int64)
        np.cumsum(self.amounts, axis=1, out=totals[:, 1:])
        return totals

    def released(self, rows: Ints, by: Ints | Millis) -> Ints:
        """What the pods on each of these nodes will have given back by then, with a column for each."""
        first = rows << _TIME_BITS
        begin, end = self._keys.searchsorted(first), self._keys.searchsorted(first | by, "right")
        return self._totals[:, end] - self._totals[:, begin]

    def on(self, rows: Ints) -> tuple[Mask, Ints]:
        """Which pods are on these nodes, and for each of those its node's index among them. The rows must ascend."""
        index = np.minimum(rows.searchsorted(self.rows), len(rows) - 1)
        chosen: Mask = rows[index] == self.rows
        return chosen, index[chosen]

    def ready(self, rows: Ints, lack: Ints, now: Millis) -> Ints:
        """When each of these nodes will have given back its column of `lack`."""
        times = np.where((lack > 0).any(axis=0), UNKNOWN, now)
        chosen, index = self.on(rows)
        ends = self.ends[chosen]
        enough = (self.released(self.rows[chosen], ends) >= lack[:, index]).all(axis=0)
        np.minimum.at(times, index[enough], ends[enough])
        return times

    def ready_among(self, chosen: Mask, lack: Ints) -> Millis:
        """When these pods, on whichever nodes, will have given back that much."""
        ends = self.ends[chosen]
        order = ends.argsort()
        enough = (self.amounts[:, chosen][:, order].cumsum(axis=1) >= lack[:, None]).all(axis=0)
        return int(ends[order[enough.argmax()]]) if enough.any() else UNKNOWN


class _Entry(NamedTuple):
    pods: Ints
    good_until: Millis
    """When the passing of time alone may change a prediction."""
    sources: tuple[str | JobProfile, ...]


class Endings:
    """A memo of the timeline. It costs nothing until it is first asked, and then only for the jobs that changed."""

    def __init__(self, jobs: Mapping[str, JobRecord], run_times: RunTimes) -> None:
        self._jobs = jobs
        self._run_times = run_times
        self._table: NodeTable | None = None
        self._learned = True
        self._at: Millis = 0
        self._good_until: Millis = UNKNOWN
        self._entries: dict[str, _Entry] = {}
        self._dependents: dict[str | JobProfile, set[str]] = {}
        self._stale: set[str] = set()
        self._timeline: Timeline | None = None
        self._queue_numbers: dict[str, int] = {}

    def see(self, jobs: Iterable[JobRecord]) -> None:
        """An entry has touched these jobs, and may have taught something about others."""
        revised = self._run_times.take_revised()
        if self._table is None:
            return
        self._stale.update(job.key for job in jobs if job.allocated_count or job.key in self._entries)
        for source in revised:
            self._stale.update(self._dependents.get(source, ()))
        if len(self._stale) > 2 * len(self._jobs) + 1000:
            self.forget()

    def forget(self) -> None:
        self._table, self._timeline, self._good_until = None, None, UNKNOWN
        self._entries, self._dependents, self._stale = {}, {}, set()

    def timeline(self, table: NodeTable, now: Millis, learned: bool, without: str = "") -> Timeline:
        """With `learned` off, only declared times count. `without` leaves one job's pods out."""
        if table is not self._table or learned != self._learned or now < self._at:
            self.forget()
            self._table, self._learned = table, learned
            self._stale = {key for key, job in self._jobs.items() if job.allocated_count}
        self._at = now
        if now >= self._good_until:
            self._stale.update(key for key, entry in self._entries.items() if entry.good_until <= now)
            self._good_until = min(
                (e.good_until for e in self._entries.values() if e.good_until > now), default=UNKNOWN
            )
        while self._stale:
            self._renew(self._stale.pop())
        if without in self._entries:
            return self._of(entry for key, entry in self._entries.items() if key != without)
        self._timeline = self._timeline or self._of(self._entries.values())
        return self._timeline

    def queue_number(self, name: str) -> int:
        """What stands for a queue in a timeline."""
        return self._queue_numbers.setdefault(name, len(self._queue_numbers))

    def describe(self, job: JobRecord, tasks: Iterable[Task], prediction: Prediction | None) -> Ints:
        """A line for each task: its row, its end, its job's start, its queue, 1 for a guessed end, and its amounts."""
        table, now = self._table, self._at
        assert table is not None
        since, queue = self._run_times.started(job), self.queue_number(job.queue)
        since = now if since is None else since
        predicted = since + prediction.length if prediction else UNKNOWN
        overrun = prediction is not None and prediction.basis in ("overrun", "guess")
        lines = []
        shape, amounts = None, [0]
        for task in tasks:
            pod = task.pod
            end = expected_end(pod, job.group, predicted, now)
            if pod.shape is not shape:
                shape = pod.shape
                amounts = [min(shape.footprint.get(resource, 0), LARGEST) for resource in table.resources]
            if task.node in table.rows:
                lines.append([table.rows[task.node], end, since, queue, overrun and end == predicted, *amounts])
        return np.array(lines, np.int64).reshape(-1, _FIELDS + len(table.resources))

    def _of(self, entries: Iterable[_Entry]) -> Timeline:
        assert self._table is not None
        none = np.zeros((0, _FIELDS + len(self._table.resources)), np.int64)
        return Timeline(np.concatenate([none, *(entry.pods for entry in entries)]))

    def _renew(self, key: str) -> None:
        self._timeline = None
        if old := self._entries.pop(key, None):
            for source in old.sources:
                self._dependents[source].discard(key)
                if not self._dependents[source]:
                    del self._dependents[source]
        job, now = self._jobs.get(key), self._at
        if job is None or not job.allocated_count:
            return
        tasks = [task for task in job.tasks.values() if task.state in ALLOCATED]
        since = self._run_times.started(job)
        prediction = self._run_times.predict(job, now) if self._learned and since is not None else None
        pods = self.describe(job, tasks, prediction)
        good_until = int(pods[:, 1].min(initial=UNKNOWN))
        if prediction and since is not None:
            good_until = min(good_until, since + prediction.good_for)
        if since is None or any(task.pod.scheduled is None for task in tasks):
            good_until = now + 1  # Until the cluster shows when a pod was bound, the time of asking stands for that.
        sources = () if since is None else sources_of(self._run_times.profile(job), prediction)
        self._entries[key] = _Entry(pods, good_until, sources)
        self._good_until = min(self._good_until, good_until)
        for source in sources:
            self._dependents.setdefault(source, set()).add(key)
