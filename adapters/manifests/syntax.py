"""What the YAML and the JSON reader have in common."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

Outline: TypeAlias = tuple[int, Any]
"""Where a value stands: the line of its key or dash, and then its children's outlines by key or index.

For a scalar the second part is the line on which its text starts.
"""

_WORDS = {"true": True, "false": False} | dict.fromkeys(("", "~", "null", "Null", "NULL"))
_NUMBER = re.compile(r"-?[0-9]{1,19}(\.[0-9]{1,17})?")


class Parsed(NamedTuple):
    """A document, or one item of a list. A list's items come first, and then the list with none left."""

    value: Any
    outline: Callable[[], Outline]
    within: dict[str, Any] | None = None
    """For an item, as much of its list as has been read."""


def plain_scalar(text: str) -> Any:
    """Return an unquoted scalar as None, a boolean or a number if that loses nothing, and otherwise as text.

    So `no`, `010`, `1.10` and dates stay text.
    """
    if text in _WORDS:
        return _WORDS[text]
    if match := _NUMBER.fullmatch(text):
        number = float(text) if match[1] else int(text)
        if str(number) == text:
            return number
    return text
