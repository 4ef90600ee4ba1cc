"""Pods that were evicted to be placed elsewhere, from the eviction until their successors have nodes."""

from collections.abc import Container

from msgspec.structs import replace

from ..events.job_state import Placement
from ..events.memory import MovedPods
from ..events.time import HOUR, MINUTE, Millis
from .jobs import JobRecord
from .tasks import Task

SUCCESSORS_DUE_AFTER = 5 * MINUTE
"""From when the last of the moved pods has gone."""
_LONGEST_STOP = HOUR


def held_until(moved: MovedPods) -> Millis:
    return moved.since + _LONGEST_STOP if moved.gone is None else moved.gone + SUCCESSORS_DUE_AFTER


class Moves:
    def __init__(self) -> None:
        self.by_job: dict[str, MovedPods] = {}

    def begin(self, job: JobRecord, task: Task, node: str, now: Millis) -> None:
        earlier = self.by_job[job.key].placements if job.key in self.by_job else ()
        placements = (*earlier, Placement(task.pod.uid, node, task.pod.shape.footprint))
        self.by_job[job.key] = MovedPods(job=job.key, queue=job.queue, since=now, placements=placements)

    def arrive(self, task: Task) -> None:
        """A pod of the job has a node, so the place that is most like it need be held no longer."""
        if moved := self.by_job.get(task.job):
            requests = task.pod.shape.footprint
            self._drop(moved, min(moved.placements, key=lambda p: (p.requests != requests, p.node != task.node)))

    def call_off(self, job: str, uid: str) -> None:
        """The pod's eviction was not carried out."""
        if (moved := self.by_job.get(job)) and (own := [each for each in moved.placements if each.pod_uid == uid]):
            self._drop(moved, own[0])

    def rename(self, earlier: str, job: str) -> None:
        if earlier in self.by_job:
            self.by_job[job] = replace(self.by_job.pop(earlier), job=job)

    def advance(self, pods: Container[str], now: Millis) -> list[str]:
        """Note the moved pods that are no longer among these UIDs. Returns the jobs whose time has run out."""
        for key, moved in self.by_job.items():
            if moved.gone is None and not any(each.pod_uid in pods for each in moved.placements):
                self.by_job[key] = replace(moved, gone=now)
        lapsed = sorted(key for key, moved in self.by_job.items() if held_until(moved) <= now)
        for key in lapsed:
            del self.by_job[key]
        return lapsed

    def _drop(self, moved: MovedPods, placement: Placement) -> None:
        if left := tuple(each for each in moved.placements if each is not placement):
            self.by_job[moved.job] = replace(moved, placements=left)
        else:
            del self.by_job[moved.job]
