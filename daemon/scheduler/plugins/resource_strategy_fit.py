"""Pack some resources and spread others, and keep plain pods from crowding out scarce ones."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Annotated, Any, ClassVar, Literal, TypeAlias

import msgspec

from ....events.annotations import STRATEGY_TYPE, STRATEGY_WEIGHT
from ....events.pods import Pod
from ....events.resources import CPU, MEMORY
from ....projections.tasks import Task
from ..fit.load import Fullness, Plainness, Reserve, kept_for_scarce
from ..fit.scores import HEAVIEST, bad_weights, names_in
from ..framework.plugin import Plugin, Reads
from ..framework.ranking import LoadScore, want
from ..framework.verdicts import Refusal

_Weight: TypeAlias = Annotated[int, msgspec.Meta(ge=0, le=HEAVIEST)]
_Proportion: TypeAlias = Annotated[float, msgspec.Meta(ge=0, le=HEAVIEST)]


class _Strategy(msgspec.Struct, frozen=True):
    type: Literal["MostAllocated", "LeastAllocated"] = "LeastAllocated"
    weight: _Weight = 1


class _Avoidance(msgspec.Struct, frozen=True, rename="camel"):
    enable: bool = False
    resources: str = ""
    weight: _Weight = 0
    resource_weight: dict[str, _Weight] = {}


class _Proportional(msgspec.Struct, frozen=True, rename="camel"):
    enable: bool = False
    resources: str = ""
    resource_proportion: dict[str, _Proportion] = {}


_SECTIONS: dict[str, Any] = {"resources": dict[str, _Strategy], "sra": _Avoidance, "proportional": _Proportional}


class ResourceStrategyFit(Plugin):
    name = "resource-strategy-fit"
    reads = Reads.SIGNATURES
    defaults: ClassVar[Mapping[str, Any]] = {
        "resourceStrategyFitWeight": 10,
        "resources": {},
        "sra": {},
        "proportional": {},
    }

    @classmethod
    def check(cls, arguments: Mapping[str, Any]) -> Iterable[tuple[str, str]]:
        yield from bad_weights({"resourceStrategyFitWeight": arguments.get("resourceStrategyFitWeight", 0)})
        for name, form in _SECTIONS.items():
            try:
                section = msgspec.convert(arguments.get(name, {}), form, strict=False)
            except msgspec.ValidationError as error:
                yield name, f"cannot be read: {error}"
                continue
            for pattern in section if name == "resources" else ():
                if pattern == "*" or "*" in pattern[:-1]:
                    yield name, f"has the pattern {pattern!r}; a * may only end a prefix, as in nvidia.com/*"

    def load_scores(self, task: Task) -> Iterator[LoadScore]:
        table, requests = self.session.capacity.table, task.pod.shape.requests
        strategies = _own_strategies(task.pod) or self._strategies
        wants = tuple(
            want(table, resource, amount, strategy.weight, packs=strategy.type == "MostAllocated")
            for resource, amount in sorted(requests.items())
            if (strategy := _strategy_for(resource, strategies))
        )
        if wants and (weight := self.argument("resourceStrategyFitWeight")):
            yield Fullness(self.name, weight, wants)
        avoidance = self._section("sra")
        if avoidance.enable and avoidance.weight and (scarce := names_in(avoidance.resources)):
            weights = avoidance.resource_weight
            yield Plainness("sra", avoidance.weight, tuple(want(table, r, 0, weights.get(r, 1)) for r in scarce))

    def refusals(self, task: Task) -> Iterable[Refusal]:
        return kept_for_scarce(self.session.capacity, task.pod.shape, self._reserves) if self._reserves else ()

    def _section(self, name: str) -> Any:
        return msgspec.convert(self.argument(name), _SECTIONS[name], strict=False)

    @cached_property
    def _strategies(self) -> Mapping[str, _Strategy]:
        return self._section("resources") or {CPU: _Strategy(), MEMORY: _Strategy()}

    @cached_property
    def _reserves(self) -> list[Reserve]:
        section = self._section("proportional")
        given = section.resource_proportion
        return [
            Reserve(scarce, cores=given.get(f"{scarce}.cpu", 1), gigabytes=given.get(f"{scarce}.memory", 1))
            for scarce in (names_in(section.resources) if section.enable else ())
        ]


def _strategy_for(resource: str, strategies: Mapping[str, _Strategy]) -> _Strategy | None:
    if resource in strategies:
        return strategies[resource]
    patterns = [name for name in strategies if name.endswith("*") and resource.startswith(name[:-1])]
    return strategies[max(patterns, key=len)] if patterns else None


def _own_strategies(pod: Pod) -> Mapping[str, _Strategy]:
    kind = pod.annotations.get(STRATEGY_TYPE)
    return _read_annotations(kind, pod.annotations.get(STRATEGY_WEIGHT, "")) if kind else {}


@lru_cache(maxsize=256)
def _read_annotations(kind: str, written: str) -> Mapping[str, _Strategy]:
    """Annotations that cannot be read leave the pod to the configuration."""
    try:
        weights = msgspec.json.decode(written, type=dict[str, int])
        return {name: msgspec.convert({"type": kind, "weight": n}, _Strategy) for name, n in weights.items()}
    except msgspec.DecodeError:
        return {}
