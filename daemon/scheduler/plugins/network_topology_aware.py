"""Keep a job's pods close together in the tree of HyperNodes, and pack all pods so that whole ones stay free."""

from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ....events.resources import CPU, MEMORY, Amounts
from ....projections.nodes import Ints
from ....projections.tasks import Task
from ..fit.scores import bad_weights, names_in
from ..framework.job import Job
from ..framework.plugin import Plugin, Reads
from ..framework.verdicts import POINT
from ..topology.survey import Survey
from ..topology.tree import Floats

_RESOURCES = "hypernode.binpack.resources"
_PACK_OTHERS = "hypernode.binpack.normal-pod.enable"
_FADING = "hypernode.binpack.normal-pod.fading"
_MOST_COMPARED = "hypernode.gradient.evict.max-hypernodes"

_STEEPEST = 1000
_DEEPEST = 64
"""A fading up to the first, over as many tiers as the second, is still a float."""


class NetworkTopologyAware(Plugin):
    name = "network-topology-aware"
    reads = Reads.SIGNATURES
    defaults: ClassVar[Mapping[str, Any]] = {
        "weight": 1,
        "hypernode.binpack.cpu": 1,
        "hypernode.binpack.memory": 1,
        _RESOURCES: "",
        f"{_RESOURCES}.*": 1,
        _PACK_OTHERS: True,
        _FADING: 0.8,
        _MOST_COMPARED: 8,
    }

    @classmethod
    def check(cls, arguments: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        yield from bad_weights(
            {name: value for name, value in arguments.items() if name not in (_RESOURCES, _PACK_OTHERS, _FADING)}
        )
        if not 0 <= arguments.get(_FADING, 0) <= _STEEPEST:
            yield _FADING, f"must be a number from 0 to {_STEEPEST}"

    def most_compared(self) -> int:
        return int(self.argument(_MOST_COMPARED))

    def domain_scores(self, requests: Amounts) -> Ints:
        wanted = self.config.switches.get("enabledHyperNodeOrder", True)
        return self._points(self._fullness(requests if wanted else {}))

    def has_scores(self, task: Task) -> bool:
        if not self.argument("weight") or not Survey.of(self.session).tree.root:
            return False
        return self.session.job(task.job).has_topology or bool(self.argument(_PACK_OTHERS))

    def scores(self, task: Task, rows: Ints) -> Iterable[tuple[str, Ints]]:
        job = self.session.job(task.job)
        fractions = self._nearness(job, task, rows) if job.has_topology else self._packing(task, rows)
        return [(self.name, self._points(fractions))]

    def _points(self, fractions: Floats) -> Ints:
        points: Ints = np.rint(fractions * (100 * POINT * self.argument("weight"))).astype(np.int64)
        return points

    @cached_property
    def _weights(self) -> dict[str, int]:
        others = names_in(self.argument(_RESOURCES))
        weights = {name: self.config.arguments.get(f"{_RESOURCES}.{name}", 1) for name in others}
        return weights | {name: self.argument(f"hypernode.binpack.{name}") for name in (CPU, MEMORY)}

    def _fullness(self, requests: Amounts) -> Floats:
        """How full each domain would be in what is asked for; 0 where it would overflow."""
        size, used = Survey.of(self.session).tree.allocatable, Survey.of(self.session).used()
        weights = {name: weight for name, weight in self._weights.items() if weight and name in requests}
        total, fits = np.zeros(size.shape[1]), np.ones(size.shape[1], np.bool_)
        for name, weight in weights.items():
            line = self.session.capacity.table.line(name)
            after = used[line] + float(requests[name])
            fits &= after <= size[line]
            total += weight * after / np.maximum(size[line], 1)
        return np.where(fits, total / max(sum(weights.values()), 1), 0.0)

    def _nearness(self, job: Job, task: Task, rows: Ints) -> Floats:
        """To the placed pods of the task's sub-group or, until that has some, of its job."""
        survey, tree = Survey.of(self.session), Survey.of(self.session).tree
        group = job.subgroup_of(task)
        if group and group.policy.topology and survey.spread(job, group).total:
            spread, pods = survey.spread(job, group), len(group.members)
        else:
            spread, pods = survey.spread(job), len(job.record.tasks)
        if not spread.total:
            return np.zeros(len(rows))
        leaves = tree.leaves[rows]
        distances = spread.distances()[leaves]
        nearness: Floats = (tree.top - distances) / (tree.top - tree.tiers[0])
        nearest = distances == distances.min()
        if np.count_nonzero(nearest) > 1:
            nearness += np.where(nearest & (leaves != tree.root), spread.counts[leaves] / pods, 0.0)
        return nearness

    def _packing(self, task: Task, rows: Ints) -> Floats:
        """A node that is in no HyperNode of a tier breaks none up there, so it scores in full."""
        fullness = np.append(self._fullness(task.pod.shape.requests), 1.0)
        total = np.zeros(len(rows))
        for share, homes in self._tier_shares:
            total += (share * fullness)[homes[rows]]
        return total

    @cached_property
    def _tier_shares(self) -> list[tuple[float, Ints]]:
        homes, fading = Survey.of(self.session).tree.homes, Fraction(self.argument(_FADING))
        weights = {tier: fading ** min(tier - min(homes), _DEEPEST) for tier in homes}
        return [(float(weight / sum(weights.values())), homes[tier]) for tier, weight in weights.items()]
