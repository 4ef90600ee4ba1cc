"""kube-scheduler's filters. The framework checks that a pod's requests fit, with or without this plugin."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar

from ....events.pods import Shape
from ....projections.nodes import Ints, Mask, NodeTable
from ....projections.tasks import Task
from ..fit import kubelets, node_affinity, spread, taints
from ..fit.neighbours import Neighbours, ports_in_use
from ..fit.pod_affinity import PodAffinity, closed_to
from ..framework.plugin import Plugin, Reads
from ..framework.verdicts import Refusal
from ..resources.dra import resource as dra
from ..resources.volumes.resource import BIND_TIMEOUT


class Predicates(Plugin):
    name = "predicates"
    reads = Reads.SIGNATURES
    defaults: ClassVar[Mapping[str, Any]] = {
        "predicate.NodeAffinityEnable": True,
        "predicate.TaintTolerationEnable": True,
        "predicate.NodePortsEnable": True,
        "predicate.PodAffinityEnable": True,
        "predicate.NodeVolumeLimitsEnable": True,
        "predicate.VolumeZoneEnable": True,
        "predicate.PodTopologySpreadEnable": True,
        "predicate.VolumeBindingEnable": True,
        dra.ENABLE: True,
        BIND_TIMEOUT: 600,
        # Volcano's files may have these. They change nothing here.
        "predicate.CacheEnable": False,
        "predicate.ProportionalEnable": False,
        "predicate.resources": "",
        "predicate.resources.*": 0.0,
        "dynamicresources.filterTimeoutSeconds": 10,
        "volumebinding.weight": 1,
        "volumebinding.shape": [],
    }

    @classmethod
    def check(cls, arguments: Mapping[str, Any]) -> Iterable[tuple[str, str]]:
        if arguments.get(BIND_TIMEOUT, 1) < 1:
            yield BIND_TIMEOUT, "must be at least 1"

    def refusals(self, task: Task) -> Iterable[Refusal]:
        pod, session = task.pod, self.session
        shape, table = pod.shape, session.capacity.table
        found = self._fixed.get(shape.key)
        if found is None:
            found = self._fixed[shape.key] = (*self.fixed_refusals(shape), *kubelets.missing_features(table, shape))
        if shape.ports and self._on("NodePorts"):
            found = (*found, *ports_in_use(Neighbours.of(session), shape))
        if PodAffinity.of(session).applies(pod) and self._on("PodAffinity"):
            found = (*found, *PodAffinity.of(session).refusals(task))
        if shape.spread and self._on("PodTopologySpread"):
            found = (*found, *spread.refusals(table, Neighbours.of(session), pod))
        if session.cache.nominees:
            found = (*found, *kubelets.nominated(session.capacity, session.cache.nominees.values(), shape))
        return found

    @property
    def enforces_anti_affinity(self) -> bool:
        return self._on("PodAffinity")

    def fixed_refusals(self, shape: Shape) -> Iterable[Refusal]:
        table, switches = self.session.capacity.table, (self._on("NodeAffinity"), self._on("TaintToleration"))
        return table.memo(("predicates", shape.node_terms, *switches), lambda: self._by_node_alone(table, shape))

    def has_scores(self, task: Task) -> bool:
        return dra.Devices.concerns(task.pod) and dra.Devices.of(self.session).has_alternatives(task)

    def scores(self, task: Task, rows: Ints) -> Iterator[tuple[str, Ints]]:
        if self.has_scores(task) and (scores := dra.Devices.of(self.session).scores(task, rows)) is not None:
            yield "device alternatives", scores

    def crowding_keys(self, task: Task) -> Iterable[str]:
        return PodAffinity.of(self.session).keys_against(task.pod) if self._on("PodAffinity") else ()

    def closed_by_holds(self, task: Task) -> Iterator[Mask]:
        if contested := [pod for hold in self.session.holds.against(task) for pod in hold.contested]:
            yield closed_to(self.session, task.pod, contested)

    def _on(self, predicate: str) -> bool:
        return bool(self.config.arguments.get(f"predicate.{predicate}Enable", True))

    @cached_property
    def _fixed(self) -> dict[str, tuple[Refusal, ...]]:
        return {}

    def _by_node_alone(self, table: NodeTable, shape: Shape) -> tuple[Refusal, ...]:
        found = list(taints.cordons(table, shape))
        if self._on("NodeAffinity"):
            found += node_affinity.refusals(table, shape)
        if self._on("TaintToleration"):
            found += taints.refusals(table, shape)
        return tuple(refusal for refusal in found if refusal.nodes.any())
