"""kube-scheduler's scores, each from 0 to 100 and multiplied by its weight."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from ....events.pods import Pod, Shape
from ....projections.nodes import Ints
from ....projections.tasks import Task
from ..fit import node_affinity, spread, taints
from ..fit.load import Balance, Requested
from ..fit.neighbours import Neighbours
from ..fit.pod_affinity import PodAffinity
from ..fit.scores import bad_weights, image_locality, of_highest, of_range
from ..framework.plugin import Plugin, Reads
from ..framework.ranking import LoadScore
from ..framework.verdicts import POINT
from ..resources.volumes.attach_limits import AttachSlots

_BALANCE = "balancedresource"


class _Leanings(NamedTuple):
    """What draws a shape to some nodes, or from them, whatever runs there."""

    preferred: Ints | None
    discouraged: Ints | None
    images: Ints | None


class NodeOrder(Plugin):
    name = "nodeorder"
    reads = Reads.SIGNATURES
    defaults: ClassVar[Mapping[str, Any]] = {
        "leastrequested.weight": 1,
        "mostrequested.weight": 0,
        "balancedresource.weight": 1,
        "balancedresource.volumes": False,
        "nodeaffinity.weight": 2,
        "podaffinity.weight": 2,
        "tainttoleration.weight": 3,
        "podtopologyspread.weight": 2,
        "imagelocality.weight": 1,
    }

    @classmethod
    def check(cls, arguments: Mapping[str, Any]) -> Iterable[tuple[str, str]]:
        return bad_weights({name: value for name, value in arguments.items() if name.endswith(".weight")})

    def load_scores(self, task: Task) -> list[LoadScore]:
        table, shape = self.session.capacity.table, task.pod.shape
        scores: list[LoadScore] = [
            Requested.of(name, weight, table, shape, packs)
            for name, packs in (("leastrequested", False), ("mostrequested", True))
            if (weight := self._weight(name))
        ]
        if (weight := self._weight(_BALANCE)) and not self._balances_volumes(task.pod):
            scores.append(Balance.of(_BALANCE, weight, table, shape))
        return scores

    def has_scores(self, task: Task) -> bool:
        pod = task.pod
        return bool(
            self._leanings(pod.shape)
            or spread.preferred(pod)
            or PodAffinity.of(self.session).applies(pod)
            or self._balances_volumes(pod)
        )

    def scores(self, task: Task, rows: Ints) -> Iterator[tuple[str, Ints]]:
        for name, score in self._percentages(task.pod, rows):
            if weight := self._weight(name):
                yield name, score * (weight * POINT)

    def _percentages(self, pod: Pod, rows: Ints) -> Iterator[tuple[str, Ints]]:
        if leanings := self._leanings(pod.shape):
            if leanings.preferred is not None:
                yield "nodeaffinity", of_highest(leanings.preferred[rows])
            if leanings.discouraged is not None:
                yield "tainttoleration", 100 - of_highest(leanings.discouraged[rows])
            if leanings.images is not None:
                yield "imagelocality", leanings.images[rows]
        if (preference := PodAffinity.of(self.session).preference(pod)) is not None:
            yield "podaffinity", of_range(preference[rows])
        if spread.preferred(pod):
            yield (
                "podtopologyspread",
                spread.scores(self.session.capacity.table, Neighbours.of(self.session), pod, rows),
            )
        if self._balances_volumes(pod):
            yield _BALANCE, AttachSlots.of(self.session).balance(pod, rows)

    def _weight(self, score: str) -> int:
        return int(self.argument(f"{score}.weight"))

    def _balances_volumes(self, pod: Pod) -> bool:
        if not (pod.claims or pod.shape.inline_volumes):
            return False
        return self.argument("balancedresource.volumes") and AttachSlots.of(self.session).attaches(pod)

    @cached_property
    def _known_leanings(self) -> dict[str, _Leanings | None]:
        return {}

    def _leanings(self, shape: Shape) -> _Leanings | None:
        known = self._known_leanings
        if shape.key not in known:
            known[shape.key] = self.session.capacity.table.memo(
                ("leanings", shape.key), lambda: self._find_leanings(shape)
            )
        return known[shape.key]

    def _find_leanings(self, shape: Shape) -> _Leanings | None:
        table = self.session.capacity.table
        found = _Leanings(
            node_affinity.preference(table, shape), taints.discouragement(table, shape), image_locality(table, shape)
        )
        return found if any(vector is not None for vector in found) else None
