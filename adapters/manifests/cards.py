"""The vGPU device plugin's ConfigMap, of which scheduling reads the resources' names and the MIG geometries."""

from typing import Any

import msgspec
import yaml

from ...events.cards import USUAL_NAMES, CardConfig, CardResources, Geometry, MigModels
from ...events.errors import BadInput
from . import lenient, parts
from .documents import parse_documents
from .wire.common import ApiObject, Int32, Wire
from .writing.parts import metadata

KEY = "device-config.yaml"
_MOST_INSTANCES = 64


class ConfigMap(ApiObject, frozen=True):
    data: dict[str, str] = {}


class _Instances(Wire, frozen=True):
    memory: Int32 = 0
    count: Int32 = 0


class _Geometry(Wire, frozen=True):
    group: str = ""
    geometries: tuple[_Instances, ...] = ()


class _Models(Wire, frozen=True):
    models: tuple[str, ...] = ()
    allowed_geometries: tuple[_Geometry, ...] = ()


class _Nvidia(Wire, frozen=True):
    resource_count_name: str = ""
    resource_memory_name: str = ""
    resource_core_name: str = ""
    resource_memory_percentage_name: str = ""
    gpu_memory_factor: Int32 = 1
    known_mig_geometries: tuple[_Models, ...] = ()


class _DeviceConfig(Wire, frozen=True):
    nvidia: _Nvidia = _Nvidia()


def holds_card_config(body: dict[str, Any]) -> bool:
    return isinstance(body.get("data"), dict) and KEY in body["data"]


def slim_card_config(config_map: ConfigMap) -> CardConfig:
    nvidia = _read(config_map.data.get(KEY, ""))
    return CardConfig(
        **parts.identity(config_map.metadata, namespaced=True),
        resources=CardResources(
            cards=nvidia.resource_count_name or USUAL_NAMES.cards,
            memory=nvidia.resource_memory_name or USUAL_NAMES.memory,
            cores=nvidia.resource_core_name or USUAL_NAMES.cores,
            memory_percent=nvidia.resource_memory_percentage_name or USUAL_NAMES.memory_percent,
        ),
        mig=tuple(
            MigModels(each.models, tuple(_geometry(one, nvidia.gpu_memory_factor) for one in each.allowed_geometries))
            for each in nvidia.known_mig_geometries
        ),
    )


def _read(text: str) -> _Nvidia:
    try:
        bodies = [document.body for document in parse_documents(text, KEY)]
        return lenient.read(_DeviceConfig, bodies[0] if bodies else {}).nvidia
    except (BadInput, lenient.Unreadable) as error:
        raise lenient.Unreadable(str(error), ("data", KEY)) from None


def _geometry(written: _Geometry, factor: int) -> Geometry:
    if set(written.group) & set(",:;[]"):
        cause = f"the group {written.group!r} has a character that the device plugin's annotations cannot carry"
        raise lenient.Unreadable(cause, ("data", KEY))
    if sum(max(each.count, 0) for each in written.geometries) > _MOST_INSTANCES:
        raise lenient.Unreadable(f"the group {written.group} has more than {_MOST_INSTANCES} instances", ("data", KEY))
    sizes = (each.memory // max(factor, 1) for each in written.geometries for _ in range(each.count))
    return Geometry(written.group, tuple(sizes))


def write_card_config(config: CardConfig) -> ConfigMap:
    def written(geometry: Geometry) -> _Geometry:
        return _Geometry(geometry.group, tuple(_Instances(memory, 1) for memory in geometry.instances))

    names = config.resources
    mig = tuple(_Models(each.models, tuple(map(written, each.geometries))) for each in config.mig)
    nvidia = _Nvidia(names.cards, names.memory, names.cores, names.memory_percent, known_mig_geometries=mig)
    return ConfigMap(metadata(config), {KEY: yaml.safe_dump(msgspec.to_builtins(_DeviceConfig(nvidia)))})
