"""What counts as a pod's use: its requests, its part of shared GPUs, and the model of its GPUs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from ..events.cards import ALL_CORES, VGPU_CORES, VGPU_MEMORY, Card, Slice
from ..events.devices import count_key
from ..events.quantity import UNIT
from ..events.resources import PODS, Amounts, Resources

SHARED_GPU = "shared-gpu"
"""Stands for slices of shared cards, counted in whole cards. No pod requests it."""
UNKNOWN_MODEL = "unknown"

_MODEL_LABELS = (
    "nvidia.com/gpu.product",
    "amd.com/gpu.product-name",
    "cloud.google.com/gke-accelerator",
    "k8s.amazonaws.com/accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
    "accelerator",
    "gpu-type",
    "gpu",
)
_Number = TypeVar("_Number", int, float)


def is_gpu(resource: str) -> bool:
    """Whether one unit of this resource is one GPU. A new way to hand out GPUs is added here."""
    return resource == SHARED_GPU or resource.endswith("/gpu") or resource.startswith(count_key("gpu."))


def gpus_in(amounts: Mapping[str, _Number]) -> _Number:
    """Return the GPUs of every kind among these amounts, in the amounts' own unit."""
    return sum(amount for resource, amount in amounts.items() if is_gpu(resource))


def model_of(node_labels: Mapping[str, str]) -> str:
    """Return the GPU model that a node's labels name, or an empty string."""
    return next((node_labels[key] for key in _MODEL_LABELS if key in node_labels), "")


def slice_amounts(slices: Iterable[Slice], cards: Sequence[Card]) -> Resources:
    """Return what these slices hold of a node's cards.

    A slice counts as the larger of its parts of the card's memory and cores. One on a card that is not listed
    counts as nothing.
    """
    sizes = {card.uuid: card.memory for card in cards}
    known = [held for held in slices if held.uuid in sizes]
    parts = (max(held.memory / max(sizes[held.uuid], 1), held.cores / ALL_CORES) for held in known)
    amounts = {
        SHARED_GPU: round(sum(min(part, 1) for part in parts) * UNIT),
        VGPU_MEMORY: sum(held.memory for held in known) * UNIT,
        VGPU_CORES: sum(held.cores for held in known) * UNIT,
    }
    return {resource: amount for resource, amount in amounts.items() if amount}


def borrowed(used: Amounts, deserved: Amounts) -> Resources:
    """Return a queue's use beyond what the scheduler says it deserves.

    As in reclaim, a queue that deserves anything is judged only on those resources, and one that deserves
    nothing borrows all that it uses.
    """
    compared = deserved.keys() or used.keys() - {PODS}
    return {name: over for name in used if name in compared and (over := used[name] - deserved.get(name, 0)) > 0}
