"""Builds values from libyaml's events, one list item at a time and within the limits.

PyYAML's C composer is not used because it holds a whole document at some fifty times its size, and a dump of a cluster
is one document.
"""

import io
import json
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice
from typing import Any, NamedTuple

import msgspec
import yaml

from ...events.errors import BadInput, suggest
from . import limits
from .syntax import Outline, Parsed, plain_scalar

_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_TEXT_TAGS = {"!", *(f"tag:yaml.org,2002:{name}" for name in ("str", "binary", "timestamp"))}
_TYPED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null", "merge")}
_MERGE = "<<"
_NO_BREAK_SPACE = "a no-break space, as copied from a web page, stands where YAML needs a plain one"
_UNRENDERED = "not valid YAML; if {{ ... }} is a template, render it first, as with `helm template`"
_PAIR = re.compile(rb"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}")
_MARK = rb"\_pair%d_"
_MARK_AS_WRITTEN = re.compile(r"\\_pair([0-9]{1,12})")

# Also gives all the objects of a dump one copy of the strings that they repeat.
_plain_scalar = lru_cache(maxsize=2**12)(plain_scalar)
_shared_key = lru_cache(maxsize=2**12)(str)


class _Anchor(NamedTuple):
    value: Any
    inside: Any
    size: int
    height: int


def read_yaml(data: bytes, file: str, first_line: int = 1) -> Iterator[Parsed]:
    """Yield each document, with the items of a top-level list one by one before it. Raises BadInput."""
    data = _join_surrogate_pairs(data)
    try:
        yield from _with_aliases_checked(data, file, first_line)
    except yaml.MarkedYAMLError as error:
        line, cause = _explain(error, data, first_line)
        raise BadInput(cause, f"{file}:{line}") from None
    except yaml.reader.ReaderError as error:
        line = first_line + data.count(b"\n", 0, error.position)
        raise BadInput("a control character is not allowed in YAML", f"{file}:{line}") from None


def _join_surrogate_pairs(data: bytes) -> bytes:
    """JSON escapes a character above U+FFFF as a surrogate pair, which libyaml refuses, so write it as YAML does.

    Outside double quotes such a pair is mere text, and is left as it is.
    """
    if not _PAIR.search(data):
        return data
    # Only the parser knows where a backslash escapes, so it is shown a numbered escape in place of each pair.
    marked = _PAIR.sub(lambda pair: _MARK % pair.start(), data)
    mere_text = {int(start) for text in _scalars(_Parser(marked)) for start in _MARK_AS_WRITTEN.findall(text)}
    return _PAIR.sub(lambda pair: pair[0] if pair.start() in mere_text else _joined(pair[0]), data)


def _joined(pair: bytes) -> bytes:
    return rb"\U%08X" % ord(json.loads(b'"%s"' % pair))


def _scalars(parser: Any) -> Iterator[str]:
    """Yield the scalars up to the first fault, which is left for the reader to report."""
    depth = 0
    with suppress(yaml.YAMLError):
        while depth <= 2 * limits.DEPTH and (event := parser.get_event()):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if isinstance(event, yaml.ScalarEvent):
                yield event.value


def _with_aliases_checked(data: bytes, file: str, first_line: int) -> Iterator[Parsed]:
    """An alias is quick to read and slow to use, so a file that makes much of them is first read to its end."""
    reader, checked = _Reader(data, file, first_line), False
    for parsed in reader.documents():
        if not checked and reader.aliased > limits.UNCHECKED_ALIAS_BYTES:
            deque(_Reader(data, file, first_line).documents(), maxlen=0)
            checked = True
        yield parsed


