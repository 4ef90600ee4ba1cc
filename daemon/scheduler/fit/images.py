"""Prefer nodes that have a pod's images already."""

import numpy as np

from ....events.pods import Shape
from ....projections.nodes import Ints, NodeTable

_LEAST = 23 * 2**20
_MOST_PER_CONTAINER = 1000 * 2**20


def locality(table: NodeTable, shape: Shape) -> Ints | None:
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
