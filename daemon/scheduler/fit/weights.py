"""What the scoring plugins ask of their arguments."""

from collections.abc import Iterator, Mapping
from typing import Any

HEAVIEST = 1_000_000
"""Any sum of scores at this weight still fits in an int64."""


def is_weight(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and 0 <= value <= HEAVIEST


def bad_weights(weights: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in weights.items():
        if not is_weight(value):
            yield name, f"must be a whole number from 0 to {HEAVIEST}"


def listed(names: str) -> list[str]:
    """The distinct names in a list with commas."""
    return sorted({name.strip() for name in names.split(",")} - {""})
