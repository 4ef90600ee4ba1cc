"""Keep pods off nodes whose measured load is high, and prefer those where it is low."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ....events.cluster import NodeUsage
from ....events.pods import Shape
from ....events.policy import Policy
from ....events.quantity import parse_amount
from ....events.resources import CPU, MEMORY
from ....projections.nodes import Ints
from ....projections.residents import Move
from ....projections.tasks import Task
from ..fit.scores import bad_weights
from ..framework.plugin import Plugin, Reads
from ..framework.session import Session, View
from ..framework.verdicts import POINT, Refusal

_FULL = 10_000
"""Loads and ratios are in parts of this."""
_MIB = 20
_LARGEST = 2**40
_WEIGHTS = ("usage.weight", "cpu.weight", "memory.weight")
_THRESHOLDS = {"cpu": 80, "mem": 80}
_ESTIMATOR = {
    "request_ratio": 0.7,
    "burst_ratio": 0.0,
    "risk_threshold": 0.6,
    "risk_factor": 1.2,
    "be_cpu": "250m",
    "be_mem": "200Mi",
}


class Usage(Plugin):
    """Its arrays have a line for cpu, in millicores, and one for memory, in MiB."""

    name = "usage"
    reads = Reads.SIGNATURES
    defaults: ClassVar[Mapping[str, Any]] = {
        **dict(zip(_WEIGHTS, (5, 1, 1), strict=True)),
        "thresholds": _THRESHOLDS,
        "estimator": _ESTIMATOR,
    }

    @classmethod
    def check(cls, arguments: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        yield from bad_weights({name: arguments.get(name, 0) for name in _WEIGHTS})
        for name, percent in arguments.get("thresholds", {}).items():
            if not 0 <= percent <= 100:
                yield "thresholds", f"{name} must be from 0 to 100"
        estimator = _ESTIMATOR | arguments.get("estimator", {})
        for name in ("request_ratio", "burst_ratio", "risk_threshold"):
            if not 0 <= estimator[name] <= 1:
                yield "estimator", f"{name} must be from 0 to 1"
        if estimator["risk_factor"] < 1:
            yield "estimator", "risk_factor must be at least 1"
        try:
            _best_effort(estimator)
        except ValueError as error:
            yield "estimator", f"be_cpu and be_mem must be amounts: {error}"

    @cached_property
    def _measured(self) -> Ints:
        """Whole percent, and -1 for a node without a sample. Samples from an earlier leader do not count."""
        cache, table = self.session.cache, self.session.capacity.table

        def by_row() -> Ints:
            measured = np.full((2, len(table)), -1, np.int64)
            for name, sample in cache.of(NodeUsage).items():
                if name in table.rows:
                    measured[:, table.rows[name]] = (sample.cpu, sample.memory)
            return measured

        if NodeUsage.kind not in cache.listed:
            return np.full((2, len(table)), -1, np.int64)
        return table.memo((NodeUsage.kind, cache.versions[NodeUsage.kind]), by_row)

    @cached_property
    def _overloaded(self) -> list[Refusal]:
        def refusal(resource: str, measured: Ints, most: int) -> Refusal:
            why = f"over the threshold for measured {resource}"
            return Refusal(measured > most, why, numbers=lambda row: f"{measured[row]}% used, and the most is {most}%")

        both = map(refusal, (CPU, MEMORY), self._measured, thresholds_of(self.session.policy))
        return [each for each in both if each.nodes.any()]

    def refusals(self, task: Task) -> Sequence[Refusal]:
        return self._overloaded

    @cached_property
    def _has_scores(self) -> bool:
        weight, cpu, memory = map(self.argument, _WEIGHTS)
        return bool(weight and cpu + memory and (self._measured >= 0).any())

    def has_scores(self, task: Task) -> bool:
        return self._has_scores

    def scores(self, task: Task, rows: Ints) -> Iterator[tuple[str, Ints]]:
        if not self._has_scores:
            return
        estimates, table = _Estimates.of(self.session), self.session.capacity.table
        allocatable = table.allocatable[[table.line(CPU), table.line(MEMORY)]][:, rows] >> [[0], [_MIB]]
        measured, weights = self._measured[:, rows], np.array([self.argument(name) for name in _WEIGHTS[1:]])

        def load(estimated: Ints) -> Ints:
            each = measured * (_FULL // 100) + estimated[:, rows] * _FULL // np.maximum(allocatable, 1)
            mean: Ints = weights @ np.clip(each, 0, _FULL) // weights.sum()
            return mean

        usual, cautious = map(load, estimates.totals)
        headroom = _FULL - np.where(usual >= estimates.ratio("risk_threshold"), cautious, usual)
        yield self.name, headroom * (100 * POINT // _FULL) * self.argument("usage.weight") * (measured[0] >= 0)


def thresholds_of(policy: Policy) -> tuple[int, int]:
    """The percent of cpu and of memory above which a node is refused."""
    thresholds = _THRESHOLDS | (policy.arguments_of(Usage.name) or {}).get("thresholds", {})
    return thresholds["cpu"], thresholds["mem"]


class _Estimates(View):
    """What the pods that are too new to show in a sample are expected to use."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._settings = _ESTIMATOR | (session.policy.arguments_of(Usage.name) or {}).get("estimator", {})
        self._by_shape: dict[str, Ints] = {}
        rows = session.capacity.table.rows
        self.totals: Ints = np.zeros((2, 2, len(rows)), np.int64)
        """The usual estimates, and those with the risk factor."""
        for (node, _), (shape, count) in session.cache.newcomers.counts.items():
            if node in rows:
                self.totals[:, :, rows[node]] += count * self._estimate(shape)

    def follow(self, moves: Sequence[Move]) -> None:
        rows, newcomers = self.session.capacity.table.rows, self.session.cache.newcomers
        for task, sign in moves:
            if task.node in rows and (not task.pod.node or task.pod.uid in newcomers.tasks):
                self.totals[:, :, rows[task.node]] += sign * self._estimate(task.pod.shape)

    def ratio(self, name: str) -> int:
        ratio: int = round(self._settings[name] * _FULL)
        return ratio

    def _estimate(self, shape: Shape) -> Ints:
        if shape.key not in self._by_shape:
            cpu, memory = (self._estimate_of(resource, shape) for resource in (CPU, MEMORY))
            pairs = [(min(a, _LARGEST), min(b >> _MIB, _LARGEST)) for a, b in zip(cpu, memory, strict=True)]
            self._by_shape[shape.key] = np.array(pairs, np.int64)
        return self._by_shape[shape.key]

    def _estimate_of(self, resource: str, shape: Shape) -> tuple[int, int]:
        if not (CPU in shape.requests or MEMORY in shape.requests):
            usual = _best_effort(self._settings)[resource]
            return usual, usual * self.ratio("risk_factor") // _FULL
        request = shape.requests.get(resource, 0)
        limit = max(shape.limits.get(resource, 0), request)
        usual = (request * self.ratio("request_ratio") + (limit - request) * self.ratio("burst_ratio")) // _FULL
        return usual, min(usual * self.ratio("risk_factor") // _FULL, limit)


def _best_effort(estimator: Mapping[str, Any]) -> dict[str, int]:
    """What a pod that requests nothing counts as. A bare integer is millicores, or MiB. Raises ValueError."""
    written = ((CPU, estimator["be_cpu"], "m"), (MEMORY, estimator["be_mem"], "Mi"))
    return {name: parse_amount(name, text + unit * text.isdecimal()) for name, text, unit in written}
