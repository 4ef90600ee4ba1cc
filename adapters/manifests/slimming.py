"""Turns an object of any kind, as the API server sends it or as a file has it, into the slim one, and back."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import msgspec
from msgspec.structs import FieldInfo

from ...events.objects import AnyObject
from . import lenient
from .kinds import API_KINDS
from .lenient import FieldPath, Unreadable, find
from .parts import DEFAULT_NAMESPACE
from .wire.common import ApiObject

_RESOURCE_FIELDS = {"resources", "allocatedResources", "overhead", "nodeName"}
_CONTAINERS = {"spec", "containers", "initContainers"}
_MOST_REPAIRS = 100


@cache
def _decoder(kind: str) -> Callable[[bytes | msgspec.Raw], ApiObject]:
    return msgspec.json.Decoder(API_KINDS[kind].form.wire).decode


def slim(kind: str, manifest: dict[str, Any]) -> AnyObject:
    """Slim a manifest from a file, with the API server's defaults. Raises Unreadable."""
    form = API_KINDS[kind].form
    try:
        return form.slim(lenient.read(form.wire, manifest))
    except Unreadable as error:
        name, namespace = _text(manifest, "metadata", "name"), _text(manifest, "metadata", "namespace")
        error.key = f"{namespace or DEFAULT_NAMESPACE}/{name}" if name and API_KINDS[kind].namespaced else name
        error.uid = _text(manifest, "metadata", "uid")
        error.resource_version = _text(manifest, "metadata", "resourceVersion")
        raise


def decode(kind: str, raw: bytes | msgspec.Raw) -> tuple[AnyObject, str]:
    """Slim an object from the API server, and give its resourceVersion. Raises Unreadable.

    A pod that is on a node loses what cannot be read of it, unless that is its name or its resources.
    """
    with suppress(ValueError, msgspec.DecodeError, RecursionError):
        wire = _decoder(kind)(raw)
        return API_KINDS[kind].form.slim(wire), wire.metadata.resource_version
    # The slow way takes what the fast one is too strict for, and knows where a fault is.
    try:
        manifest = msgspec.json.decode(raw)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise Unreadable(f"not JSON: {error}") from None
    on_a_node = kind == "pod" and _text(manifest, "spec", "nodeName")
    slimmed = _salvage_pod(manifest) if on_a_node else slim(kind, manifest)
    return slimmed, _text(manifest, "metadata", "resourceVersion")


def misspelt(kind: str, manifest: dict[str, Any]) -> Iterator[tuple[FieldPath, str]]:
    """Yield the path of each unknown key that is very near one we read, and the key it probably stands for."""
    return lenient.near_misses(API_KINDS[kind].form.wire, manifest)


def _salvage_pod(manifest: dict[str, Any]) -> AnyObject:
    for _ in range(_MOST_REPAIRS):
        try:
            return slim("pod", manifest)
        except Unreadable as error:
            if not _drop(manifest, error.path):
                raise
    return slim("pod", manifest)


def _drop(manifest: Any, path: FieldPath) -> bool:
    """Blank the field at fault, or what lacks it, if the pod's identity and requests do not depend on it."""
    if _RESOURCE_FIELDS.intersection(path):
        return False
    if find(manifest, *path) is None:
        path = path[:-1]
    names = {step for step in path if isinstance(step, str)}
    if names <= _CONTAINERS or names <= {"metadata", "name", "namespace", "uid"}:
        return False
    find(manifest, *path[:-1])[path[-1]] = None
    return True


def _text(manifest: object, *path: str) -> str:
    value = find(manifest, *path)
    return value if isinstance(value, str) else ""


def to_manifest(obj: AnyObject) -> dict[str, Any]:
    """Return a manifest that `slim` reads as an equal object, for anything that `slim` or `decode` gave.

    It is for scenarios. What slimming dropped is gone, so an API server may refuse it.
    """
    api = API_KINDS[obj.kind]
    return {"apiVersion": api.api_version, "kind": api.api_kind, **_plain(api.form.write(obj))}


def _plain(value: Any) -> Any:
    """Mappings and lists, without the fields that only repeat their default."""
    if isinstance(value, msgspec.Struct):
        given = ((field, getattr(value, field.name)) for field in _fields(type(value)))
        return {field.encode_name: _plain(item) for field, item in given if item != _default(field)}
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return {key: _plain(item) for key, item in value.items()} if isinstance(value, dict) else value


_fields = cache(msgspec.structs.fields)


def _default(field: FieldInfo) -> object:
    return field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
