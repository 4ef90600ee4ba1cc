"""The way back: a slim object as an ordinary manifest."""

from functools import cache
from typing import Any

import msgspec
from msgspec.structs import FieldInfo

from ...events.objects import AnyObject
from .kinds import API_KINDS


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
