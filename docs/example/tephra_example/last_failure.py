"""A plugin with a projection: pods avoid nodes where a pod has failed of late."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import msgspec
import numpy as np

from tephra.daemon.scheduler.hooks import POINT, Duration, Plugin, Projection, Reads
from tephra.events.cluster import Node
from tephra.events.objects import AnyObject
from tephra.events.time import HOUR, Millis
from tephra.projections.nodes import Ints
from tephra.projections.tasks import State, Task


class Failures(Projection):
    def __init__(self) -> None:
        self.latest: dict[str, Millis] = {}
        """When a pod last failed, by node."""

    def see_task(self, old: Task | None, new: Task | None, now: Millis) -> None:
        if old and new and new.node and new.state is State.FAILED and old.state is not State.FAILED:
            self.latest[new.node] = now

    def see_object(self, old: AnyObject | None, new: AnyObject | None, now: Millis) -> None:
        if isinstance(old, Node) and new is None:
            self.latest.pop(old.name, None)

    def save(self) -> bytes:
        return msgspec.json.encode(self.latest, order="sorted")

    def load(self, saved: bytes) -> None:
        self.latest = msgspec.json.decode(saved)


class LastFailure(Plugin):
    name = "last-failure"
    defaults: ClassVar[Mapping[str, Any]] = {"last-failure.avoid-for": Duration(HOUR)}
    reads = Reads.CLOCK
    projection = Failures

    def scores(self, task: Task, rows: Ints) -> Iterator[tuple[str, Ints]]:
        table, period = self.session.capacity.table, self.argument("last-failure.avoid-for")
        points = np.full(len(table), 100 * POINT, np.int64)
        for node, failed in self.projected.latest.items():
            if node in table.rows and (period is None or self.session.now < failed + period):
                points[table.rows[node]] = 0
        yield self.name, points[rows]
