"""Shared GPUs, in the words of Volcano's vGPU device plugin."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from .annotations import CARDS_ASSIGNED
from .time import SECOND, Millis

VGPU_NUMBER = "volcano.sh/vgpu-number"
VGPU_MEMORY = "volcano.sh/vgpu-memory"
VGPU_CORES = "volcano.sh/vgpu-cores"

VENDOR = "NVIDIA"
MIG = "mig"
HAMI_CORE = "hami-core"
ALL_CORES = 100

MOST_CARDS = 64
"""On one node. Every node's line in the card table is as long as the longest."""
_MOST_DIGITS = 12


class Card(NamedTuple):
    uuid: str
    slots: int
    memory: int
    model: str
    mode: str


class Slice(NamedTuple):
    """What one container has of one card."""

    uuid: str
    memory: int
    cores: int


def parse_register(written: str) -> tuple[Card, ...]:
    """Read a node's `UUID,slots,memory,type,healthy,mode:` records. Raises ValueError with the cause.

    Old device plugins write no mode, and any fields after it are ignored.
    """
    cards = tuple(
        Card(uuid, _number(slots, "slots"), _number(memory, "memory"), model, MIG if MIG in more[:1] else HAMI_CORE)
        for uuid, slots, memory, model, _healthy, *more in _records(written, fields=5)
    )
    if len(cards) > MOST_CARDS:
        raise ValueError(f"it lists {len(cards)} cards, and the most is {MOST_CARDS}")
    if len({card.uuid for card in cards}) < len(cards):
        raise ValueError("it lists a card twice")
    return cards


@lru_cache(maxsize=4096)
def parse_slices(written: str) -> tuple[Slice, ...]:
    """Read the `UUID,type,memory,cores:` records of all a pod's containers. Raises ValueError with the cause."""
    return tuple(
        Slice(uuid, _number(memory, "memory"), _number(cores, "cores"))
        for uuid, _vendor, memory, cores, *_ in _records(written.replace(";", ":"), fields=4)
    )


def binding_annotations(node: str, containers: Iterable[Iterable[Slice]], now: Millis) -> dict[str, str]:
    """What the device plugin looks for on a pod when the kubelet asks it for that pod's GPUs."""
    written = ";".join(
        "".join(f"{uuid},{VENDOR},{memory},{cores}:" for uuid, memory, cores in slices) for slices in containers
    )
    seconds = str(now // SECOND)
    return {
        CARDS_ASSIGNED: written,
        "volcano.sh/devices-to-allocate": written,
        "volcano.sh/vgpu-node": node,
        "volcano.sh/vgpu-time": seconds,
        "volcano.sh/bind-time": seconds,
        "volcano.sh/bind-phase": "allocating",
    }


def _records(written: str, fields: int) -> list[list[str]]:
    records = [record.split(",") for record in written.strip().split(":") if record]
    for position, record in enumerate(records, 1):
        if len(record) < fields:
            raise ValueError(f"record {position} should have at least {fields} fields, and has {len(record)}")
        if not record[0] or ";" in record[0]:
            raise ValueError(f"record {position} has no usable UUID")
    return records


def _number(written: str, field: str) -> int:
    if not (written.isascii() and written.isdecimal() and len(written) <= _MOST_DIGITS):
        raise ValueError(f"{field} {written[:20]!r} is not a whole number of up to {_MOST_DIGITS} digits")
    return int(written)
