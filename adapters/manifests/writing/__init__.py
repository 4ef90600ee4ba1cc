"""The way back: a slim object as an ordinary manifest."""

from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec
from msgspec.structs import FieldInfo

from ....events.objects import AnyObject
from ..kinds import API_KINDS
from ..wire.common import ApiObject
from . import batch, cluster, pods, storage

_WRITERS: dict[str, Callable[[Any], ApiObject]] = {
    "namespace": cluster.write_namespace,
    "priorityclass": cluster.write_priority_class,
    "node": cluster.write_node,
    "hypernode": batch.write_hypernode,
    "queue": batch.write_queue,
    "budget": cluster.write_budget,
    "quota": cluster.write_quota,
    "storageclass": storage.write_storage_class,
    "csidriver": storage.write_csi_driver,
    "csinode": storage.write_csi_node,
    "storagecapacity": storage.write_capacity,
    "volume": storage.write_volume,
    "claim": storage.write_claim,
    "attachment": storage.write_attachment,
    "group": batch.write_group,
    "pod": pods.write_pod,
}


def to_manifest(obj: AnyObject) -> dict[str, Any]:
    """A manifest that `slim` reads as an equal object, for anything that `slim` or `decode` gave.

    It is for scenarios. What slimming dropped is gone, so an API server may refuse it.
    """
    api = API_KINDS[obj.kind]
    return {"apiVersion": api.api_version, "kind": api.api_kind, **_plain(_WRITERS[obj.kind](obj))}


def _plain(value: Any) -> Any:
    """Mappings and lists, without the fields that only repeat their default."""
    if isinstance(value, msgspec.Struct):
        given = ((field, getattr(value, field.name)) for field in _fields(type(value)))
        return {field.encode_name: _plain(item) for field, item in given if item != _default(field)}
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return dict(value) if isinstance(value, dict) else value


_fields = cache(msgspec.structs.fields)


def _default(field: FieldInfo) -> object:
    return field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
