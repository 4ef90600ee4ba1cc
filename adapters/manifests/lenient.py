"""Reads a manifest as people write it into wire structs, guided by the structs' own annotations.

A null is an absent field, and a number or boolean may be quoted or not. Every fault has its path.
"""

import datetime
import difflib
import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any, TypeAlias, TypeVar, cast

from msgspec import inspect as schema

from ...events.errors import suggest
from .wire.common import Wire

W = TypeVar("W", bound=Wire)
FieldPath: TypeAlias = tuple[str | int, ...]
_Reader: TypeAlias = Callable[[Any], Any]

_BOOLEANS = dict.fromkeys(("true", "yes", "on", "y"), True) | dict.fromkeys(("false", "no", "off", "n"), False)
_WHOLE_NUMBER = re.compile(r"([+-]?[0-9]{1,30})(?:\.0*)?(?:[eE]\+?([0-9]{1,2}))?")
_PERCENTAGE = re.compile(r"[0-9]{1,3}%")


class Unreadable(Exception):
    """A field of a manifest is wrong. `key`, `uid` and `resource_version` are empty where unknown."""

    def __init__(self, cause: str, path: FieldPath = ()) -> None:
        super().__init__(cause)
        self.cause = cause
        self.path = path
        self.key = ""
        self.uid = ""
        self.resource_version = ""

    def __str__(self) -> str:
        field = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path)
        return f"{field.removeprefix('.')}: {self.cause}" if field else self.cause


def find(value: Any, *path: str | int) -> Any:
    """Return what a manifest has at a path, or None."""
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value


def as_text(value: object) -> str:
    """Return a scalar as it was written. Raises ValueError, like its two siblings."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, datetime.date):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, int | float):
        return str(value)
    raise ValueError(f"expected text, found {describe(value)}")


def as_int(value: object) -> int:
    """Return a whole number, quoted or not. Leading zeros do not make it octal."""
    match = _WHOLE_NUMBER.fullmatch(str(value).strip()) if isinstance(value, str | int | float) else None
    if not match:
        raise ValueError(f"expected a whole number, found {describe(value)}")
    return int(match[1]) * int(10 ** int(match[2] or 0))


def as_bool(value: object) -> bool:
    """Return true or false in any of YAML's spellings, quoted or not."""
    truth = _BOOLEANS.get(str(value).lower()) if isinstance(value, str | bool) else None
    if truth is None:
        raise ValueError(f"expected true or false, found {describe(value)}")
    return truth


def describe(value: object) -> str:
    """Return a value for an error message. What a mapping or list holds may be secret, so it is left out."""
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, list | tuple):
        return "a list"
    return "nothing" if value is None else repr(as_text(value)[:60])


def read(struct: type[W], manifest: object) -> W:
    """Return the manifest as that wire struct. Raises Unreadable."""
    try:
        wire: W = _reader_of(struct)(manifest)
    except ValueError as error:
        raise Unreadable(str(error)) from None
    return wire


def near_misses(struct: type[Wire], manifest: object) -> Iterator[tuple[FieldPath, str]]:
    """Yield the unknown keys that are very near an absent one, or a level too high, each with what was meant."""
    return _near_misses(struct, manifest, ())


@cache
def _schema_of(struct: type[Wire]) -> schema.Type:
    return schema.type_info(struct)


@cache
def _reader_of(struct: type[Wire]) -> _Reader:
    return _reader(_schema_of(struct))


def _reader(expected: schema.Type) -> _Reader:
    match expected:
        case schema.StructType():
            return _struct_reader(expected)
        case schema.DictType(value_type=value_type):
            return _mapping_reader(_reader(value_type))
        case schema.VarTupleType(item_type=item_type):
            return _list_reader(_reader(item_type))
        case schema.UnionType(types=(only, schema.NoneType())):
            return _reader(only)
        case schema.UnionType():
            return _count_or_percentage
        case schema.Metadata(extra={"parse": parse}):
            return lambda value: _checked_text(value, parse)
        case schema.LiteralType(values=choices):
            return lambda value: _choice(as_text(value), choices)
        case schema.IntType(ge=int(low), le=int(high)):
            return lambda value: _within(as_int(value), low, high)
        case schema.BoolType():
            return as_bool
        case schema.StrType():
            return as_text
    raise TypeError(f"no lenient reader for {expected}")


def _struct_reader(struct: schema.StructType) -> _Reader:
    fields = {field.encode_name: (field.name, _reader(field.type)) for field in struct.fields}
    required = [field.encode_name for field in struct.fields if field.required]

    def read_struct(value: object) -> object:
        mapping = _mapping(value)
        for key in required:
            if mapping.get(key) in (None, ""):
                raise _missing(key, mapping)
        given = {}
        for key, item in mapping.items():
            if key in fields and item is not None and item != "":
                name, reader = fields[key]
                given[name] = _at(key, reader, item)
        return struct.cls(**given)

    return read_struct


