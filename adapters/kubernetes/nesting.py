"""The API server stores JSON 10,000 levels deep, as in any object's managedFields. Python reads under 1,000."""

import re

_DEEPEST = 500
# It matches wherever it starts, so even text that is not JSON is read only once.
_NEXT_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.?)*+"?)*+(?:([\[{])|([\]}])|\Z)', re.DOTALL)


def shallow(document: bytes) -> bytes:
    """The JSON with its deepest objects and arrays emptied. Nothing that a scheduler reads lies so deep."""
    if document.count(b"{") + document.count(b"[") <= _DEEPEST:
        return document
    kept: list[bytes] = []
    depth = resume_at = 0
    for match in _NEXT_BRACKET.finditer(document):
        if match[1]:
            depth += 1
            if depth == _DEEPEST:
                kept.append(document[resume_at : match.end()])
        elif match[2]:
            if depth == _DEEPEST:
                resume_at = match.start(2)
            depth -= 1
    return b"".join([*kept, document[resume_at:]]) if depth < _DEEPEST else b""
