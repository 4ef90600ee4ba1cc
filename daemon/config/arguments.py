"""Converts the arguments of a plugin or action, each to the type of its default.

The results are plain JSON, in an order that does not depend on the file's, so the log returns them unchanged.
"""

import math
from collections.abc import Mapping
from typing import Any

from ...adapters.manifests import as_bool, as_int, as_text
from ...adapters.manifests.lenient import describe
from ...events.errors import suggest
from ...events.time import Millis, parse_duration
from ..scheduler.framework.plugin import Duration
from .remarks import Setting

_LARGEST = 2**31 - 1
"""Weights multiply scores, which must stay within 64 bits."""


def read_arguments(written: Setting, defaults: Mapping[str, Any], owner: str) -> dict[str, Any]:
    arguments = {}
    for name, value in written.mapping().items():
        declared = declaration(name, defaults)
        if declared is None:
            hint = suggest(name, (_as_if(name, known) for known in defaults))
            written[name].warn(f"unknown argument {name} of {owner} has no effect{hint}")
        elif value is not None:
            arguments[name] = _convert(written[name], defaults[declared], owner)
    return dict(sorted(arguments.items()))


def as_count(value: object) -> int:
    number = as_int(value)
    if abs(number) > _LARGEST:
        raise ValueError(f"{number} is too large; the most is {_LARGEST}")
    return number


def declaration(name: str, defaults: Mapping[str, Any]) -> str | None:
    """The name itself, or else the longest pattern that covers it."""
    if name in defaults:
        return name
    patterns = [known for known in defaults if known.endswith("*") and name.startswith(known[:-1])]
    return max(patterns, key=len, default=None)


def _as_if(name: str, known: str) -> str:
    """A pattern with the end of this name in place of its star, so that it can be suggested."""
    return known[:-1] + name.split(".", known.count("."))[-1] if known.endswith("*") else known


def _convert(setting: Setting, default: object, owner: str) -> Any:
    match default:
        case bool():
            return setting.read(as_bool)
        case Duration():
            return setting.read(as_duration)
        case int():
            return setting.read(as_count)
        case float():
            return setting.read(_as_float)
        case str():
            return setting.read(as_text)
        case Mapping():
            return read_arguments(setting, default or {"*": None}, owner)
        case [example, *_]:
            return [_convert(item, example, owner) for item in setting.items()]
        case []:
            return [_convert(item, None, owner) for item in setting.items()]
    return _as_written(setting, owner)


def _as_written(setting: Setting, owner: str) -> Any:
    """For a default that names no type."""
    if isinstance(setting.value, dict | list):
        return _convert(setting, type(setting.value)(), owner)
    return setting.value if setting.value is None else _convert(setting, setting.value, owner)


def as_duration(value: object) -> Millis | None:
    text = as_text(value)
    return None if text.strip().lower() == "never" else parse_duration(text)


def _as_float(value: object) -> float:
    try:
        number = float(as_text(value))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"expected a number, found {describe(value)}")
    if abs(number) > _LARGEST:
        raise ValueError(f"{number:g} is too large; the most is {_LARGEST}")
    return number
