"""Time-division multiplexing: some nodes take preemptable pods only inside a daily window, in UTC."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from ....events.annotations import MAX_UNAVAILABLE, MIN_AVAILABLE, PREEMPTABLE, REVOCABLE_ZONE
from ....events.time import DAY, HOUR, MINUTE, Millis
from ....projections.evictable import is_preemptable, is_true
from ....projections.jobs import JobRecord
from ....projections.nodes import Ints, Mask
from ....projections.tasks import EVICTABLE, State, Task
from ..framework.job import Job
from ..framework.plugin import Duration, Plugin, Reads
from ..framework.verdicts import POINT, Preemptor, Refusal
from ..victims.rules import is_available, is_shielded

_ZONE = "tdm.revocable-zone."
_PERIOD = "tdm.evict.period"
_AMOUNT = re.compile(r"([0-9]{1,9})(%?)")
_WINDOW = re.compile(r"\s*([01]?[0-9]|2[0-3]):([0-5][0-9])\s*-\s*([01]?[0-9]|2[0-3]):([0-5][0-9])\s*")


class TimeDivision(Plugin):
    name = "tdm"
    reads = Reads.VICTIM_IDENTITY | Reads.CLOCK
    defaults = {f"{_ZONE}*": "", _PERIOD: Duration(MINUTE)}
    filters_victims_of = ("preempt",)

    @classmethod
    def check(cls, arguments: Mapping[str, Any]) -> Iterable[tuple[str, str]]:
        for name, value in arguments.items():
            if name.startswith(_ZONE) and not _WINDOW.fullmatch(value):
                yield name, f"{value!r} is not a window; write it like 22:00-06:00"
        if arguments.get(_PERIOD, MINUTE) is None:
            yield _PERIOD, "must be a duration, such as 1m"

    @cached_property
    def _zones(self) -> dict[str, Mask]:
        table = self.session.capacity.table

        def by_zone() -> dict[str, Mask]:
            labels = np.array([node.labels.get(REVOCABLE_ZONE, "") for node in table.nodes], dtype=object)
            return {zone: labels == zone for zone in sorted(set(labels) - {""})}

        return table.memo(REVOCABLE_ZONE, by_zone)

    @cached_property
    def _revocable(self) -> tuple[Mask, Mask]:
        """The nodes whose window is open, and those whose window is closed."""
        opened, closed = np.zeros((2, len(self.session.capacity.table)), np.bool_)
        for zone, nodes in self._zones.items():
            (opened if self._is_open(zone) else closed)[nodes] = True
        return opened, closed

    def _is_open(self, zone: str) -> bool:
        window = _WINDOW.fullmatch(self.config.arguments.get(_ZONE + zone, ""))
        if window is None:
            return False
        start: Millis = int(window[1]) * HOUR + int(window[2]) * MINUTE
        length = (int(window[3]) * HOUR + int(window[4]) * MINUTE - start) % DAY or DAY
        now = self.session.now
        into = (now - start) % DAY
        if length < DAY:
            self.session.wake_at(now - into + (length if into < length else DAY))
        return into < length

    def _is_revocable(self, task: Task) -> bool:
        annotations = task.pod.annotations
        if REVOCABLE_ZONE in annotations:
            return annotations[REVOCABLE_ZONE] == "*"
        return is_true(annotations.get(PREEMPTABLE), default=False)

    def refusals(self, task: Task) -> Iterator[Refusal]:
        if self._zones:
            opened, closed = self._revocable
            yield Refusal(closed, "outside their revocable zone's window")
            if not self._is_revocable(task):
                yield Refusal(opened, "only for revocable pods")

    def scores(self, task: Task, rows: Ints) -> Iterator[tuple[str, Ints]]:
        if self._zones and self._is_revocable(task):
            yield self.name, self._revocable[0][rows].astype(np.int64) * 100 * POINT

    def job_rank(self, job: Job) -> bool:
        return is_true(job.group.annotations.get(PREEMPTABLE), default=False)

    def may_hold_room(self, job: Job) -> bool:
        return job.has_minimum(pipelined=True)

    def is_starving(self, job: Job) -> bool:
        return not self.job_rank(job) and len(job.placements) < len(job.record.pending)

    def offers(self, preemptor: Preemptor, victims: Sequence[Task]) -> bool:
        """Preemptable pods make way, on ordinary nodes, for pods that are not."""
        if is_preemptable(preemptor.task) or self._is_revocable(preemptor.task):
            return False
        job = self.session.job(victims[0].job)
        budget = _budget(job.record)
        if budget is not None and len(job.evicted | {task.pod.uid for task in victims}) > budget:
            return False
        row = self.session.capacity.table.rows.get(victims[0].node)
        return row is not None and not any(nodes[row] for nodes in self._zones.values())

    def displaces(self) -> Sequence[Task]:
        """In each period, every job on closed nodes loses as many pods as its budget allows, or else one."""
        session, last = self.session, self.session.cache.inflight.shuffled_at
        loads = session.capacity.table.loads
        by_job: dict[str, list[Task]] = {}
        for row in np.flatnonzero(self._revocable[1]) if self._zones else ():
            for task in loads[row].tasks.values():
                if task.job and task.state in EVICTABLE and is_preemptable(task):
                    by_job.setdefault(task.job, []).append(task)
        if not by_job or (last is not None and not session.has_come(last + self.argument(_PERIOD))):
            return []
        return [task for key, tasks in sorted(by_job.items()) for task in self._share_of(session.job(key), tasks)]

    def _share_of(self, job: Job, tasks: list[Task]) -> Iterable[Task]:
        session, budget = self.session, _budget(job.record)
        if job.record.skipped:
            return ()
        takeable = (
            task
            for task in sorted(tasks, key=lambda task: task.pod.name)
            if task.pod.uid not in session.evicted
            and is_available(session, task)
            and not is_shielded(session, "preempt", job, [task])
        )
        return islice(takeable, max((1 if budget is None else budget) - len(job.evicted), 0))


def _budget(job: JobRecord) -> int | None:
    """How many pods its PodGroup's annotations let it lose now. None if they say nothing that can be read."""
    annotations, running = job.group.annotations if job.group else {}, job.counts[State.RUNNING]
    name = MIN_AVAILABLE if MIN_AVAILABLE in annotations else MAX_UNAVAILABLE
    if not (written := _AMOUNT.fullmatch(annotations.get(name, ""))):
        return None
    amount = -(-int(written[1]) * len(job.tasks) // 100) if written[2] else int(written[1])
    if name == MIN_AVAILABLE:
        return running - amount if running >= amount else 1
    unfinished = len(job.tasks) - job.counts[State.SUCCEEDED] - job.counts[State.FAILED]
    return max(amount - (unfinished - running), 0)
