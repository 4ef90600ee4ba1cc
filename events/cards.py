"""Shared GPUs, in the words of Volcano's vGPU device plugin."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import ClassVar, NamedTuple

from .annotations import CARDS_ASSIGNED
from .base import Object, Value
from .pods import CardRequest
from .policy import Policy
from .quantity import UNIT
from .resources import VGPU_MEMORY_PERCENTAGE, Amounts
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
_INSTANCE = re.compile(r"(.+)\[(.*-[0-9]{1,4})\]")

CONFIG_ARGUMENTS = {
    "deviceshare.KnownGeometriesCMNamespace": "kube-system",
    "deviceshare.KnownGeometriesCMName": "volcano-vgpu-device-config",
}
"""The arguments of deviceshare that name the device plugin's ConfigMap, with their defaults."""


class CardResources(Value, frozen=True):
    """The names of the resources by which a container asks for cards. Each fills the like field of `CardRequest`."""

    cards: str = VGPU_NUMBER
    memory: str = VGPU_MEMORY
    cores: str = VGPU_CORES
    memory_percent: str = VGPU_MEMORY_PERCENTAGE

    def requests(self, limits_by_container: Iterable[Amounts]) -> tuple[CardRequest, ...]:
        """A request for each container that has a limit on the number of cards or on their memory."""
        names = {field: getattr(self, field) for field in self.__struct_fields__}
        wishes = (
            {field: limits[name] // UNIT for field, name in names.items() if name in limits}
            for limits in limits_by_container
        )
        return tuple(CardRequest(**w) for w in wishes if w.keys() & {"cards", "memory"} and w.get("cards") != 0)


USUAL_NAMES = CardResources()


class Geometry(Value, frozen=True):
    """One way to divide a card in MIG mode."""

    group: str
    instances: tuple[int, ...] = ()
    """The memory of the instance at each position, in the unit that pods ask in."""


class MigModels(Value, frozen=True):
    models: tuple[str, ...] = ()
    geometries: tuple[Geometry, ...] = ()


class CardConfig(Object, frozen=True, kw_only=True, tag="cardconfig"):
    """The device plugin's ConfigMap."""

    kind: ClassVar[str] = "cardconfig"

    resources: CardResources = USUAL_NAMES
    mig: tuple[MigModels, ...] = ()

    def geometries_for(self, model: str) -> tuple[Geometry, ...]:
        """Those of the first entry that names a part of a card's type."""
        return next((each.geometries for each in self.mig if any(part in model for part in each.models)), ())


def card_config_key(policy: Policy) -> str:
    """`namespace/name` of the ConfigMap that the policy goes by, or nothing if it shares no GPUs."""
    arguments = policy.arguments_of("deviceshare") or {}
    if not arguments.get("deviceshare.VGPUEnable"):
        return ""
    return "/".join(arguments.get(name) or usual for name, usual in CONFIG_ARGUMENTS.items())


class Card(NamedTuple):
    uuid: str
    slots: int
    memory: int
    model: str
    mode: str
    geometries: tuple[Geometry, ...] = ()
    """For a card in MIG mode, once the ConfigMap has been consulted."""


class Slice(NamedTuple):
    """What one container has of one card."""

    uuid: str
    memory: int
    cores: int
    instance: str = ""
    """On a card in MIG mode, `GROUP-POSITION`."""

    @property
    def device(self) -> str:
        return f"{self.uuid}[{self.instance}]" if self.instance else self.uuid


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
    slices = []
    for device, _vendor, memory, cores, *_ in _records(written.replace(";", ":"), fields=4):
        uuid, instance = split_device(device)
        slices.append(Slice(uuid, _number(memory, "memory"), _number(cores, "cores"), instance))
    return tuple(slices)


def split_device(device: str) -> tuple[str, str]:
    """The card's UUID in `UUID` or `UUID[GROUP-POSITION]`, and the MIG instance if there is one."""
    found = _INSTANCE.fullmatch(device) if device.endswith("]") else None
    return (found[1], found[2]) if found else (device, "")


def binding_annotations(node: str, containers: Iterable[Iterable[Slice]], now: Millis) -> dict[str, str]:
    """What the device plugin looks for on a pod when the kubelet asks it for that pod's GPUs."""
    written = ";".join(
        "".join(f"{each.device},{VENDOR},{each.memory},{each.cores}:" for each in slices) for slices in containers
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
