"""Nodes that go out of service: by surprise, under a gang that must recover, or for announced maintenance."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from ..events.annotations import MAINTENANCE
from ..events.cluster import Node
from ..events.job_state import Placement
from ..events.memory import Recovery
from ..events.time import SECOND, Millis, parse_instant
from .jobs import JobRecord
from .nodes import NodeLoad
from .tasks import ALLOCATED, ON_NODE, State


class Window(NamedTuple):
    start: Millis
    end: Millis


def parse_window(written: str) -> Window:
    """Read `START/END`. Raises ValueError with the cause."""
    start, slash, end = (part.strip() for part in written.partition("/"))
    if not slash:
        raise ValueError("it must be START/END, as in 2026-03-01T08:00:00Z/2026-03-01T12:00:00Z")
    window = Window(parse_instant(start.upper()), parse_instant(end.upper()))
    if window.end <= window.start:
        raise ValueError("its end must come after its start")
    return window


class Maintenance:
    def __init__(self) -> None:
        self.windows: dict[str, Window] = {}
        self.faults: dict[str, str] = {}
        """Why an annotation cannot be read. Both are by node."""

    def observe(self, name: str, node: Node | None) -> None:
        self.windows.pop(name, None)
        self.faults.pop(name, None)
        if node and MAINTENANCE in node.annotations:
            try:
                self.windows[name] = parse_window(node.annotations[MAINTENANCE])
            except ValueError as error:
                self.faults[name] = str(error)


class Recoveries:
    """The gangs that have lost a node and do not yet run again."""

    def __init__(self) -> None:
        self.by_job: dict[str, Recovery] = {}

    def lose_node(self, node: str, jobs: Iterable[JobRecord], now: Millis) -> None:
        """Remember where these jobs had their pods, if the node's loss takes them below their minimum."""
        for job in jobs:
            tasks = sorted((task for task in job.tasks.values() if task.state in ON_NODE), key=lambda t: t.pod.name)
            left, needed = sum(task.node != node for task in tasks), job.quorum - job.counts[State.SUCCEEDED]
            if job.group and 0 < left < needed <= len(tasks) and not job.state.evicted:
                self.by_job[job.key] = Recovery(
                    job=job.key,
                    owner=job.group.owner,
                    queue=job.queue,
                    priority_class=job.group.priority_class,
                    since=now,
                    node=node,
                    placements=tuple(Placement("", task.node, task.pod.shape.footprint) for task in tasks),
                )

    def see(self, jobs: Iterable[JobRecord], loads: Mapping[str, NodeLoad]) -> None:
        """Follow each gang to its new PodGroup, and forget it once it is whole on sound nodes or has succeeded."""
        for job in sorted(jobs, key=lambda job: job.key):
            if job.key not in self.by_job and (earlier := self._restarted_as(job)):
                self.by_job[job.key] = replace(self.by_job.pop(earlier), job=job.key)
            if job.group and job.key in self.by_job:
                nodes = (loads[task.node].node for task in job.tasks.values() if task.state in ALLOCATED)
                if sum(map(is_sound, nodes)) + job.counts[State.SUCCEEDED] >= job.quorum:
                    del self.by_job[job.key]

    def expire(self, before: Millis) -> None:
        self.by_job = {key: recovery for key, recovery in self.by_job.items() if recovery.since > before}

    def _restarted_as(self, job: JobRecord) -> str | None:
        """The key of the gang whose owner made this group after the loss."""
        group = job.group
        if group is None or group.owner is None or not job.waits:
            return None
        lost = (
            key
            for key, recovery in self.by_job.items()
            if recovery.owner == group.owner
            and key.startswith(f"{group.namespace}/")
            and group.created > recovery.since - SECOND  # Kubernetes gives creation times in whole seconds.
        )
        return min(lost, default=None)


def is_sound(node: Node | None) -> bool:
    return node is not None and node.ready
