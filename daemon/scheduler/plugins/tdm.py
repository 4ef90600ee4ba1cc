"""Time-division multiplexing: some nodes take preemptable pods only inside a daily window, in UTC."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ....events.annotations import PREEMPTABLE, REVOCABLE_ZONE
from ....events.time import DAY, HOUR, MINUTE, Millis
from ....projections.evictable import is_preemptable, is_true
from ....projections.nodes import Ints, Mask
from ....projections.tasks import EVICTABLE, Task
from ..framework.job import Job
from ..framework.plugin import Duration, Plugin, Reads
from ..framework.verdicts import POINT, Preemptor, Refusal

_ZONE = "tdm.revocable-zone."
_WINDOW = re.compile(r"\s*([01]?[0-9]|2[0-3]):([0-5][0-9])\s*-\s*([01]?[0-9]|2[0-3]):([0-5][0-9])\s*")


class TimeDivision(Plugin):
    name = "tdm"
    reads = Reads.VICTIM_IDENTITY | Reads.CLOCK
    # A session runs at the very time that a window closes, so there is no period to wait for.
    defaults = {f"{_ZONE}*": "", "tdm.evict.period": Duration(MINUTE)}
    filters_victims_of = ("preempt",)

    @classmethod
    def check(cls, arguments: Mapping[str, Any]) -> Iterable[tuple[str, str]]:
        for name, value in arguments.items():
            if name.startswith(_ZONE) and not _WINDOW.fullmatch(value):
                yield name, f"{value!r} is not a window; write it like 22:00-06:00"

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
        row = self.session.capacity.table.rows.get(victims[0].node)
        return row is not None and not any(nodes[row] for nodes in self._zones.values())

    def displaces(self) -> Sequence[Task]:
        if not self._zones:
            return []
        session = self.session
        tasks = (
            t for row in np.flatnonzero(self._revocable[1]) for t in session.capacity.table.loads[row].tasks.values()
        )
        return [
            task
            for task in tasks
            if task.job
            and task.state in EVICTABLE
            and is_preemptable(task)
            and task.pod.uid not in session.evicted
            and not session.cache.jobs[task.job].skipped
            and (task.setback is None or session.has_come(task.setback.retry_at))
        ]
