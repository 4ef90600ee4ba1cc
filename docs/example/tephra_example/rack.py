"""A backend: two machines and two pods, in memory. It ends once both pods have a machine."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from msgspec.structs import replace

from tephra.events.backend import BackendOptions, Exhausted, Listing, Observation
from tephra.events.batch import PodGroup, Queue
from tephra.events.cluster import Node
from tephra.events.commands import Bind, Command
from tephra.events.events import Answered, Changed
from tephra.events.objects import KINDS
from tephra.events.pods import Pod, Shape, interned
from tephra.events.status import Status
from tephra.events.time import SECOND, Millis

from .burn_in import LABEL

_ALLOCATABLE = {"cpu": 4000, "memory": 8 << 30, "pods": 110_000}
"""Memory is in bytes, and the rest in thousandths."""


class Rack:
    def __init__(self, options: BackendOptions) -> None:
        self._shadow = options.flags.shadow
        shape = interned(Shape(scheduler=options.flags.scheduler_names[0], requests={"cpu": 1000}))
        self._pods = {
            name: Pod(name=name, uid=name, namespace=namespace, shape=shape)
            for namespace, name in (("hardware", "stress"), ("research", "train"))
        }
        objects = [
            Node(name="new", uid="new", allocatable=_ALLOCATABLE, labels={LABEL: "true"}),
            Node(name="old", uid="old", allocatable=_ALLOCATABLE),
            Queue(name=options.flags.default_queue, uid="queue"),
            *self._pods.values(),
        ]
        # Where there is no such thing as a group, each pod is a job of its own.
        self._news: list[Observation] = [
            Listing(kind, [each for each in objects if each.kind == kind], absent=kind == PodGroup.kind)
            for kind in KINDS
        ]
        self._stirred = asyncio.Event()

    def now(self) -> Millis:
        return time.time_ns() // 1_000_000

    async def poll(self, until: Millis | None) -> Sequence[Observation]:
        if not self._news:
            if all(pod.node for pod in self._pods.values()):
                raise Exhausted
            await self._wait(until)
        news, self._news = self._news, []
        return news

    def submit(self, commands: Sequence[Command]) -> None:
        for command in commands:
            self._news += self._carry_out(command)
        self._stirred.set()

    def publish(self, statuses: Sequence[Status]) -> None:
        """This rack has no users to tell."""

    def _carry_out(self, command: Command) -> list[Observation]:
        if self._shadow:
            return [Answered(command.type, command.uid, "skipped")]
        if not isinstance(command, Bind):
            return [Answered(command.type, command.uid, "refused", "this rack only binds")]
        pod = self._pods[command.uid]
        if pod.node not in ("", command.node):
            return [Answered(command.type, command.uid, "refused", f"it runs on {pod.node}")]
        self._pods[command.uid] = pod = replace(pod, node=command.node, phase="Running")
        return [Answered(command.type, command.uid), Changed(pod)]

    async def _wait(self, until: Millis | None) -> None:
        self._stirred.clear()
        seconds = None if until is None else (until - self.now()) / SECOND
        with suppress(TimeoutError):
            await asyncio.wait_for(self._stirred.wait(), seconds)


@asynccontextmanager
async def open_rack(options: BackendOptions) -> AsyncIterator[Rack]:
    yield Rack(options)
