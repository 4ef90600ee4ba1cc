"""The ways in for a job that the ordinary enqueue vote refuses."""

from .by_eviction import ByEviction
from .past_stuck import PastStuck

__all__ = ["ByEviction", "PastStuck"]