def _missing(key: str, mapping: dict[Any, Any]) -> Unreadable:
    for other in mapping:
        if other != key and _nearest(str(other), (key,)):
            return Unreadable(f"unknown key; did you mean {key}?", (other,))
    return Unreadable("must be given", (key,))


def _mapping_reader(reader: _Reader) -> _Reader:
    def read_mapping(value: object) -> object:
        items = ((as_text(key), item) for key, item in _mapping(value).items())
        if reader is as_text:  # A label with no value is an empty one.
            return {key: "" if item is None else _at(key, reader, item) for key, item in items}
        return {key: _at(key, reader, item) for key, item in items if item is not None}

    return read_mapping


def _list_reader(reader: _Reader) -> _Reader:
    def read_list(value: object) -> object:
        if not isinstance(value, list | tuple):
            raise ValueError(f"expected a list, found {describe(value)}")
        return tuple(_at(index, reader, item) for index, item in enumerate(value) if item is not None)

    return read_list


def _at(step: str | int, reader: _Reader, value: object) -> Any:
    try:
        return reader(value)
    except ValueError as error:
        raise Unreadable(str(error), (step,)) from None
    except Unreadable as error:
        error.path = (step, *error.path)
        raise


def _mapping(value: object) -> dict[Any, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"expected a mapping, found {describe(value)}")
    return value


def _checked_text(value: object, parse: Callable[[str], object]) -> str:
    text = as_text(value)
    parse(text)
    return text


def _choice(text: str, choices: tuple[Any, ...]) -> str:
    if text not in choices:
        names = [choice for choice in choices if choice]
        raise ValueError(f"{describe(text)} is not one of {', '.join(names)}{suggest(text[:60], names)}")
    return text


def _within(number: int, low: int, high: int) -> int:
    if not low <= number <= high:
        raise ValueError(f"{number} is not between {low} and {high}")
    return number


def _count_or_percentage(value: object) -> int | str:
    if isinstance(value, str) and _PERCENTAGE.fullmatch(value):
        return value
    return _within(as_int(value), 0, 2**31 - 1)


def _near_misses(struct: type[Wire], value: object, path: FieldPath) -> Iterator[tuple[FieldPath, str]]:
    if not isinstance(value, dict):
        return
    known = _inner_structs(struct)
    for key, item in value.items():
        if key not in known:
            absent = tuple(name for name in known if name not in value)
            if meant := _nearest(str(key), absent) or _one_level_down(struct, str(key), item):
                yield (*path, key), meant
        elif (inner := known[key]) and isinstance(item, list):
            for index, element in enumerate(item):
                yield from _near_misses(inner, element, (*path, key, index))
        elif inner:
            yield from _near_misses(inner, item, (*path, key))


@cache
def _inner_structs(struct: type[Wire]) -> dict[str, Any]:
    """Return each key of a struct, with the struct that it holds, alone or in a list, or else None."""

    def held(expected: schema.Type) -> Any:
        match expected:
            case schema.UnionType(types=(inner, *_)) | schema.VarTupleType(item_type=inner):
                return held(inner)
        return expected.cls if isinstance(expected, schema.StructType) else None

    return {field.encode_name: held(field.type) for field in cast(schema.StructType, _schema_of(struct)).fields}


def _one_level_down(struct: Any, key: str, value: object) -> str | None:
    parent = _grandchildren(struct).get(key) or (None if isinstance(value, dict | list) else struct.entries)
    return f"{parent}.{key}" if parent else None


@cache
def _grandchildren(struct: type[Wire]) -> dict[str, str]:
    """Return the keys of the structs that a struct always holds, each with the first of those that has it."""
    return {
        inner.encode_name: field.encode_name
        for field in reversed(cast(schema.StructType, _schema_of(struct)).fields)
        if isinstance(field.type, schema.StructType)
        for inner in field.type.fields
    }


@lru_cache(maxsize=4096)
def _nearest(key: str, known: tuple[str, ...]) -> str | None:
    """Return the key that was probably meant. This is stricter than `suggest`, as most unknown keys are sound."""
    folded = key[:100].casefold()
    by_folded = {name.casefold(): name for name in known}
    close = difflib.get_close_matches(folded, by_folded, n=1, cutoff=0.86)
    shuffled = [name for name in by_folded if sorted(name) == sorted(folded)]
    return next((by_folded[name] for name in close + shuffled), None)
