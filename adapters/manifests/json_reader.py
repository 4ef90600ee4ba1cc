"""Reads JSON values that follow one another, and the items of a list one at a time."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from ...events.errors import BadInput
from . import limits
from .syntax import Outline, Parsed, plain_scalar
from .yaml_reader import read_yaml

_OPENING = re.compile(rb'\s*(?:\[\s*)?\{\s*"')
_GAP = re.compile(rb"(?:\s+|#[^\n]*)*+")
_FAULT = re.compile(r"JSON is malformed: (.*) \(byte ([0-9]+)\)")
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_SKIP = msgspec.json.Decoder(msgspec.Raw).decode
_DECODE = msgspec.json.Decoder(float_hook=plain_scalar).decode


def is_json(data: bytes) -> bool:
    """YAML's flow style opens alike, so a file small enough to try must also start with a whole value."""
    if not _OPENING.match(data) or b"\n---" in data:
        return False
    try:
        return len(data) > limits.OBJECT_BYTES or _Reader(data, "", 1).end_of_value() > 0
    except BadInput:
        return False


def read_json(data: bytes, file: str, first_line: int = 1) -> Iterator[Parsed]:
    return _Reader(data, file, first_line).documents()


class _Reader:
    """Walks the top level by hand, and leaves every value in it to msgspec."""

    def __init__(self, data: bytes, file: str, first_line: int) -> None:
        self._data = data
        self._view = memoryview(data)
        self._file = file
        self._at = 0
        self._line = first_line

    def documents(self) -> Iterator[Parsed]:
        while opening := self._peek():
            if opening == b"[":
                yield from self._items({})
            elif opening == b"{":
                yield from self._object()
            else:
                raise self._error("not valid JSON: expected an object")

    def end_of_value(self) -> int:
        """msgspec reads no prefix of its input, but it does say where the rest begins."""
        try:
            _SKIP(self._view[self._at :])
        except RecursionError:
            raise self._error(limits.TOO_DEEP) from None
        except msgspec.DecodeError as error:
            fault = _FAULT.fullmatch(str(error))
            if fault and fault[1] == "trailing characters":
                return self._at + int(fault[2]) - 1
            self._move(self._at + int(fault[2]) if fault else len(self._data) - 1)
            raise self._error(f"not valid JSON: {fault[1] if fault else 'it ends too soon'}") from None
        return len(self._data)

    def _object(self) -> Iterator[Parsed]:
        start, line = self._at, self._line
        mapping: dict[str, Any] = {}
        for _ in self._elements(b"}"):
            if self._peek() != b'"':
                raise self._error("not valid JSON: expected a key in double quotes")
            key, value = self._value().value, []
            self._expect(b":")
            if self._peek() == b"[" and key == "items":
                yield from self._items(mapping)
                start = self._at  # No outline is made of a whole list.
            else:
                self._check_size(self._at - start)
                value = self._value().value
            if mapping.setdefault(key, value) != value:
                raise self._error(f"{key!r} is given twice")
        yield Parsed(mapping, partial(_outline, self._view[start : self._at], line))

    def _items(self, within: dict[str, Any]) -> Iterator[Parsed]:
        for _ in self._elements(b"]"):
            yield self._value()._replace(within=within)

    def _elements(self, closing: bytes) -> Iterator[None]:
        """Stops at each element of the object or array that opens here."""
        self._at += 1
        more = self._peek() != closing
        while more:
            yield
            if more := self._peek() == b",":
                self._at += 1
        self._expect(closing)

    def _value(self) -> Parsed:
        self._peek()
        end = self.end_of_value()
        self._check_size(end - self._at)
        text = self._data[self._at : end]
        try:
            value = _DECODE(text)
        except (ValueError, msgspec.DecodeError) as error:
            raise self._error(f"not valid JSON: {error}") from None
        except RecursionError:
            raise self._error(limits.TOO_DEEP) from None
        if _too_deep(value):
            raise self._error(limits.TOO_DEEP)
        if text.count(b":") != msgspec.json.encode(value).count(b":"):
            # msgspec lets the last of two equal keys win. The YAML reader refuses them, with their lines.
            _as_yaml(text, self._file, self._line)
        parsed = Parsed(value, partial(_outline, self._view[self._at : end], self._line))
        self._move(end)
        return parsed

    def _check_size(self, size: int) -> None:
        if size > limits.OBJECT_BYTES:
            raise self._error(limits.OBJECT_TOO_LARGE)

    def _peek(self) -> bytes:
        if gap := _GAP.match(self._data, self._at):
            self._move(gap.end())
        return self._data[self._at : self._at + 1]

    def _expect(self, character: bytes) -> None:
        if (found := self._peek()) != character:
            cause = f"expected {character.decode()!r}" if found else "it ends too soon"
            raise self._error(f"not valid JSON: {cause}")
        self._at += 1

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
