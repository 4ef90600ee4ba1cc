"""JSON escapes a character above U+FFFF as a surrogate pair, which YAML's parser refuses."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import yaml

from . import limits

_PAIR = re.compile(rb"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}")
_MARK = rb"\_pair%d_"
_MARK_AS_WRITTEN = re.compile(r"\\_pair([0-9]{1,12})")


def join_surrogate_pairs(data: bytes, parser: Callable[[bytes], Any]) -> bytes:
    """Each pair as one of YAML's own escapes, except where it is mere text, as outside double quotes."""
    if not _PAIR.search(data):
        return data
    # Only the parser knows where a backslash escapes, so it is shown a numbered escape in place of each pair.
    marked = _PAIR.sub(lambda pair: _MARK % pair.start(), data)
    mere_text = {int(start) for text in _scalars(parser(marked)) for start in _MARK_AS_WRITTEN.findall(text)}
    return _PAIR.sub(lambda pair: pair[0] if pair.start() in mere_text else _joined(pair[0]), data)


def _joined(pair: bytes) -> bytes:
    return rb"\U%08X" % ord(json.loads(b'"%s"' % pair))


def _scalars(parser: Any) -> Iterator[str]:
    """Up to the first fault, which is left for the reader to report."""
    depth = 0
    with suppress(yaml.YAMLError):
        while depth <= 2 * limits.DEPTH and (event := parser.get_event()):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if isinstance(event, yaml.ScalarEvent):
                yield event.value
