"""What scoring plugins share: their weights, kube-scheduler's ways to scale a score, and image locality."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ....events.pods import Shape
from ....projections.nodes import Ints, NodeTable

HEAVIEST = 1_000_000
"""Any sum of scores at this weight still fits in an int64."""


def is_weight(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and 0 <= value <= HEAVIEST


def bad_weights(weights: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in weights.items():
        if not is_weight(value):
            yield name, f"must be a whole number from 0 to {HEAVIEST}"


def names_in(names: str) -> list[str]:
    """The distinct names in a list with commas."""
    return sorted({name.strip() for name in names.split(",")} - {""})


def of_highest(raw: Ints) -> Ints:
    return raw * 100 // max(int(raw.max()), 1)


def of_range(raw: Ints) -> Ints:
    lowest = int(raw.min())
    return (100 * ((raw - lowest) / max(int(raw.max()) - lowest, 1))).astype(np.int64)


_LEAST = 23 * 2**20
_MOST_PER_CONTAINER = 1000 * 2**20


def image_locality(table: NodeTable, shape: Shape) -> Ints | None:
    """From 0 to 100, or None if no node has any of the images."""
    present = table.memo("images", lambda: {image for node in table.nodes for image in node.images})
    images = [image for image in map(_with_tag, shape.images) if image in present]
    if not images:
        return None
    most = _MOST_PER_CONTAINER * len(shape.images)
    total = np.sum([_worth(table, image, most) for image in images], axis=0)
    scores: Ints = 100 * (np.clip(total, _LEAST, most) - _LEAST) // (most - _LEAST)
    return scores


def _with_tag(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"


def _worth(table: NodeTable, image: str, most: int) -> Ints:
    """An image that few nodes have counts for less, or all its pods would crowd onto them."""
    sizes = table.memo(("image", image), lambda: np.array([n.images.get(image, -1) for n in table.nodes], np.float64))
    spread = np.count_nonzero(sizes >= 0) / len(table)
    worth: Ints = np.clip(sizes * spread, 0, most).astype(np.int64)
    return worth
