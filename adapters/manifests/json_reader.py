"""Reads JSON values that follow one another. The items of a list are decoded one at a time, to spare memory."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

import msgspec
from msgspec import Raw

from ...events.errors import BadInput
from . import limits
from .syntax import Outline, Parsed, plain_scalar
from .yaml_reader import read_yaml

_OPENING = re.compile(rb'\s*(?:\[\s*)?\{\s*"')
_GAP = re.compile(r"(?:\s+|#[^\n]*)*+")
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_SPLIT = msgspec.json.Decoder(dict[str, Raw] | list[Raw]).decode
_DECODE = msgspec.json.Decoder(float_hook=plain_scalar).decode


def is_json(data: bytes) -> bool:
    """Return whether the text is to be read as JSON and not as YAML.

    YAML's flow style opens in the same way, so a file that is small enough to try must also start with a whole JSON
    value.
    """
    if not _OPENING.match(data) or b"\n---" in data:
        return False
    try:
        return len(data) > limits.OBJECT_BYTES or bool(next(_values(data, "", 1)))
    except BadInput:
        return False


def read_json(data: bytes, file: str, first_line: int = 1) -> Iterator[Parsed]:
    """Yield what `read_yaml` would yield for the same text, but faster. Raises BadInput."""
    reader = _Reader(data, file, first_line)
    for value in _values(data, file, first_line):
        yield from reader.documents(value)


def _values(data: bytes, file: str, first_line: int) -> Iterator[bytes]:
    """Yield the text of each top-level value.

    Most files hold one, which msgspec checks without a copy. The standard library finds where one of several ends,
    and where a fault is.
    """
    if _is_one_value(data):
        yield data
        return
    skipper = json.JSONDecoder(object_pairs_hook=len, parse_int=len, parse_constant=_refuse_constant)
    text, end = data.decode(), 0
    while (gap := _GAP.match(text, end)) and (start := gap.end()) < len(text):
        try:
            _, end = skipper.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            at, cause = _fault(error, start, len(text.rstrip()))
            line = first_line + text.count("\n", 0, at)
            raise BadInput(cause, f"{file}:{line}") from None
        yield text[start:end].encode()


def _is_one_value(data: bytes) -> bool:
    try:
        _SPLIT(data)
    except (ValueError, RecursionError):
        return False
    return True


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a number")


def _fault(error: Exception, start: int, length: int) -> tuple[int, str]:
    if not isinstance(error, json.JSONDecodeError):
        return start, limits.TOO_DEEP if isinstance(error, RecursionError) else f"not valid JSON: {error}"
    if error.pos >= length:
        return length, "not valid JSON: it ends too soon"
    return error.pos, f"not valid JSON: {error.msg.removesuffix(' at').lower()} (column {error.colno})"


class _Reader:
    """Decodes the pieces of a file, which it is given in order, and keeps count of their lines."""

    def __init__(self, data: bytes, file: str, first_line: int) -> None:
        self._data = data
        self._file = file
        self._at = 0
        self._line = first_line

    def documents(self, text: bytes) -> Iterator[Parsed]:
        self._seek(text)
        line, top = self._line, self._decoded(_SPLIT, text)
        if isinstance(top, list):
            yield from (self._value(item, {}) for item in top)
        elif "items" in top and memoryview(top["items"])[0] == ord("["):
            items = self._decoded(_SPLIT, top.pop("items"))
            header = self._checked(msgspec.json.encode(top))
            yield from (self._value(item, header) for item in items)
            yield Parsed(header | {"items": []}, lambda: (line, line))
        else:
            yield self._value(text, None)

    def _value(self, raw: Raw | bytes, within: dict[str, Any] | None) -> Parsed:
        self._seek(raw)
        value = self._checked(raw)
        outline = partial(_outline, memoryview(raw), self._line)
        self._move(self._at + len(raw))
        return Parsed(value, outline, within)

    def _checked(self, raw: Raw | bytes) -> Any:
        if len(raw) > limits.OBJECT_BYTES:
            raise self._error(limits.OBJECT_TOO_LARGE)
        value = self._decoded(_DECODE, text := bytes(raw))
        if _too_deep(value):
            raise self._error(limits.TOO_DEEP)
        if text.count(b":") != msgspec.json.encode(value).count(b":"):
            # msgspec lets the last of two equal keys win. The YAML reader refuses them, with their lines.
            _as_yaml(text, self._file, self._line)
        return value

    def _decoded(self, decode: Any, text: Raw | bytes) -> Any:
        try:
            return decode(text)
        except ValueError as error:
            raise self._error(f"not valid JSON: {error}") from None
        except RecursionError:
            raise self._error(limits.TOO_DEEP) from None

    def _seek(self, piece: Raw | bytes) -> None:
        self._move(self._data.index(memoryview(piece), self._at))

    def _move(self, to: int) -> None:
        self._line += self._data.count(b"\n", self._at, to)
        self._at = to

    def _error(self, cause: str) -> BadInput:
        return BadInput(cause, f"{self._file}:{self._line}")


def _too_deep(value: Any) -> bool:
    level = [value] if type(value) in (dict, list) else []
    for _ in range(limits.DEPTH):
        if not level:
            break
        children = (each.values() if type(each) is dict else each for each in level)
        level = [child for each in children for child in each if type(child) is dict or type(child) is list]
    return bool(level)


def _as_yaml(text: bytes, file: str, line: int) -> Parsed:
    """JSON is YAML but for escaped surrogates. As the item of a list it is read whole, `items` and all."""
    return next(read_yaml(b"[" + _SURROGATE.sub(rb"\\u00", text) + b"]", file, line))


def _outline(text: memoryview, line: int) -> Outline:
    with suppress(BadInput, StopIteration):
        return _as_yaml(bytes(text), "", line).outline()
    return line, line
