"""Prefer the nodes that are fullest in what the pod asks for."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from ....events.resources import CPU, MEMORY
from ....projections.tasks import Task
from ..fit.load import Fullness
from ..fit.scores import bad_weights, names_in
from ..framework.plugin import Plugin, Reads
from ..framework.ranking import LoadScore, want


class Binpack(Plugin):
    name = "binpack"
    reads = Reads.SIGNATURES
    defaults: ClassVar[Mapping[str, Any]] = {
        "binpack.weight": 1,
        "binpack.cpu": 1,
        "binpack.memory": 1,
        "binpack.resources": "",
        "binpack.resources.*": 1,
    }

    @classmethod
    def check(cls, arguments: Mapping[str, Any]) -> Iterable[tuple[str, str]]:
        return bad_weights(
            {
                name: value
                for name, value in arguments.items()
                if name.startswith("binpack.") and name != "binpack.resources"
            }
        )

    def load_scores(self, task: Task) -> list[LoadScore]:
        table, requests = self.session.capacity.table, task.pod.shape.requests
        others = names_in(self.argument("binpack.resources"))
        weights = {resource: self.config.arguments.get(f"binpack.resources.{resource}", 1) for resource in others}
        weights |= {CPU: self.argument("binpack.cpu"), MEMORY: self.argument("binpack.memory")}
        wants = tuple(want(table, r, requests[r], weight) for r, weight in weights.items() if r in requests)
        weight = self.argument("binpack.weight")
        return [Fullness(self.name, weight, wants)] if weight and wants else []
