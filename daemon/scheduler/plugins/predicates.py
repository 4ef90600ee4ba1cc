"""kube-scheduler's filters. Room for a pod's requests is the core's to check, with or without this plugin."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar

from msgspec.structs import replace

from ....events.pods import Pod, Shape
from ....projections.nodes import NodeTable
from ....projections.tasks import Task
from ..fit import claims, node_affinity, ports, spread, taints, volume_zones
from ..fit.volume_binding import VolumeBinding
from ..hooks import Plugin, Refusal


class Predicates(Plugin):
    name = "predicates"
    timeless = True
    defaults: ClassVar[Mapping[str, Any]] = {
        "predicate.NodeAffinityEnable": True,
        "predicate.TaintTolerationEnable": True,
        "predicate.NodePortsEnable": True,
        "predicate.PodAffinityEnable": True,
        "predicate.NodeVolumeLimitsEnable": True,
        "predicate.VolumeZoneEnable": True,
        "predicate.PodTopologySpreadEnable": True,
        "predicate.VolumeBindingEnable": True,
        "volumebinding.bindTimeoutSeconds": 600,
        # Volcano's files may have these. They change nothing here.
        "predicate.CacheEnable": False,
        "predicate.DynamicResourceAllocationEnable": False,
        "predicate.ProportionalEnable": False,
        "predicate.resources": "",
        "predicate.resources.*": 0.0,
        "dynamicresources.filterTimeoutSeconds": 10,
        "volumebinding.weight": 1,
        "volumebinding.shape": [],
    }

    @classmethod
    def check(cls, arguments: Mapping[str, Any]) -> Iterable[tuple[str, str]]:
        if arguments.get("volumebinding.bindTimeoutSeconds", 1) < 1:
            yield "volumebinding.bindTimeoutSeconds", "must be at least 1"

    def refusals(self, task: Task) -> Iterable[Refusal]:
        pod, nodes = task.pod, self.session.nodes
        shape, table = pod.shape, self.session.room.table
        found = self._fixed.get(shape.key)
        if found is None:
            key = ("predicates", shape.key, self._on("NodeAffinity"), self._on("TaintToleration"))
            found = self._fixed[shape.key] = table.memo(key, lambda: self._by_node_alone(table, shape))
        if shape.ports and self._on("NodePorts"):
            found = (*found, *ports.refusals(nodes.neighbours, shape))
        if pod.claims or shape.inline_volumes:
            found = (*found, *self._by_volumes(pod))
        if nodes.affinity.applies(pod) and self._on("PodAffinity"):
            found = (*found, *nodes.affinity.refusals(pod))
        if shape.spread and self._on("PodTopologySpread"):
            found = (*found, *spread.refusals(table, nodes.neighbours, pod))
        return found

    def crowding_keys(self, task: Task) -> Iterable[str]:
        return self.session.nodes.affinity.keys_against(task.pod) if self._on("PodAffinity") else ()

    def provide(self, task: Task) -> Task:
        pod, cache = task.pod, self.session.cache
        if not (pod.claims and self._on("VolumeBinding")):
            return task
        row = self.session.room.table.rows[task.node]
        return replace(task, volumes=self._binding.choose(claims.claims_of(cache, pod), row))

    def _on(self, predicate: str) -> bool:
        return bool(self.config.arguments.get(f"predicate.{predicate}Enable", True))

    @cached_property
    def _fixed(self) -> dict[str, tuple[Refusal, ...]]:
        return {}

    @cached_property
    def _binding(self) -> VolumeBinding:
        return VolumeBinding(self.session)

    def _by_node_alone(self, table: NodeTable, shape: Shape) -> tuple[Refusal, ...]:
        found = list(taints.cordons(table, shape))
        if self._on("NodeAffinity"):
            found += node_affinity.refusals(table, shape)
        if self._on("TaintToleration"):
            found += taints.refusals(table, shape)
        return tuple(refusal for refusal in found if refusal.nodes.any())

    def _by_volumes(self, pod: Pod) -> Iterator[Refusal]:
        cache, nodes = self.session.cache, self.session.nodes
        wanted = claims.claims_of(cache, pod)
        if self._on("VolumeBinding"):
            yield from claims.unusable(cache, pod) or self._binding.refusals(wanted)
        if self._on("VolumeZone"):
            yield from volume_zones.refusals(cache, wanted)
        yield from claims.exclusive(self.session.room.table, nodes.neighbours, wanted)
        if self._on("NodeVolumeLimits"):
            yield from nodes.slots.refusals(pod)
