"""Share GPUs through Volcano's vGPU device plugin: choose a pod's cards, and write them on its Binding."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from ....events.cards import CONFIG_ARGUMENTS
from ....projections.cards import CARD_MEMORY, USERS
from ....projections.nodes import Ints
from ....projections.tasks import Task
from ..fit.scores import bad_weights
from ..framework.plugin import Plugin, Reads
from ..framework.verdicts import POINT
from ..resources.vgpu.reserved import ReservedCards
from ..resources.vgpu.resource import NODE_LOCK, POLICY, VGPU, SharedGpus
from ..resources.vgpu.stock import Grant
from ..resources.vgpu.view import EXCLUSIVE_RULES

WEIGHT = "deviceshare.ScheduleWeight"
LACKING = (
    "deviceshare.GPUSharingEnable",
    "deviceshare.GPUNumberEnable",
    "deviceshare.AscendHAMiVNPUEnable",
    "deviceshare.AscendMindClusterVNPUEnable",
)

_OBJECT_NAME = re.compile(r"([a-z0-9][a-z0-9.-]{0,252})?")
_FINE = 10_000
"""Fractions of a point that a score keeps until it is rounded."""


class DeviceShare(Plugin):
    name = "deviceshare"
    reads = Reads.CLOCK
    defaults: ClassVar[Mapping[str, Any]] = {
        VGPU: False,
        NODE_LOCK: False,
        POLICY: "",
        WEIGHT: 0,
        EXCLUSIVE_RULES: [],
        **CONFIG_ARGUMENTS,
        **dict.fromkeys(LACKING, False),
    }

    @classmethod
    def check(cls, arguments: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        if arguments.get(POLICY, "") not in ("", "binpack", "spread"):
            yield POLICY, "must be binpack or spread"
        for name in CONFIG_ARGUMENTS:
            if not _OBJECT_NAME.fullmatch(arguments.get(name, "")):
                yield name, "must be a bare name, of lowercase letters, digits, dots and dashes"
        if not all(isinstance(rule, dict) for rule in arguments.get(EXCLUSIVE_RULES, ())):
            yield EXCLUSIVE_RULES, "each rule must be a mapping of labels, such as `- {workloadType: training}`"
        yield from bad_weights({WEIGHT: arguments.get(WEIGHT, 0)})

    @classmethod
    def unsupported(cls, arguments: Mapping[str, Any]) -> Iterable[str]:
        return [name for name in LACKING if arguments.get(name)]

    def has_scores(self, task: Task) -> bool:
        return bool(task.pod.shape.cards and self.argument(VGPU) and self.argument(WEIGHT) and self.argument(POLICY))

    def scores(self, task: Task, rows: Ints) -> Iterator[tuple[str, Ints]]:
        if self.has_scores(task):
            grants = SharedGpus.of(self.session).choose(task, rows, ReservedCards.of(self.session).against(task)).grants
            total = np.sum([self._points(grant) for grant in grants], axis=0)
            yield self.name, (total + _FINE // 2) // _FINE * POINT * self.argument(WEIGHT)

    def _points(self, grant: Grant) -> Ints:
        if self.argument(POLICY) == "spread":
            points = 100 * _FINE * (grant.before.used[USERS] == 0)
        else:
            points = 100 * _FINE * grant.after.used[CARD_MEMORY] // np.maximum(grant.after.memory, 1)
        total: Ints = (points * (grant.turns > 0)).sum(axis=0)
        return total
