"""The ways in which kube-scheduler brings raw scores to 0-100, over the nodes that fit."""

import numpy as np

from ....projections.nodes import Ints


def of_highest(raw: Ints) -> Ints:
    return raw * 100 // max(int(raw.max()), 1)


def of_range(raw: Ints) -> Ints:
    lowest = int(raw.min())
    return (100 * ((raw - lowest) / max(int(raw.max()) - lowest, 1))).astype(np.int64)