def _explain(error: yaml.MarkedYAMLError, data: bytes, first_line: int) -> tuple[int, str]:
    problem, start = error.problem or "", error.context_mark
    mark = start if "end of stream" in problem or "expected ':'" in problem else error.problem_mark
    index = mark.line if mark else 0
    text = next(islice(io.BytesIO(data), index, None), b"")
    if b"\t" in text[: len(text) - len(text.lstrip(b" \t-"))]:
        cause = "a tab is used to indent; YAML takes only spaces"
    elif "nesting depth" in problem:  # Newer libyaml has a limit too, and looks far enough ahead to meet it.
        cause = limits.TOO_DEEP
    elif "\xa0".encode() in text:
        cause = _NO_BREAK_SPACE
    elif text.startswith(b"```"):
        cause = "this is a Markdown code fence; remove the lines of backticks"
    elif b"{{" in text:
        cause = _UNRENDERED
    elif start and start.line != index:
        cause = f"not valid YAML: {problem} {error.context} that starts on line {first_line + start.line}"
    else:
        cause = f"not valid YAML: {problem} {error.context or ''}".rstrip()
    return first_line + index, cause


class _Reader:
    """Reads one file's events. `_value` and its helpers return a value together with the lines of its parts."""

    def __init__(self, data: bytes, file: str, first_line: int) -> None:
        self._next: Callable[[], Any] = _Parser(data).get_event
        self._file = file
        self._first_line = first_line
        self._anchors: dict[str, _Anchor] = {}
        self._size = 0
        self.aliased = 0
        self._deepest = 0

    def documents(self) -> Iterator[Parsed]:
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors.clear()
                self._size = 0
                yield from self._document(self._next())

    def _document(self, start: Any) -> Iterator[Parsed]:
        if isinstance(start, yaml.SequenceStartEvent):
            yield from self._items({})
            return
        if not isinstance(start, yaml.MappingStartEvent):
            yield self._parsed(start, *self._value(start, 0))
            return
        mapping: dict[str, Any] = {}
        outlines: dict[str, Outline] = {}
        while not isinstance(event := self._next(), yaml.MappingEndEvent):
            key, line = self._key(event), self._line(event)
            event = self._next()
            if isinstance(event, yaml.SequenceStartEvent) and key == "items":
                yield from self._items(mapping)
                self._put(mapping, outlines, key, line, [], [])
            else:
                self._put(mapping, outlines, key, line, *self._value(event, 1))
        yield self._parsed(start, *self._merged(mapping, outlines))

    def _items(self, within: dict[str, Any]) -> Iterator[Parsed]:
        outer_size = self._size
        while not isinstance(event := self._next(), yaml.SequenceEndEvent):
            self._size = 0
            yield self._parsed(event, *self._value(event, 0), within)
        self._size = outer_size

    def _parsed(self, start: Any, value: Any, inside: Any, within: dict[str, Any] | None = None) -> Parsed:
        packed = msgspec.msgpack.encode((self._line(start), inside))  # A tenth of the size, and rarely needed.
        return Parsed(value, partial(msgspec.msgpack.decode, packed), within)

    def _value(self, event: Any, depth: int) -> tuple[Any, Any]:
        if type(event) is yaml.AliasEvent:
            return self._alias(event, depth)
        if event.anchor is None:
            return self._written(event, depth)
        size, deepest, self._deepest = self._size, self._deepest, depth
        value, inside = self._written(event, depth)
        self._anchors[event.anchor] = _Anchor(value, inside, self._size - size, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return value, inside

    def _written(self, event: Any, depth: int) -> tuple[Any, Any]:
        if type(event) is yaml.ScalarEvent:
            self._grow(event, len(event.value), depth)
            return self._scalar(event), self._line(event) + (event.style in ("|", ">"))
        self._grow(event, 0, depth + 1)
        if type(event) is yaml.MappingStartEvent:
            return self._mapping(depth + 1)
        items, item_outlines = [], []
        while type(item := self._next()) is not yaml.SequenceEndEvent:
            value, inside = self._value(item, depth + 1)
            items.append(value)
            item_outlines.append((self._line(item), inside))
        return items, item_outlines

    def _mapping(self, depth: int) -> tuple[Any, Any]:
        """Nearly all of a dump passes through this loop, so it spares what calls it can."""
        mapping: dict[str, Any] = {}
        outlines: dict[str, Outline] = {}
        next_event, first_line = self._next, self._first_line
        while type(event := next_event()) is not yaml.MappingEndEvent:
            key, line = self._key(event), first_line + event.start_mark.line
            event = next_event()
            value, inside = self._written(event, depth) if event.anchor is None else self._value(event, depth)
            if key in mapping:
                self._put(mapping, outlines, key, line, value, inside)
            else:
                mapping[key], outlines[key] = value, (line, inside)
        return self._merged(mapping, outlines) if _MERGE in mapping else (mapping, outlines)

    def _scalar(self, event: Any) -> Any:
        if event.tag is None:
            if not event.style and ":\xa0" in event.value:
                raise self._error(_NO_BREAK_SPACE, self._line(event))
            return event.value if event.style else _plain_scalar(event.value)
        if event.tag in _TYPED_TAGS:
            return _plain_scalar(event.value)
        if event.tag in _TEXT_TAGS:
            return event.value
        raise self._error(f"unknown tag {event.tag!r}; quote text that starts with !", self._line(event))

    def _alias(self, event: Any, depth: int) -> tuple[Any, Any]:
        anchor = self._anchors.get(event.anchor)
        if anchor is None:
            cause = f"no anchor &{event.anchor} is complete before this point of the document"
            raise self._error(cause + suggest(event.anchor, self._anchors), self._line(event))
        self._grow(event, anchor.size, depth + anchor.height)
        self.aliased += anchor.size
        if self.aliased > limits.ALIAS_BYTES:
            raise self._error(limits.TOO_MANY_ALIASES, self._line(event))
        return anchor.value, anchor.inside

    def _key(self, event: Any) -> str:
        if type(event) is yaml.ScalarEvent:
            if event.anchor is not None:
                self._value(event, 0)
            if not event.style and "\xa0" in event.value:  # Indenting with it would move the key unnoticed.
                raise self._error(_NO_BREAK_SPACE, self._line(event))
            self._size += len(event.value)
            return _shared_key(event.value)
        if type(event) is yaml.AliasEvent and isinstance(key := self._alias(event, 0)[0], str):
            return key
        raise self._error(_UNRENDERED, self._line(event))

    def _put(
        self, mapping: dict[str, Any], outlines: dict[str, Outline], key: str, line: int, value: Any, inside: Any
    ) -> None:
        if key in mapping and mapping[key] != value:  # Charts often repeat a label, which harms nobody.
            if key == _MERGE:
                raise self._error("<< is given twice; merge several as <<: [*first, *second]", line)
            hint = "; is a --- missing?" if key in ("apiVersion", "kind", "metadata") else ""
            raise self._error(f"{key!r} is given twice, first on line {outlines[key][0]}{hint}", line)
        mapping[key] = value
        outlines[key] = (line, inside)

    def _merged(self, mapping: dict[str, Any], outlines: dict[str, Outline]) -> tuple[Any, Any]:
        """Apply a merge key: the mapping's own keys win, then those of the earlier source."""
        if _MERGE in mapping:
            sources, (line, inside) = mapping.pop(_MERGE), outlines.pop(_MERGE)
            if not isinstance(sources, list):
                sources, inside = [sources], [(line, inside)]
            for source, (_, source_outlines) in zip(sources, inside, strict=True):
                if not isinstance(source, dict):
                    raise self._error("<< takes a mapping or a list of mappings", line)
                for key in source:
                    mapping.setdefault(key, source[key])
                    outlines.setdefault(key, source_outlines[key])
        return mapping, outlines

    def _grow(self, event: Any, size: int, depth: int) -> None:
        self._size += size + limits.VALUE_BYTES
        if self._size > limits.OBJECT_BYTES:
            raise self._error(limits.OBJECT_TOO_LARGE, self._line(event))
        if depth > self._deepest:
            if depth > limits.DEPTH:
                raise self._error(limits.TOO_DEEP, self._line(event))
            self._deepest = depth

    def _line(self, event: Any) -> int:
        line: int = event.start_mark.line
        return self._first_line + line

    def _error(self, cause: str, line: int) -> BadInput:
        return BadInput(cause, f"{self._file}:{line}")
