"""Each idle unit of a scarce resource keeps some cpu and memory from pods that want none of it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ....events.pods import Shape
from ....events.quantity import UNIT, format_amount
from ....events.resources import CPU, MEMORY
from ....projections.nodes import LARGEST
from ..hooks import Refusal
from ..room import Room


class Reserve(NamedTuple):
    resource: str
    cores: float
    gigabytes: float


def refusals(room: Room, shape: Shape, reserves: Sequence[Reserve]) -> Iterator[Refusal]:
    if not any(reserve.resource in shape.requests for reserve in reserves):
        for reserve in reserves:
            yield _keeping(room, shape, reserve.resource, CPU, reserve.cores * UNIT)
            yield _keeping(room, shape, reserve.resource, MEMORY, reserve.gigabytes * 10**9)


def _keeping(room: Room, shape: Shape, scarce: str, resource: str, per_unit: float) -> Refusal:
    kept = room.idle[room.table.line(scarce)] / UNIT * per_unit
    idle, wanted = room.idle[room.table.line(resource)], min(shape.requests.get(resource, 0), LARGEST)

    def numbers(row: int) -> str:
        amounts = (wanted, idle[row], kept[row])
        return "wants {}, {} free, {} kept".format(*(format_amount(resource, max(int(n), 0)) for n in amounts))

    # Personal, because a pod that takes the scarce resource later in the session lifts it.
    refused = (kept > 0) & (idle - wanted < kept)
    return Refusal(refused, f"keeping {resource} for idle {scarce}", personal=True, numbers=numbers)
