"""Host ports, which one pod on a node can have at a time."""

from collections.abc import Collection, Hashable, Iterator

import msgspec

from ....events.pods import HostPort, Pod, Shape
from ....projections.residents import Facet
from ....projections.tasks import Task
from ..hooks import Refusal
from .neighbours import Neighbours

_ANY_ADDRESS = "0.0.0.0"


class _Clashing(msgspec.Struct, frozen=True, gc=False):
    wanted: HostPort

    def where(self) -> tuple[Facet, Collection[Hashable]]:
        return _port_numbers, (self.wanted.port,)

    def counts(self, task: Task) -> bool:
        wanted = self.wanted
        return any(
            (held.port, held.protocol) == (wanted.port, wanted.protocol)
            and (held.ip == wanted.ip or _ANY_ADDRESS in (held.ip, wanted.ip))
            for held in task.pod.shape.ports
        )


def _port_numbers(pod: Pod) -> Collection[Hashable]:
    return {held.port for held in pod.shape.ports}


def refusals(neighbours: Neighbours, shape: Shape) -> Iterator[Refusal]:
    for wanted in shape.ports:
        taken = neighbours.counts(_Clashing(wanted)) > 0
        yield Refusal(taken, f"with host port {wanted.port}/{wanted.protocol} in use", eviction_helps=True)
